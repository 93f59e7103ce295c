"""How far each run has come, for the live display and for `syllabi status`."""

import contextlib
import dataclasses
import json
import statistics
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from syllabi.core.errors import InputError, listing
from syllabi.runlog.files import write_atomically
from syllabi.runlog.log import LOG_NAME, Event, read_events
from syllabi.runlog.records import MANIFEST_NAME, read_manifest, run_folder
from syllabi.study.config.tables import Training

STATUS_NAME = ".status.json"
STATUS_EVERY_SECONDS = 1
SILENT_AFTER_SECONDS = 5
_STALE_AFTER_SECONDS = 10

RunState = Literal["waiting", "running", "paused", "finished", "diverged", "failed", "unfinished"]


@dataclass
class RunProgress:
    """One run. `pace` is the seconds that its whole budget would take at its recent rate.

    `heard` is the time of its last sign of life. A recorded run with no ending is "unfinished".
    """

    label: str
    seed: int
    state: RunState = "waiting"
    step: float = 0
    spent: float = 0.0
    pace: float | None = None
    rung: str = ""
    target: float | None = None
    multi: float | None = None
    error: str | None = None
    heard: float = 0.0

    @classmethod
    def from_log(cls, label: str, seed: int, events: Sequence[Event], training: Training) -> Self:
        """Where the log leaves the run, measured against today's budget."""
        progress = cls(label, seed)
        progress.follow(events, training)
        if events and progress.state == "waiting":
            progress.state = "paused"
        if progress.spent:
            progress.pace = events[-1]["seconds"] / progress.spent
        return progress

    def follow(self, events: Iterable[Event], training: Training) -> None:
        """Take note of new events."""
        for event in events:
            if "step" in event:
                self.step = event["step"]
                self.spent = training.spent(event["step"], event["compute"] or 0)
            if event["event"] == "evaluation":
                if event["target"] is not None or event["multi"] is not None:
                    self.target, self.multi = event["target"], event["multi"]
                if stage := event["stage"]:
                    self.rung = f"{stage['rung'] + 1}/{stage['rungs']}"
            elif event["event"] == "end":
                self.state, self.error = event["outcome"], event.get("error")
                if self.settled and training.steps is training.compute is None:
                    self.spent, self.pace = 1, event["seconds"]  # it had no budget of ours
                budget_was_raised = self.spent < 1 and not event.get("stopped_when_solved")
                if self.state == "finished" and budget_was_raised:
                    self.state = "paused"

    @property
    def settled(self) -> bool:
        """Whether the run has its result. Divergence is one; an exception is not."""
        return self.state in ("finished", "diverged")

    @property
    def ended(self) -> bool:
        """Whether there is no more to do for now."""
        return self.settled or self.state == "failed"

    @property
    def silence(self) -> float:
        """The seconds for which a run that should be at work has given no sign of it."""
        return time.time() - self.heard if self.state in ("running", "unfinished") else 0.0

    @property
    def seconds_left(self) -> float | None:
        """To the end of the budget, at the recent rate."""
        if self.ended or self.pace is None or self.silence > SILENT_AFTER_SECONDS:
            return None
        return self.pace * max(0.0, 1 - self.spent)


def seconds_left(runs: Sequence[RunProgress]) -> float | None:
    """For the whole study. A run yet to start is taken to be like others of its syllabus."""
    paces: dict[str, list[float]] = {}
    for run in runs:
        if run.pace is not None:
            paces.setdefault(run.label, []).append(run.pace * (run.spent if run.settled else 1))
    if not paces:
        return None
    usual = {label: statistics.fmean(values) for label, values in paces.items()}
    overall = statistics.fmean(usual.values())
    left = [
        usual.get(run.label, overall) if run.seconds_left is None else run.seconds_left
        for run in runs
        if not run.ended
    ]
    at_once = max(1, sum(run.state == "running" for run in runs))
    return max([sum(left) / at_once, *left])


def troubles(runs: Sequence[RunProgress]) -> list[str]:
    """Each distinct failure once, with the runs that it stopped."""
    victims: dict[str | None, list[str]] = {}
    for run in runs:
        if run.state == "failed":
            victims.setdefault(run.error, []).append(f"{run.label} (seed {run.seed})")
    return [f"Failed: {listing(names)}\n{error}" for error, names in victims.items()]


def publish_status(folder: Path, runs: Sequence[RunProgress]) -> None:
    """Let `read_status` in another process see the live figures."""
    rows = [dataclasses.asdict(run) for run in runs]
    with contextlib.suppress(PermissionError):  # on Windows, a reader that holds on to the file
        write_atomically(folder / STATUS_NAME, json.dumps(rows).encode())


def read_status(folder: Path) -> tuple[list[RunProgress], bool]:
    """Each run's progress, and whether a driver is at work on the study now."""
    manifest = read_manifest(folder) if folder.is_dir() else None
    try:
        if manifest is None:
            return _recorded(folder), False
        live = _published(folder)
        return live or _planned(folder, manifest), bool(live)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The study in {folder} is damaged ({error!r}).") from None


def _published(folder: Path) -> list[RunProgress]:
    try:
        path = folder / STATUS_NAME
        if time.time() - path.stat().st_mtime > _STALE_AFTER_SECONDS:
            return []
        runs = [RunProgress(**row) for row in json.loads(path.read_bytes())]
    except (OSError, TypeError, ValueError):
        return []
    return [
        RunProgress(run.label, run.seed)  # the driver will make it again
        if run.settled and not (run_folder(folder, run.label, run.seed) / LOG_NAME).exists()
        else run
        for run in runs
    ]


def _planned(folder: Path, manifest: dict[str, Any]) -> list[RunProgress]:
    training, raced = Training(**manifest["study"]["training"]), manifest.get("planned")
    return [
        RunProgress.from_log(
            label, seed, read_events(run_folder(folder, label, seed) / LOG_NAME), training
        )
        for seed in manifest["seeds"]
        for label in manifest["labels"]
        if not raced or seed < raced[label]
    ]


def _recorded(folder: Path) -> list[RunProgress]:
    runs = []
    for log in folder.glob(f"runs/*/*/{LOG_NAME}"):
        if events := read_events(log):
            run = RunProgress(events[0]["syllabus"], events[0]["seed"], "unfinished")
            run.follow(events, Training())
            run.heard = log.stat().st_mtime
            runs.append(run)
    if not runs:
        raise InputError(
            f"{folder} has no {MANIFEST_NAME} and no runs. Give the folder of a `syllabi run`, or "
            "of a Recorder."
        )
    return sorted(runs, key=lambda run: (run.seed, run.label))
