"""What a worker does for the driver, on this machine or another. It never touches the disk."""

import threading
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from syllabi.study.config.job import Job
from syllabi.study.storage.slices import Slice
from syllabi.study.workers.machine import configure_torch, devices_for
from syllabi.study.workers.pool import WorkerLostError
from syllabi.study.workers.tracebacks import explain_exception

if TYPE_CHECKING:
    from syllabi.study.running.run import Run

_ABANDONED_AFTER_SECONDS = 600


@dataclass
class _Guest:
    run: "Run"
    last_used: float


_guests: dict[str, _Guest] = {}
# Runs that share a process share its global generators, so they take turns.
_turn = threading.Lock()


def begin(token: str, job: Job, device: str, place: int, checkpoint: bytes | None) -> Slice | None:
    """Hold a run under `token`; `place` picks among the GPUs. None means a damaged checkpoint."""
    from syllabi.study.running.run import Run
    from syllabi.study.storage import checkpoints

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
