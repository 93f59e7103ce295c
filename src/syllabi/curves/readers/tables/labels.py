"""Catches labels in a table that are no arm: a slip of spelling, a stray row, a row of totals."""

import difflib
import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from syllabi.curves.phrases import quoted
from syllabi.curves.readers.tables.sheet import Sheet
from syllabi.curves.table import Seed

_TOTALS = ("total", "totals", "sum", "mean", "average")


def check_labels(
    sheet: Sheet,
    heading: str,
    runs: Sequence[tuple[str, Seed | None, np.ndarray]],
    steps: np.ndarray,
) -> tuple[list[np.ndarray], list[str]]:
    """The rows of the runs that are not strays, and notes. A misspelt label is refused."""
    arms: dict[str, dict[Seed | None, np.ndarray]] = defaultdict(dict)
    for label, seed, rows in runs:
        arms[label][seed] = np.append(arms[label].get(seed, rows[:0]), rows)
    notes, curves = list[str](), any(len(rows) > 1 for *_, rows in runs)
    for a, b in itertools.permutations(arms, 2):
        if _plain(a) == _plain(b) and not any(quoted(a) in note for note in notes):
            notes.append(f"{quoted(a)} and {quoted(b)} are taken to be two arms")
        for seed, rows in arms[a].items() if _plain(a) == _plain(b) or len(arms[a]) == 1 else ():
            if seed in arms[b]:  # two real runs would both have been evaluated at some step
                slip = _plain(a) == _plain(b) and len(rows) <= len(arms[b][seed])
                slip = slip and not np.isin(steps[rows], steps[arms[b][seed]]).any()
            else:  # a final score that the other arm lacks
                slip = len(rows) == 1 < len(arms[b]) and not curves and _alike(a, b)
                slip = slip and sum(seed in own for own in arms.values()) > 1
            if slip:
                why = f"looks like a misspelling of {quoted(b)}. Correct it"
                raise sheet.error(heading, rows[0], why)
    # Beside curves, an arm has curves too, or else final scores of several runs.
    strays = set()
    for label, own in arms.items():
        rows = np.concatenate(list(own.values()))
        final = len(rows) > 1 and (steps[rows] == np.nanmax(steps)).all()
        total = len(rows) == 1 and _plain(label) in _TOTALS and len(runs) > len(arms)
        if total or (curves and len(rows) == len(own) and not final):
            strays.add(label)
            notes.append(f"{quoted(label)} on {sheet.place(rows[0])} is left out, as no arm")
    return [rows for label, _, rows in runs if label not in strays], notes


def _alike(a: str, b: str) -> bool:
    return difflib.SequenceMatcher(None, _plain(a), _plain(b)).ratio() >= 0.75


def _plain(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().rstrip(".").split())
