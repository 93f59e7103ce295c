"""The CSV and JSON files that TensorBoard's page downloads."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from syllabi.core.errors import InputError
from syllabi.curves.readers.formats import reads
from syllabi.curves.readers.log import Log, Series, in_order, logged
from syllabi.curves.readers.spreadsheet import read_text
from syllabi.curves.readers.tables.sheet import Sheet

_DOWNLOAD = re.compile(r"run[-_](.*?)(?:-tag-|,tag_)(.+)")
_HEADINGS = ("Step", "Value", "Wall time")


@reads(Sheet, lambda sheet: all(map(sheet.find, _HEADINGS)))
def read_csv(sheets: Sequence[Sheet]) -> Iterator[Log]:
    """One tag of one run, under the headings `Wall time,Step,Value`."""
    for sheet in sheets:
        columns = (sheet.numbers(sheet.find(h), steps=h == "Step") for h in _HEADINGS)
        yield _download(sheet.path, in_order(*columns).noting(*sheet.notes))


def _is_json(path: Path) -> bool:
    if path.suffix.lower() != ".json" or not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(400).replace(b"\0", b"")
    return bool(re.match(rb"[^!-~]*\[[^!-~]*\[[^!-~]*1\.?\d{6}", start))


@reads(Path, _is_json)
def read_json(paths: Sequence[Path]) -> Iterator[Log]:
    """The same, as a list of triples."""
    for path in paths:
        text = read_text(path)
        try:
            times, steps, values = np.array(json.loads(text), float).T
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(
                f"{path} is not a list of [time, step, value] ({error}). Download it again."
            ) from None
        yield _download(path, logged(steps, values, times))


def _download(path: Path, series: Series) -> Log:
    """Only the file's name holds the run and the tag."""
    stem = re.sub(r" \(\d+\)$", "", path.stem)  # a browser's second copy
    found = _DOWNLOAD.fullmatch(stem)
    run, tag = found.groups() if found else (stem, "Value")
    home = path.parent / ((run.strip(".") or "run") + path.stem[len(stem) :])
    return Log(path, home, {tag: lambda: series})
