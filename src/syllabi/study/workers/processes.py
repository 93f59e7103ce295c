"""Keeps hold of all that a worker starts, so that none of it outlives the worker."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import psutil

_PR_SET_CHILD_SUBREAPER = 36


def own_group() -> dict[str, Any]:
    """Arguments for `Popen`. Ctrl-C is for the driver alone, which then asks for checkpoints."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}


def adopt_orphans() -> None:
    """Stay the ancestor of a process that detaches itself, where the system allows it."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_descendants(patience: float) -> None:
    """Ask this process's descendants to end, and kill those that have not in `patience` seconds."""
    for end in (psutil.Process.terminate, psutil.Process.kill):
        descendants = _descendants(os.getpid())
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                end(process)
        psutil.wait_procs(descendants, patience)


def kill_with_descendants(leader: int) -> None:
    """Kill a process that was started with `own_group`, or what is left of it."""
    # Some leave the group, as torchrun's ranks do. Others have no ancestor once the leader dies.
    for process in {*_descendants(leader), *_in_session(leader)}:
        with contextlib.suppress(psutil.Error):
            process.kill()
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            os.kill(leader, signal.SIGTERM)
        else:
            os.killpg(leader, signal.SIGKILL)


def _in_session(leader: int) -> Iterator[psutil.Process]:
    for process in psutil.process_iter() if sys.platform != "win32" else ():
        with contextlib.suppress(OSError):
            if process.pid != leader and process.pid and os.getsid(process.pid) == leader:
                yield process


def _descendants(pid: int) -> list[psutil.Process]:
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []
