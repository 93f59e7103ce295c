"""A run's append-only log: one JSON event a line, numbered by `n` from 0.

An event numbered n replaces all earlier lines numbered n or more. So a run that resumes from a
checkpoint only appends, and the events that it repeats are never counted twice.
"""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from syllabi.core.migrations.checkpoints import read_start

LOG_NAME = "log.jsonl"

Event = dict[str, Any]


def append_events(path: Path, events: Iterable[Event]) -> None:
    """Add events to the log at `path`, and wait until they are on the disk."""
    lines = "".join(
        json.dumps(event, separators=(",", ":"), allow_nan=False) + "\n" for event in events
    )
    if not lines:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        if file.tell():
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":
                lines = "\n" + lines  # the last write was torn
        file.write(lines.encode())
        file.flush()
        os.fsync(file.fileno())


def read_events(path: Path) -> list[Event]:
    """The events that stand, up to the first one that is lost. A missing log has none."""
    events: list[Event] = []
    if not path.exists():
        return events
    with path.open("rb") as file:
        for line in file:
            try:
                event = json.loads(line)
                if 0 <= event["n"] <= len(events) and event["event"]:
                    events[event["n"] :] = [event]
            except (KeyError, TypeError, ValueError):
                continue
    if events:
        events[0] = read_start(str(path), events[0])
    return events
