"""The report's page, which needs nothing but a browser."""

import base64
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2

from syllabi.curves.phrases import count, printable
from syllabi.curves.stats.summary import list_runs
from syllabi.report.render import gallery
from syllabi.report.render.figure_files import Rendered, write_figures
from syllabi.report.render.renderer import FORMATS
from syllabi.report.text import tuning
from syllabi.report.text.selections import accounts
from syllabi.report.text.sources import source_table
from syllabi.report.text.tables import result_in, runs_table, tabulate
from syllabi.report.text.wording import UNITS
from syllabi.report.weighing import Analysis, Evidence
from syllabi.runlog.files import write_atomically
from syllabi.runlog.journal import versions

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("syllabi.report.render"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["result"] = result_in
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def write_page(evidence: Evidence, path: Path) -> tuple[Analysis, str]:
    """Write the page and its figures.

    Returns the analysis, with a warning if figures failed, and an excerpt for notebooks.
    """
    analysis, curves, folder = evidence.analysis, evidence.curves, evidence.folder
    figures, palette = gallery.draw(evidence), gallery.palette_of(evidence)
    rendered = write_figures(list(figures.values()), path.parent / "figures")
    analysis = replace(analysis, warnings=[*analysis.warnings, *_apologies(rendered)])
    records = list(folder.records.values()) if folder else []
    context = {
        "name": printable(curves.name),
        "scope": _scope(evidence),
        "analysis": analysis,
        "lead": evidence.axis,
        "tuning": tuning.table(evidence.searches),
        "units": {axis: UNITS[x[0].unit] for axis, x in evidence.panels.items() if x},
        "tables": {axis: tabulate(judgement) for axis, judgement in evidence.judged.items()},
        "figures": figures,
        "formats": FORMATS,
        "rendered": rendered,
        "colours": dict(zip(map(printable, curves.labels), palette.colours, strict=True)),
        "runs": runs_table(list_runs(evidence.panels["step"])),
        "unmapped": max(0, len(curves.labels) - gallery.MOST_MAPS),
        "maps": {figure.arm: name for name, figure in figures.items() if figure.arm},
        "records": records,
        "selections": accounts(folder),
        "sources": source_table(records),
        "study": list(_flattened(folder.study)) if folder and folder.study else [],
        "versions": folder.versions if folder else {},
        "reporter": versions()["syllabi"],
    }
    page = _TEMPLATES.get_template("report.html").render(context)
    write_atomically(path, page.encode(errors="replace"))
    image = ""
    name = next((x for x in ("budgets", f"curves-{analysis.axis}") if x in figures), "runs")
    if name in rendered.names:
        svg = (path.parent / "figures" / f"{name}.svg").read_bytes()
        image = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    excerpt = _TEMPLATES.get_template("excerpt.html").render(context, image=image, path=path)
    return analysis, excerpt


def _apologies(rendered: Rendered) -> Iterator[str]:
    if rendered.failure:
        lost = "the files in figures/ are" if rendered.script else "the figures are"
        yield (
            f"The chart renderer stopped ({rendered.failure}), so {lost} missing or incomplete. "
            "The verdict and tables are whole. It reserves much address space: lift any "
            "`ulimit -v`, and run the report again."
        )
    if rendered.undrawn:
        yield (
            f"No font on this machine has {rendered.undrawn[:8]}, so the PNG and PDF figures show "
            "boxes instead. Install one that does, such as Noto, and run the report again."
        )


def _scope(evidence: Evidence) -> list[str]:
    curves, scoring = evidence.curves, evidence.scoring
    facts = [count(len(curves.labels), "arm"), count(len(curves.runs), "run")]
    if evidence.budget_unit:
        facts[1] = count(len({row.budget for row in evidence.analysis.budgets}), "budget")
    if curves.grouped_by:
        facts.append(f"{count(len(curves.by_group()), 'group')} by {printable(curves.grouped_by)}")
    if curves.settings:
        facts.append(f"{printable(scoring.metric)}: {scoring.better} is better")
    if scoring.solved is not None:
        side = "below" if scoring.better == "lower" else "above"
        facts.append(f"solved {side} {scoring.solved:g}")
    if evidence.solved_for > 1:
        facts[-1] += f" for {evidence.solved_for} evaluations"
    return facts


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Nested options as `training.steps` and its value."""
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            tables = isinstance(value, list) and any(isinstance(item, dict) for item in value)
            lines = (json.dumps(x, ensure_ascii=False) for x in (value if tables else [value]))
            yield f"{prefix}{key}", "\n".join(lines)
