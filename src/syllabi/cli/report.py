"""`syllabi report`, and the summary that `syllabi run` also prints."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

if TYPE_CHECKING:
    from rich.console import Console

    from syllabi.report import Report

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
) -> None:
    """Say whether a curriculum helped, from a study's folder or from the logs that you have.

    Writes report.html, summary.csv and figures/. The runs need not be finished.

    Parameters
    ----------
    paths
        A study's folder, or files, folders and globs of logs: W&B, TensorBoard, Lightning, Hugging
        Face, Stable-Baselines3, Keras, MLflow or any CSV. LABEL=GLOB names an arm.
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
    """
    from rich.console import Console

    from syllabi.core.errors import InputError
    from syllabi.report import write_report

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
        solved_for=solved_for,
    )
    print_report(written, Console())


def print_report(report: "Report", console: "Console") -> None:
    """Print the verdict, the tables, the warnings and where the page is."""
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    from syllabi.report.weighing import tables_of

    def text(content: str, style: str = "") -> Text:
        # Text is never parsed as markup, and a narrow encoding must not lose a finished study.
        return Text(content.encode(console.encoding, "replace").decode(console.encoding), style)

    def say(content: str, style: str = "", bullet: str = "") -> None:
        wrapper = textwrap.TextWrapper(min(console.width, 100), bullet, "  " if bullet else "")
        wrapper.break_on_hyphens = False  # labels and options have hyphens
        console.print(text(wrapper.fill(content), style))

    say(report.verdict[0], "bold")
    for finding in report.verdict[1:]:
        say(finding, bullet="- ")
    styles = {"better": "green", "worse": "red"}
    for table in tables_of(report):
        (first, *middle, last), *rows = table.brief()
        grid = Table(
            Column(first, overflow="fold"),
            *(Column(name, justify="right", no_wrap=True) for name in middle),
            Column(last, no_wrap=True),
            box=box.SIMPLE_HEAD,
            show_edge=False,
            pad_edge=False,
            collapse_padding=True,
        )
        for *cells, result in rows:
            grid.add_row(*map(text, cells), text(result, styles.get(result, "")))
        console.print()
        console.print(text(table.title, "bold"), grid, sep="\n")
        say(table.note, "dim")
    if report.warnings:
        console.print()
    for warning in report.warnings:
        say(warning, "yellow", bullet="Warning: ")
    console.print()
    console.print(text(f"Report: {report.path}"), soft_wrap=True)
