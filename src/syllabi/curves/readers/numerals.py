"""Reads columns of numbers as spreadsheets write them, in either decimal convention."""

import bisect
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

_MISSING = {"", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "<na>", "null", "none"}
_ALWAYS_GROUPING = "'\u2019 \u00a0\u202f\u2009"
# With one of these marks, and so many digits on each side, a number can be read both ways.
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?:(?:_\d{2})*(?:_\d{3})+)(?:\.\d*)?")
_NUMBER_LIKE = re.compile(r"[-+\u2212]?([\d.,][-+\d.,'\u2019\se%]*|nan|inf(inity)?)", re.IGNORECASE)


class CellError(ValueError):
    """The cell at `row` of `column` cannot be read. The message says why."""

    def __init__(self, column: str, row: int, why: str) -> None:
        super().__init__(why)
        self.column, self.row = column, row


class Cells:
    """A column of text, kept in joined blocks, since ten million strings would fill a gigabyte."""

    def __init__(self) -> None:
        self.blocks: list[str] = []
        self.starts = [0]  # the first row of each block, and last the number of rows

    def extend(self, texts: Sequence[str]) -> None:
        """Add one block of cells, without the spaces round them."""
        block = "\0".join(texts)
        self.blocks.append(block if block.split() == [block] else "\0".join(map(str.strip, texts)))
        self.starts.append(self.starts[-1] + len(texts))

    def __getitem__(self, row: int) -> str:
        block = bisect.bisect(self.starts, row) - 1
        return self.blocks[block].split("\0")[row - self.starts[block]]

    def with_marks(self) -> Iterator[tuple[int, str]]:
        """The row and text of each cell that has a point or a comma."""
        for start, block in zip(self.starts, self.blocks, strict=False):
            if "." in block or "," in block:
                cells = enumerate(block.split("\0"), start)
                yield from ((row, text) for row, text in cells if "." in text or "," in text)

    def coded(self, most: int) -> tuple[np.ndarray, list[str]]:
        """Each cell's place among the distinct texts, and those. It stops once past `most`."""
        codes, places = np.zeros(self.starts[-1], np.int32), dict[str, int]()
        for start, end, block in zip(self.starts, self.starts[1:], self.blocks, strict=False):
            first = block.partition("\0")[0]
            same = block + "\0" == (first + "\0") * (end - start)  # as in most blocks of labels
            texts = [first] if same else block.split("\0")
            for text in dict.fromkeys(texts):
                places.setdefault(text, len(places))
            codes[start:end] = list(map(places.__getitem__, texts))
            if len(places) > most:
                break
        return codes, list(places)


def looks_numeric(texts: Sequence[str]) -> bool:
    """Whether most of the cells that are filled in hold numbers."""
    filled = [text for text in texts if text.lower() not in _MISSING]
    return 2 * sum(bool(_NUMBER_LIKE.fullmatch(text)) for text in filled) >= len(filled)


def read_numbers(cells: Mapping[str, Cells], delimiter: str, step: str) -> dict[str, np.ndarray]:
    """Each column as floats. An empty cell is NaN, and a written `nan` or `inf` is infinite."""
    marks = {column: _decimal_mark(texts) for column, texts in cells.items()}
    shown = {mark for mark in marks.values() if mark}
    shared = shown.pop() if len(shown) == 1 else None
    return {
        column: _column(
            column, texts, marks[column] or shared or _guess(column, texts, delimiter, step)
        )
        for column, texts in cells.items()
    }


def _decimal_mark(texts: Cells) -> str | None:
    """The decimal mark of the first cell that can be read only one way."""
    for _, text in texts.with_marks():
        if not _EITHER.fullmatch(text):
            last = max(".,", key=text.rfind)
            return last if text.count(last) == 1 else ".,".replace(last, "")
    return None


def _guess(column: str, texts: Cells, delimiter: str, step: str) -> str:
    """The decimal mark of a column in which every mark could also separate thousands."""
    row = next((row for row, _ in texts.with_marks()), None)
    if row is None or delimiter == ",":
        return "."
    mark = texts[row][-4]
    if column == step:
        return ".,".replace(mark, "")
    if (mark == ",") == (delimiter == ";"):
        return mark
    raise CellError(
        column,
        row,
        f"could be {texts[row].replace(mark, '')} or {texts[row].replace(mark, '.')}. Save the "
        "file without thousands separators, and with other than three decimal places",
    )


def _column(column: str, texts: Cells, mark: str) -> np.ndarray:
    grouping = _ALWAYS_GROUPING + ".,".replace(mark, "")
    to_python = str.maketrans(dict.fromkeys(grouping, "_") | {mark: ".", "\u2212": "-"})
    values = np.empty(texts.starts[-1])
    for start, block in zip(texts.starts, texts.blocks, strict=False):
        block = block.translate(to_python)
        cells = block.split("\0")
        if "_" not in block and (plain := _plain_numbers(cells)) is not None:
            values[start : start + len(cells)] = plain
            continue
        for row, text in enumerate(cells, start):
            try:
                values[row] = _number(text)
            except ValueError:
                name = "point" if mark == "." else "comma"
                why = "is not a number. Correct it, or leave the cell empty"
                if re.fullmatch(r"[-+\d.,]+", texts[row]):
                    why = f"is not written as the others are, with a decimal {name}. Correct it"
                raise CellError(column, row, why) from None
    return values


def _plain_numbers(cells: list[str]) -> np.ndarray | None:
    """What `_number` gives, several times as fast, if each cell is empty or a Python float."""
    try:
        given = np.fromiter(map(float, filter(None, cells)), float)
    except ValueError:
        return None
    values = np.full(len(cells), np.nan)
    filled = slice(None) if len(given) == len(cells) else np.fromiter(map(bool, cells), bool)
    values[filled] = np.where(np.abs(given) < 1e100, given, np.inf)
    return values


def _number(text: str) -> float:
    if text.lower() in _MISSING:
        return np.nan
    if text.endswith("%"):
        return _number(text[:-1].rstrip("_")) / 100
    if "_" in text and not _GROUPED.fullmatch(text):
        raise ValueError(text)
    value = float(text)
    return value if abs(value) < 1e100 else np.inf
