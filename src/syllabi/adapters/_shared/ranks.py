"""Keeps the replicas of a curriculum identical across data-parallel processes."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np

from syllabi.core.encoding import differences
from syllabi.core.errors import InputError
from syllabi.core.values import read_number

T = TypeVar("T")


class Ranks:
    """The processes of `group`, or just this one if it is `alone` or none has been started.

    Hosts start them late, so nothing is cached.
    """

    def __init__(self, group: Any = None, alone: bool = False) -> None:
        self.group = group
        self._alone = alone

    @property
    def size(self) -> int:
        """How many processes there are."""
        return dist.get_world_size(self.group) if (dist := self._dist()) else 1

    @property
    def rank(self) -> int:
        """This process's place among them."""
        return dist.get_rank(self.group) if (dist := self._dist()) else 0

    @property
    def writes(self) -> bool:
        """Whether this is the one process of the whole job that writes files."""
        return not (dist := self._dist()) or dist.get_rank() == 0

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
        with self._on_own_device():
            self._dist().all_gather_object(everyone, mine, group=self.group)
        for rank, (_, fault, theirs) in enumerate(everyone):
            if fault is not None:
                raise InputError(f"On rank {rank}: {fault}")
            if changes := differences(everyone[0][2], theirs):
                raise InputError(
                    f"The curriculum has drifted from rank 0 to rank {rank}: {'; '.join(changes)}. "
                    "Give every rank the same data (do not split a stream by rank), syllabus and "
                    "seed (not seed + rank), load the same state on each, and send all feedback "
                    "through the loader on every rank."
                )
        return [made for made, _, _ in everyone]

    def _on_own_device(self) -> AbstractContextManager[Any]:
        """NCCL gathers objects on the current GPU, which is 0 on every rank until it is set."""
        dist, cuda = self._dist(), sys.modules["torch"].cuda
        backends = dist.get_backend_config(self.group)
        if "nccl" not in backends or "cpu:" in backends or cuda.current_device():
            return nullcontext()
        if bound := (self.group or dist.group.WORLD).bound_device_id:
            return cuda.device(bound)
        held = [cuda.memory_allocated(index) for index in range(cuda.device_count())]
        local_rank = int(os.environ.get("LOCAL_RANK", dist.get_rank()))
        return cuda.device(held.index(max(held)) if any(held) else local_rank % len(held))

    def _dist(self) -> Any:
        dist = None if self._alone else sys.modules.get("torch.distributed")
        return dist if dist and dist.is_available() and dist.is_initialized() else None


def numbers(metrics: Mapping[str, Any], names: Iterable[str]) -> dict[str, float]:
    """Those of `names` that are in `metrics`, as floats. No other metric is read."""
    return {name: read_number(name, metrics[name], "Feedback") for name in names if name in metrics}


def combine(shares: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The ranks' metrics as one: rows are joined, costs are summed and the rest averaged."""
    combined: dict[str, Any] = {}
    for name in shares[0]:
        if len(values := [share[name] for share in shares if name in share]) < len(shares):
            continue
        if isinstance(values[0], np.ndarray):
            combined[name] = np.concatenate(values)
        else:
            combined[name] = sum(values) / (1 if name in ("cost", "forward_cost") else len(values))
    return combined
