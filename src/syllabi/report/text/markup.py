"""The verdict and its tables as Markdown and as LaTeX. All of the text is escaped."""

import re
from collections.abc import Sequence

from syllabi.curves.phrases import printable
from syllabi.report.text.tables import Cell, Table

_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$#!@]|:(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)](?= )")
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # which the \\ above a row would take as its own
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
)


def as_markdown(verdict: Sequence[str], tables: Sequence[Table]) -> str:
    """A section to paste into a README or a pull request."""
    first, *rest = map(_markdown, verdict)
    parts = [f"**{first}**", "\n".join(f"- {sentence}" for sentence in rest)]
    for table in tables:
        rule = [":--", *["--:"] * (len(table.header) - 2), ":--"]
        body = ([_markdown(_joined(cell)) for cell in row] for row in table.rows)
        lines = (f"| {' | '.join(row)} |" for row in (table.header, rule, *body))
        parts += [f"### {_markdown(table.title)}", "\n".join(lines), _markdown(table.note)]
    return "\n\n".join(filter(None, parts)) + "\n"


def as_latex(verdict: Sequence[str], tables: Sequence[Table]) -> str:
    """The decision and a float for each table, to `\\input` into a paper."""
    parts = [r"% Needs \usepackage{booktabs}.", _latex(verdict[0])]
    for table in map(Table.narrow, tables):
        lines = [
            r"\begin{table}[htbp]",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{_latex(table.title)}. {_latex(table.note)} Intervals are at 95\%.}}",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 2)}l}}",
            r"\toprule",
            _latex_row(table.header),
            r"\midrule",
        ]
        for row in table.rows:
            lines.append(_latex_row([value for value, _ in row]))
            if any(interval for _, interval in row):
                lines.append(_latex_row([x and f"({x.replace(' to ', ', ')})" for _, x in row]))
        parts.append("\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}"]))
    return "\n\n".join(parts) + "\n"


def _joined(cell: Cell) -> str:
    value, interval = cell
    return f"{value} ({interval})" if interval else value


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))


def _latex(text: str) -> str:
    plain = re.sub("-(?=-)", "-{}", printable(text).translate(_LATEX))
    return re.sub('"([^"]*)"', r"``\1''", plain).replace('"', "''")


def _latex_row(cells: Sequence[str]) -> str:
    # The braces keep \midrule and \\ from reading the row's first character as an argument.
    return "{}" + " & ".join(map(_latex, cells)) + r" \\"
