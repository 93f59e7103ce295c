"""The summary as tables of text, for the page, the terminal and a paper alike."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

from syllabi.curves.phrases import count, printable, quoted
from syllabi.curves.stats.judging import Judgement
from syllabi.curves.stats.measures import Panel
from syllabi.curves.stats.overall import OverallRow
from syllabi.curves.stats.summary import RunRow, SummaryRow
from syllabi.report.text.wording import (
    UNITS,
    amount,
    number,
    panel_title,
    ratio,
    signed,
    subject,
    time,
    title,
)

SIGNS = {"better": " (+)", "worse": " (-)"}

_BOUNDS = {"baseline": ">", "syllabus": "<", "both": "~"}
_DETAILS = ("Best", "Area", "P(better)", "Adj. p")
_DECISION = ("Interval", "P(better)", "Adj. p", "Result")


@dataclass(frozen=True)
class Table:
    """Each row starts with an arm. A table that is `detail` repeats one group of a wider one."""

    title: str
    note: str
    header: list[str]
    rows: list[list[str]]
    detail: bool = False

    @property
    def alignment(self) -> str:
        """`l` or `r` for each column."""
        columns = len(self.header)
        return f"l{'r' * (columns - 2)}l" if self.header[-1] == "Result" else "l" * columns

    @property
    def widths(self) -> list[int]:
        """The length of each column's longest cell."""
        return [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]

    def brief(self) -> "Table":
        """Without the columns that only the page has room for."""
        return self._without(_DETAILS)

    def within(self, width: int) -> "Table":
        """Without the median, which decides nothing, if the arms' names need its room."""
        fits = sum(self.widths) + 2 * (len(self.header) - 1) <= width
        return self if fits else self._without(["Median"])

    def blocks(self, width: int) -> Iterator["Table"]:
        """A column for each group may not fit in `width` characters, so go on in a block below."""
        widths = [each + 2 for each in self.widths]
        block: list[int] = []
        for index in range(1, len(widths)):
            full = sum(widths[i] for i in (0, *block, index)) > width
            if block and full and self.header[-1] != "Result":
                yield self._with([0, *block])
                block = []
            block.append(index)
        yield self._with([0, *block])

    def _without(self, names: Collection[str]) -> "Table":
        """Only a table of results loses columns, since in the others a group may have any name."""
        hidden = names if self.header[-1] == "Result" else ()
        return self._with([i for i, name in enumerate(self.header) if name not in hidden])

    def _with(self, columns: Sequence[int]) -> "Table":
        header, *rows = ([row[i] for i in columns] for row in (self.header, *self.rows))
        return replace(self, header=header, rows=rows)

    def __str__(self) -> str:
        rows, widths = [self.header, *self.rows], self.widths
        pads = [str.ljust if side == "l" else str.rjust for side in self.alignment]
        cells = (zip(pads, row, widths, strict=True) for row in rows)
        lines = ("  ".join(pad(cell, width) for pad, cell, width in row).rstrip() for row in cells)
        return "\n".join([self.title, *lines, self.note])


def result_in(cell: str) -> str:
    """The result that a cell after a row's first states or is marked with, if it is decided."""
    return next((x for x, sign in SIGNS.items() if cell == x or cell.endswith(sign)), "")


def tabulate(judgement: Judgement) -> list[Table]:
    """For each setting, the arms by the groups and then over all of them; then each group's own."""
    rows, tables = judgement.rows, []
    for setting in dict.fromkeys(panel.setting for panel in rows if panel.group is not None):
        own = {panel: some for panel, some in rows.items() if panel.setting == setting}
        first = next(iter(own))
        metric = subject(first.curves, first.scoring)
        tables.append(_by_groups(own, title(setting, None, metric)))
        if overall := [row for row in judgement.overall if row.setting == setting]:
            tables.append(_overall(overall, title(setting, "All groups", metric)))
    return [*tables, *(_table(panel, some) for panel, some in rows.items())]


