"""Lines up the wanted metrics of one log as a run in the table of curves."""

from contextlib import suppress
from functools import reduce

import numpy as np

from syllabi.core.errors import InputError, listing, unknown
from syllabi.core.scoring import SETTINGS
from syllabi.curves.readers.log import Log, Request, Series, in_order
from syllabi.curves.readers.tables.sheet import key
from syllabi.curves.table import AXES, Axis, Run

_PAUSE = 600  # seconds: a gap this long, and far longer than the others, is no training


def as_run(log: Log, request: Request) -> tuple[Run, list[str]]:
    """The run, as yet without an arm or a seed, and remarks on what was done to read it."""
    series = {name: log.metrics[name]() for name in log.scores}
    steps = reduce(np.union1d, [one.steps for one in series.values()])
    tasks = {name: _at(steps, series[name]) for name in log.tasks}
    columns: dict[str, np.ndarray] = {"step": steps}
    columns |= {s: _at(steps, series[log.roles[s]]) for s in SETTINGS if s in log.roles}
    for axis in AXES:
        if total := _total(log, axis, request, series[log.scores[0]]):
            columns[axis] = _total_at(steps, total)
    if tasks and "multi" not in columns:
        columns["multi"] = np.mean(list(tasks.values()), axis=0)
        if len(steps) and np.isnan(columns["multi"]).all():
            raise InputError(
                f"{log.path} never logs {listing(tasks)} at the same step, so they cannot be its "
                "tasks. Give metrics that are measured together, or only one."
            )
    scores = np.array([columns[setting] for setting in SETTINGS if setting in columns])
    written, finite = ~np.isnan(scores).all(axis=0), np.isfinite(scores).any(axis=0)
    diverged = written.any() and not finite[written][-1]
    rows = np.flatnonzero(finite)
    if columns["step"] is not steps:  # they may now repeat, as epochs do, and then the last stands
        last = np.diff(columns["step"][rows], append=np.inf) != 0
        rows = in_order(columns["step"][rows[last]], rows[last].astype(float)).values.astype(int)

    def kept(values: np.ndarray | None) -> np.ndarray:
        if values is None:
            return np.broadcast_to(np.nan, len(rows))  # takes no memory
        return np.where(np.isinf(values), np.nan, values)[rows]

    run = Run(
        "",
        "",
        "unfinished" if log.damage else "diverged" if diverged else log.state,
        {name: kept(columns.get(name)) for name in (*AXES, *SETTINGS)},
        tasks={name: kept(values) for name, values in tasks.items()},
    )
    return run, list(dict.fromkeys(note for one in series.values() for note in one.notes))


def _total(log: Log, axis: Axis, request: Request, score: Series) -> Series | None:
    """The log's running total for an axis, if it has one other than its own step."""
    asked, name = "" if log.scoring else request.columns.get(axis, ""), log.roles.get(axis, "")
    if axis == "step" and key(asked) in ("", key(log.step)):
        return None
    if asked and not name:
        raise InputError(f"{log.path}: {unknown('metric', asked, log.metrics)}")
    if asked or key(name) == axis:
        total = log.metrics[name]()
        if not (carried := total if axis == "step" else _carried_on(total, axis)):
            raise InputError(f"{log.path}: {name} falls. For {axis}, give a running total.")
        return carried
    # A name such as `time` may also hold each step's own time, or anything else.
    found = None
    if axis == "seconds" and score.times is not None:
        found = _carried_on(score._replace(values=score.times), axis)
    elif name:
        with suppress(InputError):
            found = _carried_on(log.metrics[name](), axis)
    if found and axis == "compute" and log.step and len(found.values) == 1:
        return found  # logged once, at the end
    grows = found and len(found.values) and found.values[-1] >= max(1.5 * found.values[0], 1)
    return found if grows else None


def _carried_on(readings: Series, axis: str) -> Series | None:
    """A count or a clock as a total that goes on across launches, unless it often falls.

    What was spent between two launches is not known, and is filled in at the pace around it.
    """
    steps, values = (array[np.isfinite(readings.values)] for array in readings[:2])
    spent, lengths = np.diff(values, prepend=0), np.diff(steps, prepend=0)
    blank, paces = spent < 0, spent / np.where(lengths, lengths, np.inf)
    if 4 * blank.sum() > len(steps):
        return None
    if axis == "seconds" and len(steps) > 1:
        paused = (spent > _PAUSE) & (paces > 50 * np.median(paces[1:]))
        blank |= np.isin(steps, readings.resumed) | paused
        blank[0] = values[0] > 1e8  # the time of day
    if not blank.any():
        return Series(steps, values)
    known = ~blank & (lengths > 0)
    pace = np.interp(steps, steps[known], paces[known]) if known.any() else np.nan
    return Series(steps, np.cumsum(np.where(blank, pace * lengths, spent)))


def _at(steps: np.ndarray, series: Series) -> np.ndarray:
    """The series at `steps`, which include its own, with NaN where it has no point."""
    values = np.full(len(steps), np.nan)
    values[np.searchsorted(steps, series.steps)] = series.values
    return values


def _total_at(steps: np.ndarray, series: Series) -> np.ndarray:
    """A running total at `steps`. Loggers write it with training, not with each evaluation."""
    known, totals = (array[np.isfinite(series.values)] for array in series[:2])
    if not len(known):
        return np.full(len(steps), np.nan)
    if known[0] > 0:
        known, totals = np.append(0, known), np.append(0, totals)
    rate = (totals[-1] - totals[0]) / (known[-1] or 1)
    beyond = np.maximum(steps - known[-1], 0)
    beyond[beyond > 2 * np.diff(known, prepend=0).max()] = np.nan
    return np.interp(steps, known, totals) + rate * beyond
