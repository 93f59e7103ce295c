"""MLflow's file store: `mlruns/EXPERIMENT/RUN_ID/`."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from syllabi.core.errors import InputError
from syllabi.curves.readers.log import Log, Series, logged
from syllabi.curves.readers.spreadsheet import read_text
from syllabi.runlog.files import as_text

DATABASE = (
    "{} is MLflow's database, which is not read. Put the rows of its get_metric_history() in a "
    "DataFrame or a CSV file."
)


def is_run(path: Path) -> bool:
    """Whether this is the folder of one run."""
    named = re.fullmatch(r"[0-9a-f]{32}", path.name) or (path / "tags/mlflow.runName").is_file()
    return bool(named) and any((path / part).is_dir() for part in ("metrics", "params", "tags"))


def read(folders: Sequence[Path]) -> list[Log]:
    """The runs that have not been deleted."""
    logs = []
    for folder in folders:
        if re.search(r"^lifecycle_stage:\W*deleted", _text(folder / "meta.yaml"), re.MULTILINE):
            continue
        files = _files(folder / "metrics")
        name = _text(folder / "tags/mlflow.runName") or folder.name[:8]
        config = {key: _text(path) for key, path in _files(folder / "params").items()}
        logs.append(Log(folder, folder.parent, list(files), partial(_load, files), name, config))
    return logs


def _files(folder: Path) -> dict[str, Path]:
    found = (path for path in sorted(folder.rglob("[!.]*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path for path in found}


def _text(path: Path) -> str:
    return as_text(path.read_bytes()).strip() if path.is_file() else ""


def _load(files: Mapping[str, Path], names: Sequence[str]) -> dict[str, Series]:
    return {name: _metric(files[name]) for name in names}


def _metric(path: Path) -> Series:
    """Each line is a time, a value and, but for old ones, a step. A data set may follow."""
    lines = read_text(path).splitlines() if path.stat().st_size else []
    points: list[float] = []
    for number, line in enumerate(lines, start=1):
        if fields := line.split():
            try:
                points += float(fields[0]), float(fields[1]), float(fields[2]) if fields[2:] else 0
            except (ValueError, IndexError):
                raise InputError(
                    f"{path}, line {number}: {line!r:.60} is not a time, a value and a step. "
                    "Correct it, or delete the line."
                ) from None
    times, values, steps = np.array(points).reshape(-1, 3).T
    return logged(steps, values, times)
