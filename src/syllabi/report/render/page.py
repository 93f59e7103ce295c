"""The report's page, which needs nothing but a browser."""

import base64
import json
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import vl_convert

from syllabi.curves.phrases import count, printable
from syllabi.report.render import gallery
from syllabi.report.render.figure_files import FORMATS, write_figures
from syllabi.report.text.tables import tabulate
from syllabi.report.text.wording import UNITS
from syllabi.report.weighing import Evidence
from syllabi.runlog.files import write_atomically
from syllabi.runlog.journal import versions

_EXPORTS = "window.vegaEmbed = vegaEmbed;"
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("syllabi.report.render"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def write_page(evidence: Evidence, path: Path) -> str:
    """Write the page and its figures, and return an excerpt with no scripts, for notebooks."""
    analysis, curves, folder = evidence.analysis, evidence.curves, evidence.folder
    figures = gallery.draw(evidence)
    write_figures(figures.figures, path.parent / "figures")
    records = folder.records if folder else {}
    context = {
        "name": printable(curves.name),
        "scope": _scope(evidence),
        "analysis": analysis,
        "units": {axis: UNITS[axis] for axis in curves.axes},
        "tables": {axis: tabulate(analysis.summary, axis) for axis in curves.axes},
        "gallery": figures,
        "formats": FORMATS,
        "unmapped": max(0, len(curves.labels) - gallery.MOST_MAPS),
        "states": {
            label: [(seed, r.explanation) for (own, seed), r in records.items() if own == label]
            for label in figures.maps
        },
        "errors": {
            key: r.ending.error for key, r in records.items() if r.ending and r.ending.error
        },
        "study": list(_flattened(folder.study)) if folder and folder.study else [],
        "versions": folder.versions if folder else {},
        "reporter": versions()["syllabi"],
    }
    page = _TEMPLATES.get_template("report.html").render(context, vega=_vega())
    write_atomically(path, page.encode(errors="replace"))
    image = ""
    if headline := figures.curves.get(analysis.axis):
        svg = (path.parent / "figures" / f"{headline.name}.svg").read_bytes()
        image = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    return _TEMPLATES.get_template("excerpt.html").render(context, image=image, path=path)


@cache
def _vega() -> str:
    return vl_convert.javascript_bundle(_EXPORTS)


def _scope(evidence: Evidence) -> list[str]:
    curves, scoring = evidence.curves, evidence.scoring
    facts = [count(len(curves.labels), "syllabus"), count(len(curves.runs), "run")]
    if curves.settings:
        facts.append(f"{printable(scoring.metric)}: {scoring.better} is better")
    if scoring.solved is not None:
        side = "below" if scoring.better == "lower" else "above"
        facts.append(f"solved {side} {scoring.solved:g}")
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
