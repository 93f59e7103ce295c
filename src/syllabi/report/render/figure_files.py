"""Renders figures to SVG, PDF and PNG, skipping those that have not changed."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import vl_convert

from syllabi.report.render.charts.style import Figure
from syllabi.runlog.files import make_writable_folder, write_atomically

FORMATS = ("svg", "pdf", "png")

_PNG_SCALE = 2.7  # about 300 dots an inch across a page's width
_INDEX = ".rendered.json"


def write_figures(figures: Sequence[Figure], folder: Path) -> None:
    """Bring `folder` up to date. Of its other files, only our own earlier figures are removed."""
    make_writable_folder(folder)
    before = _read_index(folder)
    now = {figure.name: _fingerprint(figure) for figure in figures}
    current = {name: mark for name, mark in now.items() if before.get(name) == mark}
    # If rendering is interrupted, no figure may pass for one that it no longer is.
    _write_index(folder, dict.fromkeys(before | now, "") | current)
    for figure in figures:
        paths = {kind: folder / f"{figure.name}.{kind}" for kind in FORMATS}
        if figure.name in current and all(path.exists() for path in paths.values()):
            continue
        svg = vl_convert.vegalite_to_svg(figure.spec, allowed_base_urls=[])
        write_atomically(paths["svg"], svg.encode())
        write_atomically(paths["pdf"], vl_convert.svg_to_pdf(svg))
        write_atomically(paths["png"], vl_convert.svg_to_png(svg, scale=_PNG_SCALE))
    for path in list(folder.iterdir()):
        if path.stem in before.keys() - now.keys() and path.suffix[1:] in FORMATS:
            path.unlink()
    _write_index(folder, now)


def _fingerprint(figure: Figure) -> str:
    return hashlib.sha256(
        json.dumps([figure.spec, vl_convert.get_vega_version()]).encode()
    ).hexdigest()


def _read_index(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / _INDEX).read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


def _write_index(folder: Path, index: dict[str, str]) -> None:
    write_atomically(folder / _INDEX, json.dumps(index).encode())
