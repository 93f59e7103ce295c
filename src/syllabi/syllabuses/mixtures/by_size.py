"""Mixtures that follow from the sizes of the sources alone."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from syllabi.core.errors import InputError
from syllabi.core.options import Option, Options
from syllabi.core.rule import Traits
from syllabi.core.syllabus import State, Syllabus
from syllabi.core.syllabus.supply import HEAVY_EPOCHS, Limit, capped, check_fills, in_words
from syllabi.syllabuses import policies


@dataclass(frozen=True)
class _BySize(Syllabus, Options):
    traits = Traits(constant=True)

    def start(self, state: State) -> None:
        self.distribution(state)

    def explain(self, state: State) -> str:
        return f"The rule asks for {in_words(self.distribution(state), state.tasks)}."


@dataclass(frozen=True)
class Proportional(_BySize):
    """Each source in proportion to its size, raised to the power `1 / temperature`.

    A temperature of 1 gives the mix of shuffling all the data together. A higher one lifts the
    small sources towards equal shares, which infinity gives. With the curriculum's `max_epochs=1`,
    a temperature of 1 uses each row exactly once, and all the sources end together.
    """

    temperature: Annotated[
        float, Option("above 1 favours small sources", above=0, at_most=np.inf)
    ] = 1

    traits = Traits(baseline="shuffle", constant=True)

    def distribution(self, state: State) -> np.ndarray:
        def shares() -> np.ndarray:
            return policies.softmax(np.log(state.sizes("Proportional")), self.temperature)

        return state.derived("shares", shares)


@dataclass(frozen=True)
class UniMax(_BySize):
    """Shares as equal as they can be, with no source used past `max_epochs` epochs.

    This is the rule of Chung et al. (2023). `budget` is the amount that the whole run will use, in
    the unit of the sizes. Left unset, both are the curriculum's, and `max_epochs` is 1 if it has
    none. A budget that the sources cannot fill is refused. If the run outlasts its budget, each
    source stops at the cap, and the run ends when all have.
    """

    max_epochs: Annotated[float | None, Option("the cap on repeats", above=0)] = None
    budget: Annotated[float | None, Option("the rows or tokens of the whole run", above=0)] = None

    def distribution(self, state: State) -> np.ndarray:
        return state.derived("shares", lambda: self._shares(state))

    def repeat_limit(self, state: State) -> Limit:
        return Limit(self.max_epochs or state.max_epochs or 1, firm=True)

    def _shares(self, state: State) -> np.ndarray:
        sizes, unit = state.sizes("UniMax"), state.tasks.unit
        epochs, budget = self.repeat_limit(state).epochs, self.budget or state.budget
        if budget is None:
            raise InputError(
                f"UniMax needs to know how many {unit} the whole run will use. Give it as budget=."
            )
        check_fills(budget, epochs, sizes, unit)
        return capped(np.ones(len(sizes)), epochs * sizes / budget)


@dataclass(frozen=True)
class Balanced(_BySize):
    """Equal shares, except that no source is used past four epochs, or the curriculum's cap.

    This is `UniMax` made to suit any run. The shares are planned to last the budget, or else the
    steps that a loader or trainer is given, or else one pass over all the data. A run that goes on
    longer leaves each source out once it has had four epochs, and so does a stream, whose size is
    known once its end is seen. When every source has had four, shares follow the sizes, so that
    all are repeated equally.
    """

    def distribution(self, state: State) -> np.ndarray:
        state.supply.rely_on("sizes")
        sizes, budget = state.supply.found, state.budget or state.supply.expected

        def shares() -> np.ndarray:
            caps = (state.max_epochs or HEAVY_EPOCHS) * sizes / (budget or sizes.sum())
            return capped(np.ones(len(sizes)), np.nan_to_num(caps, nan=1))

        if state.supply.lapsed:
            return np.nan_to_num(sizes, nan=1)
        return state.derived(f"shares of {budget} {sizes.tobytes().hex()}", shares)

    def repeat_limit(self, state: State) -> Limit | None:
        return None if state.max_epochs else Limit(HEAVY_EPOCHS, firm=False)
