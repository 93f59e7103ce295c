"""The rule that `Grow` follows by default. docs/reference/growth.md has the reasons."""

from dataclasses import dataclass

import numpy as np

from syllabi.core.syllabus import State, Syllabus

_OPENING = 0.2  # the share of the steps at the smallest size
_FULL_EVERY = 3  # steps, after that


@dataclass(frozen=True)
class Turns(Syllabus):
    """Starts at the smallest of a ladder's sizes, and then lets the others take turns.

    Small steps teach the local patterns soonest. Some parts of a model, such as the embeddings of
    late positions, learn only at full size, and need their turns while the learning rate is high.
    """

    steps: int

    def distribution(self, state: State) -> np.ndarray:
        return np.arange(len(state.tasks)) == self._rung(state.step, len(state.tasks))

    def explain(self, state: State) -> str:
        if state.step < (opening := self._opening):
            return f"It keeps to the smallest size until step {opening:,}."
        return f"One step in {_FULL_EVERY} is at full size, and the sizes in between take turns."

    @property
    def _opening(self) -> int:
        return round(_OPENING * self.steps)

    def _rung(self, step: int, rungs: int) -> int:
        if step < self._opening:
            # The second step is at full size, so that a want of memory shows at once.
            return rungs - 1 if step == 1 else 0
        rounds, turn = divmod(step - self._opening, _FULL_EVERY)
        between = range(1, rungs - 1) or range(1)
        small_so_far = rounds * (_FULL_EVERY - 1) + turn - 1
        return between[small_so_far % len(between)] if turn else rungs - 1
