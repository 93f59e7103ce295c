"""Shows a DataFrame as a sheet, so that it is read exactly as its CSV file would be."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from syllabi.curves.readers.spreadsheet import BLOCK_ROWS, Block, Sheet, key, kinds
from syllabi.curves.table import AXES


def is_frame(source: object) -> bool:
    """Whether `source` is a DataFrame, of pandas or Polars. Neither is imported."""
    return hasattr(source, "columns") and hasattr(source, "to_numpy")


def frame_sheet(frame: Any, title: str) -> Sheet:
    """The frame's columns, and the levels of its index that have names."""
    levels = getattr(getattr(frame, "index", None), "names", [])
    if named := [level for level in levels if level is not None and level not in frame.columns]:
        frame = frame.reset_index(named)
    header = [str(name).strip() for name in frame.columns]
    columns = [frame[name].to_numpy() for name in frame.columns]
    # A frame has one NaN for "not measured" and "diverged". A row that says nothing else is there
    # because NaN was logged.
    diverged = np.ones(len(frame), bool)
    for heading, column in zip(header, columns, strict=True):
        if column.dtype.kind == "f" and column.ndim == 1 and key(heading) not in AXES:
            missing = np.isnan(column)
            if missing.any() or len(np.unique(column)) > len(column) / 2 > (column % 1 == 0).sum():
                diverged &= missing

    def texts(position: int, rows: slice) -> list[str]:
        column = columns[position][rows]
        cells = [str(value).replace("\0", " ").strip() for value in column.tolist()]
        if column.dtype.kind == "O":
            cells = [
                c if isinstance(v, str) or c not in ("nan", "None", "<NA>") else ""
                for c, v in zip(cells, column, strict=True)
            ]
        elif column.dtype.kind == "f" and column.ndim == 1:
            for row in np.flatnonzero(np.isnan(column) & ~diverged[rows]):
                cells[row] = ""
        return cells

    def blocks(positions: Sequence[int]) -> Iterator[Block]:
        for start in range(0, len(frame), 20 * BLOCK_ROWS):
            rows = slice(start, start + 20 * BLOCK_ROWS)
            yield range(len(frame))[rows], [texts(position, rows) for position in positions]

    sample = [texts(position, slice(100)) for position in range(len(header))]
    return Sheet(Path(title), header, blocks, *kinds(header, sample), unit="row")
