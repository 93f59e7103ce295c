"""Keeps the replicas of a curriculum identical across data-parallel processes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import torch.distributed as dist

from syllabi.core.encoding import differences
from syllabi.core.errors import InputError

T = TypeVar("T")


class Ranks:
    """The processes of `group`, or just this one. Hosts start it late, so nothing is cached."""

    def __init__(self, group: Any = None) -> None:
        self.group = group

    @property
    def size(self) -> int:
        """How many processes there are."""
        return dist.get_world_size(self.group) if _started() else 1

    @property
    def rank(self) -> int:
        """This process's place among them."""
        return dist.get_rank(self.group) if _started() else 0

    @property
    def writes(self) -> bool:
        """Whether this is the one process of the whole job that writes files."""
        return not _started() or dist.get_rank() == 0

    def gather(self, make: Callable[[], T], same: Mapping[str, Any] | None = None) -> list[T]:
        """Every rank's `make()`, in rank order. Every rank must call this.

        An `InputError` on one rank is raised on all, so that none is left waiting. So is any
        difference in `same`, which describes what the replicas must agree on.
        """
        if self.size == 1:
            return [make()]
        try:
            mine: tuple[Any, ...] = make(), None, same
        except InputError as error:
            mine = None, str(error), same
        everyone: list[Any] = [None] * self.size
        dist.all_gather_object(everyone, mine, group=self.group)
        for rank, (_, fault, theirs) in enumerate(everyone):
            if fault is not None:
                raise InputError(f"On rank {rank}: {fault}")
            if changes := differences(everyone[0][2], theirs):
                raise InputError(
                    f"The curriculum has drifted from rank 0 to rank {rank}: {'; '.join(changes)}. "
                    "Give every rank the same data, syllabus and seed (not seed + rank), load the "
                    "same state on each, and send all feedback through the loader on every rank."
                )
        return [made for made, _, _ in everyone]


def numbers(metrics: Mapping[str, Any], names: Iterable[str]) -> dict[str, float]:
    """Those of `names` that are in `metrics`, as floats. No other metric is read."""
    found = {}
    for name in names:
        if name in metrics:
            value = metrics[name]
            try:
                found[name] = float(value.item() if hasattr(value, "item") else value + 0)
            except (TypeError, ValueError, RuntimeError):
                raise InputError(
                    f"Got {name}={value!r:.60}. Give one number, such as the batch's mean."
                ) from None
    return found


def combine(shares: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """The ranks' metrics as one: costs are summed and the rest averaged, in rank order."""
    return {
        name: sum(share[name] for share in shares)
        / (1 if name in ("cost", "forward_cost") else len(shares))
        for name in shares[0]
        if all(name in share for share in shares)
    }


def _started() -> bool:
    return dist.is_available() and dist.is_initialized()
