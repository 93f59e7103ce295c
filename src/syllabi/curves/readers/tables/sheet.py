"""A table under its headings. pandas holds it, and is imported only when one is read."""

import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from syllabi.core.errors import InputError
from syllabi.curves.readers.tables import numerals
from syllabi.curves.table import AXES

if TYPE_CHECKING:
    from pandas import DataFrame, Series


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table's header. Its rows are parsed when first needed, since it may not be a log at all."""

    path: Path
    header: list[str]
    parse: Callable[[], "DataFrame"]
    title: str = ""  # what stands above the header
    delimiter: str = ","  # none, for records
    mark: str | None = None  # the decimal mark, if the first rows show it
    unit: str = "line"
    notes: tuple[str, ...] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)  # fields of `Log` that its format knows

    @cached_property
    def rows(self) -> "DataFrame":
        """The table, indexed by line. An empty cell is NaN."""
        return self.parse().set_axis(self.header, axis=1)

    @cached_property
    def numeric(self) -> list[str]:
        """The headings that seem to have numbers under them."""

        def has_numbers(cells: "Series") -> bool:
            return cells.dtype.kind in "fiu" or numerals.looks_numeric(cells.dropna().iloc[:100])

        return [heading for heading, cells in self.rows.items() if heading and has_numbers(cells)]

    def find(self, *names: str) -> str:
        """The heading for the first of `names` that has one, however it is spelt. Else empty."""
        for name in filter(None, names):
            found = [heading for heading in self.header if key(heading) == key(name)]
            found = [h for h in found if h.startswith("_") == name.startswith("_")] or found
            if len(found) > 1:
                raise InputError(
                    f"{self.path}: two columns are called {found[0]!r}. Rename or remove one."
                )
            if found:
                return found[0]
        return ""

    def column(self, heading: str) -> "Series":
        """The cells under `heading`."""
        return self.rows.iloc[:, self.header.index(heading)]

    def labels(self, heading: str) -> tuple[np.ndarray, list[str]]:
        """Each cell's place among the column's distinct texts, and those."""
        try:
            codes, kinds = self.column(heading).factorize()
        except TypeError:  # a record's cell may be a list
            codes, kinds = self.column(heading).map(str, na_action="ignore").factorize()
        return codes, [*map(_text, kinds), ""]

    def numbers(
        self, heading: str, *, steps: bool = False, read: Callable[..., float] = numerals.number
    ) -> np.ndarray:
        """A column as floats. An empty cell is NaN, and a written `nan` or `inf` is infinite."""
        if (cells := self.column(heading)).dtype.kind in "fiub":
            values = cells.to_numpy(float, na_value=np.nan)
        else:
            codes, texts = self.labels(heading)
            mark = self.mark or numerals.decimal_mark(texts)
            values = np.full(len(texts), np.nan)
            for code in np.unique(codes):
                text = texts[code]
                try:
                    values[code] = read(text, mark or numerals.guess(text, self.delimiter, steps))
                except ValueError as why:
                    raise self.error(heading, np.argmax(codes == code), str(why)) from None
            values = values[codes]
        huge = np.abs(values) >= 1e100
        return np.where(huge, np.inf, values) if huge.any() else values

    def holding(self, rows: "DataFrame", *notes: str, **facts: Any) -> "Sheet":
        """The same file with other rows, further notes, and what is known of its run."""
        notes = (*self.notes, *notes)
        return replace(self, header=list(rows), parse=lambda: rows, notes=notes, facts=facts)

    def cell(self, heading: str, row: Any) -> str:
        """One cell's text."""
        codes, texts = self.labels(heading)
        return texts[codes[row]]

    def place(self, row: Any) -> str:
        """A row, as a message names it."""
        return f"{self.unit} {self.rows.index[row]}"

    def error(self, heading: str, row: Any, why: str) -> InputError:
        """The error for a cell, with its file, line and text."""
        shown = f"{cell!r:.60} " if (cell := self.cell(heading, row)) else ""
        return InputError(f"{self.path}, {self.place(row)}: {heading} {shown}{why}.")


def is_frame(source: object) -> bool:
    """Whether `source` is a DataFrame, of pandas or Polars."""
    return hasattr(source, "columns") and hasattr(source, "to_numpy")


def frame_sheet(frame: Any, title: str) -> Sheet:
    """A DataFrame's columns, and the levels of its index that have names."""
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        frame = pd.DataFrame({name: frame[name].to_numpy() for name in frame.columns})
    frame = frame.reset_index([n for n in frame.index.names if n is not None and n not in frame])
    header = [str(name).strip() for name in frame.columns]
    rows = frame.set_axis(range(len(header)), axis=1).reset_index(drop=True)
    # A frame has one NaN for "not measured" and "diverged". A row that says nothing else is there
    # because NaN was logged.
    floats = rows.select_dtypes("floating").astype(float)
    varied = (floats.nunique() > len(rows) / 2) & ((floats % 1 == 0).sum() < len(rows) / 2)
    measured = [p for p in floats if varied[p] or floats[p].hasnans]
    scores = floats[[p for p in measured if key(header[p]) not in AXES]]
    rows[scores.columns] = scores.mask(scores.isna().all(axis=1), np.inf, axis=0)
    return Sheet(Path(title), header, lambda: rows, unit="row")


def records_sheet(path: Path, records: Mapping[int, Mapping[str, Any]], **rest: Any) -> Sheet:
    """A row for each record, by its line. A value within an object is under `OUTER/INNER`."""
    import pandas as pd

    def flat(rows: "DataFrame") -> "DataFrame":
        for name, cells in rows.select_dtypes(object, exclude="string").items():
            if inner := {line: cell for line, cell in cells.items() if isinstance(cell, dict)}:
                within = flat(pd.DataFrame(list(inner.values()), list(inner)))
                rows = pd.concat([rows.drop(columns=name), within.add_prefix(f"{name}/")], axis=1)
        return rows

    rows = flat(pd.DataFrame(list(records.values()), list(records)))
    return Sheet(path, [str(name) for name in rows.columns], lambda: rows, delimiter="", **rest)


@lru_cache(10_000)
def key(heading: str) -> str:
    """What is left of a heading without its case, underscores and spacing."""
    plain = unicodedata.normalize("NFKC", heading).casefold()
    return " ".join(plain.replace("_", " ").lstrip("#").split())


def _text(cell: object) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip()
