"""`syllabi report`, and the summary that `syllabi run` also prints."""

import textwrap
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

    from syllabi.report import Analysis, Report

Repeated = Annotated[list[str] | None, Parameter(negative=(), consume_multiple=False)]


def report(
    *paths: str,
    out: Path | None = None,
    metric: Repeated = None,
    better: Literal["lower", "higher"] | None = None,
    solved_below: float | None = None,
    solved_above: float | None = None,
    solved_for: int = 1,
    baseline: str | None = None,
    by: str | None = None,
    column: Repeated = None,
    pattern: Repeated = None,
    axis: Literal["steps", "compute", "seconds"] | None = None,
    json: bool = False,
    require: Literal["better", "no-worse"] | None = None,
    margin: float = 0.0,
) -> int:
    """Say whether one way of training beat another, from a study's folder or from your logs.

    Writes report.html, summary.csv and figures/. The runs need not be finished.

    Parameters
    ----------
    paths
        A study's folder, or files, folders and globs of logs: W&B, TensorBoard, Lightning, Hugging
        Face, Stable-Baselines3, Keras, MLflow, any CSV or JSON lines. LABEL=GLOB names an arm.
    out
        Where to write. By default the study's folder, NAME-report beside a lone NAME.csv, or else
        syllabi-report.
    metric
        The score. Repeat it, or give a glob, for several that stand as the run's tasks.
    better
        Which way scores improve, where there is no threshold.
    solved_below
        A run is solved when its score goes below this.
    solved_above
        A run is solved when its score goes above this.
    solved_for
        How many evaluations in a row the score must stay past the threshold.
    baseline
        The arm to compare against. By default none on the target, uniform over all tasks.
    by
        A column, setting or part of a name, such as env. Each of its values gets a verdict.
    column
        OURS=YOURS names a column of the log, as in step=tokens. Repeat it for each.
    pattern
        Reads free text: a regular expression whose named groups are the step and the metrics.
    axis
        What the arms are given equally. By default compute or tokens if logged, or else steps.
    json
        Print one JSON document, and nothing else.
    require
        Exit with 1 unless every comparison shows this of its arm against the baseline.
    margin
        By how much an arm may be worse, or must be better. It is in the metric's units, or with a
        threshold a share of the baseline's time, as in 0.1.
    """
    from rich.console import Console

    from syllabi.core.errors import InputError
    from syllabi.report import write_report
    from syllabi.report.writing import as_json

    console = Console()
    columns: dict[str, str] = {}
    for pair in column or []:
        ours, _, yours = (part.strip() for part in pair.partition("="))
        if not yours or columns.setdefault(ours.lower(), yours) != yours:
            raise InputError(
                f"--column takes OURS=YOURS once for each column, as in target=loss; got {pair!r}."
            )
    written = write_report(
        paths,
        out,
        solved_below=solved_below,
        solved_above=solved_above,
        better=better,
        baseline=baseline,
        columns=columns,
        metric=metric,
        by=by,
        pattern=pattern,
        solved_for=solved_for,
        axis=axis,
        require=require,
        margin=margin,
        on_verdict=None if json else partial(print_verdict, console=console),
    )
    if json:
        print(as_json(written))
    else:
        print_ending(written, console)
    return int(written.passed is False)


def print_report(report: "Report", console: "Console") -> None:
    """Print the verdict, the tables, the warnings and where the page is."""
    print_verdict(report, console)
    print_ending(report, console)


def print_verdict(analysis: "Analysis", console: "Console") -> None:
    """Print the verdict and the tables, in one write, so that `head` does not end the report."""
    from rich import box
    from rich.table import Column, Table

    from syllabi.report.text.tables import result_in

    styles = {"better": "green", "worse": "red", "": ""}
    with console:
        _say(console, analysis.verdict[0], "bold")
        for finding in analysis.verdict[1:]:
            _say(console, finding, bullet="- ")
        for table in analysis.tables:
            console.print()
            _say(console, table.title, "bold")
            for index, block in enumerate(table.within(console.width).blocks(console.width)):
                first, *names = (_text(console, name) for name in block.header)
                sides = zip(names, block.alignment[1:], strict=True)
                grid = Table(
                    Column(first, overflow="fold"),
                    *(
                        Column(x, justify="left" if side == "l" else "right", no_wrap=True)
                        for x, side in sides
                    ),
                    box=box.SIMPLE_HEAD,
                    show_edge=False,
                    pad_edge=False,
                    collapse_padding=True,
                )
                room = console.width - sum(each + 2 for each in block.widths[1:])
                for label, *cells in block.rows:
                    name = textwrap.fill(label, max(room, 10))  # rich would not break at a hyphen
                    styled = (_text(console, cell, styles[result_in(cell)]) for cell in cells)
                    grid.add_row(_text(console, name), *styled)
                console.print(*[""] * bool(index), grid, sep="\n")
            _say(console, table.note, "dim")


def print_ending(report: "Report", console: "Console") -> None:
    """Print the warnings, and where the page is."""
    if report.warnings:
        console.print()
    for warning in report.warnings:
        _say(console, warning, "yellow", bullet="Warning: ")
    console.print()
    console.print(_text(console, f"Report: {report.path}"), soft_wrap=True)


def _text(console: "Console", content: str, style: str = "") -> "Text":
    """Text is never parsed as markup, and a narrow encoding must not lose a finished study."""
    from rich.text import Text

    content = content if "±".encode(console.encoding, "ignore") else content.replace("±", "+-")
    return Text(content.encode(console.encoding, "replace").decode(console.encoding), style)


def _say(console: "Console", content: str, style: str = "", bullet: str = "") -> None:
    lines = _text(console, bullet + content, style).wrap(console, min(console.width, 100) - 2)
    for index, line in enumerate(lines):
        line.rstrip()
        console.print("  " * bool(index and bullet), line, sep="")
