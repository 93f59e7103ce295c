"""One run of a command: start it, follow what it logs, and see that nothing outlives it."""

import contextlib
import math
import os
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from syllabi.core.errors import InputError
from syllabi.curves.readers.reading import read_one_run
from syllabi.runlog.log import Event
from syllabi.study.config.job import CommandJob
from syllabi.study.running.run_store import RunStore
from syllabi.study.storage.fingerprint import hashed
from syllabi.study.storage.slices import OUT_NAME, OUTPUT_NAME, SUCCESS_NAME, Slice
from syllabi.study.workers.machine import visible_gpus
from syllabi.study.workers.processes import end_descendants

_SECONDS_TO_END = 5
_SHARE_FOR_READING = 0.03  # of the time, spent on logs that are still being written
_PARCEL_BYTES = 16 * 2**20
_TAIL_BYTES, _TAIL_LINES = 4_000, 20


class CommandRun:
    """It works in the run's own `folder`, or else under `scratch`, and then sends its files."""

    def __init__(
        self, job: CommandJob, folder: Path, scratch: Path | None, device: str, place: int
    ) -> None:
        self._job = job
        self._sends_files = scratch is not None
        self._folder = scratch / "run" if scratch else folder
        if scratch:
            shutil.rmtree(self._folder, ignore_errors=True)
        (self._folder / OUT_NAME).mkdir(parents=True)
        self._line = job.source.line(job.label, job.seed, self._folder / OUT_NAME)
        # A script that ends with `kill 0` means its own children, not this worker.
        signal.signal(signal.SIGTERM, lambda *_: None)
        with (self._folder / OUTPUT_NAME).open("wb") as output:
            self._process = subprocess.Popen(
                self._line,
                cwd=job.source.working_folder(scratch),
                env={"PYTHONUNBUFFERED": "1", **os.environ, **visible_gpus(device, place)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        self._began = self._next_look = time.monotonic()
        self._logged = [job.start_event()]
        self._sizes: dict[Path, int] = {}
        self._sent: dict[Path, int] = {}
        self._ending: Iterator[Slice] | None = None

    def advance(self, seconds: float, save: bool) -> Slice:
        """Wait for about `seconds`, and tell what is new. A command has no checkpoints of ours."""
        if self._ending is None:
            try:
                self._ending = self._end(self._process.wait(seconds))
            except subprocess.TimeoutExpired:
                return self._look()
        return next(self._ending)

    def pause(self) -> Slice:
        """End the command, unless it has just succeeded. It will start again from nothing."""
        if self._process.poll() == 0:
            return self.advance(0, save=False)
        end_descendants(_SECONDS_TO_END)
        return self._slice(self._logged, appended=self._parcel([self._folder / OUTPUT_NAME]))

    def remains(self) -> Slice:
        """What there is to store after an exception."""
        return self._slice(self._logged, {})

    def _look(self) -> Slice:
        began, sizes, events = time.monotonic(), self._sizes, self._logged
        if began >= self._next_look:
            # A file that is being written may be gone, or make no sense, for a moment.
            with contextlib.suppress(Exception):
                self._sizes = {path: path.stat().st_size for path in self._files()}
                if self._sizes != sizes:
                    events = read_log(self._job, self._folder, began - self._began)[:-1]
            self._next_look = began + (time.monotonic() - began) / _SHARE_FOR_READING
        result = self._slice(events, self._parcel([self._folder / OUTPUT_NAME]))
        result.silent = self._sizes == sizes
        return result

    def _end(self, status: int) -> Iterator[Slice]:
        seconds = time.monotonic() - self._began
        end_descendants(_SECONDS_TO_END)
        files = self._files()
        while parcel := self._parcel(files):
            yield self._slice(self._logged, appended=parcel)
        if status:
            yield self._failure(f"ended with status {status}.", {})
        success = {SUCCESS_NAME: f"{_identity(self._job)} {seconds}".encode()}
        try:
            yield self._slice(read_log(self._job, self._folder, seconds), appended=success)
        except InputError as error:
            yield self._failure(f"ended well, but its log cannot be used. {error}", success)

    def _failure(self, what: str, appended: dict[str, bytes]) -> Slice:
        with (self._folder / OUTPUT_NAME).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            lines = file.read().decode(errors="replace").splitlines()[-_TAIL_LINES:]
        tail = "\n".join(lines).strip() or "(It printed nothing.)"
        result = self._slice(self._logged, appended=appended)
        result.error = f"$ {shlex.join(self._line)}\n{tail}\nThe command {what}"
        return result

    def _slice(self, events: list[Event], appended: dict[str, bytes]) -> Slice:
        """Bring the run's log up to `events`. A line replaces those from its number on."""
        pairs = enumerate(zip(events, self._logged, strict=False))
        same = next((n for n, (new, old) in pairs if new != old), len(self._logged))
        self._logged = events
        return Slice(events[same:], events[-1].get("step", 0), appended=appended)

    def _files(self) -> list[Path]:
        found = (self._folder / OUT_NAME).rglob("*")
        return [self._folder / OUTPUT_NAME, *filter(Path.is_file, found)]

    def _parcel(self, files: list[Path]) -> dict[str, bytes]:
        """The next bytes of `files` that the driver lacks."""
        parcel, room = {}, _PARCEL_BYTES
        for path in files if self._sends_files else ():
            if room and self._sent.get(path, -1) < path.stat().st_size:
                with path.open("rb") as file:
                    file.seek(self._sent.get(path, 0))
                    parcel[path.relative_to(self._folder).as_posix()] = content = file.read(room)
                    self._sent[path] = file.tell()
                room -= len(content)
        return parcel


def read_log(job: CommandJob, folder: Path, seconds: float) -> list[Event]:
    """The events of a run that took `seconds`, from what its command logged under `folder`."""
    run = read_one_run(folder / OUT_NAME, job.scoring.metric, job.label, job.seed)
    unknown = dict.fromkeys(("scores", "top_prob", "distance_from_uniform", "stage"))
    events = [job.start_event()]
    for row in zip(*(column.tolist() for column in run.columns.values()), strict=True):
        point = dict(zip(run.columns, map(_plain, row), strict=True))
        events.append({"event": "evaluation", **point, **unknown, "draws": [0], "explanation": ""})
    outcome = "diverged" if run.state == "diverged" else "finished"
    position = {key: events[-1].get(key) or 0 for key in ("step", "compute")}
    events.append({"event": "end", **position, "seconds": round(seconds, 4), "outcome": outcome})
    return [{"n": n, **event} for n, event in enumerate(events)]


def read_again(stores: Sequence[RunStore]) -> None:
    """Log anew each command that succeeded, if the metric has changed or could not be read.

    So a misspelt metric costs no training. Nothing is changed if a finished run lacks the metric.
    """
    logs = {}
    for store in stores:
        job, success = store.job, store.folder / SUCCESS_NAME
        if not (isinstance(job, CommandJob) and success.exists()):
            continue
        settled = store.progress().settled
        identity, _, seconds = success.read_text().partition(" ")
        if settled and store.events()[0]["scoring"]["metric"] == job.scoring.metric:
            continue
        try:
            if settled or identity == _identity(job):
                logs[store] = read_log(job, store.folder, float(seconds or 0))
        except InputError:
            if settled:
                raise
    for store, events in logs.items():
        store.save(Slice(events))


def _identity(job: CommandJob) -> str:
    line = job.source.line(job.label, job.seed, "")
    return hashed(repr((line, job.source.fingerprint)).encode())


def _plain(value: float) -> float | None:
    if not math.isfinite(value):
        return None
    return int(value) if value % 1 == 0 and abs(value) < 2**53 else value