def runs_table(runs: Sequence[RunRow]) -> dict[str, list[str]]:
    """Each column of the list of runs under its heading, less those that would say nothing."""

    def written(values: Iterable[float | None]) -> list[str]:
        return [
            "" if value is None else f"{value:,.{12 if value == round(value) else 6}g}"
            for value in values
        ]

    settings = {run.setting for run in runs}
    curves = runs if any(run.evaluations > 1 for run in runs) else []
    columns = {
        "Method": [printable(run.syllabus) for run in runs],
        "Group": [printable(run.group or "") for run in runs],
        "Setting": [run.setting * (len(settings) > 1) for run in runs],
        "Seed": [printable(run.seed) for run in runs],
        "Points": written(run.evaluations for run in curves),
        "Last step": written(run.last_step for run in curves),
        "Last": written(run.last for run in runs),
        "Best": written(run.best for run in curves),
        "Solved at step": written(run.solved_at_step for run in curves),
        "Ending": [run.state * (run.state != "finished") for run in runs],
        "Read from": [printable(run.origin) for run in runs],
    }
    return {heading: cells for heading, cells in columns.items() if any(cells)}


def _by_groups(groups: dict[Panel, list[SummaryRow]], heading: str) -> Table:
    columns = [
        {
            row.syllabus: mean + SIGNS.get(row.result or "", "")
            for row, mean in zip(rows, _means(panel, rows), strict=True)
        }
        for panel, rows in groups.items()
    ]
    every = [row for rows in groups.values() for row in rows]
    labels, runs = dict.fromkeys(row.syllabus for row in every), [row.runs for row in every]
    measures = dict.fromkeys(map(_measure, groups))
    names = [
        printable(panel.group) + f" ({_measure(panel)})" * (len(measures) > 1) for panel in groups
    ]
    over = f"{min(runs)} to " * (min(runs) < max(runs)) + count(max(runs), "run")
    capped = ", with unsolved runs at the cap" * any(row.capped in _BOUNDS for row in every)
    return Table(
        f"{heading}: {' or '.join(measures)}",
        f"Mean ± standard deviation over {over}{capped}. (+) marks a decided win over "
        f"{quoted(every[0].baseline)} and (-) a decided loss, allowing for every comparison.",
        ["Method", *names],
        [[printable(label), *(column.get(label, "") for column in columns)] for label in labels],
    )


def _overall(rows: Sequence[OverallRow], heading: str) -> Table:
    timed = all(row.speedup is not None for row in rows)
    return Table(
        f"{heading}: against {quoted(rows[0].baseline)}",
        "The mean over groups. Its interval also holds with the most favourable group left out.",
        ["Method", "Groups", "Runs", "Speed-up" if timed else "Difference", *_DECISION],
        [[printable(x.syllabus), str(x.groups), str(x.runs), *_decision(x)] for x in rows],
    )


def _measure(panel: Panel) -> str:
    if panel.judges_time:
        return f"{UNITS[panel.unit]} to solve"
    final = panel.curves.only_final_scores
    return "final scores" if final else f"scores at equal {UNITS[panel.unit]}"


