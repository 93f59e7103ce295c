"""Reads columns of numbers as spreadsheets write them, in either decimal convention."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

_MISSING = {"", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "<na>", "null", "none"}
_ALWAYS_GROUPING = "'\u2019 \u00a0\u202f\u2009"
# With one of these marks, and so many digits on each side, a number can be read both ways.
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?:(?:_\d{2})*(?:_\d{3})+)(?:\.\d*)?")


class CellError(ValueError):
    """The cell at `row` of `column` cannot be read. The message says why."""

    def __init__(self, column: str, row: int, why: str) -> None:
        super().__init__(why)
        self.column, self.row = column, row


def read_numbers(cells: Mapping[str, Sequence[str]], delimiter: str) -> dict[str, np.ndarray]:
    """Each column as floats. An empty cell is NaN, and a written `nan` or `inf` is infinite."""
    marks = {column: _decimal_mark(texts) for column, texts in cells.items()}
    shown = {mark for mark in marks.values() if mark}
    shared = shown.pop() if len(shown) == 1 else None
    return {
        column: _column(column, texts, marks[column] or shared or _guess(column, texts, delimiter))
        for column, texts in cells.items()
    }


def _decimal_mark(texts: Sequence[str]) -> str | None:
    """The decimal mark of the first cell that can be read only one way."""
    for text in texts:
        if ("." in text or "," in text) and not _EITHER.fullmatch(text):
            last = max(".,", key=text.rfind)
            return last if text.count(last) == 1 else ".,".replace(last, "")
    return None


def _guess(column: str, texts: Sequence[str], delimiter: str) -> str:
    """The decimal mark of a column in which every mark could also separate thousands."""
    row = next((row for row, text in enumerate(texts) if _EITHER.fullmatch(text)), None)
    if row is None or delimiter == ",":
        return "."
    mark = texts[row][-4]
    if column == "step":
        return ".,".replace(mark, "")
    if (mark == ",") == (delimiter == ";"):
        return mark
    raise CellError(
        column,
        row,
        f"could be {texts[row].replace(mark, '')} or {texts[row].replace(mark, '.')}. Save the "
        "file without thousands separators, and with other than three decimal places",
    )


def _column(column: str, texts: Sequence[str], mark: str) -> np.ndarray:
    grouping = _ALWAYS_GROUPING + ".,".replace(mark, "")
    to_python = str.maketrans(dict.fromkeys(grouping, "_") | {mark: ".", "\u2212": "-"})
    values = np.empty(len(texts))
    for row, text in enumerate(texts):
        try:
            values[row] = _number(text.translate(to_python))
        except ValueError:
            name = "point" if mark == "." else "comma"
            why = "is not a number. Correct it, or leave the cell empty"
            if re.fullmatch(r"[-+\d.,]+", text):
                why = f"is not written as the others are, with a decimal {name}. Correct it"
            raise CellError(column, row, why) from None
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
