"""Prediction Gain as Collier & Beel's code has it."""

from dataclasses import dataclass

import syllabi as sy


@dataclass(frozen=True)
class GainByLength(sy.PredictionGain):
    """Divides progress by the sequence's length, and not by the time steps processed."""

    def observe(self, state: sy.State, feedback: sy.Feedback) -> None:
        length = state.tasks[feedback.task_index]["length"]
        super().observe(state, feedback._replace(cost=length))
