"""One run's files in the study's folder."""

from collections.abc import Iterator
from pathlib import Path

from syllabi.runlog.files import write_atomically
from syllabi.runlog.log import LOG_NAME, Event, append_events, read_events
from syllabi.runlog.records import run_folder
from syllabi.study.config.job import Job
from syllabi.study.running.progress import RunProgress
from syllabi.study.storage.slices import Checkpoint, Slice


class RunStore:
    """One run's log, its last two checkpoints and its best weights."""

    def __init__(self, study_folder: Path, job: Job) -> None:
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
                    path.unlink()
        for setting, weights in result.best_weights.items():
            write_atomically(self.folder / f"best-{setting}.pt", weights)
        append_events(self._log, ending)
        if result.error is not None:
            self._log_failure(result.error)

    def _log_failure(self, error: str) -> None:
        journal = self.job.new_journal()
        if events := [event for event in self.events() if event["event"] != "end"]:
            journal.take()
            journal.written = len(events)
            for total in ("step", "compute", "seconds"):
                setattr(journal, total, events[-1].get(total, 0))
        journal.ended("failed", error=error)
        append_events(self._log, journal.take())

    def _checkpoint_files(self) -> list[tuple[int, Path]]:
        named = ((p.stem.removeprefix("checkpoint-"), p) for p in self.folder.glob("check*.pt"))
        return sorted((int(count), path) for count, path in named if count.isdecimal())
