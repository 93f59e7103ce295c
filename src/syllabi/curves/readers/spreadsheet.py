"""Finds the table in a CSV file as spreadsheets save it, and writes files that they open safely."""

import csv
import io
import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from syllabi.core.errors import InputError, listing
from syllabi.curves.phrases import printable
from syllabi.runlog.files import as_text, write_atomically

MAX_BYTES = 500_000_000

_HEADER_WITHIN_LINES = 100
_DELIMITERS = ",;\t|"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Sheet:
    """The wanted columns of a file as text, with each row's line number."""

    cells: dict[str, list[str]]
    headings: dict[str, str]
    lines: list[int]
    delimiter: str
    header_line: int
    header: list[str]


def read_sheet(path: Path, wanted: Mapping[str, str]) -> Sheet:
    """Read those columns of `wanted`, {our name: its heading}, that the file has."""
    text = _read_text(path)
    skipped, delimiter, header = _find_header(text, {_key(name) for name in wanted.values()})
    keys = [_key(cell) for cell in header]
    positions = {ours: keys.index(_key(h)) for ours, h in wanted.items() if _key(h) in keys}
    for position in positions.values():
        if keys.count(keys[position]) > 1:
            raise InputError(
                f"{path}, line {skipped + 1}: two columns are called {header[position]!r}. "
                "Rename or remove one."
            )
    headings = {ours: header[position] for ours, position in positions.items()}
    sheet = Sheet({ours: [] for ours in positions}, headings, [], delimiter, skipped + 1, header)
    for line, row in _rows(path, text, skipped, delimiter) if len(positions) > 2 else ():
        filled = sum(map(bool, row))
        if not filled or row == header or (row[0].startswith("#") and len(row) < len(header)):
            continue
        if any(row[len(header) :]):
            raise InputError(
                f"{path}, line {line}: {len(row)} cells under {len(header)} headings. "
                f"Put quotes round any cell that holds {delimiter!r}."
            )
        row += [""] * (len(header) - len(row))
        sheet.lines.append(line)
        for ours, position in positions.items():
            sheet.cells[ours].append(row[position])
    return sheet


def write_sheet(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write UTF-8 CSV at full precision. Text that would run as a formula gets an apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([_cell(value) for value in row] for row in rows)
    write_atomically(path, text.getvalue().encode(errors="replace"))


def unguarded(text: str) -> str:
    """Undo the apostrophe of `write_sheet`."""
    return text[1:] if text.startswith("'") and _is_formula(text[1:]) else text


def describe_header(sheet: Sheet) -> str:
    """The headings, for an error message."""
    return listing((repr(printable(cell)[:40]) for cell in sheet.header), most=12)


def _cell(value: object) -> object:
    if isinstance(value, str):
        return "'" * _is_formula(value) + value.replace("\r", " ")
    return int(value) if isinstance(value, float) and value.is_integer() and value < 1e15 else value


def _is_formula(text: str) -> bool:
    return text.lstrip(" ").startswith(_FORMULA_STARTS)


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB. Keep fewer evaluations a run.")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or an archive. Save its table as CSV.")
    text = as_text(content).replace("\ufeff", "").rstrip("\x1a")
    if not text.strip():
        raise InputError(f"{path} is empty. Give a CSV file with a row for each evaluation.")
    if "\0" in text:
        raise InputError(f"{path} is not text. Save it as UTF-8 CSV.")
    return text


def _find_header(text: str, wanted: set[str]) -> tuple[int, str, list[str]]:
    """The first line with the most wanted headings: the lines above it, its delimiter and cells."""
    lines = itertools.islice(io.StringIO(text, newline=None), _HEADER_WITHIN_LINES)
    candidates = [
        (above, delimiter, _split(line, delimiter))
        for above, line in enumerate(lines)
        for delimiter in _DELIMITERS
    ]
    return max(
        candidates, key=lambda c: (len(wanted.intersection(map(_key, c[2]))), sum(map(bool, c[2])))
    )


def _rows(path: Path, text: str, skipped: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows below the header, each with the line on which it starts."""
    # A blank line is added, which only a quote that is still open would take into its cell.
    lines = io.StringIO(text + "\n\n", newline=None).readlines()[skipped + 1 :]
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), skipped + 2
    try:
        for row in reader:
            if row and reader.line_num == len(lines):
                raise csv.Error
            yield line, [cell.strip() for cell in row]
            line = skipped + 2 + reader.line_num
    except csv.Error:
        raise InputError(
            f"{path}, line {line}: a quote is never closed, or a cell is far too long. Correct it."
        ) from None


def _split(line: str, delimiter: str) -> list[str]:
    reader = csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


def _key(heading: str) -> str:
    plain = unicodedata.normalize("NFKC", heading).casefold()
    return " ".join(plain.replace("_", " ").lstrip("#").split())
