"""What a syllabus is: frozen configuration, and functions of a plain state."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from syllabi.core.rule import Needs, Rule
from syllabi.core.syllabus.silence import Silence
from syllabi.core.syllabus.supply import Limit, Span, Supply, no_sizes
from syllabi.core.tasks import Tasks

T = TypeVar("T")


class Feedback(NamedTuple):
    """What training on one draw showed. `metrics` holds the needed ones, all finite.

    For one task's part of a mixed batch, `metrics` also has its `amount`, and `first_loss` and
    `first_amount` if some of its rows were new. `prob` is then its share as drawn over its share
    of the batch, so that `1 / prob` is still the weight that undoes the sampling. `cost` is what a
    whole batch of that task would cost.
    """

    id: int
    task_index: int
    prob: float
    cost: float
    metrics: Mapping[str, float]


class Stage(NamedTuple):
    """Where a syllabus stands on its ladder. `rung` counts from 0."""

    rung: int
    rungs: int
    task_index: int


class State(dict[str, Any]):
    """All that a syllabus remembers, as a dict that the curriculum saves and restores.

    Values are None, numbers, strings, lists, numeric NumPy arrays, or dicts with string keys.
    `step` counts the draws made so far, and `rng` is the syllabus's only source of chance.
    `silent` lists the tasks whose feedback has stopped coming, by index.
    `used` is the amount of each task's data used so far, and `budget` that of the whole run.
    """

    def __init__(self, tasks: Tasks, rng: np.random.Generator, step: int = 0) -> None:
        super().__init__()
        self.tasks = tasks
        self.rng = rng
        self.step = step
        self.silence = Silence()
        self._derived: dict[str, Any] = {}

    @cached_property
    def supply(self) -> Supply:
        return Supply(self.tasks)

    @property
    def silent(self) -> list[int]:
        silent, spent = self.silence.silent, self.supply.spent
        return sorted({*silent, *spent}) if spent else silent

    @property
    def used(self) -> np.ndarray:
        return self.supply.used

    @property
    def budget(self) -> float | None:
        return self.supply.rely_on("budget")

    @property
    def max_epochs(self) -> float | None:
        return self.supply.max_epochs

    def sizes(self, who: str = "This syllabus") -> np.ndarray:
        """Each task's size, or an error that names `who`. A resumed run must then keep them."""
        if self.tasks.sizes is None or None in self.tasks.sizes:
            raise no_sizes(who, self.tasks)
        return self.supply.rely_on("sizes")

    def derived(self, name: str, build: Callable[[], T]) -> T:
        """`build()`, worked out once and never saved: for what the tasks and options determine."""
        if name not in self._derived:
            self._derived[name] = build()
        return self._derived[name]


class Syllabus(Rule, ABC):
    """A distribution over tasks that changes with time. Only `distribution` is required.

    A syllabus never changes. `start`, `after_draw`, `observe` and `report` update the state in
    place; the other methods only read it. Tasks are referred to by their index.
    """

    @property
    def needs(self) -> Needs:
        """The metrics that `observe` and `report` receive. A class attribute may replace this."""
        return Needs()

    @abstractmethod
    def distribution(self, state: State) -> ArrayLike:
        """One weight per task, none negative. The curriculum scales them to sum to 1."""

    def start(self, state: State) -> None:
        """Fill a new state, or raise `ValueError` if its tasks do not suit this syllabus."""

    def after_draw(self, state: State) -> None:
        """React to the passing of a step."""

    def observe(self, state: State, feedback: Feedback) -> None:
        """Learn from training on a draw. Feedback may come late and out of order."""

    def observe_mixed(self, state: State, parts: Sequence[Feedback]) -> None:
        """Learn from a mixed batch. By default, each task's part goes to `observe`."""
        for part in parts:
            self.observe(state, part)

    def to_evaluate(self, state: State) -> Sequence[int]:
        """The tasks whose validation scores are wanted now."""
        return range(len(state.tasks)) if self.needs.validation else ()

    def report(self, state: State, scores: Mapping[int, Mapping[str, float]]) -> None:
        """Learn from one round of validation, which covers some or all of `to_evaluate`."""

    def probe(self, tasks: Tasks, drawn: int, chance: float) -> int:
        """The task on which `probe_loss` is measured. `chance` is uniform on [0, 1)."""
        return drawn

    def stage(self, state: State) -> Stage | None:
        """The present rung, for a syllabus that climbs a ladder."""
        return None

    def explain(self, state: State) -> str:
        """A sentence: where the syllabus stands, and what it is waiting for."""
        weights = np.asarray(self.distribution(state), dtype=float)
        top = int(weights.argmax())
        share = weights[top] / weights.sum()
        if weights.min() == weights[top]:
            return f"Each task has an equal share of the draws, {share:.1%}."
        return f"The likeliest task is {state.tasks[top]}, with {share:.1%} of the draws."

    def repeat_limit(self, state: State) -> Limit | None:
        # The most epochs that it promises of any task, which the curriculum then enforces.
        return None

    def drawable_tasks(self, state: State) -> np.ndarray:
        # Which tasks may take over when the ones that it wants have no data left.
        return np.ones(len(state.tasks), dtype=bool)

    def even_span(self, state: State) -> Span | None:
        # The span over which a cap is to spread each task. A ladder wants some early, so none.
        budget, in_any_order = state.supply.budget, state.tasks.kind == "named"
        return Span(budget) if budget and (in_any_order or self.traits.constant) else None
