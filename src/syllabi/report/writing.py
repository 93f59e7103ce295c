"""Writes a report's files, and its JSON."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from syllabi.core.errors import InputError
from syllabi.curves.readers.spreadsheet import sheet_text
from syllabi.curves.stats.overall import OverallRow
from syllabi.curves.stats.summary import GroupRow, RunRow, SummaryRow, list_runs
from syllabi.curves.table import COLUMNS, Run
from syllabi.curves.tuning.rows import BudgetRow
from syllabi.report.text.markup import as_latex, as_markdown
from syllabi.report.text.selections import SuspectRow, accounts
from syllabi.report.weighing import Analysis, Evidence
from syllabi.runlog.files import write_atomically

FILES = (  # besides curves.csv and figures/
    "report.html",
    "summary.csv",
    "summary.md",
    "summary.tex",
    "summary-runs.csv",
    "summary-overall.csv",
    "suspects.csv",
)


@dataclass(frozen=True)
class Report(Analysis):
    """An `Analysis` whose page is at `path`. It displays itself in a notebook."""

    path: Path
    _excerpt: str = field(repr=False, compare=False)

    def _repr_html_(self) -> str:
        return self._excerpt


def as_json(analysis: Analysis) -> str:
    """Every field but the tables. JSON has no infinity, so an interval's open end is null."""

    def plain(items: list[tuple[str, Any]]) -> dict[str, Any]:
        return {
            name: None if isinstance(value, float) and not math.isfinite(value) else value
            for name, value in items
            if name not in ("tables", "_excerpt")
        }

    return json.dumps(asdict(analysis, dict_factory=plain), indent=2, default=str)


def write_files(evidence: Evidence, out: Path, *, with_curves: bool = False) -> Report:
    """Write the report into the folder `out`. A study's has curves.csv even without asking."""
    from syllabi.report.render.page import write_page  # so that `analyse` loads no chart library

    try:
        _write_summaries(evidence, out)
        if with_curves or evidence.folder:
            texts = (text.encode(errors="replace") for text in _curves(evidence))
            write_atomically(out / "curves.csv", texts)
        analysis, excerpt = write_page(evidence, out / "report.html")
    except OSError as error:
        raise InputError(
            f"Cannot write {error.filename2 or error.filename or out}: {error.strerror}. Close it "
            "if it is open, or choose another folder with --out."
        ) from None
    return Report(**vars(analysis), path=out / "report.html", _excerpt=excerpt)


def _write_summaries(evidence: Evidence, out: Path) -> None:
    analysis, grouped = evidence.analysis, bool(evidence.curves.grouped_by)
    _write_rows(out / "summary.csv", GroupRow if grouped else SummaryRow, analysis.summary)
    runs = list_runs(evidence.panels["step"])
    _write_rows(out / "summary-runs.csv", RunRow, runs, without="" if grouped else "group")
    if grouped:
        _write_rows(out / "summary-overall.csv", OverallRow, analysis.overall)
    else:
        (out / "summary-overall.csv").unlink(missing_ok=True)  # of an earlier report with --by
    if analysis.budgets:
        _write_rows(out / "budgets.csv", BudgetRow, analysis.budgets)
    if selections := accounts(evidence.folder):
        suspects = [row for account in selections for row in account.suspects]
        _write_rows(out / "suspects.csv", SuspectRow, suspects)
    for name, mark_up in ("summary.md", as_markdown), ("summary.tex", as_latex):
        write_atomically(out / name, mark_up(analysis.verdict, analysis.tables).encode())


def _write_rows(path: Path, kind: type[Any], rows: Sequence[object], without: str = "") -> None:
    """A column for each field of the dataclass `kind`, less the one named `without`."""
    header = [column.name for column in fields(kind) if column.name != without]
    text = sheet_text([header, *([getattr(row, name) for name in header] for row in rows)])
    write_atomically(path, text.encode(errors="replace"))


def _curves(evidence: Evidence) -> Iterator[str]:
    """Every evaluation at full precision, a run at a time, since there may be millions."""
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
    return [repr(x).removesuffix(".0") if math.isfinite(x) else "" for x in values.tolist()]
