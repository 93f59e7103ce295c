"""Where to stand: the tasks that a gated syllabus visits, in order."""

import bisect
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from syllabi.core.errors import InputError
from syllabi.core.options import match
from syllabi.core.tasks import Tasks, frozen

RULES = ("auto", "doubling", "one-at-a-time")

Ladder = str | Sequence[Any]


def checked(owner: str, name: str, ladder: object) -> Ladder:
    """A rule's name, or a list of tasks in hashable form."""
    if isinstance(ladder, str):
        return match(f"{owner} {name}", ladder, RULES)
    listed = frozen(ladder)
    if not isinstance(listed, tuple) or not listed:
        raise InputError(
            f"{owner}: {name} must be 'doubling', 'one-at-a-time' or a list of tasks; "
            f"got {ladder!r}."
        )
    return listed


def rungs(ladder: Ladder, tasks: Tasks) -> list[int]:
    """The index of each rung's task."""
    if isinstance(ladder, str):
        return _take_turns([_stops(ladder, tasks, axis) for axis in tasks.axes], tasks.shape)
    indices = [tasks.index(_as_task(rung, tasks)) for rung in ladder]
    if len(set(indices)) < len(indices):
        raise InputError(f"The ladder {list(ladder)!r:.200} repeats a task. List each rung once.")
    return indices


def _stops(rule: str, tasks: Tasks, axis: str) -> Sequence[int]:
    """The positions along one axis at which the ladder stops."""
    values = tasks.axes[axis]
    if rule != "one-at-a-time" and tasks.kind == "grid" and _are_sizes(values):
        return _doubling(values)
    counts = range(1, len(values) + 1)
    return _doubling(counts) if rule == "doubling" else range(len(values))


def _are_sizes(values: Sequence[Any]) -> bool:
    whole = all(isinstance(value, int) and value >= 0 for value in values)
    return whole and all(a < b for a, b in itertools.pairwise(values))


def _doubling(sizes: Sequence[int]) -> list[int]:
    stops = [0]
    while stops[-1] < len(sizes) - 1:
        within_double = bisect.bisect_right(sizes, 2 * sizes[stops[-1]]) - 1
        stops.append(max(within_double, stops[-1] + 1))
    return stops


def _take_turns(stops: list[Sequence[int]], shape: tuple[int, ...]) -> list[int]:
    """Advance one axis at a time, the last first, passing over those that have finished."""
    cell = [0] * len(stops)
    cells = [tuple(cell)]
    for turn in range(1, max(map(len, stops))):
        for axis in reversed(range(len(stops))):
            if turn < len(stops[axis]):
                cell[axis] = stops[axis][turn]
                cells.append(tuple(cell))
    return np.ravel_multi_index(tuple(np.transpose(cells)), shape).tolist()


def _as_task(rung: Any, tasks: Tasks) -> Any:
    """On a grid, a rung may be just its values, in the order of the axes."""
    if tasks.kind != "grid" or rung in tasks:
        return rung
    values = rung if isinstance(rung, tuple) and len(tasks.axes) > 1 else (rung,)
    if len(values) == len(tasks.axes) and not hasattr(rung, "keys"):
        return dict(zip(tasks.axes, values, strict=True))
    return rung
