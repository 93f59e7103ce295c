"""Syllabuses that follow the step count and never look at the learner."""

import bisect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal

import numpy as np

from syllabi.core.draws import chance
from syllabi.core.errors import InputError, check_number, unknown
from syllabi.core.options import Option, Options
from syllabi.core.syllabus import State, Syllabus
from syllabi.core.syllabus.supply import Span, in_words
from syllabi.core.tasks import Tasks, frozen

Weights = Mapping[Any, float] | Sequence[float]

# Wu et al.'s paces: how far to go from the initial share to all, at a fraction `u` of the steps.
_PACES: dict[str, Callable[[float], float]] = {
    "linear": lambda u: u,
    "quadratic": lambda u: u * u,
    "sqrt": math.sqrt,
    "exponential": lambda u: math.expm1(10 * u) / math.expm1(10),
    "log": lambda u: 1 + math.log(u + math.exp(-10)) / 10,
    "step": math.floor,
}

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Competence(Syllabus, Options):
    """Draw evenly from the easiest tasks, and widen to all of them over `steps` draws.

    The share of tasks in use grows from `initial` to 1 at the given `pace`; `power` shapes the
    `root` pace only. The orders `hard-first` and `random` are controls for an experiment.
    """

    steps: Annotated[int, Option("draws until every task is in use", at_least=1)] = 1_000
    pace: Annotated[str, Option("how the share grows", choices=("root", *_PACES))] = "root"
    _: KW_ONLY
    initial: Annotated[float, Option("the first share of tasks", at_least=0, at_most=1)] = 0.01
    power: Annotated[float, Option("of the root pace", at_least=1, at_most=10)] = 2.0
    order: Annotated[
        Literal["easy-first", "hard-first", "random"], Option("in which tasks come in")
    ] = "easy-first"

    def share(self, step: int) -> float:
        """The share of the tasks in use after `step` draws."""
        if step >= self.steps:
            return 1.0
        if self.pace == "root":
            start = self.initial**self.power
            return (start + (1 - start) * step / self.steps) ** (1 / self.power)
        return min(1.0, self.initial + (1 - self.initial) * _PACES[self.pace](step / self.steps))

    def start(self, state: State) -> None:
        if self.order == "random":
            state["shuffle"] = int(state.rng.random() * 2**32)
        else:
            state.tasks.require_order("Competence")

    def distribution(self, state: State) -> np.ndarray:
        needed = state.derived("needed", lambda: self._share_needed(state))
        return needed <= self.share(state.step) + _ROUNDING

    def explain(self, state: State) -> str:
        in_use, count = np.count_nonzero(self.distribution(state)), len(state.tasks)
        if in_use == count:
            return f"Drawing evenly from all {count:,} tasks."
        return (
            f"Drawing evenly from {in_use:,} of {count:,} tasks at step {state.step:,}; "
            f"all will be in use by step {self.steps:,}."
        )

    def even_span(self, state: State) -> None:
        return None

    def _share_needed(self, state: State) -> np.ndarray:
        """The share at which each task comes into use. Equally hard tasks come in together."""
        ranks = _difficulty(state.tasks) * (-1 if self.order == "hard-first" else 1)
        needed = np.sort(ranks).searchsorted(ranks, side="right") / len(ranks)
        needed[ranks == ranks.min()] = 0
        if self.order == "random":
            return needed[np.argsort([chance(state["shuffle"], i)[0] for i in range(len(ranks))])]
        return needed


