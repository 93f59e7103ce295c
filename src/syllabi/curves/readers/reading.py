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
from syllabi.curves.readers import configs, groups, joining, metrics, naming, sweeps
from syllabi.curves.readers.formats.lines import check_pattern
from syllabi.curves.readers.log import Log, Request, counts_epochs, no_points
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
    request, notes = request or Request(), list[str]()
    logs = _with_scores(find_logs(sources, request, notes), request, notes)
    logs = _with_like_compute(_beside_recordings(logs, request, notes), request, notes)
    runs, remarks = zip(*(as_run(log, request) for log in logs), strict=True)
    _check_steps(logs, runs, request)
    logs = groups.with_plans(logs, naming.names(logs), runs)
    named, by, pooled_over = _arranged(logs, request.by, notes)
    _check_same_scores(named)
    notes += _on_naming(named) + [log.damage for log in logs if log.damage]
    kept = _without_relaunches(named, list(map(_identified, runs, named, remarks)), notes)
    notes += _on_reading(named, remarks)
    scores = (name for log in logs for name in log.scores if name.casefold() not in SETTINGS)
    return Reading(
        replace(_table(kept, logs, notes), grouped_by=by, pooled_over=pooled_over),
        list(dict.fromkeys(scores)),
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
    logs = _with_scores(find_logs([folder], request, []), request, [])
    runs = [replace(as_run(log, request)[0], origin=str(log.path)) for log in logs]
    homes = [log.home for log in logs]
    if any(log.shares_home for log in logs) and len(set(homes)) < len(homes):
        raise InputError(f"{logs[0].path} holds several runs. Have each log to its own folder.")
    # A run that was logged twice, or launched again, counts where it got furthest.
    return replace(max(reversed(runs), key=lambda run: run.last("step")), syllabus=label, seed=seed)


def _texts(option: str, given: str | Sequence[str] | None) -> tuple[str, ...]:
    texts = [given] if isinstance(given, str) else [] if given is None else given
    if not isinstance(texts, Sequence) or not all(isinstance(t, str) and t for t in texts):
        raise InputError(f"{option} must be text, or a list of texts; got {given!r:.60}.")
    return tuple(texts)


def _with_scores(logs: list[Log], request: Request, notes: list[str]) -> list[Log]:
    """A log for each run that has the metric, with that picked out."""
    # Beside curves, a table without steps only sums them up.
    curves = [metrics.pick(log, request) for log in logs if log.step]
    if not any(log.scores if request.metrics else log.metrics for log in curves):
        curves = logs
    elif summaries := dict.fromkeys(log.path.name for log in logs if not log.step):
        notes.append(f"Left out, as without steps: {series(summaries, most=5)}.")
    if theirs := [log for log in curves if not log.scoring]:
        request = metrics.settle(theirs, request, notes)
    logs, kept, lacking = [metrics.pick(log, request) for log in curves], [], []
    if not (names := next((log.scores for log in logs if log.scores), None)):
        raise InputError("These logs have no scores. Give logs with at least one evaluation.")
    for log, name in zip(logs, naming.names(logs), strict=True):
        if log.scores:
            kept.append(log)
        elif log.damage:  # it may have had them
            kept.append(
                metrics.pick(replace(log, metrics=dict.fromkeys(names, no_points)), request)
            )
        else:
            lacking.append(log.path.name if log.shares_home else name)
    if lacking:
        notes.append(f"Left out, as without the metric: {series(dict.fromkeys(lacking), most=5)}.")
    return joining.join_resumed(joining.configure(kept))


def _beside_recordings(logs: list[Log], request: Request, notes: list[str]) -> list[Log]:
    """Have other logs' metric stand for the score that recorded runs have, if it is the same."""
    ours, others = [x for x in logs if x.scoring], [x for x in logs if not x.scoring]
    if not (ours and others and (scoring := ours[0].scoring)):
        return logs
    if not all(metrics.may_be_same(scoring.metric, name) for name in others[0].scores):
        raise InputError(
            f"{ours[0].path} was scored by {scoring.metric!r}, so it cannot be set beside "
            f"{listing(map(repr, others[0].scores))}. Give the same measure as --metric."
        )
    name, shared = others[0].roles.get("target", "target"), others[0].roles
    whole = all("multi" in log.roles for log in ours) and "target" not in request.columns
    if whole and name.casefold() != "target":
        request = replace(request, metrics=(), columns={**request.columns, "multi": name})
        logs, shared = [metrics.pick(log, request) for log in logs], {"multi": name}
        notes.append(
            f"{name} is set beside the recorded runs' mean over all tasks. If it scores only "
            f"their last task, give --column target={name} instead."
        )
    lacking = ["target"] if others[0].tasks else [s for s in SETTINGS if s not in shared]
    return [_without(log, *lacking) if log.scoring else log for log in logs]


def _with_like_compute(logs: list[Log], request: Request, notes: list[str]) -> list[Log]:
    """The logs without compute, if they count it differently."""
    costs = {log.costed for log in logs if log.scoring} - {None}
    if len(costs) > 1:
        notes.append("There is no verdict on compute, because only some runs passed a cost.")
    mixed = costs and "compute" not in request.columns and not all(log.scoring for log in logs)
    return [_without(log, "compute") for log in logs] if len(costs) > 1 or mixed else logs


def _without(log: Log, *roles: str) -> Log:
    return replace(log, roles={role: name for role, name in log.roles.items() if role not in roles})


def _check_steps(logs: Sequence[Log], runs: Sequence[Run], request: Request) -> None:
    """Refuse to set epochs against steps. Some logs call their epochs steps, so lengths decide."""
    ends = {log: run.last("step") for log, run in zip(logs, runs, strict=True)}
    longest = {counts_epochs(log.step): log for log in sorted(logs, key=ends.__getitem__)}
    a, b = longest.get(True), longest.get(False)
    if a and b and 2 * ends[a] < ends[b] and "step" not in request.columns:
        raise InputError(
            f"{a.path} counts epochs, and {b.path} counts steps. Name a count that both have "
            "with --column step=NAME."
        )


def _check_same_scores(named: Sequence[Named]) -> None:
    first: dict[str | None, tuple[set[str], Named]] = {}
    for one in (one for one in named if not one.log.scoring):
        own = {name.casefold() for name in one.log.scores} - {*SETTINGS}
        theirs, other = first.setdefault(one.group, (own, one))
        if own != theirs:
            raise InputError(
                f"These runs measure different things: {quoted(other.name)} has "
                f"{listing(other.log.scores)}, and {quoted(one.name)} has "
                f"{listing(one.log.scores)}. Choose with --metric, or part them with --by."
            )


def _identified(run: Run, one: Named, remarks: Sequence[str]) -> Run:
    assert one.seed is not None
    seed_from = f"seed from {one.seed_from}" if one.seed_from else "no seed found"
    where = f"{one.log.path}, {quoted(one.log.name)}" if one.log.name else one.log.path
    origin = ". ".join([f"{where}: arm from {one.arm_from}, {seed_from}", *remarks])
    state = one.log.state if run.state == "unknown" else run.state
    run = replace(run, syllabus=one.arm, seed=one.seed, group=one.group, tuned=one.log.tuned)
    return replace(run, state=state, origin=origin)


def _on_reading(named: Sequence[Named], remarks: Sequence[Sequence[str]]) -> list[str]:
    """Each remark once, with the runs that it is about. What follows a colon is one run's own."""
    about = defaultdict(list)
    for one, own in zip(named, remarks, strict=True):
        for remark in dict.fromkeys(remark.partition(": ")[0] for remark in own):
            about[remark].append(quoted(f"{one.arm}, seed {one.seed}" if one.log.arm else one.name))
    return [
        f"{remark}." if len(some) == len(named) else f"{remark} ({series(some, most=3)})."
        for remark, some in about.items()
    ]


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


def _arranged(
    logs: Sequence[Log], by: str | None, notes: list[str]
) -> tuple[list[Named], str | None, str | None]:
    """`_grouped`, where the values that a sweep tried make neither arms nor groups."""
    for swept in sweeps.readings(logs):
        ignored = by and groups.is_tuned(by)
        said = [f"The runs are not grouped by {by}, as only an arm's best value of it counts."]
        said = said if ignored else []
        found = _grouped(swept, None if ignored else by, said)
        if sweeps.is_sweep(found[0]):
            notes += said
            return found
    return _grouped(logs, by, notes)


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
            # A number may be anything, and a column that the arms fill unevenly may be an outcome.
            even = len(set(Counter(zip(arms, values, strict=True)).values())) == 1
            if not groups.parts_runs(key) and (looks_numeric(values) or not even):
                notes.append(
                    f"{differ}, and are pooled here. Give --by {key} for a verdict on each. "
                    f"If it is a value that was tuned, name it tuned_{key} instead."
                )
                return named, None, key
            notes.append(f"{differ}, so each has a verdict of its own.")
            return naming.identify(logs, key), key, None
    return named, None, None


def _without_relaunches(named: Sequence[Named], runs: Sequence[Run], notes: list[str]) -> list[Run]:
    """Of several launches of one run, the one that got furthest, or else the last."""
    launches = defaultdict[object, dict[Named, Run]](dict)
    for one, run in zip(named, runs, strict=True):
        launches[run.group, run.syllabus, run.seed, *run.tuned.items()][one] = run
    kept = []
    for own in launches.values():
        *earlier, last = sorted(own, key=lambda one: own[one].last("step"))
        kept.append(own[last])
        for one in earlier:
            keys = configs.differing([one.log, last.log])
            if one.stem != last.stem or one.log.arm or keys:
                raise InputError(
                    f"{one.log.path} and {last.log.path} both hold {quoted(one.arm)} with seed "
                    f"{one.seed}. Keep them apart with --by {[*keys, 'folder'][0]} or with "
                    "LABEL=GLOB, or leave one out."
                )
            notes.append(f"Left out, as another launch with its seed got as far: {one.log.path}.")
    return kept


def _table(runs: list[Run], logs: Sequence[Log], notes: list[str]) -> Curves:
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
        f"The {axis} column is not used, because not every run has a running total in it."
        for axis in AXES
        if axis not in curves.axes and any(np.isfinite(run.columns[axis]).any() for run in runs)
    ]
    tokens = all(metrics.among(metrics.TOKENS, [log.roles.get("compute", "")]) for log in logs)
    return replace(curves, notes=unused + notes, compute_unit="tokens" if tokens else "compute")
