"""Auto's rule: how the draws are shared out, given how far each task has come."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from syllabi.core.options import Option, Options
from syllabi.core.rule import Needs, Traits
from syllabi.core.scoring import Direction, Metric
from syllabi.core.syllabus import Feedback, Stage, State, Syllabus
from syllabi.core.tasks import Tasks
from syllabi.syllabuses import ladders
from syllabi.syllabuses.auto import progress, trial
from syllabi.syllabuses.policies import proportional

_FOCUS = 0.85  # the most that the climb and practice take from the broad mix
_CLIMB = 0.5  # the rung's part of that
_LEARNED = 0.6  # the lag at which a rung is passed
_LEFT_BEHIND = 0.3  # the same on the way to a target, where it gets little practice afterwards
_LOST = 0.2  # the further lag at which a rung is returned to
_REACH = 0.5  # the target's lag at which the climb is over
_FAR_AHEAD = 4  # times the lead that a gap must be, for its task to be far behind
_LEAN = 2  # the target's extra weight in the broad mix, once it is learned
_STALLED = 0.2  # the hope at which a target is no longer trained alone
_HUGE = 1e100  # of a score, so that sums of them stay finite
_STALE = 16  # epochs at which repeats have clearly lost their worth


@dataclass(frozen=True)
class Auto(Syllabus, Options):
    """Mix the tasks broadly, and follow a curriculum only as far as some are learned first.

    It reads one training metric, and asks for no validation and no extra pass. `goal` is the
    `"target"` or `"all"` tasks. Left unset, it is the target unless the tasks have no order. It
    also uses each batch's `cost`, the tasks' sizes and mixed batches, where it is given them.

    A task's *gap* is the share of its worst error that is left, measured to a score of 0, or of 1
    for one such as accuracy, or else to just past the best of any task. It is multiplied by
    `1 + noise`, the usual relative change between a task's scores. Time is counted in scores
    received, so feedback may come late. The draws are shared out as follows.

    - **Trial.** For the target, it first trains on that alone, but for a warm-up of 15 draws on
      the easiest task, and stays if it is mastered. From the 20th score it leaves if the scores are
      flat, or a quick fall is slowing. From the 50th it leaves if lately the error falls too slowly
      to halve in 100 scores.
    - **First scores.** It then takes three scores of every task.
    - **Broad mix.** A task's weight is `cost ** -gap`, where `gap` is the last task's, or the
      widest of named tasks. So equal compute gives way to equal draws. For the target, that is
      multiplied by `1 + 2 * (1 - gap) * place / places`, to lean toward the tasks near it.
    - **Curriculum.** This takes `0.85 * (1 - lead / gap) ** 2` of the draws, where `lead` is the
      least gap that any task has had, or four times that among named tasks. Half goes to the rung
      after the highest that is 40% learned, and half is practice, most of it on whatever is half
      learned. Rungs are every task of a list, or on a grid the 1st, 2nd, 4th, ... and last values
      of each axis. A task's part fades while its draws bring no progress. For the target, a rung
      must be 70% learned, and the tasks behind it on every axis are practised only as it stalls.
    - **Finish.** It trains on the target alone while that is half learned and still improving,
      provided that some task has been mastered, or has had a quarter of the target's gap.
    - **Repeats.** Where sizes are known, a task that is past its first epoch, and has had twice the
      epochs of another, may be memorised. It keeps its share of the broad mix, and the curriculum
      ignores it. Shares of tokens are also divided by `hypot(1, epochs / 16)`.
    """

    metric: Metric
    better: Direction
    goal: Annotated[Literal["target", "all"] | None, Option("what is to be learned")] = None

    rule_version = 3
    traits = Traits(
        yields_to_silence=True,
        stalled=("the climb stalled", "Add easier tasks, or train for longer."),
    )

    @property
    def needs(self) -> Needs:
        return Needs(training=(self.metric,))

    def start(self, state: State) -> None:
        if self.goal == "target":
            state.tasks.require_order("Auto with the goal 'target'")
        progress.forget(state)
        state.update(on_trial=self._wants_target(state), trial=[], rung=0)

    def distribution(self, state: State) -> np.ndarray:
        if self._on_target_alone(state):
            return np.arange(len(state.tasks)) == (
                0 if _warming_up(state) else len(state.tasks) - 1
            )
        if (unmeasured := progress.unmeasured(state)).any():
            if state["pooled_parts"].any():  # every task is scored in every batch
                return np.ones(len(state.tasks))
            # In turns, since scores fall fast at first, and the tasks must start level.
            return unmeasured & (state["counts"] == state["counts"][unmeasured].min())
        shares = self._broad_mix(state)
        moved = _focus(state) * shares * progress.trusted(state)
        shares += moved.sum() * _curriculum(state, self._wants_target(state)) - moved
        if state.tasks.unit == "tokens":  # rows may be classes, whose shares a model learns
            shares /= np.hypot(1, np.fmax(state.supply.epochs, 0) / _STALE)
        return shares

    def after_draw(self, state: State) -> None:
        unanswered = state.step - len(state["trial"])
        if state["on_trial"] and (unanswered > trial.LONG or not progress.hope(state)[-1]):
            self._end_trial(state, "failed")

    def observe(self, state: State, feedback: Feedback) -> None:
        self._learn(state, feedback.task_index, feedback.metrics[self.metric], feedback.cost)

    def observe_mixed(self, state: State, parts: Sequence[Feedback]) -> None:
        total = sum(part.metrics["amount"] for part in parts)
        for _, task, _, cost, metrics in parts:
            part = metrics["amount"] / total
            if batch := progress.pooled(state, task, part, metrics[self.metric], cost):
                self._learn(state, task, *batch)

    def stage(self, state: State) -> Stage | None:
        if state.tasks.kind == "named" or state["on_trial"]:
            return None
        ladder = _ladder(state)
        rung = state["rung"] if _climbing(state) else len(ladder) - 1
        return Stage(rung, len(ladder), int(ladder[rung]))

    def explain(self, state: State) -> str:
        if _warming_up(state):
            return "Warming up on the easiest task, before trying the target alone."
        if state["on_trial"]:
            return f"Trying the target alone, with {len(state['trial'])} scores of {self.metric}."
        if self._on_target_alone(state):
            return f"On the target alone, with {state['gaps'][-1]:.0%} of its gap left."
        if unmeasured := np.count_nonzero(progress.unmeasured(state)):
            return f"Waiting for the first scores of {self.metric} on {unmeasured:,} of the tasks."
        moved = _focus(state) * self._broad_mix(state)[progress.trusted(state)].sum()
        mix = f"{1 - moved:.0%} of the draws are a broad mix, and the rest"
        if not _climbing(state):
            return f"{mix} practise what is half learned. {super().explain(state)}"
        ladder, rung = _ladder(state), state["rung"]
        task = int(ladder[rung])
        wanted = _REACH if task == ladder[-1] else self._passing_lag(state)
        return (
            f"{mix} climb. On rung {rung + 1} of {len(ladder)} ({state.tasks[task]}), with "
            f"{progress.lags(state)[task]:.0%} of its gap left; it moves on below {wanted:.0%}."
        )

    def _broad_mix(self, state: State) -> np.ndarray:
        """Every task, the cheap ones at first, and later those near the target if there is one."""
        gap = _last_gap(state)
        weights = (state["costs"].min() / state["costs"]) ** gap
        if self._wants_target(state):
            weights *= 1 + _LEAN * (1 - gap) * _nearness(state)
        return proportional(weights)

    def _learn(self, state: State, task: int, score: float, cost: float) -> None:
        if state["on_trial"] and task < len(state.tasks) - 1:
            return
        error = min(max(score if self.better == "lower" else -score, -_HUGE), _HUGE)
        progress.record(state, task, error, cost, self.better)
        if state["on_trial"]:
            state["trial"].append(error)
            if verdict := trial.verdict(state["trial"], self.better):
                self._end_trial(state, verdict)
        elif state.tasks.kind != "named" and not progress.unmeasured(state).any():
            lags = progress.lags(state)[_ladder(state)[:-1]].tolist()
            bar = self._passing_lag(state)
            bars = [bar + _LOST * (rung < state["rung"]) for rung in range(len(lags))]
            passed = (rung + 1 for rung, lag in enumerate(lags) if lag < bars[rung])
            state["rung"] = max(passed, default=0)

    def _end_trial(self, state: State, verdict: trial.Verdict) -> None:
        if verdict == "passed":  # the running mean has not caught up with so quick a fall
            level = statistics.median(state["recent_errors"][-1])
            progress.set_level(state, -1, level, self.better)
        else:
            progress.forget(state)  # the trial's quick gains, such as base rates, are not progress
        state.update(on_trial=False, trial=[])

    def _wants_target(self, state: State) -> bool:
        return self.goal != "all" and state.tasks.kind != "named"

    def _passing_lag(self, state: State) -> float:
        return _LEFT_BEHIND if self._wants_target(state) else _LEARNED

    def _on_target_alone(self, state: State) -> bool:
        if state["on_trial"] or not self._wants_target(state):
            return bool(state["on_trial"])
        # On real data no task comes near to perfect, and a target that did would be memorised.
        solvable = state["lead"] < max(state["gaps"][-1] / _FAR_AHEAD, progress.MASTERED)
        return bool(solvable and not _climbing(state) and progress.hope(state)[-1] > _STALLED)


def _focus(state: State) -> float:
    """The curriculum's share: none while the tasks are learned together, as it then has no use."""
    # With no order, a task that lags may be merely harder, unless another is far ahead.
    lead: float = state["lead"] * (_FAR_AHEAD if state.tasks.kind == "named" else 1)
    return _FOCUS * (1 - lead / max(_last_gap(state), lead, progress.MASTERED)) ** 2


