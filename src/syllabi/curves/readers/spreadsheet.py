"""Finds the table in a CSV file as spreadsheets save it, and writes files that they open safely."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np

from syllabi.core.errors import InputError, listing
from syllabi.curves.phrases import printable
from syllabi.curves.readers.numerals import CellError, Cells, looks_numeric, read_numbers
from syllabi.runlog.files import as_text

MAX_BYTES = 1_000_000_000
BLOCK_ROWS = 500  # few enough to be freed before the garbage collector looks at them

_HEADER_WITHIN_LINES = 100
_DELIMITERS = ",;\t|"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_LINE_END = re.compile(r"\r\n?|\n")

Block = tuple[Sequence[int], list[list[str]]]  # some rows' line numbers, and their cells by column


@dataclass(frozen=True)
class Sheet:
    """A table's header, and the means to read its columns. It holds none of them."""

    path: Path
    header: list[str]
    blocks: Callable[[Sequence[int]], Iterator[Block]]  # of the columns at these positions
    numeric: list[str]  # the headings that seem to have numbers under them
    repetitive: list[str]  # and those that seem to have labels
    title: str = ""  # what stands above the header
    delimiter: str = ","
    header_line: int = 1
    unit: str = "line"

    def find(self, *names: str) -> str | None:
        """The heading for the first of `names` that has one, however it is spelt."""
        for name in names:
            found = [heading for heading in self.header if key(heading) == key(name)]
            found = [h for h in found if h.startswith("_") == name.startswith("_")] or found
            if len(found) > 1:
                raise InputError(
                    f"{self.place()}: two columns are called {found[0]!r}. Rename or remove one."
                )
            if found:
                return found[0]
        return None

    def read(self, headings: Iterable[str]) -> tuple[dict[str, Cells], np.ndarray]:
        """These columns as text, and each row's line number."""
        cells = {heading: Cells() for heading in headings}
        lines = [np.empty(0, np.int32)]
        for numbers, columns in self.blocks([self.header.index(heading) for heading in cells]):
            lines.append(np.array(numbers, np.int32))
            for column, texts in zip(cells.values(), columns, strict=True):
                column.extend(texts)
        return cells, np.concatenate(lines)

    def numbers(self, step: str, others: Iterable[str]) -> dict[str, np.ndarray]:
        """These columns as `read_numbers` gives them."""
        with self.locating_errors():
            return read_numbers(self.read([step, *others])[0], self.delimiter, step)

    def cell(self, heading: str, row: int) -> tuple[str, int]:
        """One cell's text and line, for a message. It reads the file again."""
        cells, lines = self.read([heading])
        return cells[heading][row], int(lines[row])

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Turn a `CellError` into a message with the file, the line and the cell."""
        try:
            yield
        except CellError as error:
            cell, line = self.cell(error.column, error.row)
            raise InputError(
                f"{self.place(line)}: {error.column} {f'{cell!r:.60} ' if cell else ''}{error}."
            ) from None

    def place(self, line: int | None = None) -> str:
        """A line, or else the header, as a message names it."""
        if line is None and self.unit != "line":
            return str(self.path)
        return f"{self.path}, {self.unit} {self.header_line if line is None else line}"

    def describe_header(self) -> str:
        """The headings, for a message."""
        return listing((repr(printable(cell)[:40]) for cell in self.header), most=20)


def open_sheet(path: Path, *wanted: Iterable[str]) -> Sheet:
    """The header is the first line with most headings of `wanted[0]`, then of `wanted[1]`."""
    text = read_text(path)
    top = list(itertools.islice(_lines(text), _HEADER_WITHIN_LINES))
    skipped, delimiter, header = _find_header(top, [set(map(key, names)) for names in wanted])
    again = partial(read_text, path) if path.is_file() else partial(str, text)  # a pipe reads once
    blocks = partial(_blocks, path, again, skipped, delimiter, header)
    # A fault in a row is reported when the row is read: this may not be a log at all.
    rows = [_split(line, delimiter) for line in top[skipped + 1 :]]
    rows = [row for row in rows if len(row) == len(header) and row != header]
    sample = [[row[position] for row in rows] for position in range(len(header))]
    title = "".join(top[:skipped])
    return Sheet(path, header, blocks, *kinds(header, sample), title, delimiter, skipped + 1)


def kinds(header: Sequence[str], sample: Sequence[Sequence[str]]) -> tuple[list[str], list[str]]:
    """The headings of numbers and those of labels, going by the first cells of each column."""
    columns = {h: cells for h, cells in zip(header, sample, strict=True) if h}
    numeric = [heading for heading, cells in columns.items() if looks_numeric(cells)]
    return numeric, [
        heading
        for heading, cells in columns.items()
        if any(cells) and (heading not in numeric or 2 * len(set(cells)) <= len(cells))
    ]


def read_text(path: Path) -> str:
    """The text of a log."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**9} GB. Split it into several files.")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or an archive. Save its table as CSV.")
    text = as_text(content).replace("\ufeff", "").rstrip("\x1a")
    if not text or text.isspace():
        raise InputError(f"{path} is empty. Give a log that has some evaluations.")
    if "\0" in text:
        raise InputError(f"{path} is not text. Save it as UTF-8 CSV.")
    return text


