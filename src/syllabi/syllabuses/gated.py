"""Syllabuses that climb a ladder: where to stand, when to move, and what to mix in."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Literal

import numpy as np

from syllabi.core.options import Option, Options
from syllabi.core.rule import Needs, Traits
from syllabi.core.syllabus import Feedback, Stage, State, Syllabus
from syllabi.syllabuses import ladders
from syllabi.syllabuses.gates import Gate, checked_gate

Mix = Literal["earlier", "so-far", "all"]


@dataclass(frozen=True)
class Gated(Syllabus, Options):
    """Stay on each rung of `ladder` `until` a gate opens, and for at least `min_stay` draws.

    A `share` of the draws is spread evenly over the tasks named by `mix`, and the rest go to the
    rung's task. `so-far` is every task that is no harder than the rung on any axis, `earlier` is
    the same without the rung's own task, and `all` is every task.

    `ladder` is `doubling`, `one-at-a-time`, or a list of tasks. `auto` doubles a grid's axes of
    rising whole numbers, and takes one step at a time along anything else.
    """

    until: Annotated[
        Gate, Option("the score at which to move on", check=checked_gate, unset="the study's gate")
    ]
    share: Annotated[float, Option("of draws on other tasks", at_least=0, at_most=1)] = 0.0
    _: KW_ONLY
    mix: Annotated[Mix, Option("those other tasks")] = "all"
    ladder: Annotated[ladders.Ladder, Option("a rule, or tasks", check=ladders.checked)] = "auto"
    min_stay: Annotated[int, Option("the fewest draws on a rung", at_least=0)] = 0

    traits = Traits(outdated_by=(("until", ("gate", "reached_at")),))

    @property
    def needs(self) -> Needs:
        return self.until.needs

    def start(self, state: State) -> None:
        state.tasks.require_order(type(self).__name__)
        state.update(rung=0, reached_at=state.step, gate={})
        self._rungs(state)

    def stage(self, state: State) -> Stage:
        rungs = self._rungs(state)
        return Stage(state["rung"], len(rungs), rungs[state["rung"]])

    def distribution(self, state: State) -> np.ndarray:
        current = self.stage(state).task_index
        mixed = np.ones(len(state.tasks), dtype=bool)
        if self.mix != "all":
            for positions in state.tasks.coordinates.T:
                mixed &= positions <= positions[current]
            mixed[current] = self.mix == "so-far"
        count = int(np.count_nonzero(mixed))
        share = self.share if count else 0.0
        weights = mixed * (share / max(count, 1))
        weights[current] += 1 - share
        return weights

    def after_draw(self, state: State) -> None:
        self._climb_if_open(state)

    def observe(self, state: State, feedback: Feedback) -> None:
        drawn_on_this_rung = feedback.id >= state["reached_at"]
        if drawn_on_this_rung and feedback.task_index == self._judged(state):
            self.until.hear(state["gate"], "training", feedback.metrics)
            self._climb_if_open(state)

    def to_evaluate(self, state: State) -> Sequence[int]:
        judged = self._judged(state)
        return (judged,) if judged is not None and self.needs.validation else ()

    def report(self, state: State, scores: Mapping[int, Mapping[str, float]]) -> None:
        self.until.hear(state["gate"], "validation", scores[self.stage(state).task_index])
        self._climb_if_open(state)

    def explain(self, state: State) -> str:
        rung, rungs, task_index = self.stage(state)
        where = f"On rung {rung + 1:,} of {rungs:,} ({state.tasks[task_index]})"
        if self._judged(state) is None:
            return f"{where}, the last."
        stay = state.step - state["reached_at"]
        awaited = []
        if not self.until.is_open(state["gate"], stay):
            awaited.append(self.until.awaited(state["gate"], stay))
        if stay < self.min_stay:
            awaited.append(f"a minimum stay of {self.min_stay:,} steps ({stay:,} so far)")
        return f"{where}, waiting for {', and for '.join(awaited)}."

    def _rungs(self, state: State) -> list[int]:
        return state.derived("rungs", lambda: ladders.rungs(self.ladder, state.tasks))

    def _judged(self, state: State) -> int | None:
        """The task whose results the gate hears. There is none on the last rung."""
        rung, rungs, task_index = self.stage(state)
        return task_index if rung + 1 < rungs else None

    def _climb_if_open(self, state: State) -> None:
        stay = state.step - state["reached_at"]
        may_leave = stay >= self.min_stay and self._judged(state) is not None
        if may_leave and self.until.is_open(state["gate"], stay):
            state.update(rung=state["rung"] + 1, reached_at=state.step, gate={})


@dataclass(frozen=True)
class Naive(Gated):
    """Only the current rung's task."""

    share: float = field(default=0.0, init=False, repr=False)
    _: KW_ONLY
    mix: Mix = field(default="all", init=False, repr=False)


@dataclass(frozen=True)
class LookBack(Gated):
    """The current rung, with a share of the draws spread over earlier tasks."""

    share: float = 0.1
    _: KW_ONLY
    mix: Mix = field(default="earlier", init=False, repr=False)


@dataclass(frozen=True)
class LookBackAndForward(Gated):
    """The current rung, with a share of the draws spread over all tasks."""

    share: float = 0.2
    _: KW_ONLY
    mix: Mix = field(default="all", init=False, repr=False)


@dataclass(frozen=True)
class BabySteps(Gated):
    """Every task up to the current rung, equally often."""

    share: float = field(default=1.0, init=False, repr=False)
    _: KW_ONLY
    mix: Mix = field(default="so-far", init=False, repr=False)
    ladder: ladders.Ladder = "one-at-a-time"