def _last_gap(state: State) -> float:
    """The gap of the hardest task."""
    return float(state["gaps"].max() if state.tasks.kind == "named" else state["gaps"][-1])


def _curriculum(state: State, for_target: bool) -> np.ndarray:
    """The rung above what is learned, and practice on what is half learned."""
    lags, hope = progress.lags(state), progress.hope(state)
    climb, offered = np.zeros(len(lags)), _CLIMB * _climbing(state)
    for task in _ladder(state)[state["rung"] :].tolist() if offered else ():
        climb[task] = offered * hope[task]
        offered -= climb[task]  # what a stalled rung loses goes on up, so none can block the way
    half_learned = lags * (1 - lags) * hope
    practice = proportional(half_learned if half_learned.any() else progress.trusted(state))
    if for_target and climb.any():
        # A network that perfects every task behind it is then slow to finish the target.
        rung, places = _ladder(state)[state["rung"]], state.tasks.coordinates
        ahead = half_learned * (places >= places[rung]).any(1)
        practice += hope[rung] * (proportional(ahead if ahead.any() else climb) - practice)
    shares: np.ndarray = climb + (1 - climb.sum()) * practice
    return shares


def _warming_up(state: State) -> bool:
    return state["on_trial"] and state.step in trial.WARM_UP


def _climbing(state: State) -> bool:
    return state.tasks.kind != "named" and bool(progress.lags(state)[-1] >= _REACH)


def _nearness(state: State) -> np.ndarray:
    """How far along its axes each task lies. The target has 1."""
    tasks = state.tasks
    return state.derived("nearness", lambda: ((tasks.coordinates + 1) / tasks.shape).mean(1))


def _ladder(state: State) -> np.ndarray:
    """Every task of a list. On a grid, the 1st, 2nd, 4th, ... and last value of each axis."""

    def build() -> np.ndarray:
        tasks = state.tasks
        positions = {axis: range(1, len(values) + 1) for axis, values in tasks.axes.items()}
        return np.array(ladders.rungs("auto", Tasks(tasks.kind, positions)))

    return state.derived("ladder", build)
