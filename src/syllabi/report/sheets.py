"""The report as data: its CSV files, and JSON."""

import dataclasses
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from syllabi.curves.readers.spreadsheet import sheet_text
from syllabi.curves.table import COLUMNS, Run
from syllabi.report.weighing import Analysis, Evidence
from syllabi.runlog.files import write_atomically


def as_json(analysis: Analysis) -> str:
    """Every field but the tables. JSON has no infinity, so an interval's open end is null."""

    def plain(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        return {
            name: None if isinstance(value, float) and not math.isfinite(value) else value
            for name, value in fields
            if name not in ("tables", "_excerpt")
        }

    return json.dumps(dataclasses.asdict(analysis, dict_factory=plain), indent=2, default=str)


def write_rows(path: Path, kind: type[Any], rows: Sequence[object], without: str = "") -> None:
    """A column for each field of the dataclass `kind`, less the one named `without`."""
    header = [field.name for field in dataclasses.fields(kind) if field.name != without]
    text = sheet_text([header, *([getattr(row, name) for name in header] for row in rows)])
    write_atomically(path, text.encode(errors="replace"))


def write_curves(path: Path, evidence: Evidence) -> None:
    """Every evaluation at full precision, a run at a time, since there may be millions."""
    write_atomically(path, (text.encode(errors="replace") for text in _curves(evidence)))


def _curves(evidence: Evidence) -> Iterator[str]:
    grouped = bool(evidence.curves.grouped_by)
    yield sheet_text([[*["group"] * grouped, *COLUMNS]])
    for run in evidence.curves.runs:
        key = [*[run.group] * grouped, run.syllabus, run.seed]
        closing = _closing_row(evidence, run) if run.state == "diverged" else []
        scored = run.columns["step"] < (closing[0] if closing else math.inf)
        start = sheet_text([key]).removesuffix("\n") + ","
        rows = zip(*(_texts(run.columns[name][scored]) for name in COLUMNS[2:]), strict=True)
        if scored.any():
            yield start + f"\n{start}".join(map(",".join, rows)) + "\n"
        yield sheet_text([[*key, *closing]] if closing else [])


def _closing_row(evidence: Evidence, run: Run) -> list[Any]:
    """A row of nan, so that the file alone tells a run that diverged from an unfinished one."""
    scored = np.isfinite(run.columns["target"]) | np.isfinite(run.columns["multi"])
    step = float(run.columns["step"][scored].max(initial=-1) + 1)
    record = evidence.folder and evidence.folder.records.get((run.syllabus, run.seed))
    if end := record and record.ending:
        return [max(step, end.step), math.nan, math.nan, end.compute, end.seconds]
    return [max(step, run.last("step")), math.nan, math.nan, None, None]


def _texts(values: np.ndarray) -> list[str]:
    measured = np.isfinite(values)
    if not measured.any():
        return [""] * len(values)
    numbers = np.where(measured, values, 0)
    whole = (numbers == numbers.round()).all() and np.abs(numbers).max() < 1e15
    texts = list(map(repr, (numbers.astype(np.int64) if whole else numbers).tolist()))
    for index in np.flatnonzero(~measured).tolist():
        texts[index] = ""
    return texts
