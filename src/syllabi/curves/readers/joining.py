"""Makes one log of a run that was logged in several ways, or in several launches."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from syllabi.curves.readers import configs, groups, naming
from syllabi.curves.readers.log import Log, Series, in_order


def merge(logs: Sequence[Log]) -> list[Log]:
    """Logs with one home are one run. Where two have a metric, the first gives it."""
    homes = defaultdict(list)
    for log in logs:
        homes[log if log.shares_home else log.home.absolute()].append(log)
    below = defaultdict(list)
    for home in (home for home in homes if isinstance(home, Path)):
        if outer := next((parent for parent in home.parents if parent in homes), None):
            below[outer].append(home)
    for outer, inner in sorted(below.items(), reverse=True):
        # What lies within a run's folder is the same run, unless it is more logs of one kind.
        kinds = [_kind(log) for home in (outer, *inner) for log in homes[home]]
        if len(set(kinds)) == len(kinds):
            homes[outer] += [log for home in inner for log in homes.pop(home)]
    return [_merged(some) if some[1:] else some[0] for some in homes.values()]


def configure(logs: Sequence[Log]) -> list[Log]:
    """Give each log its folder's config files, which say nothing of one run if it holds several."""
    folders = [log.home if log.home.is_dir() else log.path.parent for log in logs]
    sizes = Counter(folders)
    return [
        replace(log, config=configs.read_config(folder) | dict(log.config))
        if sizes[folder] == 1 and not (log.arm or log.name)
        else log
        for log, folder in zip(logs, folders, strict=True)
    ]


def join_resumed(logs: Sequence[Log]) -> list[Log]:
    """Join each log that begins late to the launch, of a like name, that it carries on from."""

    @cache
    def score(log: Log) -> Series:
        return log.metrics[log.scores[0]]()

    lines = defaultdict(list)
    for log in (log for log in logs if log.step):
        lines[naming.lineage(log)].append(log)
    joined: dict[Log, Log | None] = {log: log for log in logs}
    for line in (line for line in lines.values() if len(line) > 1):
        line = sorted((x for x in line if len(score(x).steps)), key=lambda x: score(x).steps[0])
        for place, later in enumerate(line):
            misfits = {
                first: misfit
                for first in line[:place]
                if (run := joined[first])
                and (misfit := _misfit(score(run), score(later)))
                and _same_settings(first, later)
            }
            if misfits:
                first = min(misfits, key=misfits.__getitem__)
                joined[first], joined[later] = _continued(joined[first] or first, later), None
    return list(filter(None, joined.values()))


def _kind(log: Log) -> object:
    return "events" if ".tfevents." in log.path.name else (log.path.suffix, *log.metrics)


def _merged(logs: list[Log]) -> Log:
    logs = sorted(logs, key=lambda log: _kind(log) == "events")  # they have fewer digits
    owners = {name: log for log in reversed(logs) for name in log.metrics}
    return replace(
        logs[0],
        path=logs[0].home if logs[0].home.is_dir() else logs[0].path.parent,
        metrics={name: owners[name].metrics[name] for log in logs for name in log.metrics},
        config={name: value for log in logs for name, value in log.config.items()},
        state=next((log.state for log in logs if log.state != "unknown"), "unknown"),
        damage=" ".join(log.damage for log in logs).strip(),
    )


def _misfit(first: Series, later: Series) -> tuple[float, float] | None:
    """How badly `later` fits on to `first`, in steps and in score. None if it is no sequel."""
    start, (begin, end) = later.steps[0], first.steps[[0, -1]]
    gaps = np.diff(later.steps[:10] if len(later.steps) > 1 else first.steps[:10])
    gap = np.median(gaps) if len(gaps) else begin
    late = start > max(1.5 * gap, 1.25 * begin, begin + (end - begin) / 10)
    if not late or start > end + 3 * gap:
        return None
    if first.times is not None and later.times is not None and later.times[0] < first.times[0]:
        return None
    there = np.interp(start, first.steps, first.values)
    return abs(start - end) // (3 * gap), abs(later.values[0] - there)


def _same_settings(first: Log, later: Log) -> bool:
    """A resumed run may have been given longer, and starts from other weights."""
    return all(
        groups.is_plan(name) or later.config[name].endswith((".pt", ".pth", ".ckpt"))
        for name in configs.differing([first, later])
    )


def _continued(first: Log, later: Log) -> Log:
    def series(name: str) -> Series:
        parts = [log.metrics[name]() for log in (first, later) if name in log.metrics]
        steps, values = (np.concatenate([part[field] for part in parts]) for field in (0, 1))
        clocks = [part.times for part in parts if part.times is not None]
        times = np.concatenate(clocks) if len(clocks) == len(parts) else None
        launches = np.repeat(range(len(parts)), [len(part.steps) for part in parts])
        whole = in_order(steps, values, times, launches)
        note = f"A resumed run is joined to its earlier launch: {later.name or later.home.name}"
        notes = (*(note for part in parts for note in part.notes), note)
        return whole._replace(notes=notes, resumed=(*parts[0].resumed, *whole.resumed))

    return replace(
        first,
        metrics={name: partial(series, name) for name in (*first.metrics, *later.metrics)},
        config={**first.config, **{k: v for k, v in later.config.items() if groups.is_plan(k)}},
        state=later.state,
        damage=f"{first.damage} {later.damage}".strip(),
    )
