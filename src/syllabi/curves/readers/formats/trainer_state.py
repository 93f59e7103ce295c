"""Hugging Face's Trainer: `trainer_state.json`."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from syllabi.core.errors import InputError
from syllabi.curves.readers.formats import reads
from syllabi.curves.readers.formats.table import home_of
from syllabi.curves.readers.spreadsheet import read_text
from syllabi.curves.readers.tables.sheet import Sheet, records_sheet

_CHECKPOINT = re.compile(r"checkpoint-\d+")
_SAME_TIME = 2  # seconds: files this close were copied together, so their times say nothing


class _State(NamedTuple):
    path: Path
    entries: list[dict[str, Any]]
    trained: int  # how many entries come before the one that closes training
    plan: Any  # its max_steps
    finished: bool


@reads(Path, lambda path: "trainer_state" in path.name and path.suffix.lower() == ".json")
def read(paths: Sequence[Path]) -> Iterator[Sheet]:
    """A run is an output folder. Each checkpoint in it repeats the history before it."""
    runs = defaultdict(list)
    for path in paths:
        home = home_of(path)
        runs[home.parent if _CHECKPOINT.fullmatch(home.name) else home].append(path)
    for home, own in runs.items():
        state, *stale = _launches(own)
        note = f"An earlier launch's state is left out: {stale[0].path}" if stale else ""
        # The closing entry has means over the whole run, which are no points on a curve.
        records = {n: e for n, e in enumerate(state.entries, 1) if not _is_closing(e)}
        facts = {"home": home, "config": {"max_steps": str(state.plan)} if state.plan else {}}
        facts["state"] = "finished" if state.finished else "unknown"
        if records:
            yield records_sheet(state.path, records, unit="entry", notes=(note,), facts=facts)


def _launches(paths: Sequence[Path]) -> list[_State]:
    """The furthest state of each launch into one folder, with the newest launch first."""

    def leads_to(a: _State, b: _State) -> bool:
        return a.entries[: a.trained] == b.entries[: a.trained] and len(a.entries) <= len(b.entries)

    heads: list[_State] = []
    for state in map(_load, paths):
        if not any(leads_to(state, head) for head in heads):
            heads = [state, *(head for head in heads if not leads_to(head, state))]
    newest = max(head.path.stat().st_mtime for head in heads)

    def age(state: _State) -> tuple[object, ...]:
        older = newest - state.path.stat().st_mtime
        # Had a longer launch come later, it would have overwritten the shorter's checkpoints.
        depth = len(state.path.parts)
        return older * (older > _SAME_TIME), not state.finished, depth, len(state.entries)

    return sorted(heads, key=age)


def _load(path: Path) -> _State:
    text = read_text(path)
    try:
        state = json.loads(text, parse_constant=lambda _: math.inf)
        entries, plan = state["log_history"], state.get("max_steps")
        steps = [entry["step"] for entry in entries]
        closing = [n for n, e in enumerate(entries) if _is_closing(e)]
        finished = bool(closing) or 0 < (plan or 0) <= max([state.get("global_step", 0), *steps])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = error if isinstance(error, json.JSONDecodeError) else repr(error)
        raise InputError(
            f"{path} is not a Trainer's state ({cause}). Give an earlier checkpoint's instead."
        ) from None
    return _State(path, entries, min(closing, default=len(entries)), plan, finished)


def _is_closing(entry: dict[str, Any]) -> bool:
    """With tokens counted, other entries have `train_runtime` too."""
    return "train_runtime" in entry and ("train_loss" in entry or "total_flos" in entry)
