"""Finds the table in a CSV file as spreadsheets save it, and writes files that they open safely."""

import csv
import io
import itertools
import re
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from syllabi.core.errors import InputError
from syllabi.curves.readers.tables.numerals import CUT_SHORT, decimal_mark, is_cut
from syllabi.curves.readers.tables.sheet import Sheet, key
from syllabi.runlog.files import as_text

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_BYTES = 1_000_000_000

_HEADER_WITHIN_LINES = 100
_DELIMITERS = ",;\t|"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def open_sheet(path: Path, text: str, known: Iterable[str], as_labels: Iterable[str]) -> Sheet:
    """The table in a CSV file's text. Its header is the first line with most `known` headings.

    The cells under `as_labels` stay text, so that an arm can be called 007.
    """
    known, as_labels = set(map(key, known)), set(map(key, as_labels))
    top = [line[0] for line in itertools.islice(re.finditer(r".*\n?", text), _HEADER_WITHIN_LINES)]
    above, delimiter = max(
        ((n, d) for n, line in enumerate(top) for d in _DELIMITERS if d in line or d == ","),
        key=lambda at: _likeness_to_header(_split(top[at[0]], at[1]), known),
    )
    header, *rows = (_split(line, delimiter) for line in top[above:])
    body, notes = _without_cut(text[sum(map(len, top[: above + 1])) :], header, delimiter, known)
    columns = list(itertools.zip_longest(*rows, header, fillvalue=""))
    labels = {place for place, cells in enumerate(columns) if key(cells[-1]) in as_labels}
    marks = {decimal_mark(cells) for p, cells in enumerate(columns) if p not in labels} - {None}
    mark = marks.pop() if len(marks) == 1 else None
    plain = mark == "." if mark else delimiter == ","  # else pandas would read 1.500 as 1.5
    types = {p: object if p in labels or not plain else None for p in range(len(columns))}
    parse = partial(_parse, path, io.BytesIO(body.encode()), above + 2, header, delimiter, types)
    return Sheet(path, header, parse, "".join(top[:above]), delimiter, mark, notes=notes)


def read_text(path: Path) -> str:
    """The text of a log, in which every line ends with a plain newline."""
    try:
        with path.open("rb") as file:  # in pieces, since one read would reserve the whole limit
            pieces = iter(partial(file.read, MAX_BYTES // 100), b"")
            content = b"".join(itertools.islice(pieces, 100))
            if next(pieces, None):
                raise InputError(f"{path} is over {MAX_BYTES // 10**9} GB. Split it into parts.")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or an archive. Save its table as CSV.")
    text = as_text(content).replace("\ufeff", "").rstrip("\x1a\0")
    if "\0" in text or (len(content) > 4 and not text):
        raise InputError(f"{path} is not text. Save it as UTF-8 CSV.")
    if not text or text.isspace():
        raise InputError(f"{path} is empty. Give a log that has some evaluations.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def sheet_text(rows: Iterable[Sequence[object]]) -> str:
    """Rows as CSV at full precision. Text that would run as a formula gets an apostrophe."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def unguarded(text: str) -> str:
    """Undo the apostrophe of `sheet_text`."""
    return text[1:] if text.startswith("'") and _is_formula(text[1:]) else text


def _cell(value: object) -> object:
    if isinstance(value, str):
        return "'" * _is_formula(value) + value.replace("\r", " ")
    return int(value) if isinstance(value, float) and value.is_integer() and value < 1e15 else value


def _is_formula(text: str) -> bool:
    return text.lstrip(" ").startswith(_FORMULA_STARTS)


def _split(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # a cell of over 128 kB, so the wrong delimiter or no table
        return []
    return [cell.strip() for cell in cells]


def _likeness_to_header(cells: list[str], known: set[str]) -> tuple[int, int]:
    return len({key(cell) for cell in cells if len(cell) < 500} & known), sum(map(bool, cells))


def _without_cut(
    body: str, header: list[str], delimiter: str, known: set[str]
) -> tuple[str, tuple[str, ...]]:
    """A live file may end in the middle of a line. What was cut is left out, with a note."""
    *earlier, last = body[-100_000:].split("\n")
    cells = _split(last, delimiter)
    above = [row for line in earlier if last and any(row := _split(line, delimiter))] or [header]
    in_quotes = last.count('"') % 2  # it ends within a cell, or closes one of several lines
    cut = body.count('"') % 2 if in_quotes else is_cut(cells, above)
    if not cut or last.startswith("#"):
        return body, ()
    # A score that is cut costs only itself. Without its step or its run, a row is of no use.
    whole = len(cells) == len(header) == len(above[-1]) and not in_quotes
    spare = whole and key(header[-1]) not in known and not above[-1][-1].isdigit()
    return body.removesuffix(cells[-1] if spare else last), (f"{CUT_SHORT}: {last!r:.60}",)


def _parse(
    path: Path, file: io.BytesIO, line: int, header: list[str], sep: str, types: dict[int, Any]
) -> "DataFrame":
    """The rows from `line` on, without blank ones, comments and repeats of the header."""
    import pandas as pd

    def overfull(at: int, cells: object) -> InputError:
        return InputError(
            f"{path}, line {at}: {cells} cells under {len(header)} headings. "
            f"Put quotes round any cell that holds {sep!r}."
        )

    length = file.getvalue().count(b"\n", 0, -1) + 1
    try:
        with file, warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            rows = pd.read_csv(
                file,  # closing it frees the text
                sep=sep,
                names=list(types),
                dtype={place: kind for place, kind in types.items() if kind},
                na_values=[""],
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
            )
    except pd.errors.ParserError as error:
        if found := re.search(r"in line (\d+), saw (\d+)", str(error)):
            raise overfull(line + int(found[1]) - 1, found[2]) from None
        line += sum(map(int, re.findall(r"at row (\d+)", str(error))))
        raise InputError(f"{path}, line {line}: a quote is never closed. Correct it.") from None
    rows.index += line
    if length > len(rows) > 0:  # a cell has several lines
        breaks = rows.map(lambda cell: str(cell).count("\n")).sum(axis=1)
        rows.index += breaks.cumsum().shift(fill_value=0).to_numpy()
    filled = rows.notna().to_numpy()
    starts = rows[0].unique() if rows[0].dtype.kind == "O" else ()
    comments = rows[0].isin([c for c in starts if str(c).startswith("#")]).to_numpy()
    named = [place for place, heading in enumerate(header) if heading][:2]
    repeats = np.all([rows[place].isin([header[place]]) for place in named], axis=0)
    kept = filled.any(axis=1) & ~(comments & ~filled[:, len(header) - 1]) & ~repeats
    for row in np.flatnonzero(kept & filled[:, len(header) :].any(axis=1)):
        raise overfull(rows.index[row], np.flatnonzero(filled[row])[-1] + 1)
    return (rows if kept.all() else rows[kept]).iloc[:, : len(header)]
