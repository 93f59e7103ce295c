"""Reads a user's own `DataLoader`, so that a loader of ours can take its place."""

from typing import Any, NamedTuple

from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
)

from syllabi.core.errors import InputError, check_number
from syllabi.data.fetching import PASSED_ON
from syllabi.data.rows import count_rows


class Loading(NamedTuple):
    """What to load and how. `options` are those of `DataLoader`."""

    dataset: Any
    batch_size: int
    num_workers: int
    collate_fn: Any
    options: dict[str, Any]
    group_by_length: Any = False
    drop_last: bool = False

    def steps_of_an_epoch(self, dataset: Any, rows: int) -> int:
        """How many steps of so many rows a `DataLoader` would make of `dataset`."""
        return max(1, (count_rows(dataset) + (0 if self.drop_last else rows - 1)) // rows)


def loading_of(
    data: Any,
    batch_size: int | None,
    num_workers: int,
    collate_fn: Any,
    options: dict[str, Any],
    group_by_length: Any,
) -> Loading:
    """These arguments or, if `data` is a `DataLoader`, its own where they are left out."""
    if not isinstance(data, DataLoader):
        check_number("The loader", "batch_size", batch_size, whole=True, at_least=1)
        return Loading(data, batch_size or 0, num_workers, collate_fn, options, group_by_length)
    _check_sampler(data)
    return Loading(
        data.dataset,
        batch_size or data.batch_size or 0,
        num_workers or data.num_workers,
        collate_fn or data.collate_fn,
        {name: getattr(data, name) for name in PASSED_ON} | options,
        getattr(data.sampler, "lengths", group_by_length),
        data.drop_last,
    )


def _check_sampler(loader: DataLoader[Any]) -> None:
    sampler, name = loader.sampler, type(loader.sampler).__name__
    if isinstance(loader.dataset, IterableDataset):
        raise InputError(
            "This DataLoader reads a stream, whose rows cannot be chosen. Give it a dataset with "
            "a length, or put the stream in a Mixture. To grow alone, call grow(batch) in the loop."
        )
    if type(loader.batch_sampler) is not BatchSampler or not loader.batch_size:
        raise InputError(
            "This DataLoader has a batch_sampler of its own, or none, and the rows of each batch "
            "are chosen here. Give one with a batch_size, as it was before accelerator.prepare(). "
            "For batches of like lengths, add group_by_length=True."
        )
    if type(sampler) is RandomSampler:
        is_plain = not sampler.replacement and len(sampler) == len(sampler.data_source)
    else:  # Hugging Face's samplers by length go through each row once too
        is_plain = type(sampler) in (SequentialSampler, DistributedSampler)
        is_plain |= name.endswith("LengthGroupedSampler")
    if not is_plain:
        raise InputError(
            f"This DataLoader's {name} decides which rows come, and that cannot be honoured "
            "while they are chosen here. Use shuffle=True. For some of the rows, wrap the dataset "
            "in a Subset; for classes in set shares, use a Curriculum or a Mixture."
        )
