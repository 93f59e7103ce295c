"""The epochs of a loop that the user writes, whose schedule we are told of or must notice."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch.optim.optimizer import register_optimizer_step_pre_hook

from syllabi.adapters._shared.epochs import Epochs
from syllabi.core.chooser import Chooser
from syllabi.core.errors import InputError

RATES_WATCHED = 16  # batches, which is two steps even if eight are accumulated

_CURE = (
    "Leave scheduler= out if you step it once an epoch. Otherwise use one of "
    "torch.optim.lr_scheduler's, such as LambdaLR."
)


def own_epochs(chooser: Chooser, count: int, steps: int | None, scheduler: Any) -> Epochs:
    """So many epochs of `steps`, or else of an equal part of the chooser's."""
    given = scheduler if isinstance(scheduler, list | tuple) else [scheduler]
    full = steps or max(1, (chooser.steps or 0) // count)
    return Epochs(chooser, count, full, [each for each in given if each is not None], _CURE)


class Rates:
    """Refuses a learning rate that moves within an epoch, as its schedule would not finish."""

    def __init__(self) -> None:
        self._seen: defaultdict[int, set[float]] = defaultdict(set)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Note the rate of every optimiser that steps meanwhile."""
        with register_optimizer_step_pre_hook(self._note):
            yield
        if any(len(rates) > 1 for rates in self._seen.values()):
            raise InputError(
                "The learning rate changes within an epoch, so shorter epochs would leave its "
                "schedule unfinished. Give the loader your scheduler=. If you set the rate from "
                "the epoch and len(loader), give it scheduler=[]."
            )

    def _note(self, optimiser: Any, *_: Any) -> None:
        self._seen[id(optimiser)].add(float(optimiser.param_groups[0].get("lr") or 0))
