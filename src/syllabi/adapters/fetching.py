"""Turns row numbers into batches, in this process or in workers, with seeded augmentation."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset, default_collate

from syllabi.adapters.generators import seeded
from syllabi.errors import InputError, check_number, unknown

Order: TypeAlias = tuple[int, list[int]]  # a seed, and the rows of one batch

_PASSED_ON = (
    "multiprocessing_context",
    "persistent_workers",
    "pin_memory",
    "prefetch_factor",
    "timeout",
    "worker_init_fn",
)
_PLAIN_DATA = (list, tuple, range, np.ndarray, torch.Tensor, TensorDataset)  # run no user code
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
            if name not in _PASSED_ON:
                raise unknown("loader option", name, _PASSED_ON)
        self._batches = _Batches(dataset, collate_fn or default_collate)
        self._orders = _Orders()
        try:
            self._loader = DataLoader(
                self._batches,
                batch_size=None,
                sampler=self._orders,
                collate_fn=_unchanged,
                num_workers=num_workers,
                generator=torch.Generator(),  # or iter() would advance the global generator
                **options,
            )
        except ValueError as error:
            raise InputError(f"The loader's options do not fit: {error}") from None
        self.ahead = num_workers * (self._loader.prefetch_factor or 0)

    def one(self, order: Order) -> Any:
        """Load a batch in this process."""
        return self._batches[order]

    def many(self, orders: Iterator[Order]) -> Iterator[Any]:
        """Load batches, taking `ahead` orders beyond the one being returned."""
        if not self._loader.num_workers and not self._loader.pin_memory:
            return map(self._batches.__getitem__, orders)
        self._orders.source = orders
        return iter(self._loader)


class _Batches(torch.utils.data.Dataset):
    def __init__(self, dataset: Any, collate: Callable[[Any], Any]) -> None:
        self.dataset = dataset
        self.collate = collate
        self._may_augment = type(dataset) not in _PLAIN_DATA or collate is not default_collate

    def __getitem__(self, order: Order) -> Any:
        seed, rows = order
        return seeded(seed, self._load, rows) if self._may_augment else self._load(rows)

    def _load(self, rows: list[int]) -> Any:
        dataset = self.dataset
        if load_many := getattr(dataset, "__getitems__", None):
            return self.collate(load_many(list(rows)))
        return self.collate([dataset[row] for row in rows])


class _Orders:
    """Lets one DataLoader, and so its persistent workers, serve many passes."""

    source: Iterator[Order]

    def __iter__(self) -> Iterator[Order]:
        return self.source


def _unchanged(batch: Any) -> Any:
    return batch
