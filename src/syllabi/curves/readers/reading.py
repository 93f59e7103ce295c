"""Puts logs of any format into one table of curves."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from syllabi.core.errors import InputError, listing, unknown
from syllabi.core.scoring import SETTINGS, Scoring
from syllabi.curves.phrases import count, quoted, series
from syllabi.curves.readers import groups, metrics, naming
from syllabi.curves.readers.log import Log, Request
from syllabi.curves.readers.naming import Named
from syllabi.curves.readers.scores import as_run
from syllabi.curves.readers.sources import find_logs
from syllabi.curves.table import AXES, COLUMNS, Curves, Run, Seed
from syllabi.runlog.records import MAX_SYLLABUSES


@dataclass(frozen=True)
class Reading:
    """The curves in some logs, and what the logs say about their scores."""

    curves: Curves
    metrics: list[str]  # the names of the scores, if they have any but ours
    scorings: list[Scoring]  # of the recordings among the logs
    tabular: bool  # whether all came from tables with a column of arms


def make_request(
    metric: str | Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    by: str | None = None,
) -> Request:
    """The user's options, checked."""
    asked = [metric] if isinstance(metric, str) else [] if metric is None else metric
    if not isinstance(asked, Sequence) or not all(isinstance(m, str) and m for m in asked):
        raise InputError(f"metric must be a name, or a list of names; got {metric!r:.60}.")
    if not (by is None or (isinstance(by, str) and by)):
        raise InputError(f"by must name a column, as in by='env'; got {by!r:.60}.")
    columns = columns or {}
    if not isinstance(columns, Mapping) or not all(isinstance(h, str) for h in columns.values()):
        raise InputError(f"columns must be like {{'target': 'val_loss'}}; got {columns!r:.60}.")
    for ours in columns:
        if ours not in COLUMNS:
            error = unknown("column", ours, COLUMNS)
            raise InputError(f"{error} Ours comes first, as in target=val_loss.")
    if len(asked) == 1 and columns.get("target", asked[0]) != asked[0] and "*" not in asked[0]:
        raise InputError("--metric and --column target= both name the score. Give one of them.")
    return Request(tuple(asked), dict(columns), by)


def read_logs(sources: Sequence[Any], request: Request | None = None) -> Reading:
    """Read paths, globs, `LABEL=GLOB`, DataFrames and (label, any of those) pairs."""
    request = request or Request()
    logs, notes = find_logs(sources, request)
    logs, request, more = _with_scores(logs, request)
    notes += more
    if {True, False} <= {log.costed for log in logs}:
        logs = [replace(log, metrics=[m for m in log.metrics if m != "compute"]) for log in logs]
        notes.append("There is no verdict on compute, because only some runs passed a cost.")
    named = naming.identify(logs, request.by)
    pooled_over, pooling = (None, []) if request.by else _on_groups(named)
    notes += _on_naming(named) + pooling
    scores = _same_scores(named, request)
    runs: dict[tuple[str | None, str, Seed], tuple[Run, Named]] = {}
    remarks = defaultdict(list)
    for one in named:
        assert one.seed is not None
        run, said = as_run(one.log, request, one.arm, one.seed)
        seed_from = f"seed from {one.seed_from}" if one.seed_from else "no seed found"
        where = f"{one.log.path}, {quoted(one.log.name)}" if one.log.name else one.log.path
        origin = ". ".join([f"{where}: arm from {one.arm_from}, {seed_from}", *said])
        run = replace(run, group=one.group, origin=origin)
        key = one.group, one.arm, one.seed
        if key in runs:
            run, one = _relaunched(runs[key], (run, one), notes)
        runs[key] = run, one
        for remark in said:
            remarks[remark.partition(": ")[0]].append(
                quoted(one.name if one.log.arm is None else f"{one.arm}, seed {one.seed}")
            )  # after a colon is the run's own
    for remark, some in remarks.items():
        notes.append(
            f"{remark}." if len(some) == len(named) else f"{remark} ({series(some, most=3)})."
        )
    curves = _table([run for run, _ in runs.values()], logs, notes, request.by)
    costs = (metrics.pick(log.metrics, request).roles.get("compute", "") for log in logs)
    if all(map(metrics.counts_tokens, costs)):
        curves = replace(curves, compute_unit="tokens")
    return Reading(
        replace(curves, pooled_over=pooled_over),
        [name for name in scores if name.casefold() not in SETTINGS],
        [log.scoring for log in logs if log.scoring],
        all(log.arm for log in logs),
    )


def read_one_run(
    folder: Path,
    metric: str | Sequence[str],
    label: str,
    seed: Seed,
    columns: Mapping[str, str] | None = None,
) -> Run:
    """The curves of the one run whose logs are in `folder`, in whatever format."""
    request = make_request(metric, columns)
    logs, request, _ = _with_scores(find_logs([folder], request)[0], request)
    runs = [(as_run(log, request, label, seed)[0], log) for log in logs]
    homes = [log.home for log in logs]
    if any(log.name or log.arm or log.seed is not None for log in logs) and len(set(homes)) < len(
        homes
    ):
        raise InputError(f"{logs[0].path} holds several runs. Have each log to its own folder.")
    # A run that was logged twice, or launched again, counts where it got furthest.
    run, log = max(reversed(runs), key=lambda pair: pair[0].last("step"))
    return replace(run, origin=str(log.path))


