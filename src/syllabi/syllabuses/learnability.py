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
_ALIKE = 0.02  # a partial success this near the last is the same result again
_FIXED_WORTH = 0.02  # the share of its worth that is left to a task whose result never changes


@dataclass(frozen=True)
class Learnability(Syllabus, Options):
    """Favour the tasks that are solved some of the time, but not always.

    Each task keeps a moving average of the training metric `signal`, which moves by `alpha`
    towards each new value. Its worth is `q * (1 - q)` for a `success` rate `q`, or the mean
    `abs_advantage` itself. Draws are in proportion to worth or, given a `temperature`, follow its
    softmax. A share `epsilon` is spread evenly, so that no task is lost for good.

    A fixed partial credit teaches nothing, so a task's worth fades while it repeats one. Where the
    `spread` of a group's rewards is given, as in GRPO, it is the worth, and `success` is not read.
    """

    signal: Annotated[Literal["success", "abs_advantage"], Option("the training metric")] = (
        "success"
    )
    _: KW_ONLY
    alpha: policies.Alpha = 0.2
    epsilon: policies.Epsilon = 0.1
    temperature: policies.Temperature = None

    rule_version = 2
    traits = Traits(yields_to_silence=True, prefers_spread=True)

    @property
    def needs(self) -> Needs:
        return Needs(training=(self.signal,))

    def start(self, state: State) -> None:
        count = len(state.tasks)
        state.update(means=np.full(count, _MOST_LEARNABLE[self.signal]), by_spread=False)
        state.update(latest=np.full(count, np.nan), variety=np.ones(count), varies=False)

    def distribution(self, state: State) -> np.ndarray:
        worth = state["means"]
        if self.signal == "success" and not state["by_spread"]:
            worth = worth * (1 - worth) * state["variety"]
        if self.temperature is None:
            return policies.with_floor(policies.proportional(worth), self.epsilon)
        return policies.with_floor(policies.softmax(worth, self.temperature), self.epsilon)

    def observe(self, state: State, feedback: Feedback) -> None:
        name = "spread" if "spread" in feedback.metrics else self.signal
        value, task = feedback.metrics[name], feedback.task_index
        if value < 0 or (name == "success" and value > 1):
            allowed = "from 0 to 1" if name == "success" else "at least 0"
            raise BadValueError(f"Learnability: {name} must be {allowed}; got {value}.")
        if state["by_spread"] and name != "spread":
            raise BadValueError(f"Learnability got {name} after spread. Keep to one.")
        if name == "spread" and not state["by_spread"]:
            rates = state["means"]  # each becomes the spread of successes and failures at that rate
            state.update(means=2 * np.sqrt(rates * (1 - rates)), by_spread=True)
        state["means"][task] += self.alpha * (value - state["means"][task])
        change = abs(value - state["latest"].item(task))
        state["varies"] |= change >= _ALIKE  # if no task's result does, they are exact rates
        again = change < _ALIKE and 0 < value < 1 and state["varies"]
        faded = max((1 - self.alpha) * state["variety"][task], _FIXED_WORTH)
        state["latest"][task], state["variety"][task] = value, faded if again else 1

    def explain(self, state: State) -> str:
        means, name = state["means"], "spread" if state["by_spread"] else self.signal
        extent = f"Mean {name} runs from {means.min():.2f} to {means.max():.2f} by task."
        return f"{super().explain(state)} {extent}"
