"""The one protocol of everything that chooses what to train on: tasks, rows or ranges."""

import os
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from syllabi.core.draws import Choice, OpenDraws, chance
from syllabi.core.errors import BadValueError, InputError, check_number, listing
from syllabi.core.migrations.format import Format
from syllabi.core.rule import Needs, Rule
from syllabi.core.syllabus import Stage
from syllabi.core.tasks import Tasks
from syllabi.core.values import unusable

PATIENCE = 1_000  # choices, of which some must have had feedback

_SEEDS = 2**32
_MOST_MARKS = 10_000

Restored = tuple[dict[str, Any], list[str]]  # attributes, and sentences on what was done


class Heard(NamedTuple):
    """Whether any of some feedback could be used, and what was wrong with any that could not."""

    used: bool
    fault: str = ""


class Chooser(ABC):
    """A rule at work. Users call `sample`, `observe`, `explain` and `state_dict`.

    The rest is what a ledger, a log or a study asks, so that none of them need know which kind of
    chooser it has. `tasks` are what validation is reported for, and what a log counts choices by.
    A chooser that does not divide its data has just one.
    """

    rule: Rule
    needs: Needs
    tasks: Tasks
    seed: int
    steps: int | None = None  # the planned number of choices
    looks_first = False  # whether it scores candidates before it chooses
    shortens = False  # whether it may need less than a whole epoch
    warn_after: int | None = PATIENCE

    _FORMAT: Format
    _NOUN, _KIND = "draw", "curriculum"  # in messages
    _CARRIES_OVER = True

    def __init__(self, seed: int | None) -> None:
        if seed is not None:
            check_number(type(self).__name__, "seed", seed, whole=True, at_least=0)
        self.wants_seed = seed is None
        self.process = os.getpid()  # so that a copy in a worker can tell
        self._open = OpenDraws([])
        self._marks: dict[int, object] = {}  # of the latest choices that await feedback
        self._start(_seed_so_far() if seed is None else int(seed))

    @property
    @abstractmethod
    def step(self) -> int:
        """How many choices have been made."""

    @abstractmethod
    def observe(self, choice: Any, /, **metrics: Any) -> None:
        """Take training feedback on `choice`, once. Feedback that is refused changes nothing."""

    @abstractmethod
    def explain(self) -> str:
        """What the rule is doing now, and why."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """Everything needed to carry on exactly, as JSON types."""

    def load_state_dict(self, saved: Mapping[str, Any], strict: bool = True) -> list[str]:
        """Carry on from `state_dict()`. A state that is refused changes nothing.

        A state saved with other tasks or options is refused, unless `strict` is False. Then what
        still applies carries over, such as the step, the amounts used and what the rule has
        learned, with tasks matched by label. Sentences that say what was done are returned, and
        given as a warning. A selection's state never outlives a change.
        """
        saved = self._FORMAT.read(f"This {self._KIND} state", saved)
        try:
            changes = "; ".join(self._changes(saved))
            if not (refused := changes and (strict or not self._CARRIES_OVER)):
                restored, notes = self._restored(saved, bool(changes))
                restored |= {"seed": int(saved["seed"]), "_open": OpenDraws(list(saved["open"]))}
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"This state is damaged, or is not a {self._KIND}'s ({error!r}). Load another."
            ) from error
        if refused:
            other_way = "load with strict=False to carry over what still applies"
            raise InputError(
                f"This state was saved by a different {self._KIND}: {changes}. Build it as it was, "
                f"or {other_way if self._CARRIES_OVER else f'start a new {self._KIND} without it'}."
            )
        if changes:
            notes = [f"Since this state was saved, {changes}.", *notes]
            warnings.warn(" ".join(notes), stacklevel=2)
        vars(self).update(restored, wants_seed=False, _marks={})
        return notes

    # Before and between the choices.

    def follow(self, seed: int) -> None:
        """Take the run's seed, unless it has one of its own or has begun."""
        if self.wants_seed and not self.step and seed % _SEEDS != self.seed:
            self._start(seed % _SEEDS)
        self.wants_seed = False

    def expect(self, steps: int) -> None:  # noqa: B027
        """Hear from the host how many choices the whole run will make."""

    def progress_is(self, share: float) -> None:  # noqa: B027
        """Hear that this share of the run is done, where its length in choices is not fixed."""

    def needed(self) -> float:
        """The share of a whole epoch that is worth training on now."""
        return 1.0

    def awaiting(self, choices: int) -> None:  # noqa: B027
        """Hear that so many earlier choices are still in flight."""

    @abstractmethod
    def sample_one(self) -> Choice:
        """A choice with one `subject`, as for an episode."""

    # Feedback, from an adapter.

    @property
    def is_unheard(self) -> bool:
        """Whether it needs training feedback, and has had none on any of its choices."""
        return bool(self.needs.training) and self._open.edges == [0, self.step]

    def lacks(self, offered: Collection[str]) -> str:
        """The training metrics that it needs beyond those `offered`, in words, if there are any."""
        return listing(repr(name) for name in self.reads(offered) if name not in offered)

    def reads(self, offered: Collection[str]) -> tuple[str, ...]:
        """The training metrics that it will read of those `offered`, which lack none."""
        return self.rule.traits.preferred(self.needs.training, offered)

    def hear(self, choice: Choice, values: Mapping[str, Any]) -> Heard:
        """As `observe`, with what it `reads` and any `cost`, but a bad value is no error."""
        try:
            if values and (fault := unusable(values, values)):
                raise BadValueError(fault)
            self.observe(choice, **values)
        except BadValueError as error:
            return Heard(False, f"{str(error).rstrip('.')}, on the task {choice.subject}")
        return Heard(True)

    # Validation.

    def to_evaluate(self) -> list[Any]:
        """The tasks whose validation scores the rule wants now. There may be none."""
        return []

    def report(self, scores: Mapping[Any, Mapping[str, Any]]) -> None:  # noqa: B027
        """Take one round of validation."""

    @abstractmethod
    def test_episodes(self, count: int, only: Iterable[Any] | None) -> dict[Any, list[Any]]:
        """The subjects of held-out episodes, under the task that they are to be reported for."""

    # For loggers and logs.

    @property
    def stage(self) -> Stage | None:
        """The present rung, or None if the rule has no ladder."""
        return None

    @abstractmethod
    def figures(self) -> dict[str, float]:
        """Where it stands, as numbers by name."""

    def progress(self) -> dict[str, Any]:
        """Where it stands, as the fields of an evaluation in a run's log."""
        return {"explanation": str(self.explain())}

    def findings(self) -> dict[str, Any]:
        """What it has found out, as fields of the last event in a run's log."""
        return {}

    def task_index(self, choice: Any) -> int:
        """The task under which a log counts `choice`."""
        return 0

    # Choices in flight, which are saved with it.

    @abstractmethod
    def encode(self, choice: Any) -> dict[str, Any]:
        """A choice as JSON types."""

    @abstractmethod
    def decode(self, saved: Mapping[str, Any], old: list[int | None] | None) -> Choice | None:
        """Undo `encode`, unless a change has dropped its task. `old` is from `old_places`."""

    def old_places(self, saved: Mapping[str, Any]) -> list[int | None]:
        """The index that each task had in a saved state, or None if it is new."""
        return [0]

    @abstractmethod
    def _start(self, seed: int) -> None:
        """Make the first state. It is called again if the run's seed is taken."""

    @abstractmethod
    def _changes(self, saved: Mapping[str, Any]) -> list[str]:
        """Phrases that name each difference from a saved run that would alter its choices."""

    @abstractmethod
    def _restored(self, saved: Mapping[str, Any], changed: bool) -> Restored:
        """The attributes that a saved state gives it, and what was done if it has `changed`."""

    def _next_id(self) -> int:
        """The id of a choice about to be made, unless the rule is running blind."""
        step = self.step
        if step > max(self.warn_after or 0, PATIENCE) and self.warn_after and self.is_unheard:
            raise self.no_feedback(f"{step:,} {self._NOUN}s")
        return step

    def no_feedback(self, span: str) -> InputError:
        """The error for a rule that has heard nothing in this span of training."""
        return InputError(
            f"{self._name} has had no feedback in {span}, so it cannot adapt. Call "
            f"observe({self._NOUN}, ...) with {listing(self.needs.training)}. If feedback is to "
            f"come later still, set the {self._KIND}'s warn_after to None."
        )

    def _hand_out(self, choice: Choice) -> None:
        self._open.toggle(choice.id)
        if self.needs.training:
            self._marks[choice.id] = choice.mark
            self._marks.pop(choice.id - _MOST_MARKS, None)

    def _close(self, choice: Choice) -> None:
        self._open.toggle(choice.id)
        self._marks.pop(choice.id, None)

    def _check_open(self, choice: Any, kind: Any) -> None:
        noun = self._NOUN.capitalize()
        if not isinstance(choice, kind):
            raise InputError(
                f"observe() takes the {noun} that sample() returned; got {choice!r:.60}."
            )
        is_open = choice.id in self._open
        if not is_open or (self.needs.training and not self._is_own(choice)):
            again = not is_open and choice.id < self.step
            fault = "has had its feedback" if again else f"is not from this {self._KIND}"
            raise InputError(
                f"{noun} {choice.id} {fault}. Observe each {self._NOUN} from sample() once."
            )

    def _is_own(self, choice: Any) -> bool:
        if choice.id in self._marks:
            return self._marks[choice.id] == choice.mark
        return choice.seed == chance(self.seed, choice.id)[1]  # it was made before a resume

    @property
    def _name(self) -> str:
        return type(self.rule).__name__


def run_seed() -> int | None:
    """The seed of PyTorch's global generator, which a shuffling `DataLoader` would follow."""
    torch = sys.modules.get("torch")
    return torch.initial_seed() if torch else None


def _seed_so_far() -> int:
    """The seed that the program has set, or else 0. Only an adapter can make ranks agree on one."""
    seed, dist = run_seed(), sys.modules.get("torch.distributed")
    has_ranks = os.environ.get("WORLD_SIZE", "1") != "1"
    has_ranks |= bool(dist and dist.is_available() and dist.is_initialized())
    return 0 if seed is None or seed >= _SEEDS or has_ranks else seed  # an unset one has 64 bits
