"""Deals the rows of each draw: in the shares asked for, and never past the cap on repeats."""

import math
import operator
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from syllabi.core.curriculum import Curriculum
from syllabi.core.draws import Draw
from syllabi.core.errors import InputError
from syllabi.data.order import Rows, spread, stable_generator

WHEN_EXHAUSTED = ("repeat", "drop", "stop")

_LEAST = 1e-6  # of its share, for a task that is ahead: it may be the only one with rows left


class Hand(NamedTuple):
    """A draw's global batch, and what training on it uses up."""

    rows: list[Any]
    about: Any  # of a mixed batch: each row's task index, amount, and 1 if it is new
    places: dict[int, Any]
    surplus: list[float]


class Dealer:
    """Deals ahead of training. The saved state moves on only as each hand is `commit`ted.

    Rows differ in length, so where shares count tokens, each task's `surplus` of tokens over its
    share is carried into the next batch. The shares delivered then never drift from those asked.
    """

    def __init__(self, rows: Rows, curriculum: Curriculum, when_exhausted: str = "repeat") -> None:
        self.rows, self._curriculum, self._when_exhausted = rows, curriculum, when_exhausted
        self.laps = curriculum._state.supply.max_epochs or (
            None if when_exhausted == "repeat" else 1
        )
        self.may_stop_early = when_exhausted == "stop"
        self._streams = [at for at in range(len(rows.places)) if rows.count(at) is None]
        self._in_tokens = curriculum.tasks.unit == "tokens"
        self._surplus = [0.0] * len(curriculum.tasks) * self._in_tokens
        self._uncounted: set[int] = set()  # draws that the curriculum's amounts do not yet include
        self.rewind()
        self._trust_no_estimate()

    def rewind(self) -> None:
        """Take back the hands that have not been committed."""
        self._places, self._surplus_ahead = list(self.rows.places), self._surplus

    def expect(self, draw: Draw) -> None:
        """Note a new draw, whose rows are to be counted as used when it is first dealt."""
        self._uncounted.add(draw.id)

    def is_spent(self, parts: int) -> bool:
        """Whether no further batch can be dealt that has a row for each of its `parts`."""
        if self._curriculum.finished:
            return True
        if self.laps is None:
            return False
        live = self._curriculum.probs().nonzero()[0].tolist()
        if self.may_stop_early and not all(self._left([each], 1) for each in live):
            return True
        return self._left(live, parts) < parts

    def deal_one(
        self, draw: Draw, total: int, parts: int = 1, beside: Collection[int] = ()
    ) -> Hand:
        """About `total` rows of the drawn task, and if it can be helped none of those `beside`."""
        index = self._curriculum.tasks.index(draw.task)
        if self.laps:
            total = _fitted(total, self._left([index], total + parts), parts)
        before = self._places[index]
        rows, _, _, after = self.rows.take(index, before, total, beside)
        self._places[index] = after
        self._count(draw, {index: after.amount - before.amount})
        return Hand(rows, None, {index: after}, self._surplus_ahead)

    def deal_mixed(self, draw: Draw, shares: Sequence[float], total: int, parts: int) -> Hand:
        """About `total` rows of all tasks. Others make up for one that runs out."""
        places, shares = self._places, list(shares)
        if self.laps:
            live = [index for index, share in enumerate(shares) if share]
            total = _fitted(total, self._left(live, total + parts), parts)
        rows: list[Any] = []
        about: list[tuple[int, int, bool]] = []
        used: dict[int, int] = {}
        while missing := total - len(rows):
            for index, count in self._counts(shares, missing, draw.seed).items():
                if self.laps and (left := self._left([index], count + 1)) <= count:
                    count, shares[index] = left, 0
                if count:
                    dealt = zip(rows, about, strict=True) if index in used else ()
                    beside = [row for row, its in dealt if its[0] == index]
                    more, amounts, fresh, after = self.rows.take(
                        index, places[index], count, beside
                    )
                    places[index], used[index] = after, used.get(index, 0) + sum(amounts)
                    rows += more
                    about += [(index, amount, at < fresh) for at, amount in enumerate(amounts)]
        self._note_sizes()
        self._count(draw, used)
        self._carry_surplus(shares, used)
        # Or each rank and micro-batch would get only some of the tasks.
        order = stable_generator(draw.seed).permutation(total).tolist()
        return Hand(
            [rows[at] for at in order],
            np.array([about[at] for at in order]).T,
            {index: places[index] for index in used},
            self._surplus_ahead,
        )

    def commit(self, hand: Hand) -> None:
        """Count a hand as trained on."""
        for index, place in hand.places.items():
            self.rows.places[index] = place
        self._surplus = hand.surplus

    def rows_left(self) -> float:
        """How many rows may still be dealt. That is without limit, where a stream is not known."""
        curriculum = self._curriculum
        live = curriculum.syllabus.drawable_tasks(curriculum._state).nonzero()[0].tolist()
        if self.laps is None or any(self.rows.count(index) is None for index in live):
            return math.inf
        return sum(self.rows.left(at, self.rows.places[at], self.laps, 2**62) for at in live)

    def check_plan(self, steps: int, total: int, cure: str) -> None:
        """Refuse so many `steps` of `total` rows, if the cap on repeats would end them early."""
        if self._when_exhausted == "repeat" and (left := self.rows_left()) <= (steps - 1) * total:
            raise InputError(
                f"{steps:,} steps of {total:,} rows are planned, but with max_epochs={self.laps:g} "
                f"the data can fill only {math.ceil(left / total):,} ({left:,} rows). {cure}"
            )

    def state_dict(self) -> dict[str, Any]:
        """How far the rows are used, as JSON types."""
        return self.rows.state_dict() | {"surplus": list(self._surplus)}

    def load_state_dict(
        self, state: Mapping[str, Any], seed: int, old: Sequence[int | None] | None = None
    ) -> list[str]:
        """As `Rows.load_state_dict`. The curriculum has loaded its own state."""
        notes = self.rows.load_state_dict(state, seed, old)
        self._surplus = [0.0] * len(self._surplus)
        if old is None and len(saved := state.get("surplus", ())) == len(self._surplus):
            self._surplus = list(saved)
        self._uncounted = set()
        self.rewind()
        self._trust_no_estimate()
        return notes

    def recount(self, state: Mapping[str, Any], in_flight: Iterable[int]) -> None:
        """Bring the curriculum's amounts back to what is committed, to deal the rest anew."""
        supply, used = self._curriculum._state.supply, [each.amount for each in self.rows.places]
        dealt = sum(state["curriculum"].get("supply", {}).get("used", ()))
        total = max(supply.total - max(0, dealt - sum(state.get("amounts", ()))), sum(used))
        supply.load_state_dict(supply.state_dict() | {"used": used, "total": total, "ran_out": []})
        self._uncounted = set(in_flight)
        self._note_the_spent(range(len(used)), quietly=True)

    def _trust_no_estimate(self) -> None:
        """A stream's epochs and its cap go by its true length, whatever size it was given."""
        self._note_sizes()
        if self.laps:
            supply = self._curriculum._state.supply
            supply.limits[self._streams] = math.inf
            supply.use({})

    def _note_sizes(self) -> None:
        for index in self._streams:
            if total := self.rows.total(index, self._places[index]):
                self._curriculum._state.supply.found[index] = total

    def _left(self, indices: Iterable[int], most: int) -> int:
        assert self.laps is not None
        found = 0
        for index in indices:
            found += self.rows.left(index, self._places[index], self.laps, most - found)
            if found == most:
                break
        return found

    # On a few numbers and with a cold cache, NumPy would take several times as long as these loops.
    def _counts(self, shares: list[float], total: int, seed: int) -> dict[int, int]:
        if not self._in_tokens:
            return spread(shares, total, seed)
        means = list(map(self.rows.mean, range(len(shares)), self._places))
        tokens = total / sum(map(operator.truediv, shares, means))
        rows_due = [
            share and max(share * tokens - surplus, _LEAST * share * tokens) / mean
            for share, surplus, mean in zip(shares, self._surplus_ahead, means, strict=True)
        ]
        return spread(rows_due, total, seed)

    def _carry_surplus(self, shares: list[float], used: Mapping[int, int]) -> None:
        if self._in_tokens and any(shares):
            before = self._surplus_ahead
            given = [share and before[at] + used.get(at, 0) for at, share in enumerate(shares)]
            tokens = sum(given) / sum(shares)
            self._surplus_ahead = [given[at] - share * tokens for at, share in enumerate(shares)]

    def _count(self, draw: Draw, used: Mapping[int, int]) -> None:
        if draw.id in self._uncounted:
            self._uncounted.remove(draw.id)
            self._curriculum._use(used)
            if self.laps:
                self._note_the_spent(used)

    def _note_the_spent(self, indices: Iterable[int], quietly: bool = False) -> None:
        curriculum, supply = self._curriculum, self._curriculum._state.supply
        for index in indices if self.laps else ():
            if self._left([index], 1):
                continue
            task = curriculum.tasks[index]
            if self.may_stop_early:
                warnings.warn(
                    f"The source {task!r} has run out at step {curriculum.step:,}, so training "
                    "stops there. To go on with the others, use when_exhausted='drop'.",
                    stacklevel=2,
                )
            elif index not in supply.spent:
                foreseen = self._when_exhausted == "repeat" and self.rows.count(index)
                curriculum.run_out(task, warn=not (quietly or foreseen))


def _fitted(total: int, left: int, parts: int) -> int:
    """The size of this batch, such that the last one still has a row for each of its parts."""
    if left < parts:
        raise InputError(
            f"A step needs a row for each of its {parts:,} micro-batches and ranks, and the cap on "
            f"repeats leaves the drawn task {left:,}. Mix the tasks, with mixed=True."
        )
    if total < left < total + parts:
        return left - parts if total >= 2 * parts else left
    return min(total, left)
