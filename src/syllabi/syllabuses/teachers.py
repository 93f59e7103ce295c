"""Syllabuses that score every task on held-out data, and choose from those scores."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

import numpy as np

from syllabi.core.options import Option, Options
from syllabi.core.rule import Needs, Traits
from syllabi.core.scoring import Direction, Metric
from syllabi.core.syllabus import State, Syllabus
from syllabi.syllabuses import policies

Scores = Mapping[int, Mapping[str, float]]


@dataclass(frozen=True)
class _Scored(Syllabus, Options):
    """Keeps a value for each task, updated by rounds of validation."""

    metric: Metric
    better: Direction

    traits = Traits(yields_to_silence=True)

    @property
    def needs(self) -> Needs:
        return Needs(validation=(self.metric,))

    def start(self, state: State) -> None:
        count = len(state.tasks)
        state.update(rounds=0, values=np.zeros(count), known=np.zeros(count, dtype=bool))

    def explain(self, state: State) -> str:
        unknown = np.count_nonzero(~state["known"])
        waiting = f", and {unknown:,} of the tasks still need scores" if unknown else ""
        heard = f"Rounds of {self.metric} so far: {state['rounds']:,}{waiting}."
        return f"{super().explain(state)} {heard}"

    def _higher_is_better(self, scores: Scores) -> dict[int, float]:
        sign = 1 if self.better == "higher" else -1
        return {task: sign * metrics[self.metric] for task, metrics in scores.items()}


@dataclass(frozen=True)
class TeacherStudent(_Scored):
    """Favour the tasks whose validation scores are changing fastest.

    The `teacher` estimates each task's progress a round. `online` is a moving average of the
    changes, at rate `alpha`; `window` is the slope of the last `window` scores; `sampling` is one
    of the last `window` changes, at random. If `absolute`, a task that is being forgotten counts
    too. Draws go to the fastest task or, given a `temperature`, follow the softmax of progress.
    A share `epsilon` is spread evenly.
    """

    _: KW_ONLY
    teacher: Annotated[
        Literal["online", "window", "sampling"], Option("the estimate of progress")
    ] = "window"
    alpha: policies.Alpha = 0.1
    window: Annotated[int, Option("scores to look back over", at_least=2)] = 10
    absolute: Annotated[bool, Option("whether forgetting counts")] = True
    epsilon: policies.Epsilon = 0.1
    temperature: policies.Temperature = None

    def start(self, state: State) -> None:
        super().start(state)
        state["history"] = [[] for _ in state.tasks]

    def distribution(self, state: State) -> np.ndarray:
        progress = np.abs(state["values"]) if self.absolute else state["values"]
        progress = _hopeful(progress, state["known"])
        if self.temperature is None:
            return policies.with_floor(policies.greedy(progress), self.epsilon)
        return policies.with_floor(policies.softmax(progress, self.temperature), self.epsilon)

    def report(self, state: State, scores: Scores) -> None:
        kept = {"online": 2, "window": self.window, "sampling": self.window + 1}[self.teacher]
        for task, score in self._higher_is_better(scores).items():
            history = state["history"][task]
            history.append([state["rounds"], score])
            del history[:-kept]
            if len(history) > 1:
                state["values"][task] = self._progress(state, task)
                state["known"][task] = True
        state["rounds"] += 1

    def _progress(self, state: State, task: int) -> float:
        history = state["history"][task]
        if self.teacher == "window":
            return _slope(history)
        if self.teacher == "sampling":
            first = int(state.rng.random() * (len(history) - 1))
            return _slope(history[first : first + 2])
        return state["values"][task] + self.alpha * (_slope(history) - state["values"][task])


@dataclass(frozen=True)
class ErrorSoftmax(_Scored):
    """Favour the tasks with the worst validation scores.

    Draws follow the softmax of error over `temperature`. Left unset, that is half the gap between
    the best and worst scores, so the worst task is drawn 7.4 times as often as the best.
    """

    temperature: policies.Temperature = None

    def distribution(self, state: State) -> np.ndarray:
        errors = _hopeful(state["values"], state["known"])
        half_gap = errors.max() / 2 - errors.min() / 2
        return policies.softmax(errors, self.temperature or half_gap or 1.0)

    def report(self, state: State, scores: Scores) -> None:
        for task, score in self._higher_is_better(scores).items():
            state["values"][task] = -score
            state["known"][task] = True
        state["rounds"] += 1


def _hopeful(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A task with no value yet is given the highest, so that it is not passed over."""
    return np.where(known, values, values[known].max()) if known.any() else values


def _slope(points: list[list[float]]) -> float:
    """The least-squares slope. It is exactly zero for equal scores, so that they tie."""
    centre = sum(x for x, _ in points) / len(points)
    rise = sum((x - centre) * (y - points[0][1]) for x, y in points)
    return rise / sum((x - centre) ** 2 for x, _ in points)
