"""Streams that are wrapped, as in a `DataLoader` that reads them in the background."""

import copy
import itertools
from functools import partial
from typing import Any

from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from syllabi.data.generators import seed_all, seeded
from syllabi.data.marks import mark_of

_PROBED = 8  # rows of each worker
_MOST_CHAINED = 1_000  # streams in a list, which may as well be a long list of rows
_DEPTH = 2  # of wrappers


def without_doubles(source: Any) -> Any:
    """`source`, or a copy with one worker if its workers might each give the whole stream.

    Under one seed, workers give different rows only if the stream shares itself out among them.
    """
    if not isinstance(source, DataLoader):
        return source
    source = _changed(source)
    if source.num_workers < 2 or not isinstance(source.dataset, IterableDataset):
        return source
    probe = _changed(source, worker_init_fn=partial(_seed_alike, source.worker_init_fn))
    workers = source.num_workers

    def first_rows() -> list[int]:
        return list(map(mark_of, itertools.islice(probe, workers * _PROBED)))

    once, twice = seeded(0, first_rows), seeded(0, first_rows)
    is_shared_out = once == twice and once[::workers] != once[1::workers]
    return source if is_shared_out else _changed(source, num_workers=1)


def set_epoch(source: Any, epoch: int, depth: int = _DEPTH) -> None:
    """Let a stream shuffle itself anew, or else whatever it wraps."""
    if callable(getattr(source, "set_epoch", None)):
        source.set_epoch(epoch)
    elif depth:
        for held in getattr(source, "__dict__", {}).values():
            for inner in held[:_MOST_CHAINED] if isinstance(held, list | tuple) else [held]:
                if hasattr(inner, "__iter__"):
                    set_epoch(inner, epoch, depth - 1)


def _changed(loader: DataLoader, **options: Any) -> DataLoader:
    """A copy with these options, whose workers start anew for each epoch and answer in turn."""
    changed = copy.copy(loader)
    vars(changed).update(options, in_order=True, persistent_workers=False)
    return changed


def _seed_alike(own_init: Any, worker: int) -> None:
    object.__setattr__(get_worker_info(), "seed", 0)
    if own_init:
        own_init(worker)
    seed_all(0)
