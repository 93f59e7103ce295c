"""Catches labels in a CSV that are no syllabus: a slip of spelling, or a row of totals."""

import itertools
import unicodedata
from collections import Counter
from collections.abc import Mapping

import numpy as np

from syllabi.curves.phrases import quoted
from syllabi.curves.readers.numerals import CellError
from syllabi.curves.table import Seed

Groups = Mapping[tuple[str, Seed], np.ndarray]  # the rows of each run


def check_labels(groups: Groups, heading: str, steps: np.ndarray, lines: np.ndarray) -> list[str]:
    """Refuse a label that cannot be a syllabus, and return a note for each that may not be."""
    return _spellings(groups, heading, steps, lines) + _lone_rows(groups, heading, steps, lines)


def _spellings(groups: Groups, heading: str, steps: np.ndarray, lines: np.ndarray) -> list[str]:
    labels = dict.fromkeys(label for label, _ in groups)
    alike = [(a, b) for a, b in itertools.combinations(labels, 2) if _plain(a) == _plain(b)]
    for a, b in alike:
        for seed in (seed for label, seed in groups if label == a and (b, seed) in groups):
            fewer, more = sorted((groups[a, seed], groups[b, seed]), key=len)
            # Two real runs would both have been evaluated at some step.
            if not np.isin(steps[fewer], steps[more]).any():
                why = f"looks like a misspelling of the name on line {lines[more[0]]}. Correct it"
                raise CellError(heading, fewer[0], why)
    return [f"{quoted(a)} and {quoted(b)} are taken to be two syllabuses." for a, b in alike]


def _lone_rows(groups: Groups, heading: str, steps: np.ndarray, lines: np.ndarray) -> list[str]:
    sizes = Counter[str]()
    for (label, _), rows in groups.items():
        sizes[label] += len(rows)
    if all(len(rows) <= 2 for rows in groups.values()):
        return []  # a table of final scores, where one row is nothing odd
    last = max(steps[rows].max() for (label, _), rows in groups.items() if sizes[label] > 1)
    lone = {label: rows[0] for (label, _), rows in groups.items() if sizes[label] == 1}
    for row in lone.values():
        if steps[row] > last:
            why = "has one row, past the end of every run. If it is a row of totals, delete it"
            raise CellError(heading, row, why)
    return [
        f"{quoted(label)} is taken to be a syllabus, though it has one row (line {lines[row]})."
        for label, row in lone.items()
    ]


def _plain(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().rstrip(".").split())
