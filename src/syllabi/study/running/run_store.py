"""One run's files in the study's folder."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from syllabi.runlog.files import patiently, write_atomically
from syllabi.runlog.log import LOG_NAME, Event, append_events, read_events
from syllabi.runlog.records import run_folder
from syllabi.study.config.job import CommandJob, Job
from syllabi.study.running.progress import RunProgress
from syllabi.study.storage.slices import OUT_NAME, OUTPUT_NAME, SUCCESS_NAME, Checkpoint, Slice


class RunStore:
    """One run's log, with its last two checkpoints and best weights, or its command's files."""

    def __init__(self, study_folder: Path, job: Job | CommandJob) -> None:
        self.job = job
        self.folder = run_folder(study_folder, job.label, job.seed)
        self._log = self.folder / LOG_NAME

    def events(self) -> list[Event]:
        """The log as it stands."""
        return read_events(self._log)

    def progress(self) -> RunProgress:
        """Where the log leaves the run."""
        job = self.job
        return RunProgress.from_log(job.label, job.seed, self.events(), job.training)

    def checkpoints(self) -> Iterator[Checkpoint]:
        """Those that the log can be continued from, latest first."""
        intact = len(self.events())
        for events, path in reversed(self._checkpoint_files()):
            if events <= intact and path.stat().st_size:
                yield Checkpoint(events, path.read_bytes())

    def set_aside(self) -> None:
        """Keep what a command's last attempt wrote, out of the way of the next."""
        (self.folder / SUCCESS_NAME).unlink(missing_ok=True)
        if left := [p for name in (OUT_NAME, OUTPUT_NAME) if (p := self.folder / name).exists()]:
            earlier = self.folder / "earlier"
            shutil.rmtree(earlier, ignore_errors=True)
            earlier.mkdir(exist_ok=True)
            for path in left:
                patiently(path.replace, earlier / path.name)

    def save(self, result: Slice) -> None:
        """Store a slice. The end is logged last, so that a run marked as ended has its files."""
        ending = [event for event in result.events if event["event"] == "end"]
        self.folder.mkdir(parents=True, exist_ok=True)
        append_events(self._log, [event for event in result.events if event not in ending])
        if result.checkpoint:
            count = result.checkpoint.events
            write_atomically(self.folder / f"checkpoint-{count:06}.pt", result.checkpoint.content)
            files = self._checkpoint_files()
            earlier = [events for events, _ in files if events < count]
            for events, path in files:
                if events not in (count, *earlier[-1:]):
                    patiently(path.unlink)
        for setting, weights in result.best_weights.items():
            write_atomically(self.folder / f"best-{setting}.pt", weights)
        for name, content in result.appended.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (self.folder / name).open("ab") as file:
                file.write(content)
        append_events(self._log, ending)
        if result.error is not None:
            self._log_failure(result.error)

    def _log_failure(self, error: str) -> None:
        events = [event for event in self.events() if event["event"] != "end"]
        start = [] if events else [self.job.start_event()]
        last = (events or start)[-1]
        position = {total: last.get(total) or 0 for total in ("step", "compute", "seconds")}
        end = {"n": last["n"] + 1, "event": "end", **position, "outcome": "failed", "error": error}
        append_events(self._log, [*start, end])

    def _checkpoint_files(self) -> list[tuple[int, Path]]:
        named = ((p.stem.removeprefix("checkpoint-"), p) for p in self.folder.glob("check*.pt"))
        return sorted((int(count), path) for count, path in named if count.isdecimal())
