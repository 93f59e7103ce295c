"""Hugging Face's Trainer: `trainer_state.json`."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from syllabi.core.errors import InputError
from syllabi.curves.readers.log import Log, Series, held, logged
from syllabi.curves.readers.spreadsheet import read_text

_CHECKPOINT = re.compile(r"checkpoint-(\d+)")
_NUMBER = re.compile(r"-?(\d+\.?\d*(e[-+]?\d+)?|nan|inf)|(?-i:None)", re.IGNORECASE)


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
        steps, entries = _history(closing[home]) if home in closing else (np.empty(0), [])
        # The output folder's own state is stale if the run was resumed and has gone further.
        if home in closing and steps.max(initial=0) >= step:
            path = closing[home]
        else:
            steps, entries = _history(path)
        logs.append(held(path, home, dict(_series(steps, entries))))
    return logs


def _history(path: Path) -> tuple[np.ndarray, list[dict[str, Any]]]:
    text = read_text(path)
    try:
        # The closing entry has means over the whole run, which are no points on a curve.
        entries = [e for e in json.loads(text)["log_history"] if "train_runtime" not in e]
        return np.array([entry.pop("step") for entry in entries], float), entries
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = error if isinstance(error, json.JSONDecodeError) else repr(error)
        raise InputError(
            f"{path} is not a Trainer's state ({cause}). Give an earlier checkpoint's instead."
        ) from None


def _series(
    steps: np.ndarray, entries: Sequence[Mapping[str, Any]], prefix: str = ""
) -> Iterator[tuple[str, Series]]:
    for name in dict.fromkeys(itertools.chain.from_iterable(entries)):
        rows = [row for row, entry in enumerate(entries) if name in entry]
        values = [entries[row][name] for row in rows]
        if (kinds := set(map(type, values))) == {dict}:
            yield from _series(steps[rows], values, f"{prefix}{name}/")
            continue
        if not kinds <= {int, float}:
            rows = [row for row in rows if _NUMBER.fullmatch(str(entries[row][name]))]
            values = [str(entries[row][name]).replace("None", "nan") for row in rows]
        if rows:
            yield prefix + name, logged(steps[rows], values)
