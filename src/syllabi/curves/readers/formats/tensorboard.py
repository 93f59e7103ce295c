"""TensorBoard: its event files, and the CSV and JSON that its page downloads."""

import json
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from syllabi.core.errors import InputError
from syllabi.curves.readers.log import Log, Series, held, in_order, logged
from syllabi.curves.readers.spreadsheet import Sheet, read_text

_DOWNLOAD = re.compile(r"run[-_](.*?)(?:-tag-|,tag_)(.+)")
_SPLITS = ("train", "validation", "val", "eval", "test")


def is_events(path: Path) -> bool:
    """Whether this is an event file."""
    return ".tfevents." in path.name and not path.name.endswith(".profile-empty")


def is_json(path: Path) -> bool:
    """Whether this is a JSON list of lists of numbers."""
    if path.suffix.lower() != ".json" or not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(
            re.match(rb"[^!-~]*\[[^!-~]*\[[^!-~]*1\.?\d{6}", file.read(400).replace(b"\0", b""))
        )


def read_csv(sheet: Sheet) -> list[Log] | None:
    """One tag of one run, under the headings `Wall time,Step,Value`."""
    time, step, value = (sheet.find(name) for name in ("Wall time", "Step", "Value"))
    if not (time and step and value):
        return None
    home, tag = _download(sheet.path)

    def load(_: Sequence[str]) -> dict[str, Series]:
        numbers = sheet.numbers(step, [time, value])
        return {tag: in_order(numbers[step], numbers[value], numbers[time])}

    return [Log(sheet.path, home, [tag], load)]


def read_json(paths: Sequence[Path]) -> list[Log]:
    """The same, as a list of triples."""
    logs = []
    for path in paths:
        text = read_text(path)
        try:
            times, steps, values = np.array(json.loads(text), float).T
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(
                f"{path} is not a list of [time, step, value] ({error}). Download it again."
            ) from None
        home, tag = _download(path)
        logs.append(held(path, home, {tag: logged(steps, values, times)}))
    return logs


def read_events(paths: Sequence[Path]) -> list[Log]:
    """A folder is a run, together with its `train` and `validation` and `add_scalars` folders."""
    folders: dict[Path, dict[str, array[float]]] = defaultdict(
        lambda: defaultdict(lambda: array("d"))
    )
    files = {}
    for path in paths:
        tags, files[path.parent] = folders[path.parent], path
        for tag, *point in _scalars(path):
            tags[tag].extend(point)
    runs: dict[Path, dict[str, Series]] = defaultdict(dict)
    for folder in files:
        tags = folders.pop(folder)
        home, prefix = folder, ""
        stems = [tag.replace("/", "_") + "_" for tag in tags]
        scalars = len(tags) == 1 and folder.parent in files and folder.name.startswith(stems[0])
        if scalars or folder.name in _SPLITS:
            home, prefix = folder.parent, f"{folder.name}/"
        own = runs[home]
        for tag, points in tags.items():
            steps, values, times = np.array(points).reshape(-1, 3).T
            own[folder.name if scalars else prefix + tag] = logged(steps, values, times)
    return [held(files.get(home, home), home, series) for home, series in runs.items()]


def _download(path: Path) -> tuple[Path, str]:
    """The run and the tag, which only the file's name holds."""
    stem = re.sub(r" \(\d+\)$", "", path.stem)  # a browser's second copy
    found = _DOWNLOAD.fullmatch(stem)
    run, tag = found.groups() if found else (stem, "Value")
    return path.parent / ((run.strip(".") or "run") + path.stem[len(stem) :]), tag


def _scalars(path: Path) -> Iterator[tuple[str, int, float, float]]:
    try:
        from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
        from tensorboard.util.tensor_util import make_ndarray
    except ImportError:
        raise InputError(
            f"{path} is a TensorBoard event file. To read it: pip install 'syllabi[tensorboard]'"
        ) from None
    for event in LegacyEventFileLoader(str(path)).Load():  # it stops at a record that is cut short
        for value in event.summary.value:
            if value.HasField("simple_value"):
                yield value.tag, event.step, value.simple_value, event.wall_time
            elif value.HasField("tensor") and not value.tensor.tensor_shape.dim:  # TensorFlow 2's
                number = make_ndarray(value.tensor)
                if number.dtype.kind in "fiu":
                    yield value.tag, event.step, float(number), event.wall_time
