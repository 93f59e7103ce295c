"""The verdict and its tables as Markdown and as LaTeX. All of the text is escaped."""

import re
from collections.abc import Callable, Sequence

from syllabi.curves.phrases import printable
from syllabi.report.text.tables import Table, result_in

LATEX_WIDTH = 76  # characters of small type across a page

_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$#!@]|:(?=//)|(?<=www)\.|^[-+=](?!\d)|(?<=^\d)[.)](?= )")
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # which the \\ above a row would take as its own
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
    | {"±": r"$\pm$"}
)


def as_markdown(verdict: Sequence[str], tables: Sequence[Table]) -> str:
    """A section to paste into a README or a pull request."""
    first, *rest = map(_markdown, verdict)
    parts = [f"**{first}**", "\n".join(f"- {sentence}" for sentence in rest)]
    for table in tables:
        header, *body = _cells(table, _markdown, "**{}**")
        rule = [":--" if side == "l" else "--:" for side in table.alignment]
        lines = (f"| {' | '.join(row)} |" for row in (header, rule, *body))
        parts += [f"### {_markdown(table.title)}", "\n".join(lines), _markdown(table.note)]
    return "\n\n".join(filter(None, parts)) + "\n"


def as_latex(verdict: Sequence[str], tables: Sequence[Table]) -> str:
    """A float for each table, to `\\input` into a paper. The decision is in a comment."""
    parts = [f"% Needs \\usepackage{{booktabs}}.\n% {_latex(verdict[0])}"]
    for table in tables:
        lines = [
            r"\begin{table}[htbp]",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{_latex(table.title)}. {_latex(table.note)}}}",
        ]
        for block in table.blocks(LATEX_WIDTH):
            header, *body = (
                " & ".join(row) + r" \\" for row in _cells(block, _latex, r"\textbf{{{}}}")
            )
            lines += [rf"\smallskip\begin{{tabular}}{{{block.alignment}}}", r"\toprule", header]
            lines += [r"\midrule", *body, r"\bottomrule", r"\end{tabular}\par"]
        parts.append("\n".join([*lines, r"\end{table}"]))
    return "\n\n".join(parts) + "\n"


def _cells(table: Table, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    """The header and the rows, with the wins in bold."""

    def marked(cell: str) -> str:
        return bold.format(escape(cell)) if result_in(cell) == "better" else escape(cell)

    rows = ([escape(label), *map(marked, cells)] for label, *cells in table.rows)
    return [[*map(escape, table.header)], *rows]


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))


def _latex(text: str) -> str:
    plain = re.sub("-(?=-)", "-{}", printable(text).translate(_LATEX))
    plain = re.sub(r"(?<![^ (])-(?=[\d)])", "$-$", plain)
    return re.sub('"([^"]*)"', r"``\1''", plain).replace('"', "''")
