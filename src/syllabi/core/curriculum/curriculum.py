"""The chooser of tasks: it draws them, takes feedback, and saves and restores itself."""

import math
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from syllabi.core.chooser import Chooser, Heard, Restored
from syllabi.core.curriculum import carrying, feedback, saving, standing
from syllabi.core.curriculum.alerts import Alerts
from syllabi.core.curriculum.by_task import by_task
from syllabi.core.draws import Choice, DealtDraw, Draw, MixedDraw, chance
from syllabi.core.errors import BadValueError, InputError, check_number
from syllabi.core.migrations.states import CURRICULUM
from syllabi.core.syllabus import Stage, State, Syllabus
from syllabi.core.syllabus.supply import Supply
from syllabi.core.tasks import Tasks
from syllabi.core.values import finite


class Curriculum(Chooser):
    """Chooses the task to train on next, following `syllabus`.

    It owns its randomness and moves no global generator. With no `seed`, it takes the run's.

    If the syllabus needs feedback and has had none after `warn_after` draws, it warns once, as it
    does of a task that falls silent. With no training feedback after 1,000 draws as well, it
    raises an error. `None` turns all this off.

    Tasks that have sizes can be capped: none is gone through more than `max_epochs` times, under
    any syllabus. `budget` is the amount that the whole run will use, in the tasks' unit. Given
    both, a small task's share is lowered so that it lasts the run, unless the syllabus climbs a
    ladder or interpolates weights. Otherwise a task is dropped when it reaches the cap.
    """

    rule: Syllabus
    _state: State
    _FORMAT = CURRICULUM

    def __init__(
        self,
        tasks: Tasks,
        syllabus: Syllabus,
        seed: int | None = None,
        *,
        warn_after: int | None = 1_000,
        budget: float | None = None,
        max_epochs: float | None = None,
    ) -> None:
        if not isinstance(tasks, Tasks):
            raise InputError(
                f"Curriculum: tasks must come from Tasks.grid, Tasks.ordered or Tasks.named; "
                f"got {tasks!r:.60}."
            )
        if not isinstance(syllabus, Syllabus):
            raise InputError(
                f"Curriculum: syllabus must be a Syllabus object, such as Uniform(); "
                f"got {syllabus!r:.60}."
            )
        if warn_after is not None:
            check_number("Curriculum", "warn_after", warn_after, whole=True, at_least=0)
        self.tasks, self.warn_after = tasks, warn_after
        self.rule = self.syllabus = syllabus
        self.needs = feedback.checked_needs(syllabus)
        self.supply = supply = Supply(tasks, budget, max_epochs)
        self._unheard = {kind for kind, names in self.needs._asdict().items() if names}
        self._alerts = Alerts(self._name)
        self._checked = b"", np.empty(0)  # the last distribution, and its running sum
        super().__init__(seed)
        supply.check_budget(self.drawable())
        if not any(self.needs) and (planned := self.planned_use()) is not None:
            self._alerts.of_repetition(self._state, "will repeat", planned / supply.sizes)

    @property
    def step(self) -> int:
        """How many draws have been made."""
        return self._state.step

    @property
    def stage(self) -> Stage | None:
        """The present rung, or None if the syllabus has no ladder."""
        return self.syllabus.stage(self._state)

    @property
    def used(self) -> np.ndarray:
        """The amount of each task that `use` has counted, in the order and the unit of `tasks`."""
        return self.supply.used.copy()

    @property
    def epochs(self) -> np.ndarray:
        """How many times each task has been gone through. It is NaN where the size is unknown."""
        return self.supply.epochs

    @property
    def finished(self) -> bool:
        """Whether every task that the syllabus may draw has run out or reached `max_epochs`."""
        return bool(self.supply.spent) and not self.supply.left(self.drawable()).any()

    def probs(self) -> np.ndarray:
        """The present distribution, in the order of `tasks`."""
        weights, cumulative = self._weights(self._state)
        return weights / cumulative[-1]

    def sample(self, *, mixed: bool = False) -> Draw:
        """Draw the next task or, if `mixed`, the next batch of every task.

        A mixed draw has `shares`: the part of the batch that each task is to fill, in the order
        and the unit of `tasks`. Its feedback goes to `observe_mixed`.
        """
        state = self._state
        if state.supply.spent and self.finished:
            raise InputError(
                f"No data is left to draw. {state.supply.explain()} Stop when curriculum.finished "
                "is true, or allow more epochs."
            )
        if mixed:
            feedback.check_mixable(self.syllabus)
        weights, cumulative = self._weights(state)
        number = self._next_id()
        if self._unheard and self.warn_after is not None and number > self.warn_after:
            self._warn_of_no_feedback()
        position, seed = chance(self.seed, number)
        total = cumulative.item(-1)
        index = cumulative.searchsorted(position * total, "right").item()
        draw = Draw(number, self.tasks[index], weights.item(index) / total, seed)
        self._hand_out(draw)
        state.step += 1
        if mixed:
            draw = MixedDraw(draw.id, draw.task, draw.prob, seed, tuple((weights / total).tolist()))
        elif self.needs.training:
            state.silence.drawn(index, draw.prob)
        if state.silence.silent and self.warn_after is not None:
            self._alerts.of_silent_tasks(state)
        self.syllabus.after_draw(state)
        self.supply.hold_to(self.syllabus.repeat_limit(state))
        return draw

    def probe(self, draw: Draw) -> Draw:
        """The fresh batch on which to measure `probe_loss` and `probe_loss_after` for `draw`."""
        position, seed = chance(self.seed, draw.id, "probe")
        index = self.syllabus.probe(self.tasks, self.tasks.index(draw.task), position)
        return Draw(draw.id, self.tasks[index], draw.prob, seed)

    def observe(self, draw: Draw, /, **metrics: Any) -> None:
        """Give training feedback on `draw`, once. It may come late or out of order.

        Metrics are numbers, or 0-d arrays or tensors; `cost` is what the batch cost, 1 if left
        out. Those that the syllabus does not need are never read, so they cause no wait on a GPU.
        """
        self._check_open(draw, (Draw, DealtDraw))
        if names := self.reads(metrics):
            if isinstance(draw, MixedDraw | DealtDraw):
                raise InputError("A mixed draw has a value for each task. Use observe_mixed().")
            index = self.tasks.index(draw.task)
            self.syllabus.observe(
                self._state, feedback.of_one_task(draw, index, metrics, names, self.syllabus)
            )
            self._heard(draw, [index])
        self._close(draw)

    def observe_mixed(self, draw: Choice, parts: Mapping[Any, Mapping[str, Any]]) -> None:
        """Give training feedback on a mixed draw, once, as `{task: {"amount": n, "loss": x}}`.

        `amount` is the task's rows or tokens in the batch, and each metric is its mean over them.
        A task that was in the batch but has no value gets its amount alone. You may add `cost`,
        and `first_loss` with `first_amount` for the rows that had never been trained on.
        """
        self._check_open(draw, (Draw, DealtDraw))
        if not isinstance(draw, MixedDraw | DealtDraw):
            raise InputError("observe_mixed() takes a draw from sample(mixed=True).")
        if len(draw.shares) != len(self.tasks):
            raise InputError(f"Draw {draw.id} was drawn before the tasks changed. Draw again.")
        given = feedback.by_index(self.tasks, parts, "observe_mixed()")
        if names := self.needs.training:
            if found := feedback.of_each_task(draw, given, names, self.syllabus):
                self.syllabus.observe_mixed(self._state, found)
            for index in sorted(given):
                self._state.silence.drawn(index, draw.shares[index])
            self._heard(draw, [part.task_index for part in found])
        self._close(draw)

    def use(self, amounts: Mapping[Any, float]) -> None:
        """Count `{task: amount}` as used, for epochs and their cap. The loaders do this for you."""
        if not isinstance(amounts, Mapping):
            raise InputError(f"use() takes {{task: amount}}; got {amounts!r:.80}.")
        index = self.tasks.index
        self.use_by_index({index(t): finite("amount", n, "use()") for t, n in amounts.items()})

    def run_out(self, task: Any, *, warn: bool = True) -> None:
        """Say that `task` has no more data, so that its share goes to the others."""
        supply, index = self.supply, self.tasks.index(task)
        if index not in supply.ran_out:
            supply.run_out(index)
            if warn:
                rest = "No other is left" if self.finished else "The others take its share"
                warnings.warn(
                    f"The source {task!r} has run out at step {self.step:,}, after "
                    f"{supply.used[index]:,.0f} {self.tasks.unit}. {rest}.",
                    stacklevel=2,
                )

    def to_evaluate(self) -> list[Any]:
        """The tasks whose validation scores the syllabus wants now. There may be none."""
        return [self.tasks[index] for index in self.syllabus.to_evaluate(self._state)]

    def report(self, scores: Mapping[Any, Mapping[str, Any]]) -> None:
        """Give one round of validation. Scores of tasks outside `to_evaluate()` are ignored."""
        given = feedback.by_index(self.tasks, scores)
        asked = self.syllabus.to_evaluate(self._state)
        wanted = {
            index: feedback.needed(
                given[index],
                self.needs.validation,
                self.syllabus,
                f"report() for {self.tasks[index]}",
            )
            for index in asked
            if index in given
        }
        if wanted:
            self._state.silence.validated(wanted, asked, self.probs())
            self.syllabus.report(self._state, wanted)
            self._unheard.discard("validation")
            self.wants_seed = False

    def explain(self) -> str:
        """Where the syllabus stands, what it is waiting for, and how much data has been used."""
        return standing.explained(self.syllabus, self._state, self.probs(), self.finished)

    def state_dict(self) -> dict[str, Any]:
        """Everything needed to carry on exactly, as JSON types."""
        own = {"seed": self.seed, "open": list(self._open.edges), "unheard": sorted(self._unheard)}
        return saving.written(self.syllabus, self._state) | own

    def __repr__(self) -> str:
        return f"Curriculum({self.tasks!r}, {self.syllabus!r}, seed={self.seed})"

    # For the data that its draws are served from.

    def drawable(self) -> np.ndarray:
        return self.syllabus.drawable_tasks(self._state)

    def planned_use(self) -> np.ndarray | None:
        # The amount of each task that the whole run will use, as far as that can be foreseen.
        span = self.syllabus.even_span(self._state)
        return span.end * self.probs() + span.reserved if span else None

    def use_by_index(self, amounts: Mapping[int, float]) -> None:
        if self.supply.use(amounts):
            self._alerts.of_repetition(self._state, "has repeated", self.epochs)
        self.supply.hold_to(self.syllabus.repeat_limit(self._state))

    # The rest of `Chooser`.

    def awaiting(self, choices: int) -> None:
        self._state.silence.waited(choices)
        if self._state.silence.silent:  # even where a host has turned the other warning off
            self._alerts.of_silent_tasks(self._state)

    def sample_one(self) -> Draw:
        return self.sample()

    def hear(self, choice: Choice, values: Mapping[str, Any]) -> Heard:
        if not (isinstance(choice, DealtDraw) and (needed := self.needs.training)):
            return super().hear(choice, values)
        parts, bad = by_task(choice, values, needed, values.get("cost"))
        try:
            self.observe_mixed(choice, {self.tasks[at]: part for at, part in parts.items()})
        except BadValueError as error:
            return Heard(False, str(error).rstrip("."))
        fault = f"{bad[0]}, in a row of the task {self.tasks[bad[1]]}" if bad else ""
        return Heard(any(needed[0] in part for part in parts.values()), fault)

    def test_episodes(self, count: int, only: Iterable[Any] | None) -> dict[Any, list[Any]]:
        tasks = self.tasks
        wanted = tasks if only is None else [*only, *self.to_evaluate()]
        return {tasks[at]: [tasks[at]] * count for at in sorted(set(map(tasks.index, wanted)))}

    def figures(self) -> dict[str, float]:
        return standing.figures(self.tasks, self.probs(), self.stage)

    def progress(self) -> dict[str, Any]:
        return super().progress() | standing.progress(self.supply, self.probs())

    def task_index(self, choice: Draw | DealtDraw) -> int:
        return self.tasks.index(choice.drawn_task if type(choice) is DealtDraw else choice.task)

    def encode(self, choice: Draw) -> dict[str, Any]:
        return saving.written_draw(choice, self.tasks)

    def decode(self, saved: Mapping[str, Any], old: list[int | None] | None) -> Draw | None:
        return saving.restored_draw(saved, self.tasks, old)

    def old_places(self, saved: Mapping[str, Any]) -> list[int | None]:
        return carrying.old_places(saved, self.tasks)

    def _start(self, seed: int) -> None:
        self.seed = seed
        state = self._state = State(self.tasks, np.random.Generator(np.random.PCG64(seed)))
        state.supply = self.supply
        self.syllabus.start(state)
        self.supply.hold_to(self.syllabus.repeat_limit(state))

    def _changes(self, saved: Mapping[str, Any]) -> list[str]:
        return saving.changes(saved, self.syllabus, self._state)

    def _restored(self, saved: Mapping[str, Any], changed: bool) -> Restored:
        state, notes = saving.blank(saved, self._state), []
        if changed:
            notes = carrying.carry_over(saved, self.syllabus, state)
        else:
            saving.restore(saved, state)
        state.supply.hold_to(self.syllabus.repeat_limit(state))
        self._weights(state)
        unheard = {kind for kind in saved["unheard"] if getattr(self.needs, kind)}
        return {"_state": state, "supply": state.supply, "_unheard": unheard}, notes

    def _heard(self, draw: Choice, indices: list[int]) -> None:
        for index in indices:
            self._state.silence.heard(index)
            self._unheard.discard("training")
        self._state.silence.waited(self._state.step - draw.id)

    def _weights(self, state: State) -> tuple[np.ndarray, np.ndarray]:
        syllabus = self.syllabus
        weights, supply = np.asarray(syllabus.distribution(state), np.float64), state.supply
        if weights.shape == (len(self.tasks),):
            if state.silence.silent and syllabus.traits.yields_to_silence:
                weights = state.silence.capped(weights)
            if (supply.spent or supply.max_epochs) and 0 <= weights.min() <= weights.max() > 0:
                drawable, span = syllabus.drawable_tasks(state), syllabus.even_span(state)
                weights = supply.held(weights, drawable, span)
            content = weights.tobytes()
            if content == self._checked[0]:  # most syllabuses change seldom
                return weights, self._checked[1]
            # On short arrays, these take a fraction of the time of cumsum() and min().
            cumulative = np.add.accumulate(weights)
            if 0 < cumulative.item(-1) < math.inf and weights.item(weights.argmin()) >= 0:
                self._checked = content, cumulative
                return weights, cumulative
        raise InputError(
            f"{self._name}.distribution() must return {len(self.tasks)} finite weights, none "
            f"negative and not all zero; got {np.array2string(weights, threshold=10)}."
        )

    def _warn_of_no_feedback(self) -> None:
        if not self.to_evaluate():
            self._unheard.discard("validation")
        lacking = {kind: getattr(self.needs, kind) for kind in sorted(self._unheard)}
        self._unheard.clear()
        if lacking:
            self._alerts.of_no_feedback(self._state, lacking)
