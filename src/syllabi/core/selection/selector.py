"""What a selector is: frozen configuration, and functions of a few arrays over the rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from syllabi.core.rule import Needs, Rule

Take = Callable[[int], np.ndarray]
Score = Callable[[np.ndarray], Any]


class Rows(dict[str, Any]):
    """All that a selector remembers, as a dict that the selection saves and restores.

    Values are None, numbers, strings, lists or numeric NumPy arrays. `step` counts the picks made,
    `steps` those planned, and `round` the rounds begun. `metric` names the feedback, such as
    "loss", once there has been some. `labels` numbers each row's group from 0, if groups were given
    or a loader has found them in the batches. A row that it has not yet seen is in group 0.
    """

    def __init__(self, size: int, steps: int | None, labels: np.ndarray | None, seed: int) -> None:
        super().__init__()
        self.size, self.steps, self.labels, self.seed = size, steps, labels, seed
        self.step = self.round = self.calls = 0
        self.metric: str | None = None
        self._rng: np.random.Generator | None = None

    @property
    def rng(self) -> np.random.Generator:
        """The selector's only source of chance."""
        if self._rng is None:
            self._rng = np.random.Generator(np.random.PCG64([self.seed, self.calls]))
        return self._rng

    def begin_call(self) -> None:
        """Give each `sample` and `observe` a generator of its own, so that none need be saved."""
        self.calls += 1
        self._rng = None


class Selector(Rule, ABC):
    """A rule for how often each row is trained on. Only `rates` is required.

    Training goes in rounds. A round holds each row at most once, in random order, so a rule that
    gives every row a rate of 1 is a shuffle. A selector never changes. `explain`, `reasons` and
    `suspects` only read the state; the other methods may update it in place.
    """

    scores: ClassVar[bool] = False  # whether `sample` must be given `score`

    @property
    def needs(self) -> Needs:
        """The feedback to give. `success` may always stand in for `loss`."""
        return Needs(training=("loss",))

    @property
    def needs_plan(self) -> bool:
        """Whether it goes by `state.steps`, so that a selection without them is refused."""
        return False

    @abstractmethod
    def rates(self, state: Rows) -> ArrayLike:
        """Each row's chance of being in the next round, from 0 to 1, or one number for all."""

    def start(self, state: Rows) -> None:
        """Fill a new state. By default `state["loss"]` has each row's latest loss, or NaN."""
        if self.needs.training:
            state["loss"] = np.full(state.size, np.nan, np.float32)

    def observe(self, state: Rows, rows: np.ndarray, losses: np.ndarray) -> None:
        """Learn from finite losses, which may come late. A success comes as one minus itself."""
        state["loss"][rows] = losses

    def weights(self, state: Rows, rows: np.ndarray, rates: np.ndarray) -> ArrayLike | None:
        """The weights of a new round's `rows`, given all the rates. None leaves them at 1."""
        return None

    def needed(self, state: Rows) -> float:
        """The share of its usual length that the next epoch needs. By default, the mean rate."""
        return float(np.mean(np.asarray(self.rates(state))))

    def interrupts(self, state: Rows) -> bool:
        """Whether to plan a new round before this pick. A plain shuffle is never cut short."""
        return False

    def choose(self, state: Rows, n: int, take: Take, score: Score) -> np.ndarray:
        """If the rule `scores`: n distinct rows. `take(k)` gives the round's next k candidates."""
        raise NotImplementedError(f"{type(self).__name__} sets `scores`, so it needs choose().")

    def explain(self, state: Rows) -> str:
        """A sentence on what the rule is doing now, and why."""
        return ""

    def reasons(self, state: Rows) -> Mapping[str, np.ndarray]:
        """Why rows may be left out: a phrase, and a mask over the rows. The first to fit holds."""
        return {}

    def suspects(self, state: Rows) -> np.ndarray:
        """The rows that look mislabelled, the likeliest first."""
        return np.empty(0, np.int64)

    def figures(self, state: Rows) -> dict[str, float]:
        """Numbers for a logger, if the share of rows in a round is not the one to watch."""
        return {}