def _difficulty(tasks: Tasks) -> np.ndarray:
    """The sum of a task's fractions of the way along each axis, in whole units so ties hold."""
    spans = [max(size - 1, 1) for size in tasks.shape]
    return tasks.coordinates @ [math.lcm(*spans) // span for span in spans]


def _frozen(owner: str, name: str, value: Any) -> Any:
    return frozen(value)


@dataclass(frozen=True)
class Fixed(Syllabus, Options):
    """Weights of your own, constant or interpolated between given steps.

    `weights` lists one weight per task, or maps tasks to weights, with 0 for any left out. With
    `steps`, it is a list of those, one for each step; the first and last hold before and after.
    """

    weights: Annotated[
        Weights | Sequence[Weights], Option("a list with a number for each task", check=_frozen)
    ]
    steps: Annotated[Sequence[int] | None, Option("one for each set of weights", check=_frozen)] = (
        None
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.steps is not None:
            _check_steps(self.steps, self.weights)
        for weights in self._mixtures:
            _check_weights(weights)

    def start(self, state: State) -> None:
        self._table(state)

    def distribution(self, state: State) -> np.ndarray:
        table, steps = self._table(state), self.steps or (0,)
        following = bisect.bisect_right(steps, state.step)
        if following in (0, len(steps)):
            return table[max(following - 1, 0)]
        gone = (state.step - steps[following - 1]) / (steps[following] - steps[following - 1])
        return (1 - gone) * table[following - 1] + gone * table[following]

    def explain(self, state: State) -> str:
        if state.tasks.sizes is None or state.tasks.kind != "named":
            return super().explain(state)
        return f"The weights ask for {in_words(self.distribution(state), state.tasks)}."

    def drawable_tasks(self, state: State) -> np.ndarray:
        return state.derived("drawable", lambda: np.sum(self._table(state), axis=0) > 0)

    def even_span(self, state: State) -> Span | None:
        return Span(state.supply.budget) if state.supply.budget and self.steps is None else None

    @property
    def _mixtures(self) -> Any:
        return (self.weights,) if self.steps is None else self.weights

    def _table(self, state: State) -> list[np.ndarray]:
        return state.derived("table", lambda: [_probs(w, state.tasks) for w in self._mixtures])


def _check_steps(steps: object, weights: object) -> None:
    if not isinstance(steps, tuple) or not steps:
        raise InputError(f"Fixed: steps must be a list, such as [0, 1000]; got {steps!r}.")
    for step in steps:
        check_number("Fixed", "each step", step, whole=True, at_least=0)
    if any(a >= b for a, b in itertools.pairwise(steps)):
        raise InputError(f"Fixed: steps must rise; got {list(steps)}.")
    if not isinstance(weights, tuple) or len(weights) != len(steps):
        raise InputError(
            f"Fixed: with {len(steps)} steps, weights must be a list of {len(steps)} sets of "
            f"weights, one for each step; got {weights!r:.200}."
        )


def _check_weights(weights: object) -> None:
    if not isinstance(weights, Mapping | tuple):
        raise InputError(
            f"Fixed: weights must be a list of numbers, or map tasks to numbers; got {weights!r}."
        )
    values = list(weights.values() if isinstance(weights, Mapping) else weights)
    if any(isinstance(value, Mapping | tuple) for value in values):
        raise InputError("Fixed: several sets of weights need steps, such as steps=[0, 1000].")
    for value in values:
        check_number("Fixed", "each weight", value, at_least=0)
    if not any(values):
        raise InputError(f"Fixed: some weight must be above 0; got {weights!r:.200}.")


def _probs(weights: Weights, tasks: Tasks) -> np.ndarray:
    if isinstance(weights, Mapping):
        # The keys of a study file's tables can only be text.
        by_text = {str(task): index for index, task in enumerate(tasks)}
        row = np.zeros(len(tasks))
        for task, weight in weights.items():
            if task not in tasks and task not in by_text:
                raise unknown("task in Fixed's weights", task, by_text)
            row[tasks.index(task) if task in tasks else by_text[task]] += weight
    elif len(weights) == len(tasks):
        row = np.array(weights, dtype=float)
    else:
        raise InputError(
            f"Fixed got {len(weights):,} weights for {len(tasks):,} tasks. Give one for each."
        )
    row /= row.max()
    return row / row.sum()
