"""Reads a folder of runs into arrays. Only JSON is parsed, so no code in the folder can run."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from syllabi.core.errors import InputError
from syllabi.core.migrations.format import Format
from syllabi.core.migrations.rules import add_later_options
from syllabi.core.rule import Needs
from syllabi.core.scoring import Scoring
from syllabi.core.syllabus import Stage
from syllabi.core.tasks import Tasks
from syllabi.runlog.files import file_name
from syllabi.runlog.journal import Outcome
from syllabi.runlog.log import LOG_NAME, Event, read_events

MANIFEST_NAME = "study.json"
MAX_SYLLABUSES = 200  # a report has figures for each

_CURVES = ("step", "compute", "seconds", "target", "multi", "top_prob", "distance_from_uniform")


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
    costed: bool | None = None  # whether training was ever given a `cost`, if the log says
    ranges: dict[str, np.ndarray] = field(default_factory=dict)  # (evaluations, 2): low and high
    use: Use | None = None  # at the last evaluation, if a loader counted it
    tokens: np.ndarray | None = None  # as `draws`, in a run that counted tokens

    @property
    def taught(self) -> np.ndarray:
        """Its tokens, or else its draws. The draw of a mixed batch names only one of its tasks."""
        return self.draws if self.tokens is None else self.tokens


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
    manifest = Format().read(f"The study in {folder}", manifest)
    add_later_options(manifest)
    return manifest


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
    costed = [point.get("costed") for point in points]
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
        costed=True if any(costed) else None if None in costed else False,
        ranges={
            name: np.array([p["ranges"][name] for p in points], float)
            for name in latest.get("ranges", ())
        },
        use=use,
        tokens=tokens,
    )


def _fields(event: Event) -> dict[str, Any]:
    return {key: value for key, value in event.items() if key not in ("n", "event")}
