"""Reads the cells that pandas leaves as text: decimal commas, thousands, percentages and times.

pandas's own `decimal` and `thousands` will not do, since they read a stray 2.5 as 25.
"""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import numpy as np

CUT_SHORT = "A last line that looks cut short is left out (if it is whole, end it with a newline)"

# With one of these marks, and so many digits on each side, a number can be read both ways.
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_MISSING = {"", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "<na>", "null", "none"}
_OTHER = {".": ",", ",": "."}
_GROUPING = "'\u2019 \u00a0\u202f\u2009"
_TO_PYTHON = {
    mark: str.maketrans(dict.fromkeys(_GROUPING + other, "_") | {mark: ".", "\u2212": "-"})
    for mark, other in _OTHER.items()
}
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?:(?:_\d{2})*(?:_\d{3})+)(?:\.\d*)?")
_NUMBER_LIKE = re.compile(r"[-+\u2212]?([\d.,][-+\d.,'\u2019\se%]*|nan|inf(inity)?)", re.IGNORECASE)
_PLAIN = re.compile(r"-?\d+(\.\d+)?(e[-+]\d+)?")
_DURATION = re.compile(r"(?:(\d+) days?, )?(\d+):(\d\d):(\d\d(?:\.\d+)?)")


def looks_numeric(cells: Iterable[object]) -> bool:
    """Whether most of the cells that are filled in hold numbers."""
    filled = [text for cell in cells if (text := str(cell).strip()).lower() not in _MISSING]
    return 2 * sum(bool(_NUMBER_LIKE.fullmatch(text)) for text in filled) >= len(filled)


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark of the first number that can be read only one way."""
    for text in texts:
        last = max(".,", key=text.rfind)
        if last in text and _NUMBER_LIKE.fullmatch(text) and not _EITHER.fullmatch(text):
            return last if text.count(last) == 1 else _OTHER[last]
    return None


def guess(text: str, delimiter: str, is_step: bool) -> str:
    """The decimal mark of a cell, where no other shows it. ValueError if it could be either."""
    if delimiter in "," or not _EITHER.fullmatch(text):
        return "."
    mark = text[-4]
    if is_step or (mark == ",") == (delimiter == ";"):
        return _OTHER[mark] if is_step else mark
    raise ValueError(
        f"could be {text.replace(mark, '')} or {text.replace(mark, '.')}. Save the file without "
        "thousands separators, and with other than three decimal places"
    )


def number(text: str, mark: str) -> float:
    """NaN for a cell with no value, and infinity for a written `nan`. ValueError for any other."""
    if text.lower() in _MISSING:
        return np.nan
    if text.endswith("%"):
        return number(text[:-1].rstrip(), mark) / 100
    plain = text.translate(_TO_PYTHON[mark])
    try:
        value = float(plain if "_" not in plain or _GROUPED.fullmatch(plain) else "")
    except ValueError:
        style = f" with a decimal {'point' if mark == '.' else 'comma'}" * (_OTHER[mark] in text)
        raise ValueError(f"is not a number{style}. Correct it, or leave the cell empty") from None
    return np.inf if np.isnan(value) else value


def clock_reading(text: str, mark: str) -> float:
    """A number, `1:02:03` or a date and time, in seconds."""
    if found := _DURATION.fullmatch(text):
        return float(np.dot([float(part or 0) for part in found.groups()], [86_400, 3_600, 60, 1]))
    if re.match(r"\d{4}-?\d\d-?\d\d.\d\d:", text):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return number(text, mark)


def is_cut(last: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether a last row with no newline lacks cells, or ends in the start of a longer number."""
    width = min(map(len, rows[-3:]), default=0)
    if not any(last) or len(last) != width or not last[-1]:
        return any(last) and len(last) < width
    column = (cell for row in (*rows, last) for cell in row[width - 1 : width] if cell)
    *above, cell = [cell.lower().replace(",", ".") for cell in column][-4:]
    unended = re.fullmatch(r"[-+]|[-+]?[\d.]+(\.|e[-+]?0?)", cell)
    return bool(unended or (above and _lacks_its_end(cell, above)))


def _lacks_its_end(cell: str, above: Sequence[str]) -> bool:
    if cell.isdigit() and len(above) > 1 and all(text.isdigit() for text in above):  # a count
        return int(cell) < int(above[-2]) < int(above[-1]) and len(cell) < len(above[-1])
    if not (_PLAIN.fullmatch(cell) and _PLAIN.fullmatch(above[-1])):
        return False
    kept, full = abs(float(cell)), abs(float(above[-1]))
    if "e" in cell:  # 3.05e-1, of 3.05e-12
        return cell[-2] == "-" and full < 1e-7
    if 1 <= kept < 10 and ("e" in above[-1] or 0 < 30 * full < kept):  # 3.05, of 3.05e-05
        return True
    # Further digits would bring it close to the cell above.
    whole, _, decimals = cell.lstrip("-").partition(".")
    close = 0 <= full - kept < 2 / 10 ** len(decimals) or (
        not decimals and full >= 10 ** len(whole)
    )
    return close and all(len(text) >= len(cell) + 2 for text in above)