def _table(panel: Panel, rows: Sequence[SummaryRow]) -> Table:
    score, write = partial(number, digits=4), partial(time, unit=panel.unit)
    columns = {"Method": [printable(row.syllabus) for row in rows]}
    if panel.judges_time:
        columns["Solved"] = [f"{row.solved}/{row.runs}" for row in rows]
        columns["Median"] = [
            _written(row.median, write) or "not reached" * bool(row.horizon) for row in rows
        ]
    else:
        columns["Runs"] = [str(row.runs) for row in rows]
    columns["Mean"] = _means(panel, rows)
    if not (panel.judges_time or panel.curves.only_final_scores):
        columns["Best"] = [_written(row.best, score) for row in rows]
        columns["Area"] = [_written(row.area, score) for row in rows]
    header = [*columns, "Speed-up" if panel.judges_time else "Difference", *_DECISION]
    body = []
    for row, *cells in zip(rows, *columns.values(), strict=True):
        effect, *rest, result = _decision(row)
        effect = _BOUNDS.get(row.capped or "", "") + effect + "*" * _goes_further(row)
        if row.capped == "both" and row.speedup == 1:
            effect = ""  # a tie between unsolved runs says nothing of their speeds
        elif panel.judges_time and row.compared_on == "final":
            effect = f"score {effect}"
        body.append([*cells, effect, *rest, "baseline" if row.syllabus == row.baseline else result])
    heading = f"{panel_title(panel)}: {_measure(panel)}"
    return Table(heading, _note(panel, rows), header, body, detail=panel.group is not None)


def _goes_further(row: SummaryRow) -> bool:
    timed = row.compared_on == "restricted_mean"
    return timed and (row.comparison_horizon or 0) > (row.horizon or 0) * 1.01


def _note(panel: Panel, rows: Sequence[SummaryRow]) -> str:
    note = "Mean ± standard deviation over runs"
    ending = " Intervals are at 95%, allowing for every comparison."
    if not panel.judges_time:
        read_at = f", after {amount(panel.score_horizon, panel.unit)}"
        return f"{note}{read_at * (not panel.curves.only_final_scores)}.{ending}"
    horizon = max(row.horizon or 0 for row in rows)
    note += f", where a run unsolved at {amount(horizon, panel.unit)} counts as taking that long."
    medians = [row.median for row in rows if row.median is not None]
    if sum(median > horizon for median in medians) > len(medians) / 2:
        note += " An unsolved run ended there, before most were solved, so the means say little."
    elif any(row.capped in _BOUNDS for row in rows):
        note += " That pulls speed-ups towards 1: > and < are bounds, and ~ is only rough."
    if further := [row.comparison_horizon or 0 for row in rows if _goes_further(row)]:
        reach = time(max(further), panel.unit)
        note += f" * Compared with {quoted(rows[0].baseline)} further on, up to {reach}."
    if any(row.compared_on == "final" for row in rows):
        note += " Where capped times say too little, the difference is in final score."
    return note + ending


def _means(panel: Panel, rows: Sequence[SummaryRow]) -> list[str]:
    """`0.812 ± 0.013`. Scores all get the decimals that show a typical deviation to two digits."""
    write: Callable[[float], str] = partial(number, digits=4)
    pairs = [(row.final, row.final_sd) for row in rows]
    size = max(abs(mean or 0) for mean, _ in pairs)
    if panel.judges_time:
        write = partial(time, unit=panel.unit)
        pairs = [(row.restricted_mean, row.restricted_sd) for row in rows]
    elif (spreads := [sd for _, sd in pairs if sd]) and 1e-4 < size < 1e6:
        decimals = max(0, 1 - math.floor(math.log10(max(median(spreads), size / 1e4))))
        write = f"{{:,.{decimals}f}}".format
    return [" ± ".join(write(x) for x in pair if x is not None) for pair in pairs]


def _decision(row: SummaryRow | OverallRow) -> list[str]:
    """The effect, its interval, the probability of improvement, the p-value and the result."""
    p, write, ends = row.p_adjusted, signed, (row.difference_low, row.difference_high)
    effect = _written(row.difference, signed)
    if row.speedup is not None:
        effect, write, ends = f"{ratio(row.speedup)}x", ratio, (row.speedup_low, row.speedup_high)
    return [
        effect,
        " to ".join(write(end) for end in ends if end is not None),
        _written(row.prob_improvement, "{:.2f}".format),
        "" if p is None or None in ends else "<0.001" if p < 0.001 else f"{p:.3f}",
        row.result or "",
    ]


def _written(value: float | None, write: Callable[[float], str]) -> str:
    return "" if value is None else write(value)
