"""A study's folder. Only the driver writes to it, and only one driver at a time."""

import contextlib
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from syllabi.core.encoding import differences
from syllabi.core.errors import InputError, listing
from syllabi.runlog.files import make_writable_folder, write_atomically
from syllabi.runlog.log import LOG_NAME, read_events
from syllabi.runlog.records import MANIFEST_NAME, read_manifest
from syllabi.study.storage.fingerprint import Digest

_BUDGETS = ("steps", "compute")
# Compared elsewhere, or no concern of a run.
_FREE_TO_CHANGE = ("syllabuses", "seeds", "max_seeds", "report")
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
    unsure: list[str] = []
    try:
        saved = _with_todays_digests(saved, manifest, saved["versions"]["python"], unsure)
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
    if unsure and not allow_student_change:
        warnings.warn(
            f"The code behind the runs in {folder} was recorded in a way that cannot be repeated "
            f"here (it ran under Python {saved['versions']['python']}). It is taken to be "
            "unchanged, and is watched from now on.",
            stacklevel=4,
        )


def stored_study(folder: Path) -> dict[str, Any]:
    """The study.json under which `folder` has begun its runs. It is empty if there are none."""
    stored = any(map(_holds_work, folder.glob("runs/*/*/"))) and read_manifest(folder)
    return stored if stored and isinstance(stored.get("syllabuses"), dict) else {}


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


def _with_todays_digests(saved: Any, now: Any, python: str, unsure: list[str]) -> Any:
    """`saved`, with each digest that does not tell of a change put as `now` has it."""
    if isinstance(now, Digest) and isinstance(saved, str):
        agrees = now.agrees_with(saved, python)
        unsure += [saved] if agrees is None else []
        return saved if agrees is False else now
    if isinstance(now, dict) and isinstance(saved, dict):
        return {k: _with_todays_digests(v, now.get(k), python, unsure) for k, v in saved.items()}
    return saved


def _changes(saved: dict[str, Any], now: dict[str, Any]) -> list[str]:
    changes = differences(_fixed_part(saved), _fixed_part(now))
    changes = changes or differences(saved["tasks"], now["tasks"], "tasks")
    for label, syllabus in saved["syllabuses"].items():
        if label not in now["syllabuses"]:
            changes.append(f"syllabus {label!r} is left out")
        else:
            changes += differences(syllabus, now["syllabuses"][label], label)
            if sizes := saved.get("sizes", {}).get(label):
                changes += differences(sizes, now["sizes"].get(label), f"sizes for {label}")
    seeds = set(now["seeds"])
    changes += differences(saved["seeds"], [s for s in saved["seeds"] if s in seeds], "seeds")
    most, most_now = (manifest["study"].get("max_seeds") for manifest in (saved, now))
    if most and most_now:  # it sets how much each look may risk, so it is fixed beforehand
        changes += differences(most, most_now, "max_seeds")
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
    files = now.get("command_files", {})
    return edited + [
        k for k, code in saved.get("command_files", {}).items() if files.get(k) != code
    ]


def _fixed_part(manifest: dict[str, Any]) -> dict[str, Any]:
    study = {key: value for key, value in manifest["study"].items() if key not in _FREE_TO_CHANGE}
    training = {key: value for key, value in study["training"].items() if key not in _BUDGETS}
    return study | {"training": training}
