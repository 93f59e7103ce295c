"""The running object: it draws tasks, takes feedback, and saves and restores itself."""

import math
import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from syllabi.core.curriculum import carrying, feedback, saving
from syllabi.core.draws import Draw, MixedDraw, OpenDraws, chance
from syllabi.core.errors import InputError, check_number, listing
from syllabi.core.supply import Supply, in_words
from syllabi.core.syllabus import Stage, State, Syllabus
from syllabi.core.tasks import Tasks
from syllabi.core.versions import as_stored, check_format

_MOST_NAMED = 20
_FEEDBACK_CALLS = {"training": "observe(draw, ...)", "validation": "report({task: {...}})"}


class Curriculum:
    """Chooses the task to train on next, following `syllabus`.

    It owns its randomness and touches no global generator. If the syllabus needs feedback and has
    had none after `warn_after` draws, it warns once, as it does of a task that falls silent.
    `None` turns these warnings off.

    Tasks that have sizes can be capped: none is gone through more than `max_epochs` times, under
    any syllabus. `budget` is the amount that the whole run will use, in the tasks' unit. Given
    both, a small task's share is lowered so that it lasts the run, unless the syllabus climbs a
    ladder or interpolates weights. Otherwise a task is dropped when it reaches the cap.
    """

    _named_repeated: frozenset[int] = frozenset()

    def __init__(
        self,
        tasks: Tasks,
        syllabus: Syllabus,
        seed: int = 0,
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
        check_number("Curriculum", "seed", seed, whole=True, at_least=0)
        if warn_after is not None:
            check_number("Curriculum", "warn_after", warn_after, whole=True, at_least=0)
        self.tasks = tasks
        self.syllabus = syllabus
        self.seed = int(seed)
        self.warn_after = warn_after
        self.needs = feedback.checked_needs(syllabus)
        self._open = OpenDraws([])
        self._process = os.getpid()  # so that a copy in a worker can tell
        self._unheard = {kind for kind in _FEEDBACK_CALLS if getattr(self.needs, kind)}
        self._named_silent: set[int] = set()
        self._checked = b"", np.empty(0)  # the last distribution, and its running sum
        self._state = State(tasks, np.random.Generator(np.random.PCG64(self.seed)))
        supply = self._state.supply = Supply(tasks, budget, max_epochs)
        syllabus.start(self._state)
        supply.check_budget(syllabus.drawable_tasks(self._state))
        if not any(self.needs) and (span := syllabus.even_span(self._state)):
            planned = span.end * self.probs() + span.reserved
            self._warn_of_repetition("will repeat", planned / supply.sizes)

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
        return self._state.supply.used.copy()

    @property
    def epochs(self) -> np.ndarray:
        """How many times each task has been gone through. It is NaN where the size is unknown."""
        return self._state.supply.epochs

    @property
    def finished(self) -> bool:
        """Whether every task that the syllabus may draw has run out or reached `max_epochs`."""
        state, supply = self._state, self._state.supply
        return bool(supply.spent) and not supply.left(self.syllabus.drawable_tasks(state)).any()

    def probs(self) -> np.ndarray:
        """The present distribution, in the order of `tasks`."""
        weights, cumulative = self._weights(self.syllabus, self._state)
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
        weights, cumulative = self._weights(self.syllabus, state)
        if self._unheard and self.warn_after is not None and state.step > self.warn_after:
            self._warn_of_silence()
        position, seed = chance(self.seed, state.step)
        total = cumulative.item(-1)
        index = cumulative.searchsorted(position * total, "right").item()
        draw = Draw(state.step, self.tasks[index], weights.item(index) / total, seed)
        self._open.toggle(draw.id)
        state.step += 1
        if mixed:
            draw = MixedDraw(draw.id, draw.task, draw.prob, seed, tuple((weights / total).tolist()))
        elif self.needs.training:
            state.silence.drawn(index, draw.prob)
        if state.silence.silent and self.warn_after is not None:
            self._warn_of_silent_tasks()
        self.syllabus.after_draw(state)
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
        self._check_open(draw)
        if names := self.needs.training:
            if isinstance(draw, MixedDraw):
                raise InputError("A mixed draw has a value for each task. Use observe_mixed().")
            index = self.tasks.index(draw.task)
            self.syllabus.observe(
                self._state, feedback.of_one_task(draw, index, metrics, names, self.syllabus)
            )
            self._heard(draw, [index])
        self._open.toggle(draw.id)

    def observe_mixed(self, draw: Draw, parts: Mapping[Any, Mapping[str, Any]]) -> None:
        """Give training feedback on a mixed draw, once, as `{task: {"amount": n, "loss": x}}`.

        `amount` is the task's rows or tokens in the batch, and each metric is its mean over them.
        A task that was in the batch but has no value gets its amount alone. You may add `cost`,
        and `first_loss` with `first_amount` for the rows that had never been trained on.
        """
        self._check_open(draw)
        if not isinstance(draw, MixedDraw):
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
        self._open.toggle(draw.id)

    def use(self, amounts: Mapping[Any, float]) -> None:
        """Count `{task: amount}` as used, for epochs and their cap. The loaders do this for you."""
        if not isinstance(amounts, Mapping):
            raise InputError(f"use() takes {{task: amount}}; got {amounts!r:.80}.")
        index = self.tasks.index
        self._use({index(t): feedback.finite("amount", n, "use()") for t, n in amounts.items()})

    def run_out(self, task: Any, *, warn: bool = True) -> None:
        """Say that `task` has no more data, so that its share goes to the others."""
        supply, index = self._state.supply, self.tasks.index(task)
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

    def explain(self) -> str:
        """Where the syllabus stands, what it is waiting for, and how much data has been used."""
        state = self._state
        sentences = [self.syllabus.explain(state), state.supply.explain()]
        if (state.supply.max_epochs or state.supply.spent) and not self.finished:
            wanted, probs = np.asarray(self.syllabus.distribution(state), float), self.probs()
            if (probs < 0.9 * wanted / wanted.sum()).any():
                sentences.append(f"For want of data, the mix is {in_words(probs, self.tasks)}.")
        if silent := listing(self.tasks[index] for index in state.silence.silent):
            sentences.append(f"No feedback is coming for {silent}.")
        return " ".join(filter(None, sentences))

    def state_dict(self) -> dict[str, Any]:
        """Everything needed to carry on exactly, as JSON types."""
        own = {"seed": self.seed, "open": list(self._open.edges), "unheard": sorted(self._unheard)}
        return saving.written(self.syllabus, self._state) | own

    def load_state_dict(self, saved: Mapping[str, Any], strict: bool = True) -> list[str]:
        """Carry on from `state_dict()`. A state that is refused changes nothing.

        A state saved with other tasks or options is refused, unless `strict` is False. Then the
        step, the amounts used and what the syllabus has learned carry over where they still
        apply, with tasks matched by label. Sentences that say what was done are returned, and
        given as a warning. There are none if nothing had changed.
        """
        check_format("This curriculum state", saved, saving.FORMAT)
        syllabus, notes = as_stored(self.syllabus, saved.get("syllabus")), []
        try:
            changes = "; ".join(saving.changes(saved, syllabus, self._state))
            if not (changes and strict):
                state = saving.blank(saved, self._state)
                if changes:
                    notes = [f"Since this state was saved, {changes}."]
                    notes += carrying.carry_over(saved, syllabus, state)
                else:
                    saving.restore(saved, syllabus, state)
                self._weights(syllabus, state)
                seed, edges, unheard = int(saved["seed"]), list(saved["open"]), {*saved["unheard"]}
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"This curriculum state is damaged ({error!r}). Load an earlier one."
            ) from error
        if changes and strict:
            raise InputError(
                f"This state was saved by a different curriculum: {changes}. Build the curriculum "
                "as it was, or load with strict=False to carry over what still applies."
            )
        if notes:
            warnings.warn(" ".join(notes), stacklevel=2)
        self.syllabus, self.needs, self._state = syllabus, feedback.checked_needs(syllabus), state
        self.seed, self._open = seed, OpenDraws(edges)
        self._unheard = {kind for kind in unheard if getattr(self.needs, kind, None)}
        return notes

    def __repr__(self) -> str:
        return f"Curriculum({self.tasks!r}, {self.syllabus!r}, seed={self.seed})"

    def _use(self, amounts: Mapping[int, float]) -> None:
        if self._state.supply.use(amounts):
            self._warn_of_repetition("has repeated", self.epochs)

    def _check_open(self, draw: Draw) -> None:
        if not isinstance(draw, Draw):
            raise InputError(f"observe() takes the Draw that sample() returned; got {draw!r:.60}.")
        if draw.id not in self._open:
            fault = "has had its feedback" if draw.id < self.step else "is not from this curriculum"
            raise InputError(f"Draw {draw.id} {fault}. Observe each draw from sample() once.")

    def _heard(self, draw: Draw, indices: list[int]) -> None:
        for index in indices:
            self._state.silence.heard(index)
            self._unheard.discard("training")
        self._state.silence.waited(self._state.step - draw.id)

    def _weights(self, syllabus: Syllabus, state: State) -> tuple[np.ndarray, np.ndarray]:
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

    def _warn_of_repetition(self, verb: str, epochs: np.ndarray) -> None:
        new = set(self._state.supply.heavily_repeated(epochs)) - self._named_repeated
        if new and len(self._named_repeated) < _MOST_NAMED:
            self._named_repeated |= new
            each = (f"{self.tasks[index]!r} {epochs[index]:,.1f} times" for index in sorted(new))
            warnings.warn(
                f"{self._name} {verb} {listing(each)}. A model memorises what it sees so often. "
                "Set max_epochs to cap the repeats, or to say how many you intend.",
                stacklevel=3,
            )

    def _warn_of_silence(self) -> None:
        if not self.to_evaluate():
            self._unheard.discard("validation")
        if not self._unheard:
            return
        cures = [
            f"{call} with {listing(getattr(self.needs, kind))}"
            for kind, call in _FEEDBACK_CALLS.items()
            if kind in self._unheard
        ]
        self._unheard.clear()
        warnings.warn(
            f"{self._name} has had no feedback in {self.step:,} draws, so it cannot adapt. "
            f"Call {' and '.join(cures)}.",
            stacklevel=3,
        )

    def _warn_of_silent_tasks(self) -> None:
        silence, named = self._state.silence, self._named_silent
        new = set(silence.silent) - named
        if new and silence.answers and len(named) < _MOST_NAMED:
            named |= new
            warnings.warn(
                f"{self._name} is getting no feedback on the task "
                f"{listing(repr(self.tasks[index]) for index in sorted(new))}, so it cannot tell "
                "what that is worth. Give its metrics too, or remove the task.",
                stacklevel=3,
            )

    @property
    def _name(self) -> str:
        return type(self.syllabus).__name__
