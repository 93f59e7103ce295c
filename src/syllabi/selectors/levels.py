"""Rules for the levels of reinforcement learning: try new ones, and replay the best of the rest.

A level's worth changes with every episode, so these rules cannot plan a round ahead. They keep a
buffer of the most promising levels, best first, and choose from it at each pick. A pick and its
feedback take time in proportion to the buffer, however many levels there are.
"""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from syllabi.core.options import Option, Options
from syllabi.core.rule import Needs, Traits
from syllabi.core.selection import Rows, Selector
from syllabi.core.selection.selector import Score, Take

Buffer = Annotated[int, Option("the most levels kept for replay", at_least=1)]

_LOST_AFTER = 2_000  # levels drawn, after which a replay that is still out is taken to be lost
_MEAN_OVER = 50  # new levels, for the success to expect of the next


class _Replay(Selector):
    """The buffer: each `level`, its `value`, when it was `last` drawn, and whether it is `out`."""

    buffer: int
    replay: float | None

    def rates(self, state: Rows) -> ArrayLike:
        return 1.0  # new levels come in a shuffled order

    def start(self, state: Rows) -> None:
        state.update(drawn=0, replayed=0, value=np.empty(0), out=np.empty(0, bool))
        state.update(level=np.empty(0, np.int64), last=np.empty(0, np.int64))

    def choose(self, state: Rows, n: int, take: Take, score: Score) -> np.ndarray:
        # A level that is being played waits for its score, or every environment would get it.
        busy = state["out"] & (state["drawn"] - state["last"] < _LOST_AFTER)
        share = len(busy) / state.size if self.replay is None else self.replay
        places = np.flatnonzero(~busy)
        count = min(state.rng.binomial(n, share), len(places))
        places = self._replayed(state, places, count) if count else places[:0]
        state["last"][places], state["out"][places] = state["drawn"], True
        state["drawn"] += n
        state["replayed"] += len(places)
        levels = state["level"][places]
        while len(levels) < n:
            new = take(n - len(levels))
            levels = np.append(levels, new[~np.isin(new, levels)])
        return levels

    def observe(self, state: Rows, rows: np.ndarray, losses: np.ndarray) -> None:
        _, known, places = np.intersect1d(rows, state["level"], True, return_indices=True)
        before, last = np.full(len(rows), np.nan), np.full(len(rows), state["drawn"] - 1)
        before[known], last[known] = state["value"][places], state["last"][places]
        values = self._updated(state, before, losses)
        heard = {"level": rows, "value": values, "last": last, "out": np.zeros(len(rows), bool)}
        joined = {key: np.append(np.delete(state[key], places), new) for key, new in heard.items()}
        best = np.argsort(-self._worth(joined["value"]), kind="stable")[: self.buffer]
        state.update({key: column[best] for key, column in joined.items()})

    def explain(self, state: Rows) -> str:
        if not len(state["level"]):
            return "No level has been scored yet, so every draw is a new level."
        return (
            f"{state['replayed']:,} of {state['drawn']:,} draws were replays. The buffer holds "
            f"{len(state['level']):,} of the {state.size:,} levels, and the best is level "
            f"{state['level'][0]}, whose {state.metric} is {state['value'][0]:.2g}."
        )

    def figures(self, state: Rows) -> dict[str, float]:
        held = len(state["level"])
        return {
            "share_replayed": state["replayed"] / max(state["drawn"], 1),
            "levels_in_buffer": float(held),
            "mean_worth": float(self._worth(state["value"]).sum() / max(held, 1)),
        }

    @abstractmethod
    def _updated(self, state: Rows, before: np.ndarray, losses: np.ndarray) -> np.ndarray:
        """Levels' values after an episode each. `before` is NaN for those outside the buffer."""

    @abstractmethod
    def _worth(self, values: np.ndarray) -> np.ndarray:
        """What the buffer is sorted by."""

    @abstractmethod
    def _replayed(self, state: Rows, places: np.ndarray, count: int) -> np.ndarray:
        """At most `count` of these places in the buffer."""


