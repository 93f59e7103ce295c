"""How many tokens each row brings to a batch: without padding, and after any truncation."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import torch

from syllabi.core.errors import InputError
from syllabi.data.generators import seeded
from syllabi.data.rows import PerRow, arrow_column, chunks, field, is_hugging_face

Length: TypeAlias = PerRow | int | None

_SHIFT = 2  # a collator may drop so many tokens of any row, to line up its inputs and targets
_CURE = (
    "Tokenise the rows into input_ids, give length= (a column, a function of the row, or one "
    "number for all), or count shares in rows with unit='rows'."
)


class Lengths:
    """Counts by `length` if that is given, and else by the row's own tokens or `collate`'s."""

    def __init__(
        self,
        collate: Callable[[Any], Any] | None,
        length: Length = None,
        max_length: int | None = None,
    ) -> None:
        self._collate, self._length, self._max_length = collate, length, max_length

    @property
    def is_given(self) -> bool:
        """Whether the user has said how to count."""
        return self._length is not None

    def __call__(self, rows: Any) -> np.ndarray:
        """The length of each row of a dataset or a list. An empty row counts as 1."""
        return seeded(0, self._after_truncation, rows)  # or augmentation would set the ranks apart

    def _after_truncation(self, rows: Any) -> np.ndarray:
        lengths = self._of_rows(rows)
        most = self._max_length or self._cut(rows[int(lengths.argmax())], int(lengths.max()))
        return lengths.clip(1, most).astype(np.uint32)

    def _of_rows(self, rows: Any) -> np.ndarray:
        length: Any = self._length
        if isinstance(length, Integral):
            return np.full(len(rows), length)
        if is_hugging_face(rows) and rows.format["type"] != "custom":
            known = (name for name in ("attention_mask", "input_ids") if name in rows.column_names)
            column = length if isinstance(length, str) else next(known, None)
            if column and (length is None or isinstance(length, str)):
                parts = arrow_column(rows, column)
                return np.concatenate([_of_column(part, column) for part in parts])
        if length is None or isinstance(length, str):
            length = self._of_row
        try:
            parts = chunks(rows, length, "length")
            return np.concatenate([np.array(part, np.int64).reshape(len(part)) for part in parts])
        except (TypeError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"length must give one whole number a row ({error}).") from error

    def _of_row(self, row: Any) -> int:
        if isinstance(self._length, str):
            value = field(row, self._length)
            return len(value) if getattr(value, "ndim", 1) and hasattr(value, "__len__") else value
        tokens = _tokens(row)
        if tokens is None and self._collate:
            with suppress(Exception):  # then training will show the collator's own error
                tokens = _tokens(self._collate([unshared(row)]))
        if tokens is None:
            raise InputError(f"No tokens can be counted in the row {row!r:.80}. {_CURE}")
        return tokens

    def _cut(self, longest: Any, length: int) -> int | None:
        """Where the collator cuts rows, as the longest one shows."""
        if self._collate and self._length is None:
            with suppress(Exception):  # a collator need not take a batch of one
                kept = _tokens(self._collate([unshared(longest)]))
                if kept and kept < length - _SHIFT:
                    return kept
        return None


def _tokens(row: Any) -> int | None:
    """The tokens of a row, or of a batch of one row, in any of the usual layouts."""
    if isinstance(row, Mapping):
        if "attention_mask" in row and np.ndim(mask := row["attention_mask"]) <= 2:
            return int(np.count_nonzero(mask))
        return _tokens(row["input_ids"]) if "input_ids" in row else None
    if isinstance(row, bytes | bytearray):
        return len(row)
    if isinstance(row, torch.Tensor | np.ndarray):
        whole = row.dtype.kind in "iu" if isinstance(row, np.ndarray) else _is_whole(row)
        return row.shape[-1] if whole and 0 < row.ndim <= 2 else None
    if isinstance(row, list | tuple):
        return len(row) if not row or isinstance(row[0], Integral) else _tokens(row[0])
    return None


def _is_whole(values: torch.Tensor) -> bool:
    return not (values.is_floating_point() or values.is_complex())


def _of_column(part: Any, column: str) -> np.ndarray:
    from pyarrow import compute, types

    if types.is_integer(part.type):
        return part.fill_null(0).to_numpy()
    if types.is_string(part.type) or types.is_large_string(part.type):
        return compute.utf8_length(part).fill_null(0).to_numpy()
    try:
        lengths = compute.list_value_length(part).fill_null(0).to_numpy()
    except NotImplementedError:
        raise InputError(f"The column {column!r} holds {part.type}. {_CURE}") from None
    if column != "attention_mask":
        return lengths
    padding = np.flatnonzero(compute.list_flatten(part).to_numpy() == 0)
    return lengths - np.diff(padding.searchsorted(lengths.cumsum()), prepend=0)


def unshared(row: Any) -> Any:
    """Some collators change the rows that they are given."""
    return dict(row) if isinstance(row, dict) else row
