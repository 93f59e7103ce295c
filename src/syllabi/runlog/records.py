"""Reads a folder of runs into arrays. Only JSON is parsed, so no code in the folder can run."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from syllabi.core.errors import InputError
from syllabi.core.migrations.checkpoints import add_costed
from syllabi.core.migrations.studies import STUDY
from syllabi.core.rule import Needs
from syllabi.core.scoring import SETTINGS, Scoring
from syllabi.core.syllabus import Stage
from syllabi.core.tasks import Tasks
from syllabi.runlog.files import file_name
from syllabi.runlog.journal import Outcome
from syllabi.runlog.log import LOG_NAME, Event, read_events

MANIFEST_NAME = "study.json"
MAX_SYLLABUSES = 200  # a report has figures for each

_CURVES = ("step", "compute", "seconds", "target", "multi", "top_prob", "distance_from_uniform")


@dataclass(frozen=True)
class RunName:
    """Which of a study's runs this is: its arm, its seed, and its settings if it has any.

    `values` are those of the tuned names. A `trial` helps to choose them, and is no part of the
    verdict.
    """

    label: str
    seed: int
    budget: float | None = None
    values: Mapping[str, Any] = field(default_factory=dict)
    trial: bool = False

    def __hash__(self) -> int:
        return hash((self.label, self.seed, self.budget, frozenset(self.values.items())))

    def __str__(self) -> str:
        seed = f"trial with seed {self.seed}" if self.trial else f"seed {self.seed}"
        return f"{self.label} ({', '.join(filter(None, [self.settings, seed]))})"

    @property
    def settings(self) -> str:
        """Its budget and values, as in "budget 500, rate 0.1"."""
        return ", ".join(filter(None, [f"budget {self.budget}" if self.budget else "", self.tuned]))

    @property
    def tuned(self) -> str:
        """Its values alone."""
        return ", ".join(f"{name} {value}" for name, value in sorted(self.values.items()))

    @property
    def cell(self) -> str:
        """Its arm and budget, for which one choice of values is made."""
        return f"{self.label} at {self.budget:,}" if self.budget else self.label

    def folder(self, study_folder: Path) -> Path:
        """Where it keeps its files."""
        plain = run_folder(study_folder, self.label, self.seed)
        return plain.parent / file_name(self.settings) / plain.name if self.settings else plain

    def describe(self) -> dict[str, Any]:
        """As study.json lists it."""
        return {key: value for key, value in vars(self).items() if value or key == "seed"}


class Promotion(NamedTuple):
    """A move to the rung that stands on the task `task_index`."""

    step: int
    compute: float
    seconds: float
    rung: int
    rungs: int
    task_index: int


class Use(NamedTuple):
    """How much of each source a run has used, in the order of its tasks."""

    unit: str  # "rows" or "tokens"
    amounts: list[int]
    epochs: list[float | None]  # None where the size is unknown
    heavy: list[int]  # the indices of the sources that were repeated more than is wise


@dataclass(frozen=True)
class Ending:
    """How and where a run ended.

    `error` is the traceback of a failed run. `generalisation` maps a setting to {test: score},
    taken with that setting's best weights. `example` has a `title`, and an `input`, `answer` and
    `output`, each a list of time steps with a value in [0, 1] per channel.
    """

    outcome: Outcome
    step: int
    compute: float
    seconds: float
    error: str | None = None
    stopped_when_solved: bool = False
    generalisation: dict[str, dict[str, float | None]] = field(default_factory=dict)
    example: dict[str, Any] | None = None
    selection: dict[str, Any] | None = None  # `Selection.findings`, if the run chose rows


@dataclass(frozen=True)
class RunRecord:
    """One run. Arrays have a row per evaluation, and NaN where nothing was measured."""

    syllabus: str
    seed: int
    tasks: Tasks
    options: dict[str, Any]
    needs: Needs
    scoring: Scoring | None
    versions: dict[str, str]
    curves: dict[str, np.ndarray]  # by the names in _CURVES
    scores: np.ndarray  # (evaluations, tasks)
    draws: np.ndarray  # (evaluations, tasks): draws trained on since the evaluation before
    promotions: list[Promotion]
    stage: Stage | None  # at the last evaluation, as is the explanation
    explanation: str
    ending: Ending | None  # None while the run is unfinished
    costed: bool | None = None  # whether training was given a `cost`; None before any training
    ranges: dict[str, np.ndarray] = field(default_factory=dict)  # (evaluations, 2): low and high
    use: Use | None = None  # at the last evaluation, if a loader counted it
    tokens: np.ndarray | None = None  # as `draws`, in a run that counted tokens
    # A study's further validation metrics, such as `tune_on`: by name, then by setting.
    others: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)

    def curve(self, metric: str) -> np.ndarray:
        """The scores by `metric` on the target or, if that has none, over all tasks."""
        followed = self.scoring and metric == self.scoring.metric
        curves = self.curves if followed else self.others.get(metric)
        if curves is None:
            return np.full(len(self.curves["step"]), np.nan)
        return curves["target" if np.isfinite(curves["target"]).any() else "multi"]

    def final(self, metric: str) -> float:
        """The last score by `metric`, or NaN if there is none."""
        curve = self.curve(metric)
        return float([np.nan, *curve[np.isfinite(curve)]][-1])

    @property
    def taught(self) -> np.ndarray:
        """Its tokens, or else its draws. The draw of a mixed batch names only one of its tasks."""
        return self.draws if self.tokens is None else self.tokens


@dataclass(frozen=True)
class StudyRecord:
    """A study's runs, with what was tuned. `runs` has None for one that has not begun.

    Trials and the runs that confirm their choice are told apart by `RunName.trial`. Runs that are
    no longer part of the study, such as those of an earlier choice, are not here.
    """

    labels: list[str]
    budgets: list[float]  # rising, and empty if the study has none
    budgets_in: str | None  # "steps" or "compute"; None if only a command knows their unit
    grids: dict[str, dict[str, list[Any]]]  # each arm's values by name; empty if nothing is tuned
    scoring: Scoring
    tune_on: Scoring | None
    runs: dict[RunName, RunRecord | None]

    @property
    def choices(self) -> dict[tuple[str, float | None], Mapping[str, Any]]:
        """The values for each arm and budget, once its trials are over and any has finished."""
        return {(name.label, name.budget): name.values for name in self.runs if not name.trial}


def at_edge(grid: Mapping[str, Sequence[Any]], values: Mapping[str, Any]) -> list[str]:
    """The names whose value is the least or greatest of a grid of numbers. 0 is a natural least."""
    return [
        name
        for name, tried in grid.items()
        if all(type(value) in (int, float) for value in tried)
        and values[name] in (min(tried) or None, max(tried))
    ]


def is_tuned(manifest: Mapping[str, Any] | None) -> bool:
    """Whether this is the study.json of a study with budgets or [tune]."""
    return bool(manifest and manifest["study"].keys() & {"budgets", "tune"})


def read_study(folder: Path) -> StudyRecord:
    """Every run that the study in `folder` has planned so far, in the order of making."""
    if not (manifest := read_manifest(folder)):
        raise InputError(f"{folder} has no {MANIFEST_NAME}. Give the folder of a `syllabi run`.")
    study, names = manifest["study"], [RunName(**run) for run in manifest["runs"]]
    shown = study["scoring"] if "tune" in study else None
    return StudyRecord(
        labels=manifest["labels"],
        budgets=study.get("budgets", []),
        budgets_in=study.get("budgets_in"),
        grids=study.get("tune", {}),
        scoring=Scoring(**manifest["scoring"]),
        tune_on=shown and Scoring(shown["tune_on"], shown["tune_better"]),
        runs={name: read_run(name.folder(folder) / LOG_NAME) for name in names},
    )


def run_folder(study_folder: Path, label: str, seed: int) -> Path:
    """Where one run keeps its files."""
    return study_folder / "runs" / file_name(label) / f"seed-{seed}"


def read_manifest(folder: Path) -> dict[str, Any] | None:
    """The folder's `study.json`. Runs that adapters recorded have none."""
    path = folder / MANIFEST_NAME
    if not path.exists():
        return None
    try:
        manifest = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Restore it from a copy.") from None
    return STUDY.read(f"The study in {folder}", manifest)


