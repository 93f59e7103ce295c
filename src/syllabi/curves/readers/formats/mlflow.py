"""MLflow: its database, `mlflow.db`, and its file store, `mlruns/EXPERIMENT/RUN_ID/`."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from syllabi.core.errors import InputError
from syllabi.curves.readers.formats import reads
from syllabi.curves.readers.log import Log, Series, logged
from syllabi.curves.readers.spreadsheet import read_text
from syllabi.curves.readers.tables.numerals import CUT_SHORT, is_cut
from syllabi.runlog.files import as_text

_RUNS = """
    SELECT run_uuid, runs.name, experiments.name FROM runs JOIN experiments USING (experiment_id)
    WHERE 'deleted' NOT IN (runs.lifecycle_stage, experiments.lifecycle_stage) ORDER BY start_time
"""
# A NaN is stored as 0, with a flag.
_POINTS = """
    SELECT timestamp, CASE WHEN is_nan THEN NULL ELSE value END, step FROM metrics
    WHERE run_uuid = ? AND key = ?
"""


@reads(Path, lambda path: "ml" in path.stem.lower() and path.suffix in (".db", ".sqlite"))
def read_databases(paths: Sequence[Path]) -> Iterator[Log]:
    """The runs that have not been deleted. The database is never written to."""
    for path in paths:
        for run, name, experiment in _query(path, _RUNS):
            names = _query(path, "SELECT DISTINCT key FROM metrics WHERE run_uuid = ?", run)
            series = {metric: partial(_stored, path, run, metric) for (metric,) in names}
            config = dict(_query(path, "SELECT key, value FROM params WHERE run_uuid = ?", run))
            home = path.with_suffix("") / experiment.strip("/")
            yield Log(path, home, series, name or run[:8], config)


def _is_run(path: Path) -> bool:
    named = re.fullmatch(r"[0-9a-f]{32}", path.name) or (path / "tags/mlflow.runName").is_file()
    return bool(named) and any((path / part).is_dir() for part in ("metrics", "params", "tags"))


@reads(Path, _is_run)
def read_folders(folders: Sequence[Path]) -> Iterator[Log]:
    """The runs that have not been deleted."""
    for folder in folders:
        if re.search(r"^lifecycle_stage:\W*deleted", _text(folder / "meta.yaml"), re.MULTILINE):
            continue
        series = {name: partial(_filed, path) for name, path in _files(folder / "metrics").items()}
        name = _text(folder / "tags/mlflow.runName") or folder.name[:8]
        config = {key: _text(path) for key, path in _files(folder / "params").items()}
        yield Log(folder, folder.parent, series, name, config)


def _query(path: Path, sql: str, *values: str) -> list[Any]:
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            return database.execute(sql, values).fetchall()
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be read as MLflow's database: {error}.") from None


def _stored(path: Path, run: str, metric: str) -> Series:
    return _series(_query(path, _POINTS, run, metric))


def _files(folder: Path) -> dict[str, Path]:
    found = (path for path in sorted(folder.rglob("[!.]*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path for path in found}


def _text(path: Path) -> str:
    return as_text(path.read_bytes()).strip() if path.is_file() else ""


def _filed(path: Path) -> Series:
    """Each line is a time, a value and, but for old ones, a step. A data set may follow."""
    lines = (read_text(path) if path.stat().st_size else "").split("\n")
    points, note = list[float](), ""
    if is_cut(lines[-1].split(), [line.split() for line in lines[-4:-1] if line]):
        note = f"{CUT_SHORT}: {lines.pop()!r:.60}"
    for number, line in enumerate(lines, start=1):
        if fields := line.split():
            try:
                points += float(fields[0]), float(fields[1]), float(fields[2]) if fields[2:] else 0
            except (ValueError, IndexError):
                raise InputError(
                    f"{path}, line {number}: {line!r:.60} is not a time, a value and a step. "
                    "Correct it, or delete the line."
                ) from None
    return _series(points).noting(note)


def _series(points: Sequence[Any]) -> Series:
    milliseconds, values, steps = np.array(points, float).reshape(-1, 3).T
    return logged(steps, values, milliseconds / 1_000)