@dataclass(frozen=True)
class LevelReplay(_Replay, Options):
    """Prioritized Level Replay (Jiang et al., 2021): replay the levels that surprised the critic.

    A level's score is `abs_advantage`, the mean absolute advantage over its latest episode. A
    share `replay` of the draws comes from the `buffer` best levels, and the rest are new. If
    `replay` is None, that share is the buffer's share of all levels, which gives the paper's
    schedule when the buffer can hold them all.

    A replay goes by `rank ** (-1 / temperature)`, except that a share `staleness` goes by the
    draws since each level's last. A level is not replayed while an earlier replay awaits its score.
    """

    _: KW_ONLY
    temperature: Annotated[float, Option("lower favours the top ranks more", above=0)] = 0.1
    staleness: Annotated[float, Option("of replays, by age", at_least=0, at_most=1)] = 0.3
    replay: Annotated[float | None, Option("of draws that replay", at_least=0, at_most=1)] = 0.5
    buffer: Buffer = 1_000

    needs = Needs(training=("abs_advantage",))
    traits = Traits(replays=True, metrics=("abs_advantage",))

    def _updated(self, state: Rows, before: np.ndarray, losses: np.ndarray) -> np.ndarray:
        return losses

    def _worth(self, values: np.ndarray) -> np.ndarray:
        return values

    def _replayed(self, state: Rows, places: np.ndarray, count: int) -> np.ndarray:
        stale = state.rng.binomial(count, self.staleness)
        ranks = np.arange(1, len(places) + 1)
        best = _sample(state, -np.log(ranks) / self.temperature, count - stale)
        rest = np.delete(places, best)
        oldest = _sample(state, np.log(state["drawn"] - state["last"][rest]), stale)
        return np.append(places[best], rest[oldest])


@dataclass(frozen=True)
class LearnableLevels(_Replay, Options):
    """Replay the levels that are solved some of the time, but not always.

    A level with a `success` rate `q` is worth `q * (1 - q)`, as in Sampling for Learnability
    (Rutherford et al., 2024). That method plays extra episodes to measure `q`, and this one plays
    none: `q` starts at the recent success of new levels, and moves by `alpha` towards each result.

    A share `replay` of the draws comes from the `buffer` best levels, in proportion to worth, and
    the rest are new. A level is not replayed while an earlier replay awaits its result.
    """

    _: KW_ONLY
    alpha: Annotated[float, Option("the weight of a new result", above=0, at_most=1)] = 0.5
    replay: Annotated[float, Option("of draws that replay", at_least=0, at_most=1)] = 0.5
    buffer: Buffer = 100

    needs = Needs(training=("success",))
    traits = Traits(replays=True, metrics=("success",))

    def start(self, state: Rows) -> None:
        super().start(state)
        state.update(expected=0.5, tried=0)

    def _updated(self, state: Rows, before: np.ndarray, losses: np.ndarray) -> np.ndarray:
        success, new = 1 - losses.astype(float), np.isnan(before)
        before = np.where(new, state["expected"], before)
        if count := int(new.sum()):
            state["tried"] += count
            weight = min(1, count / min(state["tried"], _MEAN_OVER))
            state["expected"] += weight * (float(success[new].mean()) - state["expected"])
        return before + self.alpha * (success - before)

    def _worth(self, values: np.ndarray) -> np.ndarray:
        return values * (1 - values)

    def _replayed(self, state: Rows, places: np.ndarray, count: int) -> np.ndarray:
        worth = self._worth(state["value"][places])
        return places[worth > 0][_sample(state, np.log(worth[worth > 0]), count)]


def _sample(state: Rows, log_weights: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` distinct indices, as if drawn one by one in proportion to their weights."""
    if not 0 < count < len(log_weights):
        return np.arange(min(count, len(log_weights)))
    keys = log_weights + state.rng.gumbel(size=len(log_weights))
    return np.sort(np.argpartition(-keys, count - 1)[:count])
