"""What a worker does for the driver, on this machine or another. It holds one run at a time."""

from collections.abc import Callable
from pathlib import Path

from syllabi.study.sources.code_files import EditedError
from syllabi.study.sources.source import Job, Runner
from syllabi.study.storage.slices import Slice
from syllabi.study.workers.machine import release_freed_memory
from syllabi.study.workers.pool import WorkerLostError
from syllabi.study.workers.probe import Seat
from syllabi.study.workers.tracebacks import explain_exception

_run: Runner | None = None


def begin(job: Job, folder: Path, checkpoint: bytes | None, seat: Seat) -> Slice | None:
    """Take on a run. None means that the checkpoint cannot be used."""
    global _run
    try:
        _run = job.source.begin(job, folder, checkpoint, seat)
    except BaseException as error:
        return Slice(error=explain_exception(error), blameless=isinstance(error, EditedError))
    return _run.remains() if _run else None


def carry_on(work: Callable[[Runner], Slice]) -> Slice:
    """Have the run do some `work`. An exception in it ends the run."""
    global _run
    if _run is None:
        raise WorkerLostError("the worker was restarted")
    try:
        result = work(_run)
    except (KeyboardInterrupt, WorkerLostError) as stop:
        _run = None
        raise WorkerLostError(str(stop) or "it was interrupted") from None
    except BaseException as error:
        result = _run.remains()
        result.error = explain_exception(error)
    if result.ended:
        _run = None
    if result.ended or result.checkpoint:
        release_freed_memory()
    return result
