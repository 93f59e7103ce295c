"""What a worker does for the driver, on this machine or another. It holds one run at a time."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from syllabi.core.errors import InputError
from syllabi.study.config.job import CommandJob, Job
from syllabi.study.storage.slices import Slice
from syllabi.study.workers.machine import configure_torch, devices_for, release_freed_memory
from syllabi.study.workers.pool import WorkerLostError
from syllabi.study.workers.tracebacks import explain_exception

_run: Any = None


def begin(job: Job, device: str, place: int, checkpoint: bytes | None) -> Slice | None:
    """Take on a Student's run; `place` picks among the GPUs. None means a damaged checkpoint."""
    global _run
    from syllabi.study.running.run import Run
    from syllabi.study.storage import checkpoints

    try:
        state = checkpoints.from_bytes(checkpoint) if checkpoint else {}
    except Exception:
        return None
    try:
        devices = devices_for(device)
        device = devices[place % len(devices)]
        configure_torch(job.training.threads, device)
        _run = Run(job, device)
        if checkpoint:
            _run.restore(state)
    except BaseException as error:
        return Slice(error=explain_exception(error))
    return Slice(step=_run.journal.step, compute=_run.journal.compute)


def begin_command(
    job: CommandJob, device: str, place: int, folder: Path, scratch: str | None
) -> Slice:
    """Start a command's run."""
    global _run
    from syllabi.study.running.command_run import CommandRun

    try:
        _run = CommandRun(job, folder, Path(scratch) if scratch else None, device, place)
    except (InputError, OSError) as error:
        return Slice(error=f"The command did not start. {error}")
    return Slice([job.start_event()])


def advance(seconds: float, save: bool) -> Slice:
    """Let the run work for about `seconds`."""
    return _attempt(lambda: _run.advance(seconds, save))


def pause() -> Slice:
    """Have the run stop, and keep what it can."""
    return _attempt(lambda: _run.pause())


def _attempt(work: Callable[[], Slice]) -> Slice:
    global _run
    if _run is None:
        raise WorkerLostError("the worker was restarted")
    try:
        result = work()
    except BaseException as error:
        result = _run.remains()
        result.error = explain_exception(error)
    if result.ended:
        _run = None
    if result.ended or result.checkpoint:
        release_freed_memory()
    return result
