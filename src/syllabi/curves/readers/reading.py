"""Puts logs of any format into one table of curves."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from syllabi.core.errors import InputError, listing, unknown
from syllabi.core.scoring import SETTINGS, Scoring
from syllabi.curves.phrases import count, quoted, series
from syllabi.curves.readers import configs, groups, joining, metrics, naming
from syllabi.curves.readers.formats.lines import check_pattern
from syllabi.curves.readers.log import Log, Request, Series, held
from syllabi.curves.readers.naming import Named
from syllabi.curves.readers.scores import as_run
from syllabi.curves.readers.sources import find_logs
from syllabi.curves.readers.tables.numerals import looks_numeric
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
    pattern: str | Sequence[str] | None = None,
) -> Request:
    """The user's options, checked."""
    asked, patterns = _texts("metric", metric), _texts("pattern", pattern)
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
    return Request(asked, dict(columns), by, tuple(map(check_pattern, patterns)))


def read_logs(sources: Sequence[Any], request: Request | None = None) -> Reading:
    """Read paths, globs, `LABEL=GLOB`, DataFrames and (label, any of those) pairs."""
    request = request or Request()
    logs, notes = find_logs(sources, request)
    logs, request, more = _with_scores(logs, request)
    notes += more
    logs, request = _beside_recordings(logs, request, notes)
    logs = _with_like_compute(logs, request, notes)
    read = {log: as_run(log, request) for log in logs}
    _check_steps({log: run.last("step") for log, (run, _) in read.items()}, request)
    planned = groups.with_plans(logs, naming.names(logs), [run for run, _ in read.values()])
    named, by, pooled_over = _grouped(planned, request.by, notes)
    notes += _on_naming(named) + [log.damage for log in logs if log.damage]
    scores = _same_scores(named, request)
    runs: dict[tuple[str | None, str, Seed], tuple[Run, Named]] = {}
    remarks = defaultdict(list)
    for one, (run, said) in zip(named, read.values(), strict=True):
        assert one.seed is not None
        state = one.log.state if run.state == "unknown" else run.state
        seed_from = f"seed from {one.seed_from}" if one.seed_from else "no seed found"
        where = f"{one.log.path}, {quoted(one.log.name)}" if one.log.name else one.log.path
        origin = ". ".join([f"{where}: arm from {one.arm_from}, {seed_from}", *said])
        run = replace(run, syllabus=one.arm, seed=one.seed, state=state, group=one.group)
        run = replace(run, origin=origin)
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
    curves = _table([run for run, _ in runs.values()], logs, notes, by)
    costs = (metrics.of(log, request).roles.get("compute", "") for log in logs)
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
    runs = [(as_run(log, request)[0], log) for log in logs]
    homes = [log.home for log in logs]
    if any(log.shares_home for log in logs) and len(set(homes)) < len(homes):
        raise InputError(f"{logs[0].path} holds several runs. Have each log to its own folder.")
    # A run that was logged twice, or launched again, counts where it got furthest.
    run, log = max(reversed(runs), key=lambda pair: pair[0].last("step"))
    return replace(run, syllabus=label, seed=seed, origin=str(log.path))


def _texts(option: str, given: str | Sequence[str] | None) -> tuple[str, ...]:
    texts = [given] if isinstance(given, str) else [] if given is None else given
    if not isinstance(texts, Sequence) or not all(isinstance(t, str) and t for t in texts):
        raise InputError(f"{option} must be text, or a list of texts; got {given!r:.60}.")
    return tuple(texts)


def _with_scores(logs: list[Log], request: Request) -> tuple[list[Log], Request, list[str]]:
    """A log for each run that has the metric, the request with a metric in it, and notes."""

    def scores(log: Log) -> list[str]:
        return metrics.of(log, request).scores

    # Beside curves, a table without steps only sums them up.
    curves = [log for log in logs if log.counts != "nothing"]
    wanted = curves if any(scores(x) if request.metrics else x.metrics for x in curves) else logs
    theirs = [list(log.metrics) for log in wanted if not log.scoring]
    request, notes = metrics.settle(theirs, request) if theirs else (request, [])
    if not (names := next(filter(None, map(scores, wanted)), None)):
        raise InputError("These logs have no scores. Name the metric with --metric.")
    unread = held(dict.fromkeys(names, Series(np.empty(0), np.empty(0))))
    kept = {
        log: log if scores(log) else replace(log, metrics=unread)
        for log in wanted
        if scores(log) or log.damage
    }
    places = dict(zip(logs, naming.names(logs), strict=True))
    for why, some in ("the metric", wanted), ("steps", {*logs} - {*wanted}):
        lacking = [x.path.name if x.shares_home else places[x] for x in some if x not in kept]
        if lacking:
            notes.append(f"Left out, as without {why}: {series(dict.fromkeys(lacking), most=5)}.")
    return joining.join_resumed(joining.configure([*kept.values()]), request), request, notes


