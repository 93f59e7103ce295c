"""One mixture after another, such as a final phase of better data."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from syllabi.core.errors import InputError, check_number
from syllabi.core.options import Option, Options
from syllabi.core.rule import Needs
from syllabi.core.syllabus import Feedback, State, Syllabus
from syllabi.core.syllabus.supply import Limit, Span
from syllabi.core.tasks import Tasks
from syllabi.syllabuses import policies
from syllabi.syllabuses.paced import Fixed, Weights

Schedule = Mapping[float, Syllabus | Weights]


def _checked(owner: str, name: str, value: Any) -> tuple[tuple[float, Syllabus], ...]:
    """Pairs of a start and a syllabus, in order."""
    try:
        # The keys of a study file's tables can only be text.
        given = {float(k) if isinstance(k, str) else k: rule for k, rule in dict(value).items()}
    except (TypeError, ValueError):
        given = {}
    for start in given:
        check_number(owner, "each start", start, at_least=0)
    rules = all(isinstance(rule, Syllabus | Mapping | list | tuple) for rule in given.values())
    in_steps = all(start % 1 == 0 for start in given)
    if not (0 in given and rules and (in_steps or max(given) < 1)):
        raise InputError(
            f"{owner}: {name} must map each start to a syllabus or to weights, as in "
            "{0: Proportional(), 0.9: {'wiki': 1}}. The first start is 0, and the others are all "
            f"steps, or all fractions of the budget; got {value!r:.200}."
        )
    return tuple(
        (int(start) if in_steps else start, rule if isinstance(rule, Syllabus) else Fixed(rule))
        for start, rule in sorted(given.items())
    )


@dataclass(frozen=True)
class Phases(Syllabus, Options):
    """One syllabus after another, as in `Phases({0: Proportional(), 0.9: {"wiki": 3, "web": 1}})`.

    Each key is where a phase starts: a step or, if below 1, a fraction of the curriculum's
    `budget`. Each value is a syllabus, or weights as `Fixed` takes them. Only the present phase
    hears feedback, and steps count from the start of the run. Under a cap on repeats and a budget,
    a phase leaves the data that later phases will want. For a gradual change, use `Fixed`.
    """

    schedule: Annotated[Schedule, Option("each start, and its syllabus or weights", check=_checked)]

    @property
    def needs(self) -> Needs:
        by_source = zip(*(rule.needs for _, rule in self._phases), strict=True)
        return Needs(*(tuple(dict.fromkeys(n for each in ns for n in each)) for ns in by_source))

    def start(self, state: State) -> None:
        if self._in_fractions and state.budget is None:
            raise InputError(
                "Phases that start at fractions need the curriculum's budget=. Give it, or give "
                "each start as a step."
            )
        lengths = np.diff([*(start for start, _ in self._phases), 1])
        for phase, length in enumerate(lengths):
            with self._within(state, phase) as (rule, own):
                rule.start(own)
                if self._in_fractions:
                    what = f"Phase {phase + 1}'s part of the"
                    state.supply.check_budget(rule.drawable_tasks(own), length, what)

    def distribution(self, state: State) -> ArrayLike:
        with self._within(state) as (rule, own):
            weights = np.asarray(rule.distribution(own), dtype=float)
            if state.silence.silent and rule.traits.yields_to_silence:
                return state.silence.capped(weights)
            return weights

    def after_draw(self, state: State) -> None:
        with self._within(state) as (rule, own):
            rule.after_draw(own)

    def observe(self, state: State, feedback: Feedback) -> None:
        with self._within(state) as (rule, own):
            if rule.needs.training:
                rule.observe(own, feedback)

    def observe_mixed(self, state: State, parts: Sequence[Feedback]) -> None:
        with self._within(state) as (rule, own):
            if rule.needs.training:
                rule.observe_mixed(own, parts)

    def to_evaluate(self, state: State) -> Sequence[int]:
        with self._within(state) as (rule, own):
            return rule.to_evaluate(own)

    def report(self, state: State, scores: Mapping[int, Mapping[str, float]]) -> None:
        with self._within(state) as (rule, own):
            rule.report(own, scores)

    def probe(self, tasks: Tasks, drawn: int, chance: float) -> int:
        probing = (rule for _, rule in self._phases if "probe_loss" in rule.needs.training)
        return next((rule.probe(tasks, drawn, chance) for rule in probing), drawn)

    def explain(self, state: State) -> str:
        following, until = self._present(state) + 1, ""
        if following < len(self._phases):
            start = self._phases[following][0]
            until = f", until {start:.0%} of the budget" if start < 1 else f", until step {start:,}"
        with self._within(state) as (rule, own):
            return f"Phase {following} of {len(self._phases)}{until}. {rule.explain(own)}"

    def __repr__(self) -> str:
        return f"Phases({dict(self._phases)!r})"

    def repeat_limit(self, state: State) -> Limit | None:
        with self._within(state) as (rule, own):
            limit = rule.repeat_limit(own)
        return limit and limit._replace(firm=False)  # the run must go on to its later phases

    def drawable_tasks(self, state: State) -> np.ndarray:
        # If a phase has no data left, the run goes on with the sources of the others.
        drawable = np.zeros(len(state.tasks), dtype=bool)
        for phase in range(len(self._phases)):
            with self._within(state, phase) as (rule, own):
                drawable |= rule.drawable_tasks(own)
        return drawable

    def even_span(self, state: State) -> Span | None:
        present, ends = self._present(state), self._ends(state)
        with self._within(state) as (rule, own):
            if not (ends and rule.even_span(own)):
                return None
        reserved = np.zeros(len(state.tasks))
        for phase in range(present + 1, len(ends)):
            with self._within(state, phase) as (rule, own):
                shares = policies.proportional(np.asarray(rule.distribution(own), dtype=float))
                reserved += shares * (ends[phase] - ends[phase - 1])
        return Span(ends[present], reserved)

    def _ends(self, state: State) -> list[float]:
        """The total amount at which each phase will end, if that can be told."""
        budget, total = state.supply.budget, state.supply.total
        if not budget or not (self._in_fractions or (total and state.step)):
            return []
        scale = budget if self._in_fractions else total / state.step
        return [*(min(start * scale, budget) for start, _ in self._phases[1:]), budget]

    @property
    def _phases(self) -> Any:
        return self.schedule

    @property
    def _in_fractions(self) -> bool:
        return bool(0 < self._phases[-1][0] < 1)

    def _present(self, state: State) -> int:
        now = state.supply.total / (state.budget or 1) if self._in_fractions else state.step
        return sum(start <= now for start, _ in self._phases[1:])

    @contextlib.contextmanager
    def _within(self, state: State, phase: int | None = None) -> Iterator[tuple[Syllabus, State]]:
        """A phase's syllabus, with a state of its own that is kept within `state`."""
        phase = self._present(state) if phase is None else phase
        key, rule = state.derived("keys", self._keys)[phase], self._phases[phase][1]
        own = state.derived(key, lambda: State(state.tasks, state.rng))
        own.step, own.silence, own.supply = state.step, state.silence, state.supply
        own.clear()
        own.update(state.get(key, {}))
        yield rule, own
        if own or key in state:
            state[key] = dict(own)

    def _keys(self) -> list[str]:
        """By kind and not by place, so that what a rule has learned outlives a new schedule."""
        seen, keys = Counter[str](), []
        for _, rule in self._phases:
            seen[name := type(rule).__name__] += 1
            keys.append(f"{name} {seen[name]}")
        return keys
