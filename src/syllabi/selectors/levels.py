"""Rules for the levels of reinforcement learning: try new ones, and replay the best of the rest.

A level's worth changes with every episode, so these rules cannot plan a round ahead. They keep a
buffer of the most promising levels, best first, and choose from it at each pick. A pick and its
feedback take time in proportion to the buffer, however many levels there are.
"""

from abc import abstractmethod
from collections.abc import Callable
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
_ALIKE = 0.02  # a partial success this near the last is the same result again
_FIXED_WORTH = 0.02  # the share of its worth that is left to a level whose result never changes

Columns = dict[str, np.ndarray]
Before = Callable[[str, float], np.ndarray]  # a column's values for some levels, given a default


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

        def before(key: str, otherwise: float) -> np.ndarray:
            column = np.full(len(rows), otherwise)
            column[known] = state[key][places]
            return column

        heard = {"level": rows, "last": before("last", state["drawn"] - 1)}
        heard |= {"out": np.zeros(len(rows), bool)} | self._updated(state, before, losses)
        joined = {key: np.append(np.delete(state[key], places), new) for key, new in heard.items()}
        best = np.argsort(-self._worth(state, joined), kind="stable")[: self.buffer]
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
            "mean_worth": float(self._worth(state, state).sum() / max(held, 1)),
        }

    @abstractmethod
    def _updated(self, state: Rows, before: Before, losses: np.ndarray) -> Columns:
        """Levels' `value`, and any columns of the rule's own, after an episode each."""

    @abstractmethod
    def _worth(self, state: Rows, buffer: Columns) -> np.ndarray:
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

    def _updated(self, state: Rows, before: Before, losses: np.ndarray) -> Columns:
        return {"value": losses}

    def _worth(self, state: Rows, buffer: Columns) -> np.ndarray:
        return buffer["value"]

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
    A fixed partial credit teaches nothing, so a level's worth fades while it repeats one. Where the
    `spread` of a group's rewards is given, as in GRPO, its running mean is the worth.

    A share `replay` of the draws comes from the `buffer` best levels, in proportion to worth, and
    the rest are new. A level is not replayed while an earlier replay awaits its result.
    """

    _: KW_ONLY
    alpha: Annotated[float, Option("the weight of a new result", above=0, at_most=1)] = 0.5
    replay: Annotated[float, Option("of draws that replay", at_least=0, at_most=1)] = 0.5
    buffer: Buffer = 100

    needs = Needs(training=("success",))
    rule_version = 2
    traits = Traits(replays=True, metrics=("success",), prefers_spread=True)

    def start(self, state: Rows) -> None:
        super().start(state)
        state.update(expected=0.5, tried=0, varies=False, latest=np.empty(0), variety=np.empty(0))

    def _updated(self, state: Rows, before: Before, losses: np.ndarray) -> Columns:
        results = losses.astype(float) if state.metric == "spread" else 1 - losses.astype(float)
        new, means = np.isnan(before("value", np.nan)), before("value", state["expected"])
        if count := int(new.sum()):
            state["tried"] += count
            weight = min(1, count / min(state["tried"], _MEAN_OVER))
            state["expected"] += weight * (float(results[new].mean()) - state["expected"])
        change = np.abs(results - before("latest", np.nan))
        state["varies"] |= bool((change >= _ALIKE).any())  # if none does, they are exact rates
        again = (change < _ALIKE) & (results % 1 > 0) & state["varies"]
        faded = np.maximum(before("variety", 1.0) * (1 - self.alpha) ** 2, _FIXED_WORTH)
        values = means + self.alpha * (results - means)
        return {"value": values, "latest": results, "variety": np.where(again, faded, 1)}

    def _worth(self, state: Rows, buffer: Columns) -> np.ndarray:
        values = buffer["value"]
        return values if state.metric == "spread" else values * (1 - values) * buffer["variety"]

    def _replayed(self, state: Rows, places: np.ndarray, count: int) -> np.ndarray:
        worth = self._worth(state, state)[places]
        return places[worth > 0][_sample(state, np.log(worth[worth > 0]), count)]


def _sample(state: Rows, log_weights: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` distinct indices, as if drawn one by one in proportion to their weights."""
    if not 0 < count < len(log_weights):
        return np.arange(min(count, len(log_weights)))
    keys = log_weights + state.rng.gumbel(size=len(log_weights))
    return np.sort(np.argpartition(-keys, count - 1)[:count])