def _beside_recordings(
    logs: list[Log], request: Request, notes: list[str]
) -> tuple[list[Log], Request]:
    """Have other logs' metric stand for the score that recorded runs have, if it is the same."""
    ours, others = [x for x in logs if x.scoring], [x for x in logs if not x.scoring]
    if not (ours and others and (scoring := ours[0].scoring)):
        return logs, request
    picked = metrics.of(others[0], request)
    if not all(metrics.may_be_same(scoring.metric, name) for name in picked.scores):
        raise InputError(
            f"{ours[0].path} was scored by {scoring.metric!r}, so it cannot be set beside "
            f"{listing(map(repr, picked.scores))}. Give the same measure as --metric."
        )
    whole = all("multi" in log.metrics for log in ours) and "target" not in request.columns
    if whole and (name := picked.roles.get("target")) and request.metrics:
        request = replace(request, metrics=(), columns={**request.columns, "multi": name})
        notes.append(
            f"{name} is set beside the recorded runs' mean over all tasks. If it scores only "
            f"their last task, give --column target={name} instead."
        )
    lacking = [name for name in SETTINGS if name not in metrics.of(others[0], request).roles]
    lacking = ["target"] if picked.tasks else lacking
    return [_without(log, *lacking) if log.scoring else log for log in logs], request


def _with_like_compute(logs: list[Log], request: Request, notes: list[str]) -> list[Log]:
    """The logs without compute, if they count it differently."""
    costs = {log.costed for log in logs if log.scoring} - {None}
    if len(costs) > 1:
        notes.append("There is no verdict on compute, because only some runs passed a cost.")
    mixed = costs and "compute" not in request.columns and not all(log.scoring for log in logs)
    return [_without(log, "compute") for log in logs] if len(costs) > 1 or mixed else logs


def _check_steps(ends: Mapping[Log, float], request: Request) -> None:
    """Refuse to set epochs against steps. Some logs call their epochs steps, so lengths decide."""
    epochs, steps = ([log for log in ends if log.counts == unit] for unit in ("epochs", "steps"))
    if epochs and steps and "step" not in request.columns:
        a, b = max(epochs, key=ends.__getitem__), max(steps, key=ends.__getitem__)
        if 2 * ends[a] < ends[b]:
            raise InputError(
                f"{a.path} counts epochs, and {b.path} counts steps. Name a count that both have "
                "with --column step=NAME."
            )


def _without(log: Log, *names: str) -> Log:
    return replace(log, metrics={k: v for k, v in log.metrics.items() if k not in names})


def _same_scores(named: Sequence[Named], request: Request) -> list[str]:
    """The names of all scores, once it is clear that the runs of a group have the same ones."""
    first: dict[str | None, tuple[list[str], Named]] = {}
    names: dict[str, None] = {}
    for one in (one for one in named if not one.log.scoring):
        picked = metrics.of(one.log, request)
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
        keys = configs.differing([one.log for one in guessed])
        differ = f" Their configs differ in {series(keys, most=5)}." if keys else ""
        return [
            f"No run plainly repeats another, so each is an arm of its own.{differ} "
            f"To compare arms, {cure}."
        ]
    kinds = {kind for one in guessed for kind in ("name", "config") if kind in one.arm_from}
    source = " and ".join(f"{kind}s" for kind in sorted(kinds, reverse=True))
    return [f"Arms were taken from the runs' {source}. If that is wrong, {cure}."]


def _grouped(
    logs: Sequence[Log], by: str | None, notes: list[str]
) -> tuple[list[Named], str | None, str | None]:
    """The runs, what keeps unlike ones apart, and a column in which pooled runs differ."""
    named = naming.identify(logs, by)
    if by:
        return named, by, None
    told = all(log.arm or log.label for log in logs)
    keys = [*groups.USUAL, *(k for k in logs[0].config if logs[0].arm or groups.is_plan(k))]
    keys += ["folder", "folder2"] * all(log.label for log in logs)
    for key, values in groups.varying(logs, [one.name for one in named], keys).items():
        if any(map(naming.is_launch, values)):
            continue
        arms = [one.arm for one in (named if told else naming.identify(logs, key))]
        if groups.crosses(arms, values, key):
            differ = f"These runs differ in {key} ({series(dict.fromkeys(values), most=5)})"
            # A number may be a sweep, and a column that the arms fill unevenly may be an outcome.
            even = len(set(Counter(zip(arms, values, strict=True)).values())) == 1
            if not groups.parts_runs(key) and (looks_numeric(values) or not even):
                notes.append(
                    f"{differ}, and are pooled here. Give --by {key} for a verdict on each."
                )
                return named, None, key
            notes.append(f"{differ}, so each has a verdict of its own.")
            return naming.identify(logs, key), key, None
    return named, None, None


def _relaunched(
    earlier: tuple[Run, Named], later: tuple[Run, Named], notes: list[str]
) -> tuple[Run, Named]:
    """Of two launches of one run, the one that got further."""
    (run, a), (_, b) = earlier, later
    if a.stem != b.stem or a.log.arm or configs.differing([a.log, b.log]):
        keys = groups.varying([a.log, b.log], [a.name, b.name], groups.USUAL)
        by = next(iter([*keys, *configs.differing([a.log, b.log])]), "folder")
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
