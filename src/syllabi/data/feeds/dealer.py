"""The feed of a curriculum: rows in the shares asked for, and never past a limit on repeats."""

import math
import statistics
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from syllabi.core.curriculum import Curriculum
from syllabi.core.curriculum.feedback import of_a_whole_step
from syllabi.core.draws import Choice, DealtDraw, Draw, MixedDraw
from syllabi.core.errors import InputError
from syllabi.core.selection.selector import Score
from syllabi.data.feeds.feed import Entry, Feed, Step
from syllabi.data.feeds.shares import fitted, rows_due, spread, surplus_after
from syllabi.data.fetching import Order
from syllabi.data.lengths import Lengths
from syllabi.data.order import Rows, Taken, stable_generator

WHEN_EXHAUSTED = ("repeat", "drop", "stop")


class Hand(NamedTuple):
    """A draw's global batch, and what training on it uses up."""

    seed: int
    rows: list[Any]
    about: Any  # of a mixed batch: each row's task index, amount, and 1 if it is new
    places: dict[int, Any]
    surplus: list[float]


class Dealer(Feed):
    """Deals rows of the drawn task or, if they are mixed, of every task by its share.

    Rows differ in length, so where shares count tokens, each task's `surplus` of tokens over its
    share is carried into the next batch. The shares delivered then never drift from those asked.
    A draw's note "laps" is the limit on repeats that it was made under.
    """

    chooser: Curriculum
    ends_itself = True

    def __init__(
        self,
        dataset: Any,
        rows: Rows,
        curriculum: Curriculum,
        when_exhausted: str = "repeat",
        asked_for: bool = True,
    ) -> None:
        super().__init__(dataset, curriculum)
        self.rows, self.by_row = rows, rows.identity["mixed"]
        self._when_exhausted, self._asked_for = when_exhausted, asked_for
        self._streams = [at for at in range(len(rows.places)) if rows.count(at) is None]
        self._in_tokens = curriculum.tasks.unit == "tokens"
        self._surplus = [0.0] * len(curriculum.tasks) * self._in_tokens
        self._uncounted: set[int] = set()  # draws that the curriculum's amounts do not yet include
        # Of a row, under equal shares. That is an estimate, which must not move as a run goes on.
        self._usual_amount = statistics.harmonic_mean(
            [rows.mean(*x) for x in enumerate(rows.places)]
        )
        self._expected: float | None = None
        self._grouped_by: np.ndarray | None = None
        self._start()

    def choose(self, step: Step, score: Score | None) -> Entry | None:
        if self.is_spent(step):
            return None
        return self._draw(step, self.by_row)

    def choose_apart(self, count: int) -> Iterator[Entry]:
        held: dict[Any, list[int]] = {}
        for _ in range(count):
            draw, notes = self._draw(Step(1, 1), mixed=False)
            beside = held.setdefault(draw.task, [])
            self._hands[draw.id] = hand = self._deal_one(draw, notes["laps"], Step(1, 1), beside)
            self.commit(draw)
            beside += hand.rows
            yield Entry(draw, {"rows": hand.rows})

    def deal(self, entry: Entry, step: Step) -> Order:
        draw, laps = entry.choice, entry.notes["laps"]
        if isinstance(draw, MixedDraw):
            hand = self._deal_mixed(draw, laps, step)
            # A `Seeder` watches the task that it has seen least of.
            _, task = min((place.taken, index) for index, place in hand.places.items())
        else:
            hand = self._deal_one(draw, laps, step)
            (task,) = hand.places
        self._hands[draw.id] = hand
        return draw.seed, hand.rows, task

    def rows_of(self, choice: Any, step: Step) -> list[Any]:
        if (hand := self._hands.get(choice.id)) and hand.seed == choice.seed:
            return hand.rows
        return self.rows.sample(self.chooser.task_index(choice), choice.seed, step.rows)

    def steps_per_pass(self, step: Step) -> int | None:
        left = self._rows_within_cap()
        if left == math.inf or not self.by_row or self._when_exhausted == "stop":
            return None
        one_each = step.rows == step.parts  # then the last step takes up any rows that are over
        return max(1, int(left // step.rows)) if one_each else math.ceil(left / step.rows)

    def expect(self, rows: int) -> None:
        self.chooser.supply.expected = self._expected = rows * self._usual_amount

    def group_by(self, lengths: Lengths) -> None:
        if self._streams:
            raise InputError(
                "A stream is read in its own order, so its rows cannot be grouped by length. Turn "
                "the grouping off, or pack the rows."
            )
        is_counted = self.rows.lengths is not None and not lengths.is_given
        self._grouped_by = self.rows.lengths if is_counted else lengths(self.dataset)

    def rewind(self) -> None:
        if self.rows.seed != self.chooser.seed:
            self.rows.restart(self.chooser.seed)
        self._places, self._surplus_ahead = list(self.rows.places), self._surplus
        self._hands: dict[int, Hand] = {}  # by draw

    def dealt(self, choice: Draw) -> Choice:
        if not isinstance(choice, MixedDraw):
            return choice
        owners, amounts, first = self._hands[choice.id].about
        drawn = choice.id, choice.task, choice.prob, choice.seed, choice.shares
        return DealtDraw(*drawn, owners, amounts, first, self._asked_for)

    def commit(self, choice: Choice) -> None:
        hand = self._hands.pop(choice.id)
        for index, place in hand.places.items():
            self.rows.places[index] = place
        self._surplus = hand.surplus

    def is_spent(self, step: Step) -> bool:
        if self.chooser.finished:
            return True
        if (cap := self._cap) is None:
            return False
        live = self.chooser.probs().nonzero()[0].tolist()
        if self._when_exhausted == "stop" and not all(self._left([at], cap, 1) for at in live):
            return True
        return self._left(live, cap, step.parts) < step.parts

    def rows_left(self) -> float:
        return self._rows_within_cap() if self._when_exhausted == "repeat" else math.inf

    def figures(self) -> dict[str, float]:
        return self.rows.figures() if self.by_row or self.rows.tasks.sizes else {}

    def identity(self) -> dict[str, Any]:
        return dict(self.rows.identity)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | self.rows.state_dict() | {"surplus": list(self._surplus)}

    def load_state_dict(
        self, state: Mapping[str, Any], old: Sequence[int | None] | None = None
    ) -> list[str]:
        if not self._asked_for:  # as with the seed, what is unset is the saved run's
            mixed = state["data"]["mixed"] and not of_a_whole_step(self.chooser.syllabus)
            self.by_row = self.rows.identity["mixed"] = mixed
        notes = self.rows.load_state_dict(state, self.chooser.seed, old)
        same = old is None and len(state["surplus"]) == len(self._surplus)
        self._surplus = list(state["surplus"]) if same else [0.0] * len(self._surplus)
        self._uncounted = set()
        self._start()
        if old is not None:
            kept = "other task" if notes else "task"
            notes.append(f"Each {kept} that was kept goes on from its next row.")
        return notes + super().load_state_dict(state, old)

    def recount(self, state: Mapping[str, Any], in_flight: dict[int, Entry]) -> None:
        supply, used = self.chooser.supply, [each.amount for each in self.rows.places]
        ahead = sum(state["curriculum"]["supply"]["used"]) - sum(state["amounts"])
        total = max(supply.total - max(0, ahead), sum(used))
        supply.load_state_dict(supply.state_dict() | {"used": used, "total": total, "ran_out": []})
        self._note_the_spent(range(len(used)), quietly=True)
        for number, (draw, notes) in list(in_flight.items()):
            fits = any(getattr(draw, "shares", ())) if self.by_row else type(draw) is Draw
            # Rows that are noted have other numbers now. Under a cap, they may not be there.
            if "rows" in notes or self._cap or not fits:
                del in_flight[number]
            else:
                notes["laps"] = None
        self._uncounted = set(in_flight)

    @property
    def _cap(self) -> float | None:
        """The laps after which a task is over."""
        supply = self.chooser.supply
        laps = supply.max_epochs or (None if self._when_exhausted == "repeat" else 1)
        if (limit := supply.rule_limit) and limit.firm:
            return min(laps or math.inf, limit.epochs)
        return laps

    def _start(self) -> None:
        """Tell the curriculum each task's true size. A stream's is known once its end is seen."""
        self.rewind()
        self.chooser.supply.expected = self._expected
        for index in self._streams:
            self.chooser.supply.note_stream(index)
        self._note_sizes(range(len(self._places)))

    def _draw(self, step: Step, mixed: bool) -> Entry:
        laps, supply = self._cap, self.chooser.supply
        limit = None if supply.lapsed else supply.rule_limit
        draw = self.chooser.sample(mixed=mixed)
        if limit and limit.epochs < (laps or math.inf):
            # It gives way only in the step that brings the last tasks to it.
            # A batch of one task may be short, but batch norm needs two rows.
            live, least = self._live(draw), step.rows if mixed else min(step.rows, 2 * step.parts)
            laps = limit.epochs if self._left(live, limit.epochs, least) == least else laps
        self._uncounted.add(draw.id)
        return Entry(draw, {"laps": laps})

    def _deal_one(
        self, draw: Draw, laps: float | None, step: Step, beside: Collection[int] = ()
    ) -> Hand:
        """Rows of the drawn task, and if it can be helped none of those `beside`."""
        index, total = self.chooser.tasks.index(draw.task), step.rows
        if laps:
            total = fitted(step, self._left([index], laps, total + step.parts))
        before = self._places[index]
        rows, _, _, after = self._take(draw, index, total, beside)
        self._places[index] = after
        self._count(draw, {index: after.amount - before.amount})
        return Hand(draw.seed, rows, None, {index: after}, self._surplus_ahead)

    def _deal_mixed(self, draw: MixedDraw, laps: float | None, step: Step) -> Hand:
        """Rows of all tasks. Others make up for one that runs out."""
        places, shares, total = self._places, list(draw.shares), step.rows
        if laps and laps == self._cap:
            total = fitted(step, self._left(self._live(draw), laps, total + step.parts))
        rows: list[Any] = []
        about: list[tuple[int, int, bool]] = []
        used: dict[int, int] = {}
        while missing := total - len(rows):
            for index, count in self._counts(shares, missing, draw.seed).items():
                if laps and (left := self._left([index], laps, count + 1)) <= count:
                    count, shares[index] = left, 0
                if count:
                    dealt = zip(rows, about, strict=True) if index in used else ()
                    beside = [row for row, its in dealt if its[0] == index]
                    more, amounts, fresh, after = self._take(draw, index, count, beside)
                    places[index], used[index] = after, used.get(index, 0) + sum(amounts)
                    rows += more
                    about += [(index, amount, at < fresh) for at, amount in enumerate(amounts)]
        self._note_sizes(self._streams)
        self._count(draw, used)
        if self._in_tokens and any(shares):
            self._surplus_ahead = surplus_after(shares, self._surplus_ahead, used)
        # Or each rank and micro-batch would get only some of the tasks.
        order = stable_generator(draw.seed).permutation(total).tolist()
        return Hand(
            draw.seed,
            [rows[at] for at in order],
            np.array([about[at] for at in order]).T,
            {index: places[index] for index in used},
            self._surplus_ahead,
        )

    def _take(self, draw: Draw, index: int, count: int, beside: Collection[Any]) -> Taken:
        place = self._places[index]
        if self._grouped_by is not None:
            rank = draw.seed % 2**16 / 2**16  # the high bits round the tasks' counts
            place = self.rows.alike_first(index, place, count, self._grouped_by, rank)
        return self.rows.take(index, place, count, beside)

    def _live(self, draw: Draw) -> list[int]:
        if isinstance(draw, MixedDraw):
            return [index for index, share in enumerate(draw.shares) if share]
        return [self.chooser.tasks.index(draw.task)]

    def _note_sizes(self, indices: Iterable[int]) -> None:
        for index in indices:
            if total := self.rows.total(index, self._places[index]):
                self.chooser.supply.note_size(index, total)

    def _rows_within_cap(self) -> float:
        live = self.chooser.drawable().nonzero()[0].tolist()
        if (cap := self._cap) is None or any(index in self._streams for index in live):
            return math.inf
        return sum(self.rows.left(at, self.rows.places[at], cap, 2**62) for at in live)

    def _left(self, indices: Iterable[int], laps: float, most: int) -> int:
        found = 0
        for index in indices:
            found += self.rows.left(index, self._places[index], laps, most - found)
            if found == most:
                break
        return found

    def _counts(self, shares: list[float], total: int, seed: int) -> dict[int, int]:
        if not self._in_tokens:
            return spread(shares, total, seed)
        means = list(map(self.rows.mean, range(len(shares)), self._places))
        return spread(rows_due(shares, self._surplus_ahead, means, total), total, seed)

    def _count(self, draw: Draw, used: Mapping[int, int]) -> None:
        if draw.id in self._uncounted:
            self._uncounted.remove(draw.id)
            self.chooser.use_by_index(used)
            self._note_the_spent(used)

    def _note_the_spent(self, indices: Iterable[int], quietly: bool = False) -> None:
        curriculum, cap = self.chooser, self._cap
        for index in indices if cap else ():
            if self._left([index], cap or 0, 1):
                continue
            task = curriculum.tasks[index]
            if self._when_exhausted == "stop":
                warnings.warn(
                    f"The source {task!r} has run out at step {curriculum.step:,}, so training "
                    "stops there. To go on with the others, use when_exhausted='drop'.",
                    stacklevel=2,
                )
            elif index not in curriculum.supply.spent:
                foreseen = self._when_exhausted == "repeat" and self.rows.count(index)
                curriculum.run_out(task, warn=not (quietly or foreseen))
