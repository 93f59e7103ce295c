"""The batches of a curriculum's tasks, and the choice between those and a selection's."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from syllabi.adapters._shared.batches import Batches, PickBatches
from syllabi.adapters._shared.by_task import DealtDraw
from syllabi.adapters._shared.ledger import Entry, Ledger
from syllabi.adapters._shared.pick_ledger import PickLedger
from syllabi.core.curriculum import check_mixable
from syllabi.core.draws import Draw
from syllabi.core.errors import InputError, check_number
from syllabi.data.dealer import Dealer, Hand
from syllabi.data.fetching import Fetcher, Order
from syllabi.data.lengths import Lengths
from syllabi.data.mixing.streams import RowsAndStreams
from syllabi.data.order import rows_by_task
from syllabi.data.rows import PerRow, count_rows


def batches_for(
    dataset: Any,
    ledger: Ledger,
    task_of: PerRow | Dealer | None,
    batch_size: int,
    mixed: bool,
    num_workers: int,
    collate_fn: Callable[[Any], Any] | None,
    options: dict[str, Any],
) -> Batches:
    """The batches that a ledger's curriculum or selection chooses. `options` go to `Fetcher`.

    A `Mixture` gives its own dealer in the place of `task_of`.
    """
    check_number("The loader", "batch_size", batch_size, whole=True, at_least=1)
    fetcher = Fetcher(dataset, collate_fn, num_workers, options)
    if isinstance(ledger, PickLedger):
        if task_of is not None or mixed:
            raise InputError(
                "A Selection chooses rows, and has no tasks. Remove task_of and mixed."
            )
        return PickBatches(ledger, fetcher, batch_size, count_rows(dataset))
    if task_of is None:
        raise InputError("A Curriculum needs each row's task. Give it as task_of=.")
    curriculum, mixed = ledger.curriculum, mixed or isinstance(task_of, Dealer)
    if mixed:
        check_mixable(curriculum.syllabus)
    if not isinstance(task_of, Dealer):
        lengths = Lengths(collate_fn)(dataset) if curriculum.tasks.unit == "tokens" else None
        tasks, seed = curriculum.tasks, curriculum.seed
        task_of = Dealer(
            rows_by_task(dataset, tasks, task_of, seed, lengths, mixed=mixed), curriculum
        )
    return TaskBatches(ledger, fetcher, batch_size, task_of, mixed)


class TaskBatches(Batches):
    """Rows of the drawn task or, if `mixed`, of every task by its share.

    A mixed draw's one note in the ledger is its shares.
    """

    def __init__(
        self, ledger: Ledger, fetcher: Fetcher, batch_size: int, dealer: Dealer, mixed: bool
    ) -> None:
        super().__init__(ledger, fetcher, batch_size)
        self.dealer, self.by_row = dealer, mixed
        self._seeds_in_full = mixed and not isinstance(dealer.rows, RowsAndStreams)  # as released
        self._hands: dict[int, Hand] = {}  # by draw

    @property
    def current(self) -> Draw:
        """If it is mixed, it describes this rank's rows, micro-batch after micro-batch."""
        draw, (shares,) = next(iter(self.ledger.in_flight.values()))
        if shares is None:
            return draw
        about = self._hands[draw.id].about
        if self.ledger.ranks.size > 1:
            about = np.hstack([about[:, piece] for _, piece in self._pieces(about.shape[1])])
        return DealtDraw(draw.id, draw.task, draw.prob, draw.seed, tuple(shares), *about)

    @property
    def finished(self) -> bool:
        return not self.ledger.in_flight and self.dealer.is_spent(self._parts)

    def advance(self) -> Draw:
        draw = super().advance()
        self.dealer.commit(self._hands.pop(draw.id))
        return draw

    def check_plan(self, steps: int, cure: str) -> None:
        self.dealer.check_plan(steps, self.rows_per_draw, cure)

    def steps_left(self) -> int | None:
        """How many steps the cap on repeats allows, where that is known."""
        left, total = self.dealer.rows_left(), self.rows_per_draw
        if left == math.inf or not self.by_row or self.dealer.may_stop_early:
            return None
        return max(1, int(left // total)) if self.batch_size == 1 else math.ceil(left / total)

    def figures(self) -> dict[str, float]:
        return self.dealer.rows.figures() if self.by_row or self.dealer.rows.tasks.sizes else {}

    def state_dict(self) -> dict[str, Any]:
        return self.dealer.state_dict() | super().state_dict()

    def load_state_dict(
        self, state: Mapping[str, Any], seed: int, old: Sequence[int | None] | None = None
    ) -> list[str]:
        return self.dealer.load_state_dict(state, seed, old) + super().load_state_dict(state, seed)

    def recount(self, state: Mapping[str, Any], old: Sequence[int | None] | None) -> None:
        in_flight = self.ledger.in_flight
        for draw, notes in list(in_flight.values()) if old is not None else ():
            if notes[0] is not None:
                notes[0] = [0.0 if was is None else notes[0][was] for was in old or ()]
            # Under a cap, the rows that a draw was made for may no longer be there.
            if self.dealer.laps or not (any(notes[0] or ()) if self.by_row else notes[0] is None):
                self.ledger.settle(draw)
        self.dealer.recount(state, in_flight)

    def _draw(self) -> Entry | None:
        if self.dealer.is_spent(self._parts):
            return None
        entry = self.ledger.draw(None, mixed=self.by_row)
        if self.by_row:
            entry.notes[0] = list(entry.draw.shares)
        self.dealer.expect(entry.draw)
        return entry

    def _deal(self, entries: Iterator[Entry]) -> Iterator[Order]:
        total, parts = self.rows_per_draw, self._parts
        self.dealer.rewind()
        for draw, (shares,) in entries:
            if shares is None:
                hand = self.dealer.deal_one(draw, total, parts)
                (task,) = hand.places
            else:
                hand = self.dealer.deal_mixed(draw, shares, total, parts)
                # A `Seeder` watches the task that it has seen least of.
                _, task = min((place.taken, index) for index, place in hand.places.items())
            self._hands[draw.id] = hand
            yield draw.seed, hand.rows, None if self._seeds_in_full else task

    def _rows_of(self, draw: Draw) -> list[int]:
        if (entry := self.ledger.in_flight.get(draw.id)) and entry.draw.seed == draw.seed:
            return self._hands[draw.id].rows
        index = self.ledger.curriculum.tasks.index(draw.task)
        return self.dealer.rows.sample(index, draw.seed, self.rows_per_draw)
