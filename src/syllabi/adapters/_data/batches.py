"""Draws in, batches out: for every adapter that trains on batches of a dataset."""

import itertools
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from syllabi.adapters._data.fetching import Fetcher, Order
from syllabi.adapters._data.rows import PerRow, Place, Rows, count_rows, spread, stable_generator
from syllabi.adapters._shared.ledger import Entry, Ledger
from syllabi.adapters._shared.pick_ledger import PickLedger
from syllabi.core.draws import Draw, chance
from syllabi.core.errors import InputError, check_number, listing
from syllabi.core.selection import Pick
from syllabi.core.selection.values import per_row

_GOLDEN = 0x9E37_79B9  # spreads one draw's seed over its micro-batches and ranks


def batches_for(
    dataset: Any,
    ledger: Ledger,
    task_of: PerRow | None,
    batch_size: int,
    mixed: bool,
    num_workers: int,
    collate_fn: Callable[[Any], Any] | None,
    options: dict[str, Any],
) -> "Batches":
    """The batches that a ledger's curriculum or selection chooses. `options` go to `Fetcher`."""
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
    curriculum = ledger.curriculum
    if mixed and curriculum.needs.training:
        raise InputError(
            f"{type(curriculum.syllabus).__name__} credits each batch's "
            f"{listing(curriculum.needs.training)} to one task, and a mixed batch has several. "
            "Remove mixed=True, or use a syllabus that needs no training feedback."
        )
    rows = Rows(dataset, curriculum.tasks, task_of, curriculum.seed, mixed=mixed)
    return TaskBatches(ledger, fetcher, batch_size, rows, mixed)


class Batches(ABC):
    """Makes one draw per optimiser step, and `micro_batches` batches of it on each rank.

    Hosts and workers read ahead, so a draw stays in flight until the adapter calls `advance`:

        for batch in batches.stream(steps):                # bare batches, for the host
            ledger.observe(batches.advance(), loss=...)    # at the end of an optimiser step

    `batch_size` counts the rows of one micro-batch on one rank.
    """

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

    def advance(self) -> Any:
        """Count the current draw as trained, and return it. A resumed run will not repeat it."""
        draw = self.current
        self.ledger.settle(draw)
        self.ledger.trained([draw])
        return draw

    def rebuild(self, draw: Any) -> list[Any]:
        """This rank's micro-batches for a draw in flight, or for `curriculum.probe(draw)`."""
        return [self._fetcher.one(order) for order in self._share(draw.seed, self._rows_of(draw))]

    def state_dict(self) -> dict[str, Any]:
        """For the ledger: how far ahead batches are loaded."""
        return {"ahead": self._fetcher.ahead}

    def load_state_dict(self, state: Mapping[str, Any], seed: int) -> None:
        """Undo `state_dict`."""
        if state["ahead"] != self._fetcher.ahead and any(self.ledger.curriculum.needs):
            warnings.warn(
                f"The saved run loaded {state['ahead']} batches ahead and this one loads "
                f"{self._fetcher.ahead}, so feedback will act at other steps. For an exact resume, "
                "keep num_workers and prefetch_factor.",
                stacklevel=5,
            )

    def _orders(self, steps: int | None, seed_sparingly: bool) -> Iterator[Order]:
        entries = itertools.chain(list(self.ledger.in_flight.values()), iter(self._draw, None))
        for seed, rows, group in self._deal(itertools.islice(entries, steps)):
            yield from self._share(seed, rows, group if seed_sparingly else None)

    def _share(self, seed: int, rows: list[int], group: int | None = None) -> list[Order]:
        width, rank, size = self.batch_size, self.ledger.ranks.rank, self.ledger.ranks.size
        return [
            ((seed + part * _GOLDEN) % 2**32, rows[part * width : (part + 1) * width], group)
            for part in range(rank, self.micro_batches * size, size)
        ]

    @abstractmethod
    def _draw(self) -> Entry:
        """Put the next draw in flight."""

    @abstractmethod
    def _deal(self, entries: Iterator[Entry]) -> Iterator[Order]:
        """Each draw's seed, its global batch of rows, and their group for a `Seeder`."""

    @abstractmethod
    def _rows_of(self, draw: Any) -> list[int]:
        """The global batch of a draw, for `rebuild`."""


class TaskBatches(Batches):
    """Rows of the drawn task or, if `mixed`, of every task by its probability."""

    def __init__(
        self, ledger: Ledger, fetcher: Fetcher, batch_size: int, rows: Rows, mixed: bool
    ) -> None:
        super().__init__(ledger, fetcher, batch_size)
        self._rows, self._mixed = rows, mixed
        self._dealt: dict[int, tuple[dict[int, Place], list[int]]] = {}  # by draw, with its rows

    def advance(self) -> Draw:
        for index, place in self._dealt.pop(self.current.id)[0].items():
            self._rows.places[index] = place
        return super().advance()

    def state_dict(self) -> dict[str, Any]:
        return self._rows.state_dict() | super().state_dict()

    def load_state_dict(self, state: Mapping[str, Any], seed: int) -> None:
        self._rows.load_state_dict(state, seed)
        super().load_state_dict(state, seed)

    def _draw(self) -> Entry:
        # A mixed batch follows the distribution at the time of its draw.
        return self.ledger.draw(self.ledger.curriculum.probs().tolist() if self._mixed else None)

    def _deal(self, entries: Iterator[Entry]) -> Iterator[Order]:
        total, places = self.rows_per_draw, list(self._rows.places)
        for draw, (probs,) in entries:
            task = self.ledger.curriculum.tasks.index(draw.task)
            counts = {task: total} if probs is None else spread(probs, total, draw.seed)
            rows = []
            for index, count in counts.items():
                more, places[index] = self._rows.take(index, places[index], count)
                rows += more
            if probs is not None:  # or each rank and micro-batch would get only some of the tasks
                stable_generator(draw.seed).shuffle(rows)
            self._dealt[draw.id] = {index: places[index] for index in counts}, rows
            yield draw.seed, rows, task if probs is None else None

    def _rows_of(self, draw: Draw) -> list[int]:
        if (entry := self.ledger.in_flight.get(draw.id)) and entry.draw == draw:
            return self._dealt[draw.id][1]
        index = self.ledger.curriculum.tasks.index(draw.task)
        return self._rows.sample(index, draw.seed, self.rows_per_draw)


class PickBatches(Batches):
    """The rows that a selection picks. A draw here is this rank's part of a pick.

    For a selector that looks at candidates, the adapter sets `score`, which gives each row's loss
    in a batch of so many rows. It runs in the training process, whenever the host reads ahead.
    """

    ledger: PickLedger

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