def rule_version(options: Any) -> int:
    """The version of a described rule. It rises with that of any rule within it."""
    if isinstance(options, dict):
        return options.get("$version", 1) + rule_version(list(options.values())) - 1
    return 1 + sum(rule_version(part) - 1 for part in options) if isinstance(options, list) else 1


def versioned(label: str, options: Mapping[str, Any]) -> str:
    """The label of an arm's runs under one version of its rule, beside those under another."""
    return f"{label} (version {rule_version(options)})"


def read_runs(folder: Path) -> Iterator[RunRecord]:
    """Each run that has begun under `folder`, one at a time."""
    for path in sorted(folder.glob(f"runs/*/*/{LOG_NAME}")):
        if record := read_run(path):
            yield record


def read_run(path: Path) -> RunRecord | None:
    """The run whose log is at `path`, or None if it has not begun."""
    events = read_events(path)
    try:
        return _record(events) if events else None
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a run's log ({error!r}). Delete its folder and run it again."
        ) from error


def _record(events: list[Event]) -> RunRecord:
    start, last = events[0], events[-1]
    tasks = Tasks.from_description(start["tasks"])
    points = [event for event in events if event["event"] == "evaluation"]
    latest: Event = points[-1] if points else {"stage": None, "explanation": ""}
    shape, unscored = (len(points), len(tasks)), [None] * len(tasks)
    others = [point.get("others", {}) for point in points]
    add_costed(start, points, len(tasks))
    use, tokens = Use(**latest["use"]) if "use" in latest else None, None
    if use and use.unit == "tokens":
        so_far = [p["use"]["amounts"] if "use" in p else [0] * len(tasks) for p in points]
        tokens = np.diff(so_far, axis=0, prepend=0).clip(0)
    return RunRecord(
        syllabus=start["syllabus"],
        seed=start["seed"],
        tasks=tasks,
        options=start["options"],
        needs=Needs(**{kind: tuple(names) for kind, names in start["needs"].items()}),
        scoring=start["scoring"] and Scoring(**start["scoring"]),
        versions=start["versions"],
        curves={name: np.array([p[name] for p in points], dtype=float) for name in _CURVES},
        scores=np.array([p["scores"] or unscored for p in points], np.float32).reshape(shape),
        draws=np.array([p["draws"] for p in points], np.int32).reshape(shape),
        promotions=[Promotion(**_fields(e)) for e in events if e["event"] == "promotion"],
        stage=latest["stage"] and Stage(**latest["stage"]),
        explanation=latest["explanation"],
        ending=Ending(**_fields(last)) if last["event"] == "end" else None,
        costed=any(p["costed"] for p in points) if any(p["step"] for p in points) else None,
        ranges={
            name: np.array([p["ranges"][name] for p in points], float)
            for name in latest.get("ranges", ())
        },
        use=use,
        tokens=tokens,
        others={
            name: {s: np.array([o.get(name, {}).get(s) for o in others], float) for s in SETTINGS}
            for name in dict.fromkeys(name for logged in others for name in logged)
        },
    )


def _fields(event: Event) -> dict[str, Any]:
    return {key: value for key, value in event.items() if key not in ("n", "event")}
