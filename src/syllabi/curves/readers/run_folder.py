"""Reads the folder of a study, or of runs that adapters recorded."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from syllabi.core.errors import InputError
from syllabi.core.scoring import SETTINGS, Scoring
from syllabi.curves.phrases import count, run_list
from syllabi.curves.readers.log import Log, Series
from syllabi.curves.table import AXES, Axis, Curves, Run, Seed, State
from syllabi.runlog.log import LOG_NAME
from syllabi.runlog.recordings import arm_labels, tokens_per_step
from syllabi.runlog.records import (
    MANIFEST_NAME,
    MAX_SYLLABUSES,
    RunName,
    RunRecord,
    is_tuned,
    read_manifest,
    read_run,
)

RunKey = tuple[str, Seed]

_UNEVEN_STEPS = 1.2  # a ratio of tokens, beyond which equal steps are not equal compute


@dataclass(frozen=True)
class Folder:
    """What a folder holds. Its records lack their per-task arrays, which `logs` can give again."""

    curves: Curves
    scorings: Sequence[Scoring]
    baseline: str | None
    study: Mapping[str, Any] | None
    versions: Mapping[str, str]
    records: Mapping[RunKey, RunRecord]
    logs: Mapping[RunKey, Path]


def holds_runs(path: Path) -> bool:
    """Whether `path` is the folder of a study or of recorded runs."""
    return (path / MANIFEST_NAME).is_file() or any(path.glob(f"runs/*/*/{LOG_NAME}"))


def read_folder(
    path: Path, inspect: Callable[[RunRecord], object] = id, budget: float | None = None
) -> Folder:
    """Read every run under `path`, finished or not. `inspect` sees each whole record in turn.

    Of a tuned study, these are the runs with the chosen values, at `budget` or else the largest.
    """
    manifest = read_manifest(path)
    wanted: dict[Path, str | None] = dict.fromkeys(sorted(path.glob(f"runs/*/*/{LOG_NAME}")))
    for label in manifest["retired"] if manifest else ():
        wanted |= dict.fromkeys(RunName(label, 0).folder(path).parent.glob(f"*/{LOG_NAME}"), label)
    if manifest and is_tuned(manifest):
        budget = budget or max(manifest["study"].get("budgets", [None]))
        names = [RunName(**run) for run in manifest["runs"]]
        wanted = {
            n.folder(path) / LOG_NAME: None for n in names if n.budget == budget and not n.trial
        }
    found = _read_runs(wanted, inspect)
    if not manifest:
        labels = zip(found, arm_labels(list(found.values())), strict=True)
        renamed = {log: label for log, label in labels if label != found[log].syllabus}
        found |= _read_runs(renamed, inspect)
    records: dict[RunKey, RunRecord] = {}
    logs: dict[RunKey, Path] = {}
    for log, record in found.items():
        key = record.syllabus, record.seed
        if logs.setdefault(key, log) != log:
            raise InputError(f"{logs[key]} and {log} log the same run. Remove one of them.")
        records[key] = record
    try:
        folder = _planned(manifest, records, budget) if manifest else _recorded(path, records)
    except (AttributeError, LookupError, TypeError) as error:
        raise InputError(
            f"{path / MANIFEST_NAME} is damaged ({error!r}). Restore it from a copy."
        ) from error
    if len(folder.curves.labels) > MAX_SYLLABUSES:
        raise InputError(f"{path} has over {MAX_SYLLABUSES} syllabuses. Split it into folders.")
    return replace(folder, logs=logs)


def recorded_logs(path: Path) -> list[Log]:
    """The runs of a folder, for setting beside other logs."""
    folder, logs = read_folder(path), []
    scoring = next(iter(folder.scorings), None)
    for run in folder.curves.runs:
        series = {
            name: partial(Series, run.columns["step"][known], run.columns[name][known])
            for name in (*SETTINGS, "compute", "seconds")
            if (known := np.isfinite(run.columns[name])).any()
        }
        costed = folder.records[run.syllabus, run.seed].costed
        log = Log(path, path, series, state=run.state, arm=run.syllabus, seed=run.seed)
        logs.append(replace(log, scoring=scoring, costed=costed))
    return logs


def _read_runs(
    labels: Mapping[Path, str | None], inspect: Callable[[RunRecord], object]
) -> dict[Path, RunRecord]:
    found = {}
    for log, label in labels.items():
        if record := read_run(log):
            record = replace(record, syllabus=label or record.syllabus)
            inspect(record)
            nothing = np.empty((0, 0))
            found[log] = replace(record, scores=nothing, draws=nothing, tokens=None)
    return found


def _planned(
    manifest: Mapping[str, Any], found: Mapping[RunKey, RunRecord], at: float | None
) -> Folder:
    study = manifest["study"]
    training = study.get("training") or {}
    if unit := study.get("budgets_in"):
        training = training | {unit: at, "stop_when_solved": False}
    limits: dict[Axis, Any] = {"step": training.get("steps"), "compute": training.get("compute")}
    budget = {axis: float(limit) for axis, limit in limits.items() if limit}
    labels = [x for x in manifest["labels"] if at in study.get("budgets_of", {}).get(x, [at])]
    plan = [(label, seed) for label in labels for seed in sorted(manifest["seeds"])]
    records = {key: found[key] for key in plan if key in found}

    def state(record: RunRecord) -> State:
        ending = record.ending
        if ending is None:
            return "unfinished"
        stops = ending.stopped_when_solved or training.get("stop_when_solved")
        early = all(getattr(ending, axis) < limit for axis, limit in budget.items())
        return "stopped" if ending.outcome == "finished" and stops and early else ending.outcome

    def compares(record: RunRecord) -> bool:
        ending, reached = record.ending, state(record) in ("stopped", "diverged")
        if ending and ending.outcome == "finished":
            reached |= any(getattr(ending, axis) >= limit for axis, limit in budget.items())
        return reached and not study.get("max_seeds")

    # An earlier version of a rule can make no more runs, so only its whole ones are kept.
    records |= {k: r for k, r in found.items() if k[0] in manifest["retired"] and compares(r)}
    notes = []
    if strays := [key for key in found if key not in records]:
        notes.append(
            f"Left out, as no longer part of the study: {count(len(strays), 'run')} "
            f"({run_list(strays)})."
        )
    curves = Curves(
        manifest["name"],
        list(dict.fromkeys([*labels, *(label for label, _ in records)])),
        [_run(record, state(record)) for record in records.values()],
        not_begun=[key for key in plan if key not in records],
        rules=_rules(records),
        budget=budget,
        max_seeds=study.get("max_seeds"),
        # A user's own model may have been run by `compare`, which has no command line.
        seeds_option="seeds" if "student" in study else "--set seeds",
        notes=notes,
    )
    scorings = [Scoring(**manifest["scoring"])] if manifest.get("scoring") else _scorings(records)
    baseline = (study.get("report") or {}).get("baseline")
    versions = _versions([manifest.get("versions") or {}, *(r.versions for r in records.values())])
    # The study names each syllabus; only its runs record the options that it left to default.
    if curves.rules.keys() == set(curves.labels):
        study = study | {"syllabuses": [{"label": k, **own} for k, own in curves.rules.items()]}
    return Folder(curves, scorings, baseline, study, versions, records, {})


def _recorded(path: Path, found: Mapping[RunKey, RunRecord]) -> Folder:
    records = dict(sorted(found.items()))
    notes = []
    if endless := [key for key, record in records.items() if record.ending is None]:
        notes.append(
            f"No ending was recorded for {count(len(endless), 'run')} ({run_list(endless)}), so "
            "training may still be going on."
        )
    if len({record.tasks for record in records.values()}) > 1:
        notes.append("These runs do not all have the same tasks, so their scores may not compare.")
    costs = {key: record.costed for key, record in records.items()}
    if {True, False} <= set(costs.values()):
        notes.append(
            "There is no verdict on compute, because some runs never passed a cost "
            f"({run_list(key for key, passed in costs.items() if passed is False)}) and others "
            "did. Give cost= to observe() in every run, or in none."
        )
        for record in records.values():
            record.curves["compute"][:] = np.nan
    sizes = [size for record in records.values() if (size := tokens_per_step(record))]
    if sizes and not any(costs.values()) and max(sizes) > _UNEVEN_STEPS * min(sizes):
        notes.append(
            f"Compute counts steps here, though the runs had from {min(sizes):,.0f} to "
            f"{max(sizes):,.0f} tokens a step. Unless they were padded to one size, give each "
            "batch's tokens as cost= to observe()."
        )
    curves = Curves(
        path.resolve().name,
        list(dict.fromkeys(label for label, _ in records)),
        [_run(r, r.ending.outcome if r.ending else "unknown") for r in records.values()],
        rules=_rules(records),
        notes=notes,
    )
    study = {"syllabuses": curves.rules}
    versions = _versions([record.versions for record in records.values()])
    return Folder(curves, _scorings(records), None, study, versions, records, {})


def _run(record: RunRecord, state: State) -> Run:
    columns: dict[str, np.ndarray] = {name: record.curves[name] for name in (*AXES, *SETTINGS)}
    return Run(record.syllabus, record.seed, state, columns)


def _rules(records: Mapping[RunKey, RunRecord]) -> dict[str, dict[str, Any]]:
    return {label: record.options for (label, _), record in records.items()}


def _scorings(records: Mapping[RunKey, RunRecord]) -> list[Scoring]:
    return [record.scoring for record in records.values() if record.scoring]


def _versions(all_versions: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Each package's version, or its versions if it changed between runs."""
    names = dict.fromkeys(name for versions in all_versions for name in versions)
    return {
        name: ", ".join(dict.fromkeys(str(v[name]) for v in all_versions if name in v))
        for name in names
    }
