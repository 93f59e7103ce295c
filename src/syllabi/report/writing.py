"""Writes a report's files."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from syllabi.core.errors import InputError
from syllabi.curves.readers.run_folder import Folder
from syllabi.curves.readers.spreadsheet import write_sheet
from syllabi.curves.stats.summary import SummaryRow
from syllabi.curves.table import COLUMNS
from syllabi.report.weighing import Analysis, Evidence


@dataclass(frozen=True)
class Report(Analysis):
    """An `Analysis` whose page is at `path`. It displays itself in a notebook."""

    path: Path
    _excerpt: str = field(repr=False, compare=False)

    def _repr_html_(self) -> str:
        return self._excerpt


def write_files(evidence: Evidence, out: Path) -> Report:
    """Write the report on `evidence` into the folder `out`, which must exist."""
    from syllabi.report.render.page import write_page  # so that `analyse` loads no chart library

    try:
        if evidence.folder:
            write_sheet(out / "curves.csv", COLUMNS, _curve_rows(evidence.folder))
        header = [column.name for column in dataclasses.fields(SummaryRow)]
        write_sheet(
            out / "summary.csv", header, map(dataclasses.astuple, evidence.analysis.summary)
        )
        excerpt = write_page(evidence, out / "report.html")
    except OSError as error:
        raise InputError(
            f"Cannot write {error.filename2 or error.filename or out}: {error.strerror}. Close it "
            "if it is open, or choose another folder with --out."
        ) from None
    return Report(**vars(evidence.analysis), path=out / "report.html", _excerpt=excerpt)


def _curve_rows(folder: Folder) -> Iterator[list[object]]:
    for key, record in folder.records.items():
        points = zip(*(record.curves[name].tolist() for name in COLUMNS[2:]), strict=True)
        rows: list[list[object]] = [
            [*key, *(None if math.isnan(value) else value for value in point)] for point in points
        ]
        if (end := record.ending) and end.outcome == "diverged":
            # A closing row of nan, so that the file alone tells this from an unfinished run.
            if rows and rows[-1][3:5] == [None, None]:
                rows.pop()
            step = max(end.step, record.curves["step"][: len(rows)].max(initial=-1) + 1)
            rows.append([*key, step, math.nan, math.nan, end.compute, end.seconds])
        yield from rows
