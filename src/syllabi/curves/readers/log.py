"""A run as its own tool logged it, before it has an arm, a seed and a score."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from syllabi.core.scoring import Scoring
from syllabi.curves.readers.spreadsheet import Sheet
from syllabi.curves.table import Seed, State

RESTARTED = (
    "Steps go back, as after a restart. A later attempt replaces the steps that it repeats, "
    "unless it ends sooner"
)


class Series(NamedTuple):
    """One metric, at steps that rise. A value that was logged as NaN is infinite."""

    steps: np.ndarray
    values: np.ndarray
    notes: tuple[str, ...] = ()  # what was done to it, each a sentence without its full stop


Loader = Callable[[Sequence[str]], Mapping[str, Series]]


@dataclass(frozen=True)
class Request:
    """What the user asked for: `--metric`, `--column` and `--by`."""

    metrics: Sequence[str] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    by: str | None = None


@dataclass(frozen=True, eq=False)
class Log:
    """One run. `load` reads some of its `metrics`, so that the rest cost no memory."""

    path: Path  # what was read
    home: Path  # the folder, or the file less its suffix, whose name stands for the run
    metrics: Sequence[str]
    load: Loader
    name: str = ""  # its name within `home`, if that holds several runs
    config: Mapping[str, str] = field(default_factory=dict)
    first_epoch: float | None = None  # where a resumed run gets a log of its own
    label: str | None = None  # from LABEL=GLOB
    # The rest is known only to a table of evaluations, or to a recording.
    arm: str | None = None
    seed: Seed | None = None
    tabular: bool = False  # its steps are already those of --column, and no axis is interpolated
    state: State = "unknown"
    scoring: Scoring | None = None
    costed: bool | None = None  # whether its compute rests on a cost that it was given


def held(path: Path, home: Path, series: Mapping[str, Series], **rest: object) -> Log:
    """The log of a run that had to be read whole."""
    return Log(path, home, list(series), lambda names: {n: series[n] for n in names}, **rest)  # type: ignore[arg-type]


def by_columns(sheet: Sheet, home: Path, step: str) -> Log:
    """The log of one run that has a column for each metric, filled in on some rows."""

    def load(names: Sequence[str]) -> dict[str, Series]:
        numbers = sheet.numbers(step, names)
        return {name: in_order(numbers[step], numbers[name]) for name in names}

    return Log(sheet.path, home, sheet.numeric, load)


def logged(steps: object, values: object, times: object = None) -> Series:
    """`in_order` for formats with no empty cells, where NaN is a value."""
    numbers = np.asarray(values, float)
    numbers = np.where(np.abs(numbers) < 1e100, numbers, np.inf)
    return in_order(np.asarray(steps, float), numbers, None if times is None else np.asarray(times))


def in_order(steps: np.ndarray, values: np.ndarray, times: np.ndarray | None = None) -> Series:
    """One curve from points as they were logged, with any restarts. NaN is not a point.

    Of a step logged twice running the first value is kept, because the second tends to come from
    an evaluation after training, of the best checkpoint.
    """
    rows = np.flatnonzero(np.isfinite(steps) & (steps >= 0) & ~np.isnan(values))
    if times is not None:
        rows = rows[np.lexsort((steps[rows], times[rows]))]
    steps, values = steps[rows], values[rows]
    if len(steps) > 1 and not steps.any():
        note = "No steps were logged, so the points are numbered from 1"
        return Series(np.arange(1.0, len(steps) + 1), values, (note,))
    fresh = np.diff(steps, prepend=-1) != 0
    steps, values = steps[fresh], values[fresh]
    restarts = np.flatnonzero(np.diff(steps) < 0) + 1
    if not len(restarts):
        return Series(steps, values)
    if times is None and len(np.unique(steps)) == len(steps):  # only sorted some other way
        return Series(np.sort(steps), values[np.argsort(steps)])
    ends = steps[np.append(restarts, len(steps)) - 1]
    stands = np.repeat(
        ends == np.maximum.accumulate(ends), np.diff([0, *restarts.tolist(), len(steps)])
    )
    steps, values = steps[stands], values[stands]
    lowest_later = np.append(np.minimum.accumulate(steps[::-1])[-2::-1], np.inf)
    return Series(steps[steps < lowest_later], values[steps < lowest_later], (RESTARTED,))
