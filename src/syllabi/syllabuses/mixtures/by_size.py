"""Mixtures that follow from the sizes of the sources alone."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from syllabi.core.errors import InputError
from syllabi.core.options import Option, Options
from syllabi.core.supply import HEAVY_EPOCHS, capped, check_fills, in_words
from syllabi.core.syllabus import State, Syllabus, Traits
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

    _baseline = "shuffle"

    def distribution(self, state: State) -> np.ndarray:
        def shares() -> np.ndarray:
            return policies.softmax(np.log(state.sizes("Proportional")), self.temperature)

        return state.derived("shares", shares)


@dataclass(frozen=True)
class UniMax(_BySize):
    """Shares as equal as they can be, with no source planned past `max_epochs` epochs.

    This is the rule of Chung et al. (2023). `budget` is the amount that the whole run will use, in
    the unit of the sizes. Left unset, both are the curriculum's, and `max_epochs` is 1 if it has
    none. A budget that the sources cannot fill is refused. The rule only sets the shares: to stop a
    source at the cap even if the run outlasts its budget, give the curriculum `max_epochs` too.
    """

    max_epochs: Annotated[float | None, Option("the cap on repeats", above=0)] = None
    budget: Annotated[float | None, Option("the rows or tokens of the whole run", above=0)] = None

    def distribution(self, state: State) -> np.ndarray:
        return state.derived("shares", lambda: self._shares(state))

    def _shares(self, state: State) -> np.ndarray:
        sizes, unit = state.sizes("UniMax"), state.tasks.unit
        epochs, budget = self.max_epochs or state.max_epochs or 1, self.budget or state.budget
        if budget is None:
            raise InputError(
                f"UniMax needs to know how many {unit} the whole run will use. Give it as budget=."
            )
        check_fills(budget, epochs, sizes, unit)
        return capped(np.ones(len(sizes)), epochs * sizes / budget)


@dataclass(frozen=True)
class Balanced(_BySize):
    """Equal shares, except that no source is planned past four epochs, or the curriculum's cap.

    This is `UniMax` made to suit any run. A source of unknown size has no limit. With no budget,
    the run is taken to be as long as all the data. If it is longer than four epochs of all the
    data, shares follow the sizes, so that every source is repeated equally.
    """

    def distribution(self, state: State) -> np.ndarray:
        def shares() -> np.ndarray:
            sizes = state.supply.rely_on("sizes")
            caps = (state.max_epochs or HEAVY_EPOCHS) * sizes / (state.budget or sizes.sum())
            return capped(np.ones(len(sizes)), np.nan_to_num(caps, nan=1))

        return state.derived("shares", shares)
