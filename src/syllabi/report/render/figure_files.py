"""Keeps a folder of figures up to date, rendering only those that have changed."""

import hashlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from syllabi.curves.phrases import printable
from syllabi.report.render import renderer
from syllabi.report.render.charts.style import Figure, Spec
from syllabi.report.render.renderer import FORMATS
from syllabi.runlog.files import make_writable_folder, write_atomically

PATIENCE = 600  # seconds

_INDEX = ".rendered.json"


@dataclass(frozen=True)
class Rendered:
    """The figures that have files, the script that draws on the page, and any cause of failure."""

    names: set[str]
    script: str
    failure: str | None
    undrawn: str  # characters for which there is no font


def write_figures(figures: Sequence[Figure], folder: Path) -> Rendered:
    """Bring `folder` up to date. Of its other files, only our own earlier figures are removed."""
    make_writable_folder(folder)
    before = _read_index(folder)
    now = {figure.name: _fingerprint(figure) for figure in figures}
    current = {
        name: mark
        for name, mark in now.items()
        if before.get(name) == mark and all((folder / f"{name}.{x}").exists() for x in FORMATS)
    }
    # If rendering is interrupted, no figure may pass for one that it no longer is.
    _write_index(folder, dict.fromkeys(before | now, "") | current)
    files, failure = _render({f.name: f.spec for f in figures if f.name not in current})
    for name in now:
        if all(f"{name}.{kind}" in files for kind in FORMATS):
            for kind in FORMATS:
                write_atomically(folder / f"{name}.{kind}", files[f"{name}.{kind}"])
            current[name] = now[name]
    for path in list(folder.iterdir()):
        if path.stem in before.keys() - current.keys() and path.suffix[1:] in FORMATS:
            path.unlink()
    script, undrawn = (files.get(x, b"").decode() for x in (renderer.SCRIPT, renderer.UNDRAWN))
    _write_index(folder, dict.fromkeys(current, "") if undrawn else current)  # to try them again
    return Rendered(set(current), script, failure, undrawn)


def _render(specs: dict[str, Spec]) -> tuple[dict[str, bytes], str | None]:
    """The files that the renderer made, and why it stopped if it did not make them all."""
    with tempfile.TemporaryDirectory() as name:
        command = [sys.executable, "-P", renderer.__file__, name]
        try:
            done = subprocess.run(
                command, input=json.dumps(specs).encode(), capture_output=True, timeout=PATIENCE
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            failure: str | None = type(error).__name__
        else:
            failure = _cause(done) if done.returncode else None
        return {path.name: path.read_bytes() for path in Path(name).iterdir()}, failure


def _cause(done: subprocess.CompletedProcess[bytes]) -> str:
    lines = done.stderr.decode(errors="replace").splitlines()
    said = [line.strip("# .") for line in lines if "error" in line.lower() or "Fatal" in line]
    return printable(said[-1])[:200] if said else f"exit status {done.returncode}"


def _fingerprint(figure: Figure) -> str:
    version = metadata.version("vl-convert-python")
    return hashlib.sha256(json.dumps([figure.spec, version]).encode()).hexdigest()


def _read_index(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / _INDEX).read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


def _write_index(folder: Path, index: dict[str, str]) -> None:
    write_atomically(folder / _INDEX, json.dumps(index).encode())
