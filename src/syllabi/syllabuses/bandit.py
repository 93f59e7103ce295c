"""The bandit of Graves et al. (2017): Exp3.S, rewarded by learning progress per unit of cost."""

import bisect
import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, NamedTuple

import numpy as np

from syllabi.core.options import Option, Options
from syllabi.core.rule import Needs, Traits
from syllabi.core.syllabus import Feedback, State, Syllabus
from syllabi.core.tasks import Tasks
from syllabi.syllabuses import policies

RESERVOIR_SIZE = 500

# A gain this large already gives one arm all the weight that float64 can tell.
_MAX_GAIN = 300.0


class Signal(NamedTuple):
    """A measure of progress: the metrics it reads, and a function of them in that order."""

    metrics: tuple[str, ...]
    progress: Callable[..., float]


_PROBE_GAIN = Signal(("probe_loss", "probe_loss_after"), lambda before, after: before - after)

SIGNALS = {
    "prediction-gain": Signal(("loss", "loss_after"), lambda before, after: before - after),
    "gradient-prediction-gain": Signal(("grad_norm",), lambda norm: norm * norm),
    "self-prediction-gain": _PROBE_GAIN,
    "target-prediction-gain": _PROBE_GAIN,
    "mean-prediction-gain": _PROBE_GAIN,
    "l2-gain": Signal(
        ("weight_norm", "weight_norm_after"),
        lambda before, after: (after - before) * (after + before),
    ),
    "variational-complexity-gain": Signal(("complexity_gain",), lambda gain: gain),
    # A step goes against the gradient, so it adds complexity where the slope is negative.
    "gradient-variational-complexity-gain": Signal(("complexity_slope",), lambda slope: -slope),
}


@dataclass(frozen=True)
class Exp3S(Syllabus, Options):
    """A bandit that favours the tasks with most progress per unit of cost, by a choice of signal.

    The policy moves on a scale of `1 / eta` steps, so short runs want a larger `eta`. A share
    `epsilon` of the draws is spread evenly, and `beta` is a bonus for rarely drawn tasks.

    The two complexity signals need a `Variational` model. The gradient one rewards the rise in
    complexity that the gradient predicts. We could not confirm which sign Graves et al. ran, and
    `flip` gives the other.
    """

    signal: Annotated[str, Option("the measure of progress", choices=tuple(SIGNALS))] = (
        "prediction-gain"
    )
    eta: Annotated[float, Option("the learning rate", above=0)] = 1e-3
    epsilon: policies.Epsilon = 0.05
    beta: Annotated[float, Option("a bonus for rarely drawn tasks", at_least=0)] = 0.0
    _: KW_ONLY
    flip: Annotated[bool, Option("reward the signal's opposite")] = False

    traits = Traits(
        yields_to_silence=True,
        still=("the bandit never left uniform", "Raise eta, or train for longer."),
    )

    @property
    def needs(self) -> Needs:
        return Needs(training=SIGNALS[self.signal].metrics)

    def start(self, state: State) -> None:
        if self.signal == "target-prediction-gain":
            state.tasks.require_order("Target prediction gain")
        # `shares` is the softmax of the paper's weights, which cannot overflow as they can.
        arms = len(state.tasks)
        state.update(shares=np.full(arms, 1 / arms), updates=0, reservoir=[])

    def distribution(self, state: State) -> np.ndarray:
        return policies.with_floor(state["shares"], self.epsilon)

    def observe(self, state: State, feedback: Feedback) -> None:
        names, progress = SIGNALS[self.signal]
        raw = progress(*[feedback.metrics[name] for name in names]) / feedback.cost
        raw = -raw if self.flip else raw
        reward = rescale(raw, state["reservoir"])
        self.reward(state, feedback.task_index, feedback.prob, reward)
        if math.isfinite(raw):
            remember(raw, state["reservoir"], state["updates"], state.rng)

    def reward(self, state: State, arm: int, prob: float, reward: float) -> None:
        """One update of Exp3.S, for a `reward` in [-1, 1] on an arm drawn with `prob`."""
        state["updates"] += 1
        shares = state["shares"]
        if len(shares) == 1:
            return
        gain = self.eta * (reward + self.beta) / prob
        if self.beta:
            gains = self.eta * self.beta / self.distribution(state)
            gains[arm] = gain
            shares[:] = policies.softmax(np.log(shares) + gains)
        else:
            shares[arm] *= math.exp(min(max(gain, -_MAX_GAIN), _MAX_GAIN))
        # Each arm hands a part of its share to the others, in equal pieces.
        handed = 1 / (state["updates"] + 1)
        piece = handed / (len(shares) - 1)
        shares *= (1 - handed - piece) / np.add.reduce(shares).item()
        shares += piece

    def probe(self, tasks: Tasks, drawn: int, chance: float) -> int:
        if self.signal == "target-prediction-gain":
            return len(tasks) - 1
        return int(chance * len(tasks)) if self.signal == "mean-prediction-gain" else drawn

    def explain(self, state: State) -> str:
        heard = f"Rewards from {self.signal} so far: {state['updates']:,}."
        return f"{super().explain(state)} {heard}"


@dataclass(frozen=True)
class PredictionGain(Exp3S):
    """A bandit that favours the tasks whose loss falls most in one step, per unit of cost."""

    signal: str = field(default="prediction-gain", init=False, repr=False)
    _: KW_ONLY
    flip: bool = field(default=False, init=False, repr=False)


def rescale(raw: float, history: list[float]) -> float:
    """Map the 20th to 80th percentiles of the sorted `history` onto [-1, 1], and clip."""
    if len(history) < 2:
        return 0.0
    low, high = _quantile(history, 0.2), _quantile(history, 0.8)
    if raw < low:
        return -1.0
    if raw > high:
        return 1.0
    return 2 * ((raw - low) / (high - low)) - 1 if 0 < high - low < math.inf else 0.0


def remember(raw: float, history: list[float], seen: int, rng: np.random.Generator) -> None:
    """Offer the `seen`-th value to a sorted reservoir, which stays an even sample of them all."""
    if len(history) >= RESERVOIR_SIZE:
        slot = int(rng.random() * seen)
        if slot >= RESERVOIR_SIZE:
            return
        del history[slot]
    bisect.insort(history, raw)


def _quantile(ordered: list[float], share: float) -> float:
    position = share * (len(ordered) - 1)
    below = int(position)
    return ordered[below] + (position - below) * (ordered[below + 1] - ordered[below])
