"""Turns row numbers into batches, in this process or in workers, with seeded augmentation."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset, default_collate, get_worker_info

from syllabi.core.errors import InputError, check_number, unknown
from syllabi.data.generators import Seeder, seed_all, seeded
from syllabi.data.marks import Marks, marks_of, sampled_rows

# One batch: its seed, its rows, and their task's index if a `Seeder` may serve them.
Order: TypeAlias = tuple[int, list[int], int | None]

PASSED_ON = (
    "multiprocessing_context",
    "persistent_workers",
    "pin_memory",
    "prefetch_factor",
    "timeout",
    "worker_init_fn",
)
_OF_TRAINING_ALONE = ("persistent_workers", "pin_memory")
_CHOSEN_HERE = ("batch_sampler", "drop_last", "generator", "in_order", "sampler", "shuffle")


class Fetcher:
    """Loads batches in the order asked for. `options` are those of `DataLoader`."""

    def __init__(
        self,
        dataset: Any,
        collate_fn: Callable[[Any], Any] | None,
        num_workers: int,
        options: dict[str, Any],
    ) -> None:
        check_number("The loader", "num_workers", num_workers, whole=True, at_least=0)
        for name in options:
            if name in _CHOSEN_HERE:
                raise InputError(
                    f"Remove {name}=. The curriculum chooses the rows and their order, and every "
                    "batch is full."
                )
            if name not in PASSED_ON:
                raise unknown("loader option", name, PASSED_ON)
        self._dataset, self._options = dataset, options
        self._loading = _Loading(dataset, collate_fn or default_collate)
        self._orders = _Orders()
        try:
            self._loader = DataLoader(
                self._loading,
                batch_size=None,
                sampler=self._orders,
                collate_fn=_unchanged,
                num_workers=num_workers,
                **options,
            )
        except ValueError as error:
            raise InputError(f"The loader's options do not fit: {error}") from None
        self.ahead = num_workers * (self._loader.prefetch_factor or 0)

    def one(self, order: Order) -> Any:
        """Load a batch in this process."""
        return self._loading.here(order)

    def many(self, orders: Iterator[Order]) -> Iterator[Any]:
        """Load batches, taking `ahead` orders beyond the one being returned."""
        if not self._loader.num_workers and not self._loader.pin_memory:
            return map(self._loading.here, orders)
        self._orders.source = orders
        # Or iter() would advance the global one. Made late, as it cannot go to a spawned process.
        self._loader.generator = torch.Generator()
        return iter(self._loader)

    @cached_property
    def marks(self) -> Marks:
        """Checksums of a sample of the rows, less any columns that augmentation changes."""
        rows = sampled_rows(len(self._dataset))
        # In a worker if there are any, since a dataset may open files that later forks would share.
        options = {k: v for k, v in self._options.items() if k not in _OF_TRAINING_ALONE}
        reader = Fetcher(self._dataset, marks_of, min(self._loader.num_workers, 1), options)
        orders = [(seed, rows, None) for seed in (0, 1, 0)]
        first, *others = reader.many(iter(orders)) if rows else [{}, {}]
        # If augmentation changes every column, it is at least the same under the same seed.
        steady = ({name: x for name, x in first.items() if x == each.get(name)} for each in others)
        return next(filter(None, steady), {})


class _Loading(torch.utils.data.Dataset):
    def __init__(self, dataset: Any, collate: Callable[[Any], Any]) -> None:
        self.dataset = dataset
        self.collate = collate
        self._seeder = Seeder()
        self._in_one_piece = type(dataset) is TensorDataset and collate is default_collate
        self._has_getitems = bool(getattr(dataset, "__getitems__", None))

    def __getitem__(self, order: Order) -> Any:
        if get_worker_info() is None:
            return self.here(order)
        seed_all(order[0])
        return self._load(order[1])

    def here(self, order: Order) -> Any:
        """Load a batch in the training process, whose generators must be left as they are."""
        seed, rows, task = order
        if task is None:
            return seeded(seed, self._load, rows)
        return self._seeder.load(seed, task, rows, self._load)

    def _load(self, rows: list[int]) -> Any:
        dataset = self.dataset
        if self._in_one_piece:  # the same batch, without taking it apart by row
            return list(dataset[torch.from_numpy(np.array(rows))])
        if self._has_getitems:
            return self.collate(dataset.__getitems__(rows))
        return self.collate([dataset[row] for row in rows])


class _Orders:
    """Lets one DataLoader, and so its persistent workers, serve many passes."""

    source: Iterator[Order]

    def __iter__(self) -> Iterator[Order]:
        return self.source


def _unchanged(batch: Any) -> Any:
    return batch
