"""`syllabi report`, and the summary that `syllabi run` also prints."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

if TYPE_CHECKING:
    from rich.console import Console

    from syllabi.report import Report


def report(
    source: Path,
    /,
    *,
    out: Path | None = None,
    solved_below: float | None = None,
    solved_above: float | None = None,
    better: Literal["lower", "higher"] | None = None,
    baseline: str | None = None,
    column: Annotated[list[str] | None, Parameter(negative=(), consume_multiple=False)] = None,
) -> None:
    """Say whether a curriculum helped, from a study's folder or a CSV of learning curves.

    Writes report.html, summary.csv and figures/. The study need not be finished.

    Parameters
    ----------
    source
        A study's folder, or a CSV with the columns syllabus, seed, step, and target or multi.
    out
        Where to write. By default the study's folder, or NAME-report beside NAME.csv.
    solved_below
        A run is solved at its first score below this.
    solved_above
        A run is solved at its first score above this.
    better
        Which way scores improve, where there is no threshold.
    baseline
        The syllabus to compare against. By default none on the target, uniform over all tasks.
    column
        OURS=YOURS names a column of the CSV, as in target=val_loss. Repeat it for each.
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
        source,
        out,
        solved_below=solved_below,
        solved_above=solved_above,
        better=better,
        baseline=baseline,
        columns=columns,
    )
    print_report(written, Console())


def print_report(report: "Report", console: "Console") -> None:
    """Print the verdict, the tables, the warnings and where the page is."""
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    from syllabi.report.text.tables import tabulate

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
    for table in tabulate(report.summary, report.axis):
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
