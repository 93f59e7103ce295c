"""Turns the shares of a mixed batch into a count of rows for each task."""

import bisect
import itertools
import operator
from collections.abc import Mapping, Sequence

from syllabi.core.errors import InputError
from syllabi.data.feeds.feed import Step

_LEAST = 1e-6  # of its share, for a task that is ahead: it may be the only one with rows left

# On a few numbers and with a cold cache, NumPy would take several times as long as these loops.


def spread(probs: Sequence[float], total: int, seed: int) -> dict[int, int]:
    """`total` rows by task index: each within 1 of its share, and equal to it on average."""
    edges, offset = list(itertools.accumulate(probs)), seed / 2**32
    last = bisect.bisect_left(edges, whole := edges[-1])
    counts: dict[int, int] = {}
    for row in range(total):
        index = bisect.bisect_right(edges, (row + offset) / total * whole, 0, last)
        counts[index] = counts.get(index, 0) + 1
    return counts


def rows_due(
    shares: Sequence[float], surplus: Sequence[float], means: Sequence[float], total: int
) -> list[float]:
    """How many of `total` rows each task is due, given its mean length and surplus of tokens."""
    tokens = total / sum(map(operator.truediv, shares, means))
    return [
        share and max(share * tokens - ahead, _LEAST * share * tokens) / mean
        for share, ahead, mean in zip(shares, surplus, means, strict=True)
    ]


def surplus_after(
    shares: Sequence[float], surplus: Sequence[float], used: Mapping[int, int]
) -> list[float]:
    """Each task's tokens over its share, once a batch has `used` so many."""
    given = [share and surplus[at] + used.get(at, 0) for at, share in enumerate(shares)]
    tokens = sum(given) / sum(shares)
    return [given[at] - share * tokens for at, share in enumerate(shares)]


def fitted(step: Step, left: int) -> int:
    """The size of this batch, such that the last one still has a row for each of its parts."""
    total, parts = step
    if left < parts:
        raise InputError(
            f"A step needs a row for each of its {parts:,} micro-batches and ranks, and the cap on "
            f"repeats leaves the drawn task {left:,}. Mix the tasks, with mixed=True."
        )
    if total < left < total + parts:
        return left - parts if total >= 2 * parts else left
    return min(total, left)
