"""Checksums of rows, by which a resumed run knows that it has the same data."""

import math
import random
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

SAMPLED = 64  # rows

_ROUNDING = 1e-5  # processors differ in the last bits of what a transform computes

# By the column: a checksum or, for floats, one projection of the values and their norm.
Marks = dict[str, list[float]]


def mark_of(value: Any, so_far: int = 0) -> int:
    """A checksum that is the same in every process, and so passes over objects of other kinds."""
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value, key=str)]
    if not isinstance(value, list | tuple):
        plain = isinstance(value, str | bytes | int | float)
        return zlib.crc32(ascii(value).encode(), so_far) if plain else so_far
    if set(map(type, value)) <= {int, float}:
        return zlib.crc32(ascii(list(value)).encode(), so_far)
    for part in value:
        so_far = mark_of(part, so_far)
    return so_far


def sampled_rows(size: int) -> list[int]:
    """The rows that stand for a dataset of this size."""
    return random.Random(size).sample(range(size), min(size, SAMPLED))


def marks_of(rows: Sequence[Any]) -> Marks:
    """A mark for each column of these rows. It depends on their order."""
    columns: defaultdict[str, list[Any]] = defaultdict(list)
    for row in rows:
        for name, value in _cells(row, "row"):
            columns[name].append(value)
    return {name: _column_mark(values) for name, values in columns.items()}


def changed_columns(saved: Marks, now: Marks) -> list[str]:
    """The columns that both have and that differ, or all of them if they share none."""
    if saved and not saved.keys() & now.keys():
        return list(now)
    shared = (name for name in now if name in saved)
    return [x for x in shared if abs(now[x][0] - saved[x][0]) > _ROUNDING * now[x][1]]


def _cells(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if (
        hasattr(value, "__dict__")
        and name == "row"
        and not isinstance(value, Mapping | torch.Tensor)
    ):
        value = vars(value)
    has_columns = isinstance(value, list) and name == "row" and len(set(map(type, value))) > 1
    if isinstance(value, Mapping | tuple) or has_columns:
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _cells(part, f"{name}[{key!r}]")
    elif isinstance(value, torch.Tensor):
        plain = value.to_dense().float() if value.is_floating_point() else value.to_dense()
        yield name, plain.numpy(force=True)
    else:
        yield name, np.asarray(value) if isinstance(value, float) else value


def _column_mark(values: list[Any]) -> list[float]:
    if not all(isinstance(x, np.ndarray) and x.dtype.kind == "f" for x in values):
        return [mark_of(values), 0]
    mark = squares = 0.0
    for place, value in enumerate(values):
        flat = np.nan_to_num(value.astype(float).ravel(), posinf=0, neginf=0)
        mark += float(flat @ np.sin(np.arange(len(flat)) + place**2 + 1))
        squares += float(flat @ flat)
    return [mark, math.sqrt(squares)]
