"""The summary as tables of text, for the page and the terminal alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from syllabi.core.scoring import SETTINGS, Setting
from syllabi.curves.phrases import printable, quoted
from syllabi.curves.stats.summary import SummaryRow
from syllabi.curves.table import Axis
from syllabi.report.text.wording import SETTING_TITLES, UNITS, amount, number, ratio, time

Cell = tuple[str, str]  # a value, and its interval if it has one


@dataclass(frozen=True)
class Table:
    """One setting on one axis. Each row starts with a syllabus and ends with its result."""

    setting: Setting
    title: str
    note: str
    header: list[str]
    rows: list[list[Cell]]

    def brief(self) -> list[list[str]]:
        """The header and rows, cut down to what fits a terminal."""
        keep = [i for i, name in enumerate(self.header) if name not in _DETAILS]
        return [[_SHORT.get(self.header[i], self.header[i]) for i in keep]] + [
            [row[i][0] for i in keep] for row in self.rows
        ]


_DETAILS = ("P(better)", "Adjusted p")
_MARKS = {"baseline": ">", "syllabus": "<", "both": "~"}
_SHORT = {"Restricted mean": "Mean", "Difference": "Diff."}


def tabulate(summary: Sequence[SummaryRow], axis: Axis) -> list[Table]:
    """A table for each setting."""
    groups = ([r for r in summary if (r.setting, r.axis) == (s, axis)] for s in SETTINGS)
    return [_table(rows) for rows in groups if rows]


def as_text(table: Table) -> str:
    """A table with aligned columns and no markup."""
    rows = table.brief()
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(
            cell.ljust(width) if index in (0, len(row) - 1) else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]
    return "\n".join([table.title, *lines, table.note])


def _table(rows: Sequence[SummaryRow]) -> Table:
    first = rows[0]
    timed = first.compared_on == "restricted_mean"
    header = ["Solved", "Median", "Restricted mean", "Speed-up"]
    header = header if timed else ["Runs", "Final", "Best", "Area", "Difference"]
    subject = f"{UNITS[first.axis]} to solve" if timed else f"scores at equal {UNITS[first.axis]}"
    horizon = max((row.horizon if timed else row.score_horizon) or 0 for row in rows)
    further = [row for row in rows if (row.comparison_horizon or 0) > horizon * 1.01]
    limit = amount(horizon, first.axis)
    note = f"Means over runs, up to {limit}."
    if timed:
        note = f"Means count a run unsolved at {limit} as taking that long."
    medians = [row.median for row in rows if timed and row.median is not None]
    if sum(median > horizon for median in medians) > len(medians) / 2:
        note += " An unsolved run ended there, before most were solved, so the means say little."
    elif any(row.capped in _MARKS for row in rows):
        note += " That pulls speed-ups towards 1: > and < are bounds, and ~ is only rough."
    if further:
        reach = time(max(row.comparison_horizon or 0 for row in further), first.axis)
        note += f" * Compared with {quoted(first.baseline)} further on, up to {reach}."
    return Table(
        first.setting,
        f"{SETTING_TITLES[first.setting]}: {subject}",
        note,
        ["Syllabus", *header, *_DETAILS, "Result"],
        [_row(row, timed, "*" * (row in further)) for row in rows],
    )


def _row(row: SummaryRow, timed: bool, star: str) -> list[Cell]:
    if timed:
        unreached = "not reached" if row.restricted_mean is not None else ""
        write = partial(time, axis=row.axis)
        cells = [
            (f"{row.solved}/{row.runs}", ""),
            (unreached, "") if row.median is None else _cell(row.median, write=write),
            _cell(row.restricted_mean, row.ci_low, row.ci_high, write=write),
            _speedup(row, star),
        ]
    else:
        score = partial(number, digits=4)
        cells = [
            (str(row.runs), ""),
            _cell(row.final, row.final_low, row.final_high, write=score),
            _cell(row.best, write=score),
            _cell(row.area, write=score),
            _cell(row.difference, row.difference_low, row.difference_high, write=_signed),
        ]
    p = row.p_adjusted
    return [
        (printable(row.syllabus), ""),
        *cells,
        ("" if row.prob_improvement is None else f"{row.prob_improvement:.2f}", ""),
        ("" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}", ""),
        ("baseline" if row.syllabus == row.baseline else row.result or "", ""),
    ]


def _speedup(row: SummaryRow, star: str) -> Cell:
    if row.speedup is None or (row.capped == "both" and row.speedup == 1):
        return "", ""  # a tie between unsolved runs says nothing of their speeds
    value, interval = _cell(row.speedup, row.speedup_low, row.speedup_high, write=ratio)
    return f"{_MARKS.get(row.capped or '', '')}{value}x{star}", interval


def _signed(value: float) -> str:
    return "+" * (value > 0) + number(value)


def _cell(
    value: float | None,
    low: float | None = None,
    high: float | None = None,
    *,
    write: Callable[[float], str] = number,
) -> Cell:
    if value is None:
        return "", ""
    if low is None or high is None or low == high:
        return write(value), ""
    return write(value), f"{write(low)} to {write(high)}"
