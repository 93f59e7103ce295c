"""Draws in, batches out: for every adapter that trains on batches of a dataset."""

import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from syllabi.adapters._data.fetching import Fetcher, Order
from syllabi.adapters._data.rows import PerRow, Place, Rows, spread, stable_generator
from syllabi.adapters._shared.ledger import Entry, Ledger
from syllabi.core.draws import Draw
from syllabi.core.errors import InputError, check_number, listing

_GOLDEN = 0x9E37_79B9  # spreads one draw's seed over its micro-batches and ranks


class Batches:
    """Makes one draw per optimiser step, and `micro_batches` batches of it on each rank.

    Hosts and workers read ahead, so a draw stays in flight until the adapter calls `advance`:

        for batch in batches.stream(steps):                # bare batches, for the host
            ledger.observe(batches.advance(), loss=...)    # at the end of an optimiser step

    `batch_size` counts the rows of one micro-batch on one rank. `options` go to `Fetcher`.
    """

    def __init__(
        self,
        dataset: Any,
        ledger: Ledger,
        task_of: PerRow,
        batch_size: int,
        mixed: bool,
        num_workers: int,
        collate_fn: Callable[[Any], Any] | None,
        options: dict[str, Any],
    ) -> None:
        curriculum = ledger.curriculum
        check_number("The loader", "batch_size", batch_size, whole=True, at_least=1)
        if mixed and curriculum.needs.training:
            raise InputError(
                f"{type(curriculum.syllabus).__name__} credits each batch's "
                f"{listing(curriculum.needs.training)} to one task, and a mixed batch has several. "
                "Remove mixed=True, or use a syllabus that needs no training feedback."
            )
        self.ledger = ledger
        self.batch_size = batch_size
        self.micro_batches = 1
        self._mixed = mixed
        self._fetcher = Fetcher(dataset, collate_fn, num_workers, options)
        self._rows = Rows(dataset, curriculum.tasks, task_of, curriculum.seed, mixed=mixed)
        self._dealt: dict[int, tuple[dict[int, Place], list[int]]] = {}  # by draw, with its rows
        ledger.data = self

    def stream(self, steps: int | None = None, seed_sparingly: bool = False) -> Iterator[Any]:
        """This rank's batches for the next `steps` draws, or for ever; those in flight come first.

        Call it on every rank, after `load_state_dict`, and give up any earlier iterator. With
        `seed_sparingly` they go through a `Seeder`, and `rebuild` may differ where that slips.
        """
        self.ledger.begin(rows_per_draw=self.rows_per_draw, batches_ahead=self._fetcher.ahead)
        return self._fetcher.many(self._orders(steps, seed_sparingly))

    @property
    def current(self) -> Draw:
        """The draw being trained on: the oldest in flight."""
        return next(iter(self.ledger.in_flight.values())).draw

    @property
    def rows_per_draw(self) -> int:
        """The size of the global batch."""
        return self.batch_size * self.micro_batches * self.ledger.ranks.size

    def advance(self) -> Draw:
        """Count the current draw as trained, and return it. A resumed run will not repeat it."""
        draw = self.current
        for index, place in self._dealt.pop(draw.id)[0].items():
            self._rows.places[index] = place
        self.ledger.settle(draw)
        self.ledger.trained([draw])
        return draw

    def rebuild(self, draw: Draw) -> list[Any]:
        """This rank's micro-batches for a draw in flight, or for `curriculum.probe(draw)`."""
        ranks, entry = self.ledger.ranks, self.ledger.in_flight.get(draw.id)
        if entry and entry.draw == draw:
            rows = self._dealt[draw.id][1]
        else:
            index = self.ledger.curriculum.tasks.index(draw.task)
            rows = self._rows.sample(index, draw.seed, self.rows_per_draw)
        orders = self._share(draw.seed, rows, None, ranks.rank, ranks.size)
        return [self._fetcher.one(order) for order in orders]

    def state_dict(self) -> dict[str, Any]:
        """For the ledger: the rows used, and how far ahead batches are loaded."""
        return self._rows.state_dict() | {"ahead": self._fetcher.ahead}

    def load_state_dict(self, state: Mapping[str, Any], seed: int) -> None:
        """Undo `state_dict`."""
        self._rows.load_state_dict(state, seed)
        if state["ahead"] != self._fetcher.ahead and any(self.ledger.curriculum.needs):
            warnings.warn(
                f"The saved run loaded {state['ahead']} batches ahead and this one loads "
                f"{self._fetcher.ahead}, so feedback will act at other steps. For an exact resume, "
                "keep num_workers and prefetch_factor.",
                stacklevel=4,
            )

    def _orders(self, steps: int | None, seed_sparingly: bool) -> Iterator[Order]:
        ledger, total, places = self.ledger, self.rows_per_draw, list(self._rows.places)
        rank, size = ledger.ranks.rank, ledger.ranks.size
        entries = itertools.chain(list(ledger.in_flight.values()), iter(self._draw, None))
        for draw, (probs,) in itertools.islice(entries, steps):
            task = ledger.curriculum.tasks.index(draw.task)
            counts = {task: total} if probs is None else spread(probs, total, draw.seed)
            rows = []
            for index, count in counts.items():
                more, places[index] = self._rows.take(index, places[index], count)
                rows += more
            if probs is not None:  # or each rank and micro-batch would get only some of the tasks
                stable_generator(draw.seed).shuffle(rows)
            self._dealt[draw.id] = {index: places[index] for index in counts}, rows
            watched = task if seed_sparingly and probs is None else None
            yield from self._share(draw.seed, rows, watched, rank, size)

    def _draw(self) -> Entry:
        # A mixed batch follows the distribution at the time of its draw.
        return self.ledger.draw(self.ledger.curriculum.probs().tolist() if self._mixed else None)

    def _share(
        self, seed: int, rows: list[int], task: int | None, rank: int, size: int
    ) -> list[Order]:
        width = self.batch_size
        return [
            ((seed + part * _GOLDEN) % 2**32, rows[part * width : (part + 1) * width], task)
            for part in range(rank, self.micro_batches * size, size)
        ]
