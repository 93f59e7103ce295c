"""Writes a report's files."""

from dataclasses import dataclass, field
from pathlib import Path

from syllabi.core.errors import InputError
from syllabi.curves.stats.overall import OverallRow
from syllabi.curves.stats.runs import RunRow, list_runs
from syllabi.curves.stats.summary import GroupRow, SummaryRow
from syllabi.curves.tuning.rows import BudgetRow
from syllabi.report.sheets import write_curves, write_rows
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


def write_files(evidence: Evidence, out: Path, *, with_curves: bool = False) -> Report:
    """Write the report into the folder `out`. A study's has curves.csv even without asking."""
    from syllabi.report.render.page import write_page  # so that `analyse` loads no chart library

    try:
        _write_summaries(evidence, out)
        if with_curves or evidence.folder:
            write_curves(out / "curves.csv", evidence)
        analysis, excerpt = write_page(evidence, out / "report.html")
    except OSError as error:
        raise InputError(
            f"Cannot write {error.filename2 or error.filename or out}: {error.strerror}. Close it "
            "if it is open, or choose another folder with --out."
        ) from None
    return Report(**vars(analysis), path=out / "report.html", _excerpt=excerpt)


def _write_summaries(evidence: Evidence, out: Path) -> None:
    analysis, grouped = evidence.analysis, bool(evidence.curves.grouped_by)
    write_rows(out / "summary.csv", GroupRow if grouped else SummaryRow, analysis.summary)
    runs = list_runs(evidence.panels["step"])
    write_rows(out / "summary-runs.csv", RunRow, runs, without="" if grouped else "group")
    if grouped:
        write_rows(out / "summary-overall.csv", OverallRow, analysis.overall)
    else:
        (out / "summary-overall.csv").unlink(missing_ok=True)  # of an earlier report with --by
    if analysis.budgets:
        write_rows(out / "budgets.csv", BudgetRow, analysis.budgets)
    if selections := accounts(evidence.folder):
        suspects = [row for account in selections for row in account.suspects]
        write_rows(out / "suspects.csv", SuspectRow, suspects)
    for name, mark_up in ("summary.md", as_markdown), ("summary.tex", as_latex):
        write_atomically(out / name, mark_up(analysis.verdict, analysis.tables).encode())
