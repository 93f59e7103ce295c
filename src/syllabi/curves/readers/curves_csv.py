"""Turns a CSV of evaluations, logged anywhere, into runs."""

import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from syllabi.core.errors import InputError, unknown
from syllabi.core.scoring import SETTINGS
from syllabi.curves.phrases import quoted
from syllabi.curves.readers.labels import check_labels
from syllabi.curves.readers.numerals import CellError, read_numbers
from syllabi.curves.readers.spreadsheet import Sheet, describe_header, read_sheet, unguarded
from syllabi.curves.table import AXES, COLUMNS, Curves, Run, Seed
from syllabi.runlog.records import MAX_SYLLABUSES

MAX_SEEDS = 1_000

_NUMERIC: tuple[str, ...] = (*AXES, *SETTINGS)


def read_csv(path: Path, columns: Mapping[str, str] | None) -> tuple[Curves, str | None]:
    """The runs in the file, and the name of their metric if `columns` reveals it."""
    sheet = read_sheet(path, _wanted(columns or {}))
    _check_header(path, sheet, columns or {})
    try:
        numeric = {name: sheet.cells[name] for name in _NUMERIC if name in sheet.cells}
        absent = np.full(len(sheet.lines), np.nan)
        numbers = dict.fromkeys(_NUMERIC, absent) | read_numbers(numeric, sheet.delimiter)
        _check_axes(numbers)
        groups = _group(sheet)
        runs = [_run(sheet, *key, rows, numbers) for key, rows in groups.items()]
        doubts = check_labels(groups, numbers["step"], sheet.lines)
    except CellError as error:
        cell = sheet.cells[error.column][error.row]
        raise InputError(
            f"{path}, line {sheet.lines[error.row]}: {sheet.headings[error.column]} "
            f"{f'{cell!r:.60} ' if cell else ''}{error}."
        ) from None
    labels = list(dict.fromkeys(run.syllabus for run in runs))
    runs.sort(key=lambda run: (labels.index(run.syllabus), isinstance(run.seed, str), run.seed))
    curves = Curves(path.stem, labels, runs)
    if not curves.settings:
        raise InputError(f"{path} has no scores below its header. Give a row for each evaluation.")
    named = {sheet.headings[s] for s in curves.settings if s in (columns or {})}
    metric = named.pop() if len(named) == len(curves.settings) == 1 else None
    return Curves(path.stem, labels, runs, notes=_notes(sheet, curves) + doubts), metric


