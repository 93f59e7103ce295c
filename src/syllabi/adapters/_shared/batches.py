"""Draws in, batches out: for every adapter that trains on batches of a dataset."""

import itertools
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from syllabi.adapters._shared.ledger import Entry, Ledger
from syllabi.adapters._shared.pick_ledger import PickLedger
from syllabi.core.draws import chance
from syllabi.core.errors import InputError
from syllabi.core.selection import Pick
from syllabi.core.selection.values import per_row
from syllabi.data.fetching import Fetcher, Order

_GOLDEN = 0x9E37_79B9  # spreads one draw's seed over its micro-batches and ranks


class Batches(ABC):
    """Makes one draw per optimiser step, and `micro_batches` batches of it on each rank.

    Hosts and workers read ahead, so a draw stays in flight until the adapter calls `advance`:

        for batch in batches.stream(steps):                # bare batches, for the host
            ledger.observe(batches.advance(), loss=...)    # at the end of an optimiser step

    `batch_size` counts the rows of one micro-batch on one rank. If `by_row`, feedback has a value
    for each row. Only a cap on repeats, or a stream's end, makes a batch short or ends the batches.
    """

    by_row = False

    def __init__(self, ledger: Ledger, fetcher: Fetcher, batch_size: int) -> None:
        self.ledger = ledger
        self.batch_size = batch_size
        self.micro_batches = 1
        self._fetcher = fetcher
        ledger.data = self

    def stream(self, steps: int | None = None, seed_sparingly: bool = False) -> Iterator[Any]:
        """This rank's batches for the next `steps` draws, or for ever; those in flight come first.

        Call it on every rank, after `load_state_dict`, and give up any earlier iterator. With
        `seed_sparingly` they go through a `Seeder`, and `rebuild` may differ where that slips.
        """
        self.ledger.begin(rows_per_draw=self.rows_per_draw, batches_ahead=self._fetcher.ahead)
        return self._fetcher.many(self._orders(steps, seed_sparingly))

    @property
    def current(self) -> Any:
        """The draw being trained on: the oldest in flight."""
        return next(iter(self.ledger.in_flight.values())).draw

    @property
    def rows_per_draw(self) -> int:
        """The size of the global batch."""
        return self.batch_size * self.micro_batches * self.ledger.ranks.size

    @property
    def finished(self) -> bool:
        """Whether the data has been used up."""
        return False

    @property
    def widths(self) -> list[int]:
        """The number of rows in each of this rank's micro-batches of the current draw."""
        rows = self._rows_of(next(iter(self.ledger.in_flight.values())).draw)
        return [piece.stop - piece.start for _, piece in self._pieces(len(rows))]

    def check_plan(self, steps: int, cure: str) -> None:  # noqa: B027
        """Refuse a number of further steps that the data cannot fill."""

    def advance(self) -> Any:
        """Count the current draw as trained, and return it. A resumed run will not repeat it."""
        draw = self.current
        self.ledger.settle(draw)
        self.ledger.trained([draw])
        return draw

    def rebuild(self, draw: Any) -> list[Any]:
        """This rank's micro-batches for a draw in flight, or for `curriculum.probe(draw)`."""
        return [self._fetcher.one(order) for order in self._share(draw.seed, self._rows_of(draw))]

    def figures(self) -> dict[str, float]:
        """For the ledger: how much of each task has been trained on."""
        return {}

    def recount(self, state: Mapping[str, Any], old: Sequence[int | None] | None) -> None:  # noqa: B027
        """For the ledger: fit the draws in flight and the amounts used to the rows' places."""

    def state_dict(self) -> dict[str, Any]:
        """For the ledger: how far ahead batches are loaded."""
        return {"ahead": self._fetcher.ahead}

    def load_state_dict(
        self, state: Mapping[str, Any], seed: int, old: Sequence[int | None] | None = None
    ) -> list[str]:
        """Undo `state_dict`."""
        if state["ahead"] != self._fetcher.ahead and any(self.ledger.curriculum.needs):
            warnings.warn(
                f"The saved run loaded {state['ahead']} batches ahead and this one loads "
                f"{self._fetcher.ahead}, so feedback will act at other steps. For an exact resume, "
                "keep num_workers and prefetch_factor.",
                stacklevel=5,
            )
        return []

    @property
    def _parts(self) -> int:
        return self.micro_batches * self.ledger.ranks.size

    def _orders(self, steps: int | None, seed_sparingly: bool) -> Iterator[Order]:
        entries = itertools.chain(list(self.ledger.in_flight.values()), iter(self._draw, None))
        for seed, rows, group in self._deal(itertools.islice(entries, steps)):
            yield from self._share(seed, rows, group if seed_sparingly else None)

    def _share(self, seed: int, rows: list[int], group: int | None = None) -> list[Order]:
        return [
            ((seed + part * _GOLDEN) % 2**32, rows[piece], group)
            for part, piece in self._pieces(len(rows))
        ]

    def _pieces(self, total: int) -> list[tuple[int, slice]]:
        """The number and the rows of each of this rank's parts of a global batch."""
        size = self.ledger.ranks.size
        parts = self.micro_batches * size
        return [
            (part, slice(part * total // parts, (part + 1) * total // parts))
            for part in range(self.ledger.ranks.rank, parts, size)
        ]

    @abstractmethod
    def _draw(self) -> Entry | None:
        """Put the next draw in flight, unless the data has been used up."""

    @abstractmethod
    def _deal(self, entries: Iterator[Entry]) -> Iterator[Order]:
        """Each draw's seed, its global batch of rows, and their group for a `Seeder`."""

    @abstractmethod
    def _rows_of(self, draw: Any) -> list[int]:
        """The global batch of a draw, for `rebuild`."""


class PickBatches(Batches):
    """The rows that a selection picks. A draw here is this rank's part of a pick.

    For a selector that looks at candidates, the adapter sets `score`, which gives each row's loss
    in a batch of so many rows. It runs in the training process, whenever the host reads ahead.
    """

    ledger: PickLedger
    by_row = True

    def __init__(self, ledger: PickLedger, fetcher: Fetcher, batch_size: int, size: int) -> None:
        if size != ledger.selection.size:
            raise InputError(
                f"The Selection is for {ledger.selection.size:,} rows, and the dataset has "
                f"{size:,}. Build it with len(dataset), after any filtering."
            )
        super().__init__(ledger, fetcher, batch_size)
        self.score: Callable[[Any, int], Any] | None = None

    @property
    def current(self) -> Pick:
        """This rank's rows and weights, micro-batch after micro-batch."""
        pick, ranks = super().current, self.ledger.ranks
        if ranks.size == 1:
            return pick
        shape = self.micro_batches, ranks.size, self.batch_size
        rows, weights = (a.reshape(shape)[:, ranks.rank].ravel() for a in (pick.rows, pick.weights))
        return Pick(pick.id, rows, weights, pick.seed)

    def _draw(self) -> Entry:
        return self.ledger.pick(self.rows_per_draw, self._scores if self.score else None)

    def _deal(self, entries: Iterator[Entry]) -> Iterator[Order]:
        for pick, _ in entries:
            if len(pick.rows) != self.rows_per_draw:
                raise InputError(
                    f"The saved run had {len(pick.rows):,} rows a step, and this one has "
                    f"{self.rows_per_draw:,}. Resume with the same global batch size."
                )
            yield pick.seed, pick.rows.tolist(), 0

    def _rows_of(self, draw: Pick) -> list[int]:
        return self.ledger.in_flight[draw.id].draw.rows.tolist()

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        ranks, selection = self.ledger.ranks, self.ledger.selection

        def score(part: np.ndarray) -> np.ndarray:
            assert self.score is not None
            seed = chance(selection.seed, selection.step, int(part[0]))[1]
            batch = self._fetcher.one((seed, part.tolist(), None))
            return per_row("loss", self.score(batch, len(part)), len(part), "score() gave")

        # Every rank scores as many batches, for a sharded model's passes are collective.
        passes = -(-len(rows) // (self.batch_size * ranks.size))
        padded = np.resize(rows, max(len(rows), passes * ranks.size))
        mine = np.array_split(padded, passes * ranks.size)[ranks.rank * passes :][:passes]
        shares = ranks.gather(lambda: np.concatenate([score(part) for part in mine]))
        losses = np.concatenate(shares)[: len(rows)]
        finite = np.isfinite(losses)  # the others get the lowest loss, and so are not preferred
        return np.where(finite, losses, losses[finite].min() if finite.any() else 0)