def _with_scores(logs: list[Log], request: Request) -> tuple[list[Log], Request, list[str]]:
    """The logs that have the metric, the request with a metric in it, and notes."""
    request, notes = metrics.settle([log.metrics for log in logs], request)
    kept = dict.fromkeys(log for log in logs if metrics.pick(log.metrics, request).scores)
    if not kept:
        raise InputError("These logs have no scores. Name the metric with --metric.")
    if lacking := [log for log in logs if log not in kept]:
        names = dict(zip(logs, naming.names(logs), strict=True))
        places = [
            log.path.name if log.path.is_dir() and log.name else names[log] for log in lacking
        ]
        notes.append(f"Left out, as without the metric: {series(dict.fromkeys(places), most=5)}.")
    return list(kept), request, notes


def _same_scores(named: Sequence[Named], request: Request) -> list[str]:
    """The names of all scores, once it is clear that the runs of a group have the same ones."""
    first: dict[str | None, tuple[list[str], Named]] = {}
    names: dict[str, None] = {}
    for one in named:
        picked = metrics.pick(one.log.metrics, request)
        names |= dict.fromkeys(picked.scores)
        own = picked.tasks or [n for n in picked.scores if n.casefold() not in SETTINGS]
        theirs, other = first.setdefault(one.group, (own, one))
        if set(own) != set(theirs) and {*map(str.casefold, own)} != {*map(str.casefold, theirs)}:
            raise InputError(
                f"These runs measure different things: {quoted(other.name)} has "
                f"{listing(theirs) or 'target'}, and {quoted(one.name)} has "
                f"{listing(own) or 'target'}. Choose with --metric, or keep environments apart "
                "with --by."
            )
    return list(names)


def _on_naming(named: Sequence[Named]) -> list[str]:
    guessed = [one for one in named if one.arm_from.startswith("its")]
    if len(named) == 1 or not guessed:
        return []
    cure = "say which runs belong together, as in base='runs/base*' new='runs/new*'"
    if len({(one.group, one.arm) for one in guessed}) == len(guessed):
        keys = naming.differing([one.log for one in guessed])
        differ = f" Their configs differ in {series(keys, most=5)}." if keys else ""
        return [
            f"No run plainly repeats another, so each is an arm of its own.{differ} "
            f"To compare arms, {cure}."
        ]
    kinds = {kind for one in guessed for kind in ("name", "config") if kind in one.arm_from}
    source = " and ".join(f"{kind}s" for kind in sorted(kinds, reverse=True))
    return [f"Arms were taken from the runs' {source}. If that is wrong, {cure}."]


def _on_groups(named: Sequence[Named]) -> tuple[str | None, list[str]]:
    """Point to `--by` where several environments are about to be pooled, or set against another."""
    logs, names = [one.log for one in named], [one.name for one in named]
    told = all(log.arm or log.label for log in logs)
    keys = dict.fromkeys([*(logs[0].config if logs[0].arm else ()), *groups.USUAL])
    for by, values in groups.varying(logs, names, keys).items():
        arms = [one.arm for one in (named if told else naming.identify(logs, by))]
        if groups.crosses(arms, values, by):
            differ = f"These runs differ in {by} ({series(dict.fromkeys(values), most=5)})"
            if not told:
                raise InputError(f"{differ}. Give --by {by}, or only the logs of one {by}.")
            return by, [f"{differ}, and are pooled here. Give --by {by} for a verdict on each."]
    return None, []


def _relaunched(
    earlier: tuple[Run, Named], later: tuple[Run, Named], notes: list[str]
) -> tuple[Run, Named]:
    """Of two launches of one run, the one that got further."""
    (run, a), (_, b) = earlier, later
    if a.stem != b.stem or a.log.arm or naming.differing([a.log, b.log]):
        keys = groups.varying([a.log, b.log], [a.name, b.name], groups.USUAL)
        by = next(iter([*keys, *naming.differing([a.log, b.log])]), "folder")
        raise InputError(
            f"{a.log.path} and {b.log.path} both hold {quoted(run.syllabus)} with seed {run.seed}. "
            f"Keep them apart with --by {by} or with LABEL=GLOB, or leave one out."
        )
    kept, dropped = sorted([later, earlier], key=lambda pair: -pair[0].last("step"))
    notes.append(f"Left out, as another launch with its seed got as far: {dropped[1].log.path}.")
    return kept


def _table(runs: list[Run], logs: Sequence[Log], notes: list[str], by: str | None) -> Curves:
    labels = {label: place for place, label in enumerate(dict.fromkeys(r.syllabus for r in runs))}
    if len(labels) > MAX_SYLLABUSES:
        raise InputError(
            f"These logs have {count(len(labels), 'arm')}, and the limit is {MAX_SYLLABUSES}. "
            "Say which runs belong together with LABEL=GLOB, or give fewer."
        )
    runs.sort(key=lambda run: (labels[run.syllabus], isinstance(run.seed, str), run.seed))
    shared = Path(os.path.commonpath([os.path.abspath(log.path) for log in logs]))
    curves = Curves(shared.stem if shared.is_file() else shared.name, list(labels), runs)
    if not curves.settings:
        raise InputError(f"{logs[0].path} has no scores. Give a row for each evaluation.")
    unused = [
        f"The {axis} column is not used, because it is empty or zero for some evaluations."
        for axis in AXES
        if axis not in curves.axes and any(np.isfinite(run.columns[axis]).any() for run in runs)
    ]
    return replace(curves, notes=unused + notes, grouped_by=by)
