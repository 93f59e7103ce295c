"""How far each run has come, for the live display and for `syllabi status`."""

import contextlib
import dataclasses
import json
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from syllabi.core.errors import InputError, listing
from syllabi.runlog.files import write_atomically
from syllabi.runlog.log import LOG_NAME, Event, read_events
from syllabi.runlog.records import MANIFEST_NAME, RunName, read_manifest
from syllabi.study.storage.slices import Slice
from syllabi.study.tables import Training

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

    name: RunName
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
    def from_log(cls, name: RunName, events: Sequence[Event], training: Training) -> Self:
        """Where the log leaves the run, measured against today's budget."""
        progress = cls(name)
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

    def take(self, result: Slice, training: Training) -> None:
        """Take note of a slice, which may be ahead of its events."""
        if not result.silent:
            self.heard = time.time()
        self.follow(result.events, training)
        if not self.settled:
            self.step, self.spent = result.step, training.spent(result.step, result.compute)
        if result.error is not None:
            self.error, self.state = result.error, "failed"

    @property
    def settled(self) -> bool:
        """Whether the run has its result. Divergence is one; an exception is not."""
        return self.state in ("finished", "diverged")

    @property
    def counts(self) -> bool:
        """Whether it has a result for the verdict."""
        return self.settled and not self.name.trial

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
    """For the whole study. A run yet to start is taken to be like others of its kind."""
    paces: dict[str, list[float]] = {}
    for run in runs:
        if run.pace is not None:
            paces.setdefault(run.name.cell, []).append(run.pace * (run.spent if run.settled else 1))
    if not paces:
        return None
    usual = {kind: statistics.fmean(values) for kind, values in paces.items()}
    overall = statistics.fmean(usual.values())
    left = [
        usual.get(run.name.cell, overall) if run.seconds_left is None else run.seconds_left
        for run in runs
        if not run.ended
    ]
    at_once = max(1, sum(run.state == "running" for run in runs))
    return max([sum(left) / at_once, *left])


def reopen_failures(some: list[RunProgress], runs: list[RunProgress], all_trials: bool) -> None:
    """Have `some` runs tried again if they failed. A trial has lost, if one like it finished."""
    working = {run.name.cell for run in runs if run.name.trial and run.state == "finished"}
    for run in some:
        has_lost = run.name.trial and run.name.cell in working and not all_trials
        if run.state == "failed" and not has_lost:
            run.state, run.error = "paused", None


def cut_short(runs: Sequence[RunProgress]) -> dict[int, float]:
    """The index of each finished run that alone ends before most of its like, and their end.

    Its like are its arm's seeds or, if those are too few, all runs at its budget. It is not alone
    if its arm ends there under other values too, as it does when the size of a batch is tuned.
    """
    finished = {index: run for index, run in enumerate(runs) if run.state == "finished"}
    ends: dict[object, Counter[float]] = defaultdict(Counter)
    for run in finished.values():
        for group in (run.name.label, run.name.settings), run.name.budget, run.name.cell:
            ends[group][run.step] += 1
    usual = {
        group: max((end for end, n in some.items() if n >= max(2, some.total() / 2)), default=0)
        for group, some in ends.items()
    }
    short = {}
    for index, run in finished.items():
        own = ends[seeds := (run.name.label, run.name.settings)]
        end = usual[seeds if own.total() > 2 else run.name.budget]
        is_alone = ends[run.name.cell][run.step] == 1
        if run.step < end and is_alone and (end in own or own.total() == 1):
            short[index] = end
    return short


def unchosen(runs: Sequence[RunProgress]) -> list[str]:
    """Each arm and budget that has trials alone."""
    chosen = {run.name.cell for run in runs if not run.name.trial}
    return [cell for cell in dict.fromkeys(run.name.cell for run in runs) if cell not in chosen]


def troubles(runs: Sequence[RunProgress]) -> list[str]:
    """Each distinct failure once, with the runs that it stopped. One stands for all trials'."""
    victims: dict[str | None, list[str]] = {}
    for run in runs:
        if run.state == "failed" and not run.name.trial:
            victims.setdefault(run.error, []).append(str(run.name))
    told = [f"Failed: {listing(names)}\n{error}" for error, names in victims.items()]
    if lost := [run for run in runs if run.state == "failed" and run.name.trial]:
        names = listing([run.name for run in lost], 3)
        told.append(f"Failed, and so lost: {names}. The first said:\n{lost[0].error}")
    if cells := unchosen(runs):
        told.append(
            f"No values were chosen for {listing(cells)}, as trials failed or diverged. Mend the "
            "fault, or add other values to [tune]."
        )
    return told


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
        rows = json.loads(path.read_bytes())
        runs = [RunProgress(**row | {"name": RunName(**row["name"])}) for row in rows]
    except (KeyError, OSError, TypeError, ValueError):
        return []
    return [
        RunProgress(run.name)  # the driver will make it again
        if run.settled and not (run.name.folder(folder) / LOG_NAME).exists()
        else run
        for run in runs
    ]


def _planned(folder: Path, manifest: dict[str, Any]) -> list[RunProgress]:
    study = manifest["study"]
    training, unit = Training(**study["training"]), study.get("budgets_in")
    return [
        RunProgress.from_log(
            name, read_events(name.folder(folder) / LOG_NAME), training.at(name.budget, unit)
        )
        for name in (RunName(**run) for run in manifest["runs"])
    ]


def _recorded(folder: Path) -> list[RunProgress]:
    runs = []
    for log in folder.glob(f"runs/*/*/{LOG_NAME}"):
        if events := read_events(log):
            run = RunProgress(RunName(events[0]["syllabus"], events[0]["seed"]), "unfinished")
            run.follow(events, Training())
            run.heard = log.stat().st_mtime
            runs.append(run)
    if not runs:
        raise InputError(
            f"{folder} has no {MANIFEST_NAME} and no runs. Give the folder of a `syllabi run`, or "
            "of a Recorder."
        )
    return sorted(runs, key=lambda run: (run.name.seed, run.name.label))
