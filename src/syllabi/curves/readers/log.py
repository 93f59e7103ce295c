"""A run as its own tool logged it, before it has an arm, a seed and a score."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from syllabi.core.scoring import SETTINGS, Scoring
from syllabi.curves.table import Seed, State

_RESTARTED = (
    "Steps go back, as after a restart. A later attempt replaces the steps that it repeats, "
    "unless it ends sooner"
)
_NUMBERED = "No steps were logged, so the points are numbered from 1"


class Series(NamedTuple):
    """One metric, at steps that rise. A value that was logged as NaN is infinite."""

    steps: np.ndarray
    values: np.ndarray
    notes: tuple[str, ...] = ()  # what was done to it, each a sentence without its full stop
    times: np.ndarray | None = None  # by the clock, in seconds
    resumed: tuple[float, ...] = ()  # the first step of each launch after the first

    def noting(self, *notes: str | None) -> "Series":
        """The same, with those of `notes` that are not empty."""
        return self._replace(notes=(*self.notes, *filter(None, notes)))


@dataclass(frozen=True)
class Request:
    """What the user asked for: `--metric`, `--column`, `--by` and `--pattern`."""

    metrics: Sequence[str] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    by: str | None = None
    patterns: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Log:
    """One run."""

    path: Path  # what was read
    home: Path  # the folder, or the file less its suffix, whose name stands for the run
    metrics: Mapping[str, Callable[[], Series]]  # read on demand, so unwanted ones cannot fail
    name: str = ""  # its name within `home`, if that holds several runs
    config: Mapping[str, str] = field(default_factory=dict)
    step: str = "step"  # the log's own name for its step, and empty for a final score
    state: State = "unknown"
    damage: str = ""  # what could not be read, as a sentence
    label: str | None = None  # from LABEL=GLOB
    tuned: Mapping[str, float] = field(default_factory=dict)  # its values in a sweep
    # The metrics that are wanted, once `metrics.pick` has seen it.
    roles: Mapping[str, str] = field(default_factory=dict)  # by setting or axis
    tasks: Sequence[str] = ()
    # The rest is known only to a table of several runs, or to a recording.
    arm: str | None = None
    seed: Seed | None = None
    scoring: Scoring | None = None
    costed: bool | None = None  # whether its compute rests on a cost that it was given

    @property
    def shares_home(self) -> bool:
        """Whether its file or folder may hold other runs too."""
        return bool(self.name or self.arm or self.seed is not None)

    @property
    def scores(self) -> list[str]:
        """The wanted metrics that are not axes."""
        return [*self.tasks, *(self.roles[s] for s in SETTINGS if s in self.roles)]


def counts_epochs(step: str) -> bool:
    """Whether a step of this name is an epoch."""
    return bool(re.fullmatch(r"(.*[\W_])?epochs?", step, re.IGNORECASE))


def no_points() -> Series:
    """A metric that was never logged."""
    return Series(np.empty(0), np.empty(0))


def logged(steps: Any, values: Any, times: Any = None, launches: Any = None) -> Series:
    """`in_order` for formats with no empty cells, where NaN is a value."""
    numbers = np.asarray(values, float)
    numbers = np.where(np.abs(numbers) < 1e100, numbers, np.inf)
    return in_order(np.asarray(steps, float), numbers, times, launches)


def in_order(
    steps: np.ndarray,
    values: np.ndarray,
    times: np.ndarray | None = None,
    launches: np.ndarray | None = None,
) -> Series:
    """One curve from points as they were logged, with any restarts. NaN is not a point.

    `launches` numbers the process that wrote each point, where that is known, and otherwise
    `times` gives their order. Of a step logged twice running the first value is kept, because the
    second tends to come from an evaluation after training, of the best checkpoint.
    """
    rows = np.flatnonzero(np.isfinite(steps) & (steps >= 0) & ~np.isnan(values))
    if times is not None and launches is None:
        rows = rows[np.lexsort((steps[rows], times[rows]))]
    notes: tuple[str, ...] = ()
    if len(rows) > 1 and not steps[rows].any():
        steps, notes = np.zeros(len(steps)), (_NUMBERED,)
        steps[rows] = np.arange(1, len(rows) + 1)
    gaps = np.diff(steps[rows], prepend=-1)
    begins = gaps < 0
    if launches is not None:
        begins[1:] |= np.diff(launches[rows]) != 0
    rows, begins = rows[begins | (gaps > 0)], begins[begins | (gaps > 0)]
    attempts = np.cumsum(begins)
    if begins.any() and times is None and launches is None:
        _, first, same = np.unique(steps[rows], return_index=True, return_inverse=True)
        if (values[rows][first][same] == values[rows]).all():  # only sorted some other way
            return Series(steps[rows[first]], values[rows[first]])
    if begins.any():
        kept = _standing(steps[rows], attempts)
        notes += (_RESTARTED,) * (not kept.all())
        rows, attempts = rows[kept], attempts[kept]
    resumed = tuple(steps[rows[1:][np.diff(attempts) > 0]])
    return Series(steps[rows], values[rows], notes, None if times is None else times[rows], resumed)


def _standing(steps: np.ndarray, attempts: np.ndarray) -> np.ndarray:
    """Which points are left once each attempt that got as far has replaced what it repeats."""
    sizes = np.bincount(attempts)
    ends = steps[np.cumsum(sizes) - 1]
    furthest = np.append(-1, np.maximum.accumulate(ends)[:-1])
    stands = ((ends > furthest) | ((ends == furthest) & (sizes > 1)))[attempts]
    lowest_on = np.minimum.accumulate(np.where(stands, steps, np.inf)[::-1])[::-1]
    return stands & (steps < np.append(lowest_on[1:], np.inf))
