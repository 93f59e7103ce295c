"""A syllabus for reinforcement learning: practise what is sometimes solved and sometimes not."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

import numpy as np

from syllabi.core.errors import BadValueError
from syllabi.core.options import Option, Options
from syllabi.core.rule import Needs, Traits
from syllabi.core.syllabus import Feedback, State, Syllabus
from syllabi.syllabuses import policies

# What each signal reads on a task solved half the time. Starting there gets every task tried.
_MOST_LEARNABLE = {"success": 0.5, "abs_advantage": 1.0}


@dataclass(frozen=True)
class Learnability(Syllabus, Options):
    """Favour the tasks that are solved some of the time, but not always.

    Each task keeps a moving average of the training metric `signal`, which moves by `alpha`
    towards each new value. Its worth is `q * (1 - q)` for a `success` rate `q`, or the mean
    `abs_advantage` itself. Draws are in proportion to worth or, given a `temperature`, follow its
    softmax. A share `epsilon` is spread evenly, so that no task is lost for good.
    """

    signal: Annotated[Literal["success", "abs_advantage"], Option("the training metric")] = (
        "success"
    )
    _: KW_ONLY
    alpha: policies.Alpha = 0.2
    epsilon: policies.Epsilon = 0.1
    temperature: policies.Temperature = None

    traits = Traits(yields_to_silence=True)

    @property
    def needs(self) -> Needs:
        return Needs(training=(self.signal,))

    def start(self, state: State) -> None:
        state["means"] = np.full(len(state.tasks), _MOST_LEARNABLE[self.signal])

    def distribution(self, state: State) -> np.ndarray:
        means = state["means"]
        worth = means * (1 - means) if self.signal == "success" else means
        if self.temperature is None:
            return policies.with_floor(policies.proportional(worth), self.epsilon)
        return policies.with_floor(policies.softmax(worth, self.temperature), self.epsilon)

    def observe(self, state: State, feedback: Feedback) -> None:
        value = feedback.metrics[self.signal]
        if value < 0 or (self.signal == "success" and value > 1):
            allowed = "from 0 to 1" if self.signal == "success" else "at least 0"
            raise BadValueError(f"Learnability: {self.signal} must be {allowed}; got {value}.")
        means = state["means"]
        means[feedback.task_index] += self.alpha * (value - means[feedback.task_index])

    def explain(self, state: State) -> str:
        means = state["means"]
        spread = f"Mean {self.signal} runs from {means.min():.2f} to {means.max():.2f} by task."
        return f"{super().explain(state)} {spread}"
