"""A study's folder. Only the driver writes to it, and only one driver at a time."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from syllabi.core.encoding import differences
from syllabi.core.errors import InputError, listing
from syllabi.runlog.files import make_writable_folder, write_atomically
from syllabi.runlog.log import LOG_NAME, read_events
from syllabi.runlog.records import MANIFEST_NAME, read_manifest

_BUDGETS = ("steps", "compute")
_FREE_TO_CHANGE = ("syllabuses", "seeds", "report")  # compared elsewhere, or no concern of a run
_RESULT_NAMES = ("curves.csv", "summary.csv", "report.html", "runs")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other drivers out. The lock dies with its process, however that ends."""
    make_writable_folder(folder)
    lock = FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another process is running the study in {folder}. Follow it with "
            f"`syllabi status {folder}`, or choose another folder."
        ) from None
    try:
        yield
    finally:
        lock.release()


def check_folder(folder: Path, manifest: dict[str, Any], allow_student_change: bool) -> None:
    """Refuse a folder whose results are not part of the study in `manifest`."""
    saved = read_manifest(folder)
    if saved is None:
        if taken := [name for name in _RESULT_NAMES if (folder / name).exists()]:
            raise InputError(
                f"{folder} has {taken[0]} but no {MANIFEST_NAME}, so it is not this study's to "
                "overwrite. Choose another folder."
            )
        return
    if not any(map(_holds_work, folder.glob("runs/*/*/"))):
        return
    try:
        changes, edited = _changes(saved, manifest), _edited_code(saved, manifest)
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"{folder / MANIFEST_NAME} is damaged. Restore it from a copy.") from None
    if changes:
        raise InputError(
            f"{folder} holds a different study: {'; '.join(changes)}. You may add seeds or "
            "syllabuses and raise the budget; for any other change, choose another folder."
        )
    if edited and not allow_student_change:
        raise InputError(
            f"The code of {listing(edited)} has changed since the runs in {folder}. "
            "Choose another folder; or, if the runs made so far are still valid, pass "
            "--allow-student-change (allow_student_change=True from Python)."
        )


def stored_syllabuses(folder: Path) -> dict[str, Any]:
    """The description of each syllabus under which `folder` has begun its runs, by label."""
    begun = any(map(_holds_work, folder.glob("runs/*/*/")))
    stored = begun and (read_manifest(folder) or {}).get("syllabuses")
    return stored if isinstance(stored, dict) else {}


def write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    """Record the study, once `check_folder` has accepted it."""
    runs = list(folder.glob("runs/*/*/"))
    if not any(map(_holds_work, runs)):
        # Runs that failed at once say nothing about the study that replaces theirs.
        for run in runs:
            (run / LOG_NAME).unlink(missing_ok=True)
    write_atomically(folder / MANIFEST_NAME, json.dumps(manifest, indent=1).encode())


def _holds_work(run: Path) -> bool:
    if any(run.glob("*.pt")):
        return True
    events = read_events(run / LOG_NAME)
    return any(event.get("step") for event in events) and events[-1].get("outcome") != "failed"


def _changes(saved: dict[str, Any], now: dict[str, Any]) -> list[str]:
    changes = differences(_fixed_part(saved), _fixed_part(now))
    changes = changes or differences(saved["tasks"], now["tasks"], "tasks")
    for label, syllabus in saved["syllabuses"].items():
        if label not in now["syllabuses"]:
            changes.append(f"syllabus {label!r} is left out")
        else:
            changes += differences(syllabus, now["syllabuses"][label], label)
    seeds = set(now["seeds"])
    changes += differences(saved["seeds"], [s for s in saved["seeds"] if s in seeds], "seeds")
    for budget in _BUDGETS:
        before, after = (manifest["study"]["training"][budget] for manifest in (saved, now))
        if after is not None and (before is None or after < before):
            changes += differences(before, after, f"training.{budget}")
    return changes


def _edited_code(saved: dict[str, Any], now: dict[str, Any]) -> list[str]:
    edited = [
        f"syllabus {label!r}"
        for label, code in saved["syllabus_code"].items()
        if now["syllabus_code"].get(label, code) != code
    ]
    if saved["student_code"] != now["student_code"]:
        edited.append(now["study"].get("student"))
    return edited


def _fixed_part(manifest: dict[str, Any]) -> dict[str, Any]:
    study = {key: value for key, value in manifest["study"].items() if key not in _FREE_TO_CHANGE}
    training = {key: value for key, value in study["training"].items() if key not in _BUDGETS}
    return study | {"training": training}
