"""One run of a command: start it, follow what it logs, and see that nothing outlives it."""

import contextlib
import math
import os
import shlex
import shutil
import signal
import subprocess
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from syllabi.core.errors import InputError
from syllabi.core.scoring import SETTINGS
from syllabi.curves.readers.reading import read_one_run
from syllabi.curves.table import Run
from syllabi.runlog.files import patiently
from syllabi.runlog.log import Event
from syllabi.study.sources.source import Job
from syllabi.study.storage.slices import ATTEMPT_PREFIX, OUT_NAME, OUTPUT_NAME, SUCCESS_NAME, Slice
from syllabi.study.workers.machine import visible_gpus
from syllabi.study.workers.pool import WorkerLostError
from syllabi.study.workers.probe import Seat
from syllabi.study.workers.processes import end_descendants

_SECONDS_TO_END = 5
_SHARE_FOR_READING = 0.03  # of the time, spent on logs that are still being written
_PARCEL_BYTES = 16 * 2**20
_TAIL_BYTES, _TAIL_LINES = 4_000, 20
# Killed by SIGHUP, SIGINT, SIGKILL or SIGTERM, as Python or a shell tells it.
_STOPPED = {status for number in (1, 2, 9, 15) for status in (-number, 128 + number)}


class CommandRun:
    """It works in the run's own `folder`, or else under `scratch`, and then sends its files."""

    def __init__(self, job: Job, folder: Path, seat: Seat) -> None:
        self._job = job
        self._sends_files = seat.scratch is not None
        self._folder = Path(seat.scratch, "run") if seat.scratch else folder
        if seat.scratch:
            shutil.rmtree(self._folder, ignore_errors=True)
        home = job.source.working_folder(seat.scratch)
        # No other attempt is given this path, so one that has outlived its worker does no harm.
        self._out = self._folder / f"{ATTEMPT_PREFIX}{uuid.uuid4().hex[:8]}"
        self._out.mkdir(parents=True)
        self._line = job.source.line(job.name, self._out)
        # A scheduler signals every process of a job, and a script may answer with status 0.
        self._signals: list[int] = []
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda number, _: self._signals.append(number))
        with (self._folder / OUTPUT_NAME).open("wb") as output:
            self._process = subprocess.Popen(
                self._line,
                cwd=home,
                env={
                    "PYTHONUNBUFFERED": "1",
                    **os.environ,
                    **visible_gpus(seat.device, seat.place),
                },
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                process_group=0,  # so that its own `kill 0` does not look like a scheduler's
            )
        self._began = self._next_look = time.monotonic()
        self._logged: list[Event] = []
        self._sizes: dict[Path, int] = {}
        self._sent: dict[Path, int] = {}
        self._ending: Iterator[Slice] | None = None

    def advance(self, seconds: float, save: bool) -> Slice:
        """Wait for about `seconds`, and tell what is new. A command has no checkpoints of ours."""
        if self._ending is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._ending = self._end(self._process.wait(seconds))
        result = next(self._ending) if self._ending else self._look()
        if self._signals:
            end_descendants(_SECONDS_TO_END)
            raise WorkerLostError("a signal stopped the command")
        return result

    def pause(self) -> Slice:
        """End the command. It will start again from nothing."""
        end_descendants(_SECONDS_TO_END)
        return self._slice(self._logged, appended=self._parcel([self._folder / OUTPUT_NAME]))

    def remains(self) -> Slice:
        """Its log so far."""
        return self._slice(self._logged or [self._job.source.start_event(self._job)], {})

    def _look(self) -> Slice:
        began, sizes, events = time.monotonic(), self._sizes, self._logged
        if began >= self._next_look:
            # A file that is being written may be gone, or make no sense, for a moment.
            with contextlib.suppress(Exception):
                self._sizes = {path: path.stat().st_size for path in self._files()}
                if self._sizes != sizes:
                    events = read_log(self._job, self._out, began - self._began)[:-1]
            self._next_look = began + (time.monotonic() - began) / _SHARE_FOR_READING
        result = self._slice(events, self._parcel([self._folder / OUTPUT_NAME]))
        result.silent = self._sizes == sizes
        return result

    def _end(self, status: int) -> Iterator[Slice]:
        seconds = time.monotonic() - self._began
        end_descendants(_SECONDS_TO_END)
        if status in _STOPPED:
            raise WorkerLostError(f"the command was killed, with status {status}")
        self._out.mkdir(exist_ok=True)
        patiently(self._out.replace, self._folder / OUT_NAME)
        self._out = self._folder / OUT_NAME
        files = self._files()
        while parcel := self._parcel(files):
            yield self._slice(self._logged, appended=parcel)
        if status:
            yield self._failure(f"ended with status {status}.", {})
        success = {SUCCESS_NAME: f"{self._job.source.identity(self._job.name)} {seconds}".encode()}
        try:
            yield self._slice(read_log(self._job, self._out, seconds), appended=success)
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
        found = self._out.rglob("*")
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


def read_log(job: Job, out: Path, seconds: float) -> list[Event]:
    """The events of a run that took `seconds`, from what its command logged in `out`."""
    run = read_one_run(out, job.scoring.metric, job.name.label, job.name.seed)
    points, diverged = _points(run), run.state == "diverged"
    if job.tune_on and (metric := job.tune_on.metric) != job.scoring.metric:
        run = read_one_run(out, metric, job.name.label, job.name.seed)
        diverged |= job.name.trial and run.state == "diverged"
        for step, point in _points(run).items():
            scores = {setting: point.pop(setting) for setting in SETTINGS}
            points.setdefault(step, point | dict.fromkeys(SETTINGS))["others"] = {metric: scores}
    unknown = dict.fromkeys(("scores", "top_prob", "distance_from_uniform", "stage"))
    events = [job.source.start_event(job)]
    for _, point in sorted(points.items()):
        events.append({"event": "evaluation", **point, **unknown, "draws": [0], "explanation": ""})
    outcome = "diverged" if diverged else "finished"
    position = {key: events[-1].get(key) or 0 for key in ("step", "compute")}
    events.append({"event": "end", **position, "seconds": round(seconds, 4), "outcome": outcome})
    return [{"n": n, **event} for n, event in enumerate(events)]


def _points(run: Run) -> dict[Any, dict[str, Any]]:
    rows = zip(*(column.tolist() for column in run.columns.values()), strict=True)
    points = (dict(zip(run.columns, map(_plain, row), strict=True)) for row in rows)
    return {point["step"]: point for point in points}


def _plain(value: float) -> float | None:
    if not math.isfinite(value):
        return None
    return int(value) if value % 1 == 0 and abs(value) < 2**53 else value
