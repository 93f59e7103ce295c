"""A study's folder. Only the driver writes to it, and only one driver at a time."""

import json
import warnings
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from syllabi.core.encoding import differences
from syllabi.core.errors import InputError, listing
from syllabi.core.migrations.studies import STUDY
from syllabi.runlog.files import make_writable_folder, write_atomically
from syllabi.runlog.log import LOG_NAME, read_events
from syllabi.runlog.records import MANIFEST_NAME, RunName, read_manifest, rule_version, versioned
from syllabi.study.storage.fingerprint import comparable

_BUDGETS = ("steps", "compute")
_PLANNING = ("seeds", "max_seeds", "budgets", "budgets_of", "tune", "trials")
# Compared elsewhere, or no concern of a run.
_FREE_TO_CHANGE = ("syllabuses", "report", "scoring", *_PLANNING)
_RESULT_NAMES = ("curves.csv", "summary.csv", "report.html", "runs")


def locked(folder: Path) -> AbstractContextManager[object]:
    """Keep other drivers out. The lock dies with its process, however that ends."""
    make_writable_folder(folder)
    try:
        return FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another process is running the study in {folder}. Follow it with "
            f"`syllabi status {folder}`, or choose another folder."
        ) from None


def check_folder(folder: Path, manifest: dict[str, Any], allow_student_change: bool) -> list[str]:
    """Refuse a folder whose results are not part of the study in `manifest`.

    Gives the labels whose runs there were made by an earlier version of their rule.
    """
    taken = [name for name in _RESULT_NAMES if (folder / name).exists()]
    if read_manifest(folder) is None and taken:
        raise InputError(
            f"{folder} has {taken[0]} but no {MANIFEST_NAME}, so it is not this study's to "
            "overwrite. Choose another folder."
        )
    if not (stored := stored_study(folder)):
        return []
    try:
        saved = _with_new_digests(stored, manifest)
        changes = _changes(saved, manifest)
        edited = [
            name for name, code in saved["code"].items() if manifest["code"].get(name) != code
        ]
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"{folder / MANIFEST_NAME} is damaged. Restore it from a copy.") from None
    if changes:
        raise InputError(
            f"{folder} holds a different study: {'; '.join(changes)}. You may add seeds, arms, "
            "budgets and values to tune, and raise a lone budget; for any other change, choose "
            "another folder."
        )
    if edited and not allow_student_change:
        raise InputError(
            f"The code of {listing(edited)} has changed since the runs in {folder}. "
            "Choose another folder; or, if the runs made so far are still valid, pass "
            "--allow-student-change (allow_student_change=True from Python)."
        )
    if saved != stored and not allow_student_change:
        warnings.warn(
            f"The code behind the runs in {folder} was recorded by another version of Python or "
            "of syllabi. It is taken to be unchanged, and is watched from now on.",
            stacklevel=4,
        )
    return list(_outdated(saved, manifest))


def stored_study(folder: Path) -> dict[str, Any]:
    """The study.json under which `folder` has begun its runs. It is empty if there are none."""
    return (any(map(_holds_work, _runs(folder))) and read_manifest(folder)) or {}


def write_manifest(folder: Path, manifest: dict[str, Any], starting: bool) -> None:
    """Record the study, when it is `starting` in a checked folder and whenever its plan grows.

    The runs of an earlier version of a rule are retired: they become an arm of their own.
    """
    retired = []
    if saved := stored_study(folder):
        retired = saved["retired"]
        for label, new_label in _outdated(saved, manifest).items():
            runs, aside = (RunName(name, 0).folder(folder).parent for name in (label, new_label))
            if runs.exists():
                runs.rename(aside)
            retired += [new_label] * aside.exists()
    elif starting:
        # Runs that failed at once say nothing about the study that replaces theirs.
        for run in _runs(folder):
            (run / LOG_NAME).unlink(missing_ok=True)
    manifest = {"format": STUDY.number, "retired": retired, **manifest}
    write_atomically(folder / MANIFEST_NAME, json.dumps(manifest, indent=1).encode())


def _runs(folder: Path) -> list[Path]:
    return [*folder.glob("runs/*/seed-*/"), *folder.glob("runs/*/*/seed-*/")]


def _holds_work(run: Path) -> bool:
    if any(run.glob("*.pt")):
        return True
    events = read_events(run / LOG_NAME)
    return any(event.get("step") for event in events) and events[-1].get("outcome") != "failed"


def _with_new_digests(saved: Any, now: Any) -> Any:
    """`saved`, with each digest that can no longer be checked put as `now` has it."""
    if isinstance(now, dict) and isinstance(saved, dict):
        return {key: _with_new_digests(value, now.get(key)) for key, value in saved.items()}
    return saved if comparable(saved, now) else now


def _outdated(saved: dict[str, Any], now: dict[str, Any]) -> dict[str, str]:
    """For each arm whose rule has since changed, the label that its earlier runs go by."""
    return {
        label: versioned(label, rule)
        for label, rule in saved["syllabuses"].items()
        if (today := now["syllabuses"].get(label))
        and today.get("type") == rule.get("type")
        and rule_version(today) > rule_version(rule)
    }


def _changes(saved: dict[str, Any], now: dict[str, Any]) -> list[str]:
    changes = differences(_fixed_part(saved), _fixed_part(now))
    changes = changes or differences(saved["fixed"], now["fixed"])
    outdated = _outdated(saved, now)
    for label, rule in saved["syllabuses"].items():
        if label not in now["syllabuses"]:
            changes.append(f"syllabus {label!r} is left out")
        elif label not in outdated:
            changes += differences(rule, now["syllabuses"][label], label)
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


def _fixed_part(manifest: dict[str, Any]) -> dict[str, Any]:
    study = {key: value for key, value in manifest["study"].items() if key not in _FREE_TO_CHANGE}
    training = {key: value for key, value in study["training"].items() if key not in _BUDGETS}
    return study | {"training": training}
