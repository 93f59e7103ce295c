"""The promises that every rule must keep, as small named checks."""

import copy
import json
import pickle
import random
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from syllabi.core import encoding
from syllabi.core.chooser import Chooser
from syllabi.core.errors import InputError, listing

STEPS = 60


class Trial(ABC):
    """Runs one kind of rule on made-up feedback, which depends only on the choice."""

    rule: Any

    @abstractmethod
    def new(self, rule: Any = None) -> Any:
        """A chooser that follows `rule`, or else the one on trial."""

    @abstractmethod
    def choose(self, chooser: Any) -> Any:
        """Its next choice."""

    @abstractmethod
    def answer(self, chooser: Any, choice: Any, level: float | None = None) -> None:
        """Give feedback on `choice`. With a `level`, every metric has that value."""

    def run(self, chooser: Chooser, steps: int = STEPS, level: float | None = None) -> list[Any]:
        """The choices of so many steps, each answered at once."""
        choices = []
        for _ in range(steps):
            choices.append(self.choose(chooser))
            self.answer(chooser, choices[-1], level)
        return choices

    def check(self, checks: Sequence[Callable[[Any], None]]) -> None:
        """Raise `InputError` at the first check that fails. Each gets a copy of the rule."""
        for check in (can_be_copied, *checks):
            trial = copy.copy(self)
            try:
                trial.rule = self.rule if check is can_be_copied else copy.deepcopy(self.rule)
                check(trial)
            except Exception as error:
                raise InputError(
                    f"{type(self.rule).__name__} failed the check {check.__name__}. "
                    + (str(error) if isinstance(error, InputError) else f"It raised {error!r}.")
                ) from error


def can_be_copied(trial: Trial) -> None:
    """A study sends each rule to other processes."""
    try:
        copy.deepcopy(trial.rule)
    except TypeError as error:
        raise InputError(
            f"It cannot be pickled ({error}). Keep only plain options on it."
        ) from error


def never_changes_itself(trial: Trial) -> None:
    """Whatever is kept on the rule is missing from checkpoints."""
    before = encoding.describe(trial.rule)
    trial.run(trial.new())
    if changes := encoding.differences(before, encoding.describe(trial.rule)):
        raise InputError(f"Its {listing(changes, 3)}. Keep what changes in the state, not on it.")


def leaves_global_generators_alone(trial: Trial) -> None:
    """Using one would change the user's training, and would not resume."""
    before = global_generators()
    trial.run(trial.new())
    if used := [name for name, state in global_generators().items() if state != before.get(name)]:
        raise InputError(f"It used the global generator of {listing(used)}. Use state.rng.")


def same_seed_gives_same_draws(trial: Trial) -> None:
    """Runs must repeat, and the ranks of a distributed job must agree."""
    if trial.run(trial.new()) != trial.run(trial.new()):
        raise InputError(
            "Two runs with one seed and the same feedback differed. Depend only on the state, "
            "and take chance from state.rng."
        )


def reading_changes_nothing(trial: Trial) -> None:
    """Logging must not alter the run."""
    chooser = trial.new()
    while chooser.step < STEPS:
        before = chooser.state_dict() | {"supply": None}  # which notes that sizes were read
        for read in (chooser.figures, chooser.to_evaluate, chooser.explain):
            read()
        if chooser.state_dict() | {"supply": None} != before:
            raise InputError(
                "A method that should only read the state, such as distribution() or explain(), "
                "changed it or used state.rng. Do that when starting, or on a draw or feedback."
            )
        trial.run(chooser, 11)


def resumes_exactly(trial: Trial) -> None:
    """Saving to JSON and loading into a new chooser, at every step, changes no choice."""
    unused = copy.deepcopy(trial.rule)
    resumed = trial.new(copy.deepcopy(unused))
    for expected in trial.run(trial.new()):
        # Some hosts sort the keys of their checkpoints.
        saved = json.loads(json.dumps(resumed.state_dict(), sort_keys=True))
        resumed = trial.new(copy.deepcopy(unused))
        resumed.load_state_dict(saved)
        if trial.run(resumed, 1) != [expected]:
            raise InputError(
                f"After a resume, choice {expected.id} differed. Keep all that changes in the "
                "state, and do not rely on the order of a dict's keys."
            )


def accepts_late_feedback(trial: Trial) -> None:
    """Loaders choose ahead, even past the end of a round, and answers come in any order."""
    chooser = trial.new()
    while chooser.step < STEPS:
        waiting = [trial.choose(chooser) for _ in range(STEPS // 5)]
        for choice in sorted(waiting, key=lambda choice: choice.seed):
            trial.answer(chooser, choice)
    trial.choose(chooser)


def accepts_constant_feedback(trial: Trial) -> None:
    """Every attempt may fail, or succeed, for a long time."""
    for level in (0.0, 1.0):
        trial.run(trial.new(), level=level)


# Causes come before their symptoms, so that the first failure names the real fault.
OF_ANY_RULE = (
    never_changes_itself,
    leaves_global_generators_alone,
    same_seed_gives_same_draws,
    reading_changes_nothing,
    resumes_exactly,
    accepts_late_feedback,
    accepts_constant_feedback,
)


def global_generators() -> dict[str, Any]:
    """The state of each global source of chance that is loaded."""
    states = {"random": random.getstate(), "numpy": pickle.dumps(np.random.get_state())}
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state().tolist()
    return states
