"""The summary as tables of text, for the page and the terminal alike."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from syllabi.core.scoring import SETTINGS, Setting
from syllabi.curves.phrases import printable, quoted
from syllabi.curves.stats.overall import OverallRow
from syllabi.curves.stats.runs import RunRow
from syllabi.curves.stats.summary import SummaryRow
from syllabi.curves.table import Axis
from syllabi.report.text.wording import UNITS, amount, number, ratio, time, title

Cell = tuple[str, str]  # a value, and its interval if it has one


@dataclass(frozen=True)
class Table:
    """One setting on one axis. Each row starts with a syllabus and ends with its result."""

    title: str
    note: str
    header: list[str]
    rows: list[list[Cell]]

    def narrow(self, without: Sequence[str] = ("P(better)",)) -> "Table":
        """With short headings and fewer columns, to fit a printed page."""
        keep = [i for i, name in enumerate(self.header) if name not in without]
        header = [_SHORT.get(self.header[i], self.header[i]) for i in keep]
        return replace(self, header=header, rows=[[row[i] for i in keep] for row in self.rows])

    def brief(self) -> list[list[str]]:
        """The header and rows, cut down to what fits a terminal."""
        table = self.narrow(_DETAILS)
        return [table.header, *([value for value, _ in row] for row in table.rows)]


_DETAILS = ("P(better)", "Adjusted p")
_MARKS = {"baseline": ">", "syllabus": "<", "both": "~"}
_SHORT = {"Restricted mean": "Mean", "Difference": "Diff.", "Adjusted p": "Adj. p"}


def tabulate(
    summary: Sequence[SummaryRow],
    axis: Axis,
    overall: Sequence[OverallRow] = (),
    metric: str | None = None,
) -> list[Table]:
    """A table for each setting over all groups, then one for each group and setting."""
    wholes = ([r for r in overall if (r.setting, r.axis) == (s, axis)] for s in SETTINGS)
    parts: dict[tuple[Setting, str | None], list[SummaryRow]] = {}
    for row in summary:
        if row.axis == axis:
            parts.setdefault((row.setting, getattr(row, "group", None)), []).append(row)
    return [
        *(
            _overall_table(rows, title(rows[0].setting, "All groups", metric))
            for rows in wholes
            if rows
        ),
        *(_table(rows, title(*key, metric)) for key, rows in parts.items()),
    ]


def runs_table(runs: Sequence[RunRow]) -> dict[str, list[str]]:
    """Each column of the list of runs under its heading, less those that would say nothing."""

    def written(values: Iterable[float | None]) -> list[str]:
        return [
            "" if value is None else f"{value:,.{12 if value == round(value) else 6}g}"
            for value in values
        ]

    settings = {run.setting for run in runs}
    columns = {
        "Syllabus": [printable(run.syllabus) for run in runs],
        "Group": [printable(run.group or "") for run in runs],
        "Setting": [run.setting * (len(settings) > 1) for run in runs],
        "Seed": [printable(run.seed) for run in runs],
        "Points": written(run.evaluations for run in runs),
        "Last step": written(run.last_step for run in runs),
        "Last": written(run.last for run in runs),
        "Best": written(run.best for run in runs),
        "Solved at step": written(run.solved_at_step for run in runs),
        "Ending": [run.state * (run.state != "finished") for run in runs],
        "Read from": [printable(run.origin) for run in runs],
    }
    return {heading: cells for heading, cells in columns.items() if any(cells)}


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


def _overall_table(rows: Sequence[OverallRow], heading: str) -> Table:
    timed = all(row.speedup is not None for row in rows)
    body = [
        [
            (printable(row.syllabus), ""),
            (str(row.groups), ""),
            (str(row.runs), ""),
            _cell(row.speedup, row.speedup_low, row.speedup_high, write=lambda x: f"{ratio(x)}x")
            if timed
            else _cell(row.difference, row.difference_low, row.difference_high, write=_signed),
            *_decision(row.prob_improvement, row.p_adjusted, row.result),
        ]
        for row in rows
    ]
    scale = "times are shares of their group's mean"
    scale = scale if timed else "a group's worst run is 0 and its best is 1"
    return Table(
        f"{heading}: against {quoted(rows[0].baseline)}",
        f"Interquartile means over the runs of all groups, where {scale}.",
        ["Syllabus", "Groups", "Runs", "Speed-up" if timed else "Difference", *_DETAILS, "Result"],
        body,
    )


def _table(rows: Sequence[SummaryRow], heading: str) -> Table:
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
        f"{heading}: {subject}",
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
    result = "baseline" if row.syllabus == row.baseline else row.result or ""
    decision = _decision(row.prob_improvement, row.p_adjusted, result)
    return [(printable(row.syllabus), ""), *cells, *decision]


def _decision(better: float | None, p: float | None, result: str) -> list[Cell]:
    return [
        ("" if better is None else f"{better:.2f}", ""),
        ("" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}", ""),
        (result, ""),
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
