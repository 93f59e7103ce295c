"""The feed of a selection, whose picks name their own rows."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from syllabi.core.errors import InputError
from syllabi.core.selection import Pick, Selection
from syllabi.core.selection.selector import Score
from syllabi.data.feeds.feed import Entry, Feed, Step
from syllabi.data.fetching import Order
from syllabi.data.rows import count_rows

_LABELS = ("labels", "label", "targets", "target", "y")


class Picks(Feed):
    """The rows that a selection picks."""

    chooser: Selection
    by_row = True

    def __init__(self, dataset: Any, selection: Selection) -> None:
        if (size := count_rows(dataset)) != selection.size:
            raise InputError(
                f"The Selection is for {selection.size:,} rows, and the dataset has {size:,}. "
                "Build it with len(dataset), after any filtering."
            )
        super().__init__(dataset, selection)
        self._label_keys: list[Any] | None = None if selection.needs.training else []

    def choose(self, step: Step, score: Score | None) -> Entry:
        return Entry(self.chooser.sample(step.rows, score), {})

    def choose_apart(self, count: int) -> Iterator[Entry]:
        pick = self.chooser.sample(count)
        yield Entry(pick, {"rows": pick.rows.tolist()})

    def deal(self, entry: Entry, step: Step) -> Order:
        if len(rows := entry.choice.rows) != step.rows:
            raise InputError(
                f"The saved run had {len(rows):,} rows a step, and this one has {step.rows:,}. "
                "Resume with the same global batch size."
            )
        return entry.choice.seed, rows.tolist(), 0

    def rows_of(self, choice: Pick, step: Step) -> list[int]:
        return choice.rows.tolist()

    def steps_per_pass(self, step: Step) -> int:
        self.chooser.check_batch(step.rows)
        return math.ceil(self.chooser.size / step.rows)

    def labels_in(self, batch: Any) -> np.ndarray | None:
        if self._label_keys is None:
            self._label_keys = _likeliest_keys(batch)[:1]
        return next((_whole_numbers(batch[key]) for key in self._label_keys), None)


def _likeliest_keys(batch: Any) -> list[Any]:
    """Where a batch has one whole number a row. Labels vary, but less than row numbers do."""
    if isinstance(batch, Mapping):
        keys: Any = [key for key in _LABELS if key in batch]
    else:
        keys = range(1, len(batch)) if isinstance(batch, list | tuple) else ()
    found = {key: values for key in keys if (values := _whole_numbers(batch[key])) is not None}
    kinds = {key: len(np.unique(values)) for key, values in found.items()}
    return sorted(found, key=lambda key: kinds[key] if kinds[key] > 1 else len(found[key]) / 2)


def _whole_numbers(column: Any) -> np.ndarray | None:
    if not (torch.is_tensor(column) and column.is_cpu and column.shape[1:] in ((), (1,))):
        return None
    whole = column.long()
    is_whole = not column.is_floating_point() or torch.equal(whole.to(column.dtype), column)
    return whole.numpy().ravel().copy() if is_whole else None
