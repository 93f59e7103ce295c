"""Finds the class labels in a user's rows and batches."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from syllabi.data.generators import seeded
from syllabi.data.rows import RowTasks

_NAMES = ("labels", "label", "targets", "target", "y")
_SAMPLE = 8  # tasks, and rows of each


def likeliest_keys(batch: Any) -> list[Any]:
    """Where a batch has one whole number a row. Labels vary, but less than row numbers do."""
    found = {key: x for key in _places(batch) if (x := whole_numbers(batch[key])) is not None}
    kinds = {key: len(np.unique(values)) for key, values in found.items()}
    return sorted(found, key=lambda key: kinds[key] if kinds[key] > 1 else len(found[key]) / 2)


def whole_numbers(column: Any) -> np.ndarray | None:
    """A batch's column as an array, if it has one whole number a row."""
    if not (torch.is_tensor(column) and column.is_cpu and column.shape[1:] in ((), (1,))):
        return None
    whole = column.long()
    is_whole = not column.is_floating_point() or torch.equal(whole.to(column.dtype), column)
    return whole.numpy().ravel().copy() if is_whole else None


def are_classes(dataset: Any, task_of: RowTasks) -> bool:
    """Whether, in a sample, each task's rows share a label, and the tasks' labels differ."""
    found = set()
    for task in range(min(len(task_of.tasks), _SAMPLE)):
        rows = np.flatnonzero(task_of.indices == task)
        rows = rows[:: max(1, len(rows) // _SAMPLE)][:_SAMPLE].tolist()
        labels = {_label(seeded(0, dataset.__getitem__, row)) for row in rows}
        if len(labels) != 1 or None in labels:
            return False
        found |= labels
    return len(found) > 1


def _places(row_or_batch: Any) -> list[Any]:
    if isinstance(row_or_batch, Mapping):
        return [name for name in _NAMES if name in row_or_batch]
    return list(range(1, len(row_or_batch))) if isinstance(row_or_batch, list | tuple) else []


def _label(row: Any) -> Any:
    label = next((row[place] for place in _places(row)), None)
    if getattr(label, "shape", None) in ((), (1,)):
        label = label.item()  # type: ignore[union-attr]
    return label if isinstance(label, int | float | str) else None
