"""Hugging Face's Trainer: `trainer_state.json`."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from syllabi.core.errors import InputError
from syllabi.curves.readers.log import Log, held, logged
from syllabi.curves.readers.spreadsheet import read_text

_CHECKPOINT = re.compile(r"checkpoint-(\d+)")


def is_state(path: Path) -> bool:
    """Whether this is a Trainer's state, or a renamed copy of one."""
    return "trainer_state" in path.name and path.suffix.lower() == ".json"


def read(paths: Sequence[Path]) -> list[Log]:
    """Each checkpoint repeats the history before it, so only a run's latest is read."""
    latest: dict[Path, tuple[int, Path]] = {}
    closing: dict[Path, Path] = {}
    for path in paths:
        if found := _CHECKPOINT.fullmatch(path.parent.name):
            own = int(found[1]), path
            latest[path.parent.parent] = max(latest.get(path.parent.parent, own), own)
        else:
            closing[path.parent if path.stem == "trainer_state" else path.with_suffix("")] = path
    logs = []
    for home in dict.fromkeys([*closing, *latest]):
        step, path = latest.get(home, (0, home))
        history = _history(closing[home]) if home in closing else []
        # The output folder's own state is stale if the run was resumed and has gone further.
        if home in closing and max((entry["step"] for entry in history), default=0) >= step:
            path = closing[home]
        else:
            history = _history(path)
        points = defaultdict(list)
        for entry in history:
            if "train_runtime" not in entry:  # the closing entry, with means over the whole run
                for name, value in _numbers(entry):
                    points[name].append((entry["step"], value))
        series = {name: logged(*zip(*own, strict=True)) for name, own in points.items()}
        logs.append(held(path, home, series))
    return logs


def _history(path: Path) -> list[dict[str, Any]]:
    text = read_text(path)
    try:
        return [entry | {"step": float(entry["step"])} for entry in json.loads(text)["log_history"]]
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        cause = error if isinstance(error, json.JSONDecodeError) else repr(error)
        raise InputError(
            f"{path} is not a Trainer's state ({cause}). Give an earlier checkpoint's instead."
        ) from None


def _numbers(entry: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in entry.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{name}/")
        elif isinstance(value, int | float) or value is None:
            yield prefix + name, float("nan") if value is None else value
        elif isinstance(value, str) and re.fullmatch(
            r"-?(\d+\.?\d*(e[-+]?\d+)?|nan|inf)", value, re.I
        ):
            yield prefix + name, float(value)
