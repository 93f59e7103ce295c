"""Choices in, batches out: for every adapter that trains on batches of a dataset."""

import dataclasses
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from torch.utils.data import default_collate

from syllabi.adapters._shared.ledger import Ledger
from syllabi.core.draws import chance
from syllabi.core.errors import InputError
from syllabi.core.values import per_row
from syllabi.data.adopting import Loading
from syllabi.data.feeds.feed import Entry, Feed, Step
from syllabi.data.feeds.reordering import InOrder
from syllabi.data.fetching import Fetcher, Order
from syllabi.data.growth.parts import Cut
from syllabi.data.lengths import Lengths

_GOLDEN = 0x9E37_79B9  # spreads one choice's seed over its micro-batches and ranks


class Batches:
    """Makes one choice per optimiser step, and `micro_batches` batches of it on each rank.

    Hosts and workers read ahead, so a choice stays in flight until the adapter calls `advance`:

        for batch in batches.stream(steps):                # bare batches, for the host
            ledger.observe(batches.advance(), loss=...)    # at the end of an optimiser step

    `batch_size` counts the rows of one micro-batch on one rank. Only a limit on repeats, or a
    stream's end, makes a batch short or ends the batches.

    For a chooser that `looks_first`, the adapter sets `score`, which gives each row's loss in a
    batch of so many rows. It runs in the training process, whenever the host reads ahead.
    """

    def __init__(self, ledger: Ledger, feed: Feed, loading: Loading) -> None:
        self.ledger, self.feed, self.batch_size = ledger, feed, loading.batch_size
        self.micro_batches = 1
        self.score: Callable[[Any, int], Any] | None = None
        self.cut: Callable[[Any], Cut] = Cut  # to the present step's size, if the run grows
        self._labels: deque[Any] = deque()  # of the batches that are out, and not yet trained on
        self._some_rows: list[Any] = [0]
        collate, asked = loading.collate_fn, loading.group_by_length
        if asked is not False:
            feed.group_by(Lengths(collate, None if asked is True else asked))
        if collate not in (None, default_collate) and feed.by_row and feed.chooser.needs.training:
            collate = InOrder(collate)
        feed.fetcher = Fetcher(feed.dataset, collate, loading.num_workers, loading.options)
        ledger.feed = feed
        self._shape()

    @property
    def by_row(self) -> bool:
        """Whether feedback has a value for each row."""
        return self.feed.by_row

    @property
    def step(self) -> Step:
        """The size of the global batch, and the number of its parts."""
        parts = self.micro_batches * self.ledger.ranks.size
        return Step(self.batch_size * parts, parts)

    @property
    def current(self) -> Any:
        """The choice being trained on, with this rank's rows, micro-batch after micro-batch."""
        choice = self.feed.dealt(self._oldest)
        if self._size == 1 or not (total := choice.width):
            return choice
        return choice.part(np.r_[tuple(piece for _, piece in self._pieces(total))])

    @property
    def widths(self) -> list[int]:
        """The number of rows in each of this rank's micro-batches of the current choice."""
        rows = self.feed.rows_of(self._oldest, self._step)
        return [piece.stop - piece.start for _, piece in self._pieces(len(rows))]

    @property
    def finished(self) -> bool:
        """Whether the data has been used up."""
        return not self.ledger.in_flight and self.feed.is_spent(self.step)

    def check_plan(self, steps: int, cure: str) -> None:
        """Expect so many further steps, or refuse them if a cap on repeats would end them early."""
        total, left = self.step.rows, self.feed.rows_left()
        self.feed.expect((self.ledger.steps_done + steps) * total)
        if left <= (steps - 1) * total:
            raise InputError(
                f"{steps:,} steps of {total:,} rows are planned, but within max_epochs the data "
                f"can fill only {math.ceil(left / total):,} ({left:,} rows). {cure}"
            )

    def stream(self, steps: int | None = None, seed_sparingly: bool = False) -> Iterator[Any]:
        """This rank's batches for the next `steps` choices, or for ever; those in flight first.

        Call it on every rank, after `load_state_dict`, and give up any earlier iterator. With
        `seed_sparingly` they go through a `Seeder`, and `rebuild` may differ where that slips.
        """
        self._shape()
        self.ledger.begin(rows_per_draw=self._step.rows, batches_ahead=self.feed.fetcher.ahead)
        self._labels.clear()
        return map(self._noted, self.feed.fetcher.many(self._orders(steps, seed_sparingly)))

    def advance(self) -> Any:
        """Count the current choice as trained, and return it. A resumed run will not repeat it."""
        choice = self.current
        self.ledger.settle(choice)
        self.ledger.trained([choice])
        self.feed.commit(choice)
        if self._labels:
            found = [self._labels.popleft() for _ in range(self.micro_batches) if self._labels]
            if len(labels := np.concatenate(found)) == choice.width:
                return dataclasses.replace(choice, labels=labels)
        return choice

    def rebuild(self, choice: Any) -> list[Any]:
        """This rank's micro-batches for a choice in flight, or for `curriculum.probe(draw)`."""
        entry = self.ledger.in_flight.get(choice.id)
        whole = entry.choice if entry and entry.choice.seed == choice.seed else choice
        orders = self._share((choice.seed, self.feed.rows_of(whole, self._step), None))
        return list(map(self.feed.fetcher.one, orders))

    def one_row(self) -> Any:
        """A batch of a single row, whose shapes show where the collator puts the rows."""
        return self.feed.fetcher.one((0, self._some_rows[:1], None))

    @property
    def _oldest(self) -> Any:
        return next(iter(self.ledger.in_flight.values())).choice

    def _shape(self) -> None:
        """Look the ranks up once a pass, since that is slow beside a small batch."""
        ranks = self.ledger.ranks
        self._step, self._size, self._rank = self.step, ranks.size, ranks.rank

    def _noted(self, batch: Any) -> Any:
        if (labels := self.feed.labels_in(batch)) is not None:
            self._labels.append(labels)
        return batch

    def _orders(self, steps: int | None, seed_sparingly: bool) -> Iterator[Order]:
        self.feed.rewind()
        entries = itertools.chain(list(self.ledger.in_flight.values()), iter(self._choose, None))
        for entry in itertools.islice(entries, steps):
            seed, rows, group = self.feed.deal(entry, self._step)
            self._some_rows = rows
            yield from self._share((seed, rows, group if seed_sparingly else None))

    def _choose(self) -> Entry | None:
        entry = self.feed.choose(self._step, self._scores if self.score else None)
        return entry and self.ledger.enter(*entry)

    def _share(self, order: Order) -> list[Order]:
        if self._step.parts == 1:
            return [order]
        seed, rows, group = order
        return [
            ((seed + part * _GOLDEN) % 2**32, rows[piece], group)
            for part, piece in self._pieces(len(rows))
        ]

    def _pieces(self, total: int) -> list[tuple[int, slice]]:
        """The number and the rows of each of this rank's parts of a global batch."""
        parts = self._step.parts
        return [
            (part, slice(part * total // parts, (part + 1) * total // parts))
            for part in range(self._rank, parts, self._size)
        ]

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        ranks, chooser = self.ledger.ranks, self.ledger.chooser

        def score(part: np.ndarray) -> np.ndarray:
            assert self.score is not None
            seed = chance(chooser.seed, chooser.step, int(part[0]))[1]
            batch = self.feed.fetcher.one((seed, part.tolist(), None))
            return per_row("loss", self.score(batch, len(part)), len(part), "score() gave")

        # Every rank scores as many batches, for a sharded model's passes are collective.
        passes = -(-len(rows) // (self.batch_size * ranks.size))
        padded = np.resize(rows, max(len(rows), passes * ranks.size))
        mine = np.array_split(padded, passes * ranks.size)[ranks.rank * passes :][:passes]
        shares = ranks.gather(lambda: np.concatenate([score(part) for part in mine]))
        losses = np.concatenate(shares)[: len(rows)]
        finite = np.isfinite(losses)  # the others get the lowest loss, and so are not preferred
        return np.where(finite, losses, losses[finite].min() if finite.any() else 0)
