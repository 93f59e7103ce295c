"""Epochs that get shorter as the rows are mastered, while the schedule still ends on time."""

import copy
import math
import sys
from collections.abc import Iterable
from typing import Any

from syllabi.adapters._shared.ranks import Ranks
from syllabi.core.chooser import Chooser
from syllabi.core.errors import InputError

_ROUNDING = 1e-6
_SAVED = "number", "start", "length", "_clocks", "_seen", "_paced"


class Epochs:
    """A run of `count` epochs, each of `full` steps unless the chooser needs fewer.

        epochs.begin(step)        # at the start of each epoch, and after a resume
        epochs.keep_pace(step)    # after each step, and the schedulers' own

    The first is always whole, and shows how far each scheduler goes in an epoch. `cure` says what
    to do about a scheduler that cannot be moved on.
    """

    def __init__(
        self, chooser: Chooser, count: float, full: int, schedulers: Iterable[Any], cure: str
    ) -> None:
        self._chooser, self.count, self.full = chooser, count, full
        self._schedulers = [part for each in schedulers for part in _movable(each, cure)]
        self.number, self.start, self.length = 0, 0, full
        self._clocks: list[list[int]] = []  # each scheduler's first count, and an epoch's worth
        self._seen: list[int] = []  # their counts after the step that was last `_paced`
        self._paced = 0

    @property
    def end(self) -> int:
        """The step at which the present epoch ends."""
        return self.start + math.ceil(self.length * min(1, self.count - self.number + 1))

    @property
    def planned(self) -> int:
        """The steps of the whole run, if the epochs to come are as long as this one."""
        return self.end + math.ceil(max(0, self.count - self.number) * self.length)

    def done(self, step: int) -> float:
        """How many epochs have been trained, at `step`."""
        return min(self.number - 1 + (step - self.start) / self.length, self.count)

    def begin(self, step: int, moves_on: bool = True) -> bool:
        """Begin the next epoch if this one is over, and say whether any steps are left."""
        if not self.number:  # a run that was saved without this kept its epochs whole
            self.number, self.start = step // self.full + 1, step - step % self.full
            self._clocks = [[0 if step else s.last_epoch, self.full] for s in self._schedulers]
        elif moves_on and step >= self.end and self.number < self.count:
            self._chooser.progress_is(self.number / self.count)
            self.length = max(1, round(self.full * self._chooser.needed()))
            share, self.number, self.start = self.number / self.count, self.number + 1, step
            self._chooser.progress_is(max(share, step / self.planned))
        return step < self.end

    def keep_pace(self, step: int) -> None:
        """Move the schedulers on for the steps that are left out."""
        if step == self._paced:
            return
        self._paced = step
        for at, (scheduler, clock) in enumerate(zip(self._schedulers, self._clocks, strict=False)):
            if self.number == 1:
                clock[1] = scheduler.last_epoch - clock[0]
            # A loop that accumulates steps it only now and then, and must not overshoot the end.
            elif step == self.end or self._seen[at : at + 1] != [scheduler.last_epoch]:
                due = clock[0] + int(clock[1] * self.done(step) + _ROUNDING)
                for _ in range(due - scheduler.last_epoch):
                    scheduler.step()
        self._seen = [scheduler.last_epoch for scheduler in self._schedulers]

    def explain(self, step: int) -> str:
        """What has been saved by `step`, or why nothing has."""
        whole = round(self.done(step) * self.full) if self.number else 0
        if step < whole:
            saved = f"{step:,} steps in place of {whole:,}, which is {1 - step / whole:.0%} fewer"
        else:
            saved = f"all {step:,} steps, and none was saved"
        # Whoever gave a bare selector finds its selection only as the adapter's `curriculum`.
        why = self._chooser.explain().replace("suspect_table()", "curriculum.suspect_table()")
        return f"Training has taken {saved}. {why}"

    def finish(self, step: int) -> None:
        """Tell the user, once for all ranks, if the chooser could have saved anything."""
        if self._chooser.shortens and Ranks().writes:
            print(f"syllabi: {self.explain(step)}", file=sys.stderr)

    def state_dict(self) -> dict[str, Any]:
        """Where the run stands, as JSON types."""
        return copy.deepcopy({name.lstrip("_"): getattr(self, name) for name in _SAVED})

    def load_state_dict(self, saved: dict[str, Any] | None) -> None:
        """Carry on from `state_dict()`, or from a run that was saved without one."""
        if saved:
            vars(self).update({name: copy.deepcopy(saved[name.lstrip("_")]) for name in _SAVED})
        else:
            self.number, self.length = 0, self.full


def _movable(scheduler: Any, cure: str) -> list[Any]:
    """The schedulers within this one that count its steps."""
    inner = getattr(scheduler, "scheduler", scheduler)  # as Accelerate wraps it
    if hasattr(inner, "_schedulers") and not hasattr(inner, "last_epoch"):  # a ChainedScheduler
        return [part for each in inner._schedulers for part in _movable(each, cure)]
    if not isinstance(getattr(inner, "last_epoch", None), int) or hasattr(inner, "patience"):
        raise InputError(
            f"Epochs get shorter, and a {type(inner).__name__} cannot be moved on for the steps "
            f"that are left out, since it does not count calls of step(). {cure}"
        )
    return [inner]