def key(heading: str) -> str:
    """What is left of a heading without its case, underscores and spacing."""
    plain = unicodedata.normalize("NFKC", heading).casefold()
    return " ".join(plain.replace("_", " ").lstrip("#").split())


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


def _lines(text: str) -> Iterator[str]:
    def pieces() -> Iterator[io.StringIO]:  # StringIO takes four bytes a character
        start = 0
        while start < len(text):
            end = found.end() if (found := _LINE_END.search(text, start + 100_000)) else len(text)
            yield io.StringIO(text[start:end], newline=None)
            start = end

    return itertools.chain.from_iterable(pieces())


def _find_header(lines: list[str], wanted: list[set[str]]) -> tuple[int, str, list[str]]:
    """The number of lines above the header, its delimiter and its cells."""

    def likelihood(candidate: tuple[int, str, list[str]]) -> list[int]:
        keys = {key(cell) for cell in candidate[2] if len(cell) < 500}
        return [*(len(keys & names) for names in wanted), sum(map(bool, candidate[2]))]

    candidates = (
        (above, delimiter, _split(line, delimiter))
        for above, line in enumerate(lines)
        for delimiter in _DELIMITERS
        if delimiter in line or delimiter == ","
    )
    return max(candidates, key=likelihood)


def _blocks(
    path: Path,
    text: Callable[[], str],
    skipped: int,
    delimiter: str,
    header: list[str],
    positions: Sequence[int],
) -> Iterator[Block]:
    # A last line is added, which only a quote that is still open would take into its cell.
    lines = itertools.chain(itertools.islice(_lines(text()), skipped + 1, None), "\0")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line, width = skipped + 2, len(header)
    while True:
        rows: list[list[str]] = []
        try:
            rows.extend(itertools.islice(reader, BLOCK_ROWS))
            if rows and rows[-1] != ["\0"] and rows[-1] and rows[-1][-1].endswith("\0"):
                del rows[-1]
                raise csv.Error
        except csv.Error:
            raise InputError(
                f"{path}, line {line + sum(map(_height, rows))}: a quote is never closed, or a "
                "cell is far too long. Correct it."
            ) from None
        if not rows:
            return
        numbers: Sequence[int] = range(line, skipped + 2 + reader.line_num)
        regular = len(numbers) == len(rows) and set(map(len, rows)) == {width}
        if not regular or header[0] in map(str.strip, map(itemgetter(0), rows)):
            numbers, rows = _tidy(path, line, rows, header, delimiter)
        if rows:
            yield numbers, [list(map(itemgetter(p), rows)) for p in positions]
        line = skipped + 2 + reader.line_num


def _tidy(
    path: Path, line: int, rows: list[list[str]], header: list[str], delimiter: str
) -> tuple[list[int], list[list[str]]]:
    """Rows at the header's width, without blank ones, comments and repeats of the header."""
    kept = {}
    for number, raw in zip(itertools.accumulate(map(_height, rows), initial=line), rows):  # noqa: B905
        row = [cell.strip().strip("\0") for cell in raw]
        if not any(row) or row == header or (row[0].startswith("#") and len(row) < len(header)):
            continue
        if any(row[len(header) :]):
            raise InputError(
                f"{path}, line {number}: {len(row)} cells under {len(header)} headings. "
                f"Put quotes round any cell that holds {delimiter!r}."
            )
        kept[number] = row + [""] * (len(header) - len(row))
    return list(kept), list(kept.values())


def _height(row: list[str]) -> int:
    return 1 + sum(cell.count("\n") for cell in row)


def _split(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # a cell of over 128 kB, so the wrong delimiter or no table
        return []
    return [cell.strip() for cell in cells]
