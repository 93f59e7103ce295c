"""A choice, the chance behind it, and the record of which choices await feedback."""

import bisect
import dataclasses
import hashlib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from syllabi.core.values import beside, check_per_row

_MAX_GAPS = 10_000


class Choice:
    """What a chooser hands out: a dataclass with an `id`, a `seed` and what was chosen.

    If it has arrays with an entry for each row of its batch, so has its feedback.
    """

    __slots__ = ()

    id: int
    seed: int

    def by_row(self) -> dict[str, np.ndarray]:
        return {}

    @property
    def width(self) -> int | None:
        # How many rows its feedback has values for, unless it is one value for the whole batch.
        return next(map(len, self.by_row().values()), None)

    @property
    def subject(self) -> Any:
        # The one task or row that was chosen, if there is just one.
        return None

    @property
    def mark(self) -> object:
        # Tells it from another chooser's choice with its id.
        return self.seed

    def weighted(self, losses: Any) -> Any:
        """The mean of one loss a row, under any weights, on the device that the losses are on."""
        if self.width:
            check_per_row("loss", tuple(losses.shape), self.width, "The weighted loss got")
        weights = self.by_row().get("weights")
        if weights is None or (weights == 1).all():
            return losses.mean()
        return (losses.reshape(-1) * beside(weights, losses)).mean()

    def part(self, places: np.ndarray) -> Self:
        return self._with({name: values[places] for name, values in self.by_row().items()})

    def joined(self, others: Sequence["Choice"]) -> Self:
        parts = [self.by_row(), *(each.by_row() for each in others)]
        shared = [name for name in parts[0] if all(name in part for part in parts)]
        joined = {name: np.concatenate([part[name] for part in parts]) for name in shared}
        return self._with(dict.fromkeys(parts[0]) | joined)

    def _with(self: Any, arrays: dict[str, Any]) -> Any:
        return dataclasses.replace(self, **arrays)


@dataclass(frozen=True, slots=True)
class Draw(Choice):
    """One choice of task: `prob` is its probability when drawn, `seed` is for the batch's data."""

    id: int
    task: Any
    prob: float
    seed: int

    @property
    def subject(self) -> Any:
        return self.task

    @property
    def mark(self) -> object:
        return self.seed, self.task, self.prob


@dataclass(frozen=True, slots=True)
class MixedDraw(Draw):
    """A batch of every task, each filling its part of `shares`. `task` is one drawn by them."""

    shares: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class DealtDraw(Choice):
    """A mixed draw with its batch, and three arrays that have an entry for each row of that.

    `task_indices` has the row's task, `amounts` its tokens (or 1, where shares count rows), and
    `first_visits` a 1 if it has never been trained on.
    """

    id: int
    drawn_task: Any = field(repr=False)
    prob: float
    seed: int
    shares: tuple[float, ...]
    task_indices: np.ndarray = field(compare=False, repr=False)
    amounts: np.ndarray = field(compare=False, repr=False)
    first_visits: np.ndarray = field(compare=False, repr=False)
    asked_for: bool = field(compare=False, repr=False)  # or else mixed by default

    @property
    def task(self) -> Any:
        """A task drawn by the shares, which says nothing about the rows."""
        if not self.asked_for:
            warnings.warn(
                "Each batch mixes these tasks, and draw.task is not the task of its rows. "
                "Use draw.task_indices, or give the loader mixed=False.",
                stacklevel=2,
            )
        return self.drawn_task

    @property
    def mark(self) -> object:
        return self.seed, self.drawn_task, self.prob

    def by_row(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in ("task_indices", "amounts", "first_visits")}


def chance(*key: int | str) -> tuple[float, int]:
    """A number in [0, 1) and a 32-bit seed, independent of each other and fixed by `key`.

    Hashing leaves no generator to save, and gives the same draws under every NumPy release.
    """
    text = "/".join(map(str, key))
    bits = int.from_bytes(hashlib.blake2b(text.encode(), digest_size=12).digest())
    return (bits >> 43) / 2**53, bits & 0xFFFF_FFFF


class OpenDraws:
    """The ids still open to feedback, as the edges of half-open ranges.

    Ranges keep the record small both when every draw is answered and when none is.
    """

    def __init__(self, edges: list[int]) -> None:
        self.edges = edges

    def __contains__(self, draw_id: int) -> bool:
        return bisect.bisect_right(self.edges, draw_id) % 2 == 1

    def toggle(self, draw_id: int) -> None:
        """Open a closed id, or close an open one."""
        if not self.edges:  # this and the next are all that happens under prompt feedback
            self.edges += draw_id, draw_id + 1
            return
        if self.edges == [draw_id, draw_id + 1]:
            self.edges.clear()
            return
        for edge in (draw_id, draw_id + 1):
            at = bisect.bisect_left(self.edges, edge)
            if at < len(self.edges) and self.edges[at] == edge:
                del self.edges[at]
            else:
                self.edges.insert(at, edge)
        if len(self.edges) > 2 * _MAX_GAPS:
            # Reopening the oldest answered range bounds memory and refuses no honest feedback.
            del self.edges[1:3]
