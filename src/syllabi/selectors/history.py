"""Shuffling, and the published rules that go by each row's latest loss, with no extra pass."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from syllabi.core.options import Option, Options
from syllabi.core.rule import Needs, Traits
from syllabi.core.selection import Rows, Selector

_MAX_LEAD = 50  # times the mean rate; with no limit, one outlier would shrink every round


@dataclass(frozen=True)
class Shuffle(Selector, Options):
    """The baseline: every row once a round, in a new order each time."""

    traits = Traits(baseline="shuffle")
    needs = Needs()

    def rates(self, state: Rows) -> ArrayLike:
        return 1.0

    def explain(self, state: Rows) -> str:
        return "Every row has one turn a round."


@dataclass(frozen=True)
class InfoBatch(Selector, Options):
    """Drops a random share of the rows whose loss is below the mean, and weights up the rest.

    From Qin et al. (2024). After `until` of the planned steps, it keeps every row.
    """

    prune: Annotated[float, Option("the share of easy rows to drop", at_least=0, at_most=0.99)] = (
        0.5
    )
    until: Annotated[float, Option("the share of steps that prune", above=0, at_most=1)] = 0.875

    rule_version = 2
    traits = Traits(prefers_spread=True)

    @property
    def needs_plan(self) -> bool:
        return self.until < 1

    def start(self, state: Rows) -> None:
        state["loss"] = np.full(state.size, 3, np.float32)

    def rates(self, state: Rows) -> ArrayLike:
        easy = np.flatnonzero(self._easy(state))
        if not len(easy):
            return 1.0
        rates = np.ones(state.size, np.float32)
        rates[state.rng.permutation(easy)[int((1 - self.prune) * len(easy)) :]] = 0
        return rates

    def weights(self, state: Rows, rows: np.ndarray, rates: np.ndarray) -> ArrayLike | None:
        easy = self._easy(state)
        if not easy.any():
            return None
        # A pick that is larger than the pruned round gets rows back, and so needs less weight.
        kept = max(1 - self.prune, rates[easy].mean())
        return np.where(easy[rows], 1 / kept, 1)

    def explain(self, state: Rows) -> str:
        if self.interrupts(state):
            return "The run is nearly over, so it keeps every row."
        return f"Each round drops {self.prune:.0%} of the rows whose loss is below the mean."

    def reasons(self, state: Rows) -> dict[str, np.ndarray]:
        return {"easier than the mean": np.ones(state.size, bool)}

    def interrupts(self, state: Rows) -> bool:
        return self.until < 1 and _is_past(self.until, state)

    def _easy(self, state: Rows) -> np.ndarray:
        loss = state["loss"]
        return (loss < np.float32(loss.mean(dtype=np.float64))) & (not self.interrupts(state))


@dataclass(frozen=True)
class LossProportional(Selector, Options):
    """Importance sampling: a row comes in proportion to its latest loss, with a weight to match."""

    uniform: Annotated[float, Option("the share spread evenly", at_least=0, at_most=1)] = 0.1
    weighted: Annotated[bool, Option("whether weights undo the bias")] = True

    traits = Traits(prefers_spread=True)

    def rates(self, state: Rows) -> ArrayLike:
        loss = _filled(state["loss"]).clip(min=1e-6)
        relative = (1 - self.uniform) * loss / loss.mean(dtype=np.float64) + self.uniform
        return np.minimum(relative / min(relative.max(), _MAX_LEAD), 1)

    def weights(self, state: Rows, rows: np.ndarray, rates: np.ndarray) -> ArrayLike | None:
        return rates.mean() / rates[rows] if self.weighted and rates.min() < 1 else None

    def explain(self, state: Rows) -> str:
        return f"Rows come in proportion to their latest loss, with {self.uniform:.0%} at random."


@dataclass(frozen=True)
class SelfPaced(Selector, Options):
    """Easy rows first, by the model's own losses (Kumar et al., 2010). It needs `steps`.

    After one full round, it admits the easiest share `first` of the rows. That share grows in a
    straight line, and is whole at `until` of the steps.
    """

    first: Annotated[float, Option("the share admitted at first", above=0, at_most=1)] = 0.5
    until: Annotated[float, Option("when all are admitted", above=0, at_most=1)] = 0.75
    soft: Annotated[bool, Option("whether rates fall as the loss nears the limit")] = False

    rule_version = 2
    needs_plan = True

    def rates(self, state: Rows) -> ArrayLike:
        loss, share = _filled(state["loss"]), self._share(state)
        limit = np.quantile(loss, share)
        if share == 1 or limit <= max(loss.min(), 0):
            return 1.0
        return np.clip(1 - loss / limit, 0, 1) if self.soft else loss < limit

    def explain(self, state: Rows) -> str:
        return f"The next round admits the easiest {self._share(state):.0%} of the rows."

    def reasons(self, state: Rows) -> dict[str, np.ndarray]:
        return {"too hard as yet": np.ones(state.size, bool)}

    def interrupts(self, state: Rows) -> bool:
        return _is_past(self.until, state)

    def _share(self, state: Rows) -> float:
        if self.interrupts(state):
            return 1
        return self.first + (1 - self.first) * state.step / (self.until * (state.steps or 1))


def _is_past(share: float, state: Rows) -> bool:
    """Whether any part of the coming step lies beyond this share of the plan."""
    return state.steps is not None and state.step + 1 > round(share * state.steps, 6)


def _filled(loss: np.ndarray) -> np.ndarray:
    """`loss`, with the mean for each row that has none yet."""
    unseen = np.isnan(loss)
    return np.where(unseen, np.float32(1 if unseen.all() else loss[~unseen].mean()), loss)
