"""Rebuilds the tables and figures of docs/evidence from the stored results.

    python -m evidence.build

Each table follows a comment that names it. The words around them are not touched.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import vl_convert

from evidence import extensions, fair, results, tables
from evidence.auto import tables as auto_tables
from evidence.claims import CLAIMS
from evidence.studies import SUITE
from syllabi.report.render.charts.learning import learning_curves
from syllabi.report.render.charts.style import Figure, Palette

DOCS = Path(__file__).parents[1] / "docs"

_LAYOUTS = [*[tables.by_problem] * 3, *[tables.by_axis] * 2, *[tables.statements] * 2]
_REPLICATION: dict[str, Callable[[], str]] = {
    "verdicts": tables.verdicts,
    "presets": tables.presets,
    "target": partial(tables.suite, "target"),
    "all tasks": partial(tables.suite, "multi"),
    "full size": extensions.full_size,
    "ntm": extensions.on_the_ntm,
    "variational": extensions.variational,
    "divisor": tables.divisor,
}
_CLAIMS: dict[str, Callable[[], str]] = {
    "axes": tables.on_both_axes,
    **{
        f"claim {n}": partial(layout, claim)
        for n, (layout, claim) in enumerate(zip(_LAYOUTS, CLAIMS, strict=True), 1)
    },
    "six items": extensions.six_items,
    "generalisation": tables.generalisation,
    "tuning": tables.tuning,
}
_AUTO: dict[str, Callable[[], str]] = {
    "target": partial(auto_tables.against_the_six, "target"),
    "unseen": partial(auto_tables.against_the_six, "target", auto_tables.UNSEEN),
    "all tasks": partial(auto_tables.against_the_six, "multi"),
}
TABLES = {
    "evidence/growth.md": fair.GROWTH,
    "evidence/epochs.md": fair.EPOCHS,
    "evidence/mixing.md": fair.MIXING,
    "evidence/language-models.md": fair.LANGUAGE_MODELS,
    "evidence/rl.md": fair.RL,
    "evidence/replication.md": _REPLICATION,
    "evidence/replication-claims.md": _CLAIMS,
    "evidence/syllabuses.md": {"pronunciation": extensions.pronunciation},
    "evidence/auto.md": _AUTO,
    "guides/auto.md": {"headline": auto_tables.headline},
}
_TABLE = re.compile(r"^<!-- table: (.+) -->\n(?:\|.*\n)*", re.MULTILINE)


def with_fresh_tables(page: str) -> str:
    text, build = (DOCS / page).read_text("utf-8"), TABLES[page]
    return _TABLE.sub(lambda match: f"<!-- table: {match[1]} -->\n{build[match[1]]()}\n", text)


def figures() -> Iterator[tuple[str, Figure]]:
    studies = {f"small-{x}": results.weighed(f"small-{x}") for x in (*SUITE, "ntm")}
    studies["full-repeat-copy"] = results.at_full_size()
    studies["pronunciation"] = results.on_words()
    for study, evidence in studies.items():
        palette = Palette(evidence.curves.labels, ["none", "uniform"])
        yield study, learning_curves(evidence.panels["compute"], palette)


def render(figure: Figure) -> str:
    return vl_convert.vegalite_to_svg(figure.spec, allowed_base_urls=[])


if __name__ == "__main__":
    for page in TABLES:
        (DOCS / page).write_text(with_fresh_tables(page), "utf-8")
    for name, figure in figures():
        (DOCS / "figures" / f"{name}.svg").write_text(render(figure), "utf-8")
    print(f"Rebuilt {' and '.join(TABLES)} in {DOCS}, and the figures.")
