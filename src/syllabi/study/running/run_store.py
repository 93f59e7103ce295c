"""One run's files in the study's folder."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from syllabi.runlog.files import patiently, write_atomically
from syllabi.runlog.log import LOG_NAME, append_events, read_events
from syllabi.runlog.records import read_run
from syllabi.study.config.tuning import Result
from syllabi.study.running.progress import RunProgress
from syllabi.study.sources.source import Job
from syllabi.study.storage.slices import ATTEMPT_PREFIX, OUT_NAME, OUTPUT_NAME, SUCCESS_NAME, Slice


class RunStore:
    """One run's log, with its last two checkpoints and best weights, or its command's files.

    `run` is how far it has come. It follows what is saved, and `reload` takes it from the log.
    """

    def __init__(self, study_folder: Path, job: Job) -> None:
        self.job = job
        self.folder = job.name.folder(study_folder)
        self._log = self.folder / LOG_NAME
        self.run = RunProgress(job.name)

    def reload(self) -> RunProgress:
        """Take up from where the log leaves the run."""
        self.run = RunProgress.from_log(self.job.name, read_events(self._log), self.job.training)
        return self.run

    def result(self) -> Result | None:
        """As a trial, once it has ended: how soon it solved if that is the verdict's question."""
        run, judge = self.reload(), self.job.tune_on
        if not (run.ended and judge and (record := read_run(self._log))):
            return None
        if run.state != "finished" or math.isnan(final := record.final(judge.metric)):
            return Result(lost=1)
        time = 0.0
        if judge.solved is not None and self.job.name.budget is None:
            compute, steps = record.curves["compute"], record.curves["step"]
            times = steps if math.isnan(compute[-1]) else compute
            solved = list(map(judge.is_solved, record.curve(judge.metric)))
            time = min(times[solved], default=math.inf)
        return Result(0, time, final if judge.better == "lower" else -final)

    def size(self) -> int:
        """The bytes in its files."""
        return sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())

    def checkpoints(self) -> Iterator[bytes]:
        """Those that the log can be continued from, latest first."""
        intact = len(read_events(self._log))
        for events, path in reversed(self._checkpoint_files()):
            if events <= intact and path.stat().st_size:
                yield path.read_bytes()

    def set_aside(self) -> None:
        """Keep what a command's last attempt wrote, out of the way of the next."""
        names = (SUCCESS_NAME, OUT_NAME, f"{ATTEMPT_PREFIX}*", OUTPUT_NAME)
        if left := [path for name in names for path in self.folder.glob(name)]:
            earlier = self.folder / "earlier"
            if earlier.exists():
                older = (self.folder / f"earlier-{n}" for n in itertools.count(1))
                patiently(earlier.replace, next(path for path in older if not path.exists()))
            earlier.mkdir()
            for path in left:
                is_out = path.name.startswith(ATTEMPT_PREFIX) and not (earlier / OUT_NAME).exists()
                patiently(path.replace, earlier / (OUT_NAME if is_out else path.name))

    def reopen(self) -> bool:
        """Take back the end of a command's run, unless an earlier attempt had ended well too."""
        ended_well_before = any(self.folder.glob(f"earlier*/{SUCCESS_NAME}"))
        if ended_well_before or not (self.folder / SUCCESS_NAME).exists():
            return False
        append_events(self._log, read_events(self._log)[:1])
        return True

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
        if result.error is not None and not result.blameless:
            self._log_failure(result.error)
        self.run.take(result, self.job.training)

    def _log_failure(self, error: str) -> None:
        events = [event for event in read_events(self._log) if event["event"] != "end"]
        start = [] if events else [self.job.source.start_event(self.job)]
        last = (events or start)[-1]
        position = {total: last.get(total) or 0 for total in ("step", "compute", "seconds")}
        end = {"n": last["n"] + 1, "event": "end", **position, "outcome": "failed", "error": error}
        append_events(self._log, [*start, end])

    def _checkpoint_files(self) -> list[tuple[int, Path]]:
        named = ((p.stem.removeprefix("checkpoint-"), p) for p in self.folder.glob("check*.pt"))
        return sorted((int(count), path) for count, path in named if count.isdecimal())


def read_again(stores: Sequence[RunStore]) -> None:
    """Score runs anew where their source can, so that a misspelt metric costs no training.

    Nothing is changed if a finished run lacks the metric.
    """
    logs = [s.job.source.read_again(s.job, s.folder, s.reload().settled) for s in stores]
    for store, events in zip(stores, logs, strict=True):
        if events:
            store.save(Slice(events))
