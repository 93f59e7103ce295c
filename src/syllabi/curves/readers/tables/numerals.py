"""Reads the cells that pandas leaves as text: decimal commas, thousands, percentages and times."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import numpy as np

# With one of these marks, and so many digits on each side, a number can be read both ways.
EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

_MISSING = {"", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "<na>", "null", "none"}
_GROUPING = "'\u2019 \u00a0\u202f\u2009"
_TO_PYTHON = {
    mark: str.maketrans(dict.fromkeys(_GROUPING + other, "_") | {mark: ".", "\u2212": "-"})
    for mark, other in (".,", ",.")
}
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?:(?:_\d{2})*(?:_\d{3})+)(?:\.\d*)?")
_NUMBER_LIKE = re.compile(r"[-+\u2212]?([\d.,][-+\d.,'\u2019\se%]*|nan|inf(inity)?)", re.IGNORECASE)
_DURATION = re.compile(r"(?:(\d+) days?, )?(\d+):(\d\d):(\d\d(?:\.\d+)?)")


def looks_numeric(texts: Sequence[str]) -> bool:
    """Whether most of the cells that are filled in hold numbers."""
    filled = [text for text in texts if text.lower() not in _MISSING]
    return 2 * sum(bool(_NUMBER_LIKE.fullmatch(text)) for text in filled) >= len(filled)


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark of the first number that can be read only one way."""
    for text in texts:
        if ("." in text or "," in text) and _NUMBER_LIKE.fullmatch(text):
            last = max(".,", key=text.rfind)
            if not EITHER.fullmatch(text):
                return last if text.count(last) == 1 else other_mark(last)
    return None


def other_mark(mark: str) -> str:
    """A comma for a point, and a point for a comma."""
    return ".,".replace(mark, "")


def number(text: str, mark: str) -> float:
    """NaN for a cell with no value, and infinity for a written `nan`. ValueError for any other."""
    if text.lower() in _MISSING:
        return np.nan
    if text.endswith("%"):
        return number(text[:-1].rstrip(), mark) / 100
    text = text.translate(_TO_PYTHON[mark])
    if "_" in text and not _GROUPED.fullmatch(text):
        raise ValueError(text)
    value = float(text)
    return np.inf if np.isnan(value) else value


def clock_reading(text: str, mark: str) -> float:
    """A number, `1:02:03` or a date and time, in seconds."""
    if found := _DURATION.fullmatch(text):
        return float(np.dot([float(part or 0) for part in found.groups()], [86_400, 3_600, 60, 1]))
    if ":" in text:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return number(text, mark)


def is_cut(cell: str, above: Sequence[str]) -> bool:
    """Whether a file's last cell looks like the start of a longer one, given the cells above."""
    if re.fullmatch(r"[-+]|[-+]?[\d.]+(\.|e[-+]?)", cell, re.IGNORECASE):
        return True
    if not (cell and above):
        return False
    if re.fullmatch(r"-?0\.000\d+|-?[\d.]+e-\d+", above[-1], re.IGNORECASE):  # a tiny number
        return bool(re.fullmatch(r"-?[1-9](\.\d+)?(e-0)?", cell, re.IGNORECASE))
    if cell.isdigit() and len(above) > 1 and all(text.isdigit() for text in above):
        return int(cell) < int(above[-2]) < int(above[-1]) and len(cell) < len(above[-1])
    kept, full = (re.fullmatch(r"-?(\d+)(?:\.(\d+))?", text) for text in (cell, above[-1]))
    if not (kept and full) or any(len(text) < len(cell) + 2 for text in above):
        return False
    # Further digits would bring it close to the cell above.
    lacks = abs(float(full[0])) - abs(float(kept[0]))
    decimals = len(kept[2] or "")
    return 0 <= lacks < 2 / 10**decimals or (not decimals and len(kept[1]) < len(full[1]))
