"""Lines up the wanted metrics of one log as a run in the table of curves."""

import numpy as np

from syllabi.core.errors import InputError, listing, unknown
from syllabi.core.scoring import SETTINGS
from syllabi.curves.readers import metrics
from syllabi.curves.readers.log import Log, Request, Series, in_order
from syllabi.curves.table import AXES, Run, Seed


def as_run(log: Log, request: Request, arm: str, seed: Seed) -> tuple[Run, list[str]]:
    """The run, and remarks on what was done to read it."""
    picked = metrics.pick(log.metrics, request)
    roles = {ours: name for ours, name in picked.roles.items() if ours in (*AXES, *SETTINGS)}
    if log.tabular:
        roles.pop("step", None)
    for axis in () if log.tabular else AXES:
        if axis in request.columns and axis not in roles:
            raise InputError(f"{log.path}: {unknown('metric', request.columns[axis], log.metrics)}")
    series = log.load(list(dict.fromkeys([*picked.tasks, *roles.values()])))
    steps = np.unique(np.concatenate([series[name].steps for name in picked.scores]))
    tasks = {name: _at(steps, series[name]) for name in picked.tasks}
    columns = {"step": steps}
    for ours, name in roles.items():
        totals = ours in AXES and not log.tabular
        columns[ours] = (_total_at if totals else _at)(steps, series[name])
        if totals and ours != "step" and (np.diff(columns[ours]) < 0).any():
            if ours in request.columns:
                raise InputError(f"{log.path}: {name} falls. For {ours}, give a running total.")
            del columns[ours]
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
    if "step" in roles:  # the new steps may repeat, as epochs do, and then the last value stands
        last = np.diff(columns["step"][rows], append=np.inf) != 0
        rows = in_order(columns["step"][rows[last]], rows[last].astype(float)).values.astype(int)

    def kept(values: np.ndarray | None) -> np.ndarray:
        if values is None:
            return np.broadcast_to(np.nan, len(rows))  # takes no memory
        return np.where(np.isinf(values), np.nan, values)[rows]

    run = Run(
        arm,
        seed,
        "diverged" if diverged else log.state,
        {name: kept(columns.get(name)) for name in (*AXES, *SETTINGS)},
        tasks={name: kept(values) for name, values in tasks.items()},
    )
    return run, list(dict.fromkeys(note for one in series.values() for note in one.notes))


def _at(steps: np.ndarray, series: Series) -> np.ndarray:
    """The series at `steps`, with NaN where it has no point."""
    if not len(series.steps):
        return np.full(len(steps), np.nan)
    places = np.searchsorted(series.steps, steps).clip(max=len(series.steps) - 1)
    return np.where(series.steps[places] == steps, series.values[places], np.nan)


def _total_at(steps: np.ndarray, series: Series) -> np.ndarray:
    """A running total at `steps`. Loggers write it with training, not with each evaluation."""
    known, totals = (array[np.isfinite(series.values)] for array in series[:2])
    if not len(known):
        return np.full(len(steps), np.nan)
    if known[0] > 0:
        known, totals = np.append(0, known), np.append(0, totals)
    rate = (totals[-1] - totals[0]) / (known[-1] or 1)
    return np.interp(steps, known, totals) + rate * np.maximum(steps - known[-1], 0)
