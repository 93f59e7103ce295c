"""Notices a collator that moves the rows of a batch, whose losses would then go to other rows."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import torch

from syllabi.core.errors import InputError

_CHECKED = 20  # batches
_PROOF = 3  # batches that look reordered with none in order between, as one may by chance


class InOrder:
    """`collate`, refused if its batches have their rows' labels or lengths in another order."""

    def __init__(self, collate: Callable[[Any], Any]) -> None:
        self._collate, self._left, self._reordered = collate, _CHECKED, 0

    def __call__(self, rows: Any) -> Any:
        if not self._left:
            return self._collate(rows)
        self._left -= 1
        # Taken first, as some collators sort the list that they are given.
        columns = [list(x) for x in zip(*map(_numbers, rows), strict=False) if len(set(x)) > 1]
        batch = self._collate(rows)
        given = [x.tolist() for x in _parts(batch) if torch.is_tensor(x) and x.ndim == 1]
        if any(column in given for column in columns):
            self._reordered = 0
        else:
            self._reordered += any(sorted(column) in map(sorted, given) for column in columns)
        if self._reordered == _PROOF:
            raise InputError(
                "collate_fn changes the order of the rows, so each loss would be credited to "
                "another row. Keep their order; pack_padded_sequence takes unsorted rows with "
                "enforce_sorted=False."
            )
        return batch


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, Mapping):
        return value.values()
    return value if isinstance(value, tuple | list) else ()


def _numbers(row: Any) -> list[float]:
    """A row's own length, and then each column's length or else its value."""
    found: list[float] = []
    for value in (row, *(_parts(row) if isinstance(row, Mapping | tuple) else ())):
        with suppress(TypeError, ValueError):
            is_sized = hasattr(value, "__len__") and getattr(value, "ndim", None) != 0
            found.append(len(value) if is_sized else float(value))
    return found
