"""What a worker does for the driver, on this machine or another. It never touches the disk."""

import threading
import time
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from syllabi.study.job import Job, Slice, WorkerLostError
from syllabi.study.machine import configure_torch, devices_for

if TYPE_CHECKING:
    from syllabi.study.run import Run

_ABANDONED_AFTER_SECONDS = 600
_PACKAGE = str(Path(__file__).parents[1])


@dataclass
class _Guest:
    run: "Run"
    last_used: float


_guests: dict[str, _Guest] = {}
# Runs that share a process share its global generators, so they take turns.
_turn = threading.Lock()


def begin(token: str, job: Job, device: str, place: int, checkpoint: bytes | None) -> Slice | None:
    """Hold a run under `token`; `place` picks among the GPUs. None means a damaged checkpoint."""
    from syllabi.study import checkpoints
    from syllabi.study.run import Run

    try:
        state = checkpoints.from_bytes(checkpoint) if checkpoint else {}
    except Exception:
        return None
    with _turn:
        for stale, guest in list(_guests.items()):
            if time.monotonic() - guest.last_used > _ABANDONED_AFTER_SECONDS:
                del _guests[stale]
        try:
            devices = devices_for(device)
            device = devices[place % len(devices)]
            configure_torch(job.training.threads, device)
            run = Run(job, device)
            if checkpoint:
                run.restore(state)
        except (Exception, SystemExit) as error:
            return Slice(error=explain_exception(error))
        _guests[token] = _Guest(run, time.monotonic())
        return Slice(step=run.journal.step, compute=run.journal.compute)


def advance(token: str, seconds: float, save: bool) -> Slice:
    """Let the run work for about `seconds`."""
    with _turn:
        if token not in _guests:
            raise WorkerLostError("the worker was restarted")
        run = _guests.pop(token).run
        try:
            configure_torch(run.job.training.threads, run.device)
            result = run.advance(seconds, save)
        except (Exception, SystemExit) as error:
            journal = run.journal
            return Slice(
                journal.take(), journal.step, journal.compute, error=explain_exception(error)
            )
        if not result.ended:
            _guests[token] = _Guest(run, time.monotonic())
        return result


def explain_exception(error: BaseException) -> str:
    """The traceback from the user's first frame on, or all of it if the fault is ours."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames or error.__traceback__))