def _wanted(columns: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(columns, Mapping) or not all(isinstance(h, str) for h in columns.values()):
        raise InputError(f"columns must be like {{'target': 'val_loss'}}; got {columns!r:.60}.")
    for ours in columns:
        if ours not in COLUMNS:
            error = unknown("column", ours, COLUMNS)
            raise InputError(f"{error} Ours comes first, as in target=val_loss.")
    taken = {heading.casefold() for heading in columns.values()}
    return {ours: ours for ours in COLUMNS if ours not in taken} | dict(columns)


def _check_header(path: Path, sheet: Sheet, columns: Mapping[str, str]) -> None:
    where = f"{path}, line {sheet.header_line}"
    for ours, heading in columns.items():
        if ours not in sheet.cells:
            raise InputError(f"{where}: {unknown('heading', heading, sheet.header)}")
    missing = [name for name in ("syllabus", "seed", "step") if name not in sheet.cells]
    examples = " ".join(f"--column {name}=HEADING" for name in missing)
    if not sheet.cells.keys() & SETTINGS:
        missing.append("target or multi")
        examples += " --column target=HEADING"
    if missing:
        raise InputError(
            f"{where}: no column for {', '.join(missing)}. The headings are "
            f"{describe_header(sheet)}. Rename them, or give {examples.strip()}."
        )


def _check_axes(numbers: Mapping[str, np.ndarray]) -> None:
    for axis in AXES:
        for row in np.flatnonzero((numbers[axis] < 0) | np.isinf(numbers[axis]) & (axis == "step")):
            raise CellError(axis, int(row), "must be a finite number, 0 or more. Correct it")


def _group(sheet: Sheet) -> dict[tuple[str, Seed], list[int]]:
    """The rows of each run."""
    spelt: dict[tuple[str, str], list[int]] = {}
    for row, key in enumerate(zip(sheet.cells["syllabus"], sheet.cells["seed"], strict=True)):
        spelt.setdefault(key, []).append(row)
    runs: dict[str, dict[Seed, list[int]]] = {}
    for (label, seed), rows in spelt.items():
        if not any(cells[row] for row in rows for cells in sheet.cells.values()):
            continue
        if not label or not seed:
            why = "is empty. Fill it in on every row, or delete a row that is not an evaluation"
            raise CellError("seed" if label else "syllabus", rows[0], why)
        seeds = runs.setdefault(unicodedata.normalize("NFC", unguarded(label)), {})
        whole = re.fullmatch(r"(\d{1,30})([.,]0{1,2})?", seed)
        seeds.setdefault(int(whole[1]) if whole else seed, []).extend(rows)
        for column, size, limit in (
            ("syllabus", len(runs), MAX_SYLLABUSES),
            ("seed", len(seeds), MAX_SEEDS),
        ):
            if size > limit:
                why = f"is one more than the limit of {limit:,}. Is this the right column? If so, "
                raise CellError(column, rows[0], why + "split the file")
    return {(label, seed): rows for label, seeds in runs.items() for seed, rows in seeds.items()}


def _run(
    sheet: Sheet, label: str, seed: Seed, members: list[int], numbers: Mapping[str, np.ndarray]
) -> Run:
    rows = np.sort(members)
    for row in rows[np.isnan(numbers["step"][rows])]:
        raise CellError("step", row, "is missing. Fill it in, or delete the row")
    rows = rows[np.argsort(numbers["step"][rows], kind="stable")]
    steps, slots = np.unique(numbers["step"][rows], return_inverse=True)
    columns = {"step": steps}
    for name in _NUMERIC[1:]:
        # Rows for one step are merged, since loggers often write each metric on a row of its own.
        given = ~np.isnan(numbers[name][rows])
        at, values, source = slots[given], numbers[name][rows][given], rows[given]
        with np.errstate(invalid="ignore"):
            change = np.diff(values)
        same_step = np.diff(at) == 0
        clashes = same_step & (values[1:] != values[:-1])
        for index in np.flatnonzero(clashes | (change < 0) & (name in AXES)):
            earlier = f"{sheet.cells[name][source[index]]!r} on line {sheet.lines[source[index]]}"
            run = f"{quoted(label)}, seed {seed}"
            why = f"is less than {earlier}, an earlier step of {run}. Give the running total"
            if clashes[index]:
                why = (
                    f"is a second value for {run}, step {steps[at[index]]:.15g}, after {earlier}. "
                    "Delete one row, or give each run its own seed"
                )
            raise CellError(name, source[index + 1], why)
        columns[name] = np.full(len(steps), np.nan)
        columns[name][at] = values
    scores = np.array([columns[setting] for setting in SETTINGS])
    written, finite = ~np.isnan(scores).all(axis=0), np.isfinite(scores).any(axis=0)
    diverged = written.any() and not finite[written][-1]
    kept = {name: np.where(np.isinf(v), np.nan, v)[finite] for name, v in columns.items()}
    return Run(label, seed, "diverged" if diverged else "unknown", kept)


def _notes(sheet: Sheet, curves: Curves) -> list[str]:
    notes = [
        f"The {axis} column is not used, because it is empty or zero for some evaluations."
        for axis in AXES
        if axis not in curves.axes and any(sheet.cells.get(axis, ()))
    ]
    if any(text.endswith("%") for s in SETTINGS for text in sheet.cells.get(s, ())):
        notes.append("Percentages are read as fractions, so 90% is 0.9.")
    return notes
