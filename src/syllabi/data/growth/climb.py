"""The rule that `Grow` follows by default. docs/reference/growth.md has the reasons."""

from dataclasses import dataclass

import numpy as np

from syllabi.core.syllabus import State, Syllabus


@dataclass(frozen=True)
class Climb(Syllabus):
    """Stays equally long on each of the small sizes, and reaches the top at step `until`."""

    until: int

    def distribution(self, state: State) -> np.ndarray:
        top = len(state.tasks) - 1
        # The second step is at full size, so that a want of memory shows at once.
        rung = top if state.step == 1 else min(state.step * top // self.until, top)
        return np.arange(top + 1) == rung

    def explain(self, state: State) -> str:
        return f"It climbs the small sizes until step {self.until:,} at the latest."
