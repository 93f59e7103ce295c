"""What can go wrong with environments in other processes: a death, or a private curriculum."""

import multiprocessing
import multiprocessing.connection
import os
import signal
import warnings
from collections.abc import Callable
from typing import Any

import psutil

PIPE_ERRORS = EOFError, ConnectionError

_VECTORS = "stable_baselines3.common.vec_env", "gymnasium.vector"
_SECONDS_TO_EXIT = 10


def explain_death(vector: Any, doing: Callable[[int], str], error: Exception) -> Exception:
    """What to raise for a broken pipe. If a process has died, the rest are ended too.

    Their pipes are out of step by then, so the vector could only hang if it were used or closed.
    `doing(lane)` says what an environment was playing.
    """
    processes = getattr(vector, "processes", [])
    sentinels = [process.sentinel for process in processes]
    ended = multiprocessing.connection.wait(sentinels, _SECONDS_TO_EXIT) if processes else []
    if not ended:
        return error
    lane = sentinels.index(ended[0])
    processes[lane].join(_SECONDS_TO_EXIT)
    code = processes[lane].exitcode or 0
    for process in processes:
        process.kill()
        process.join()
    vector.closed = True
    how = f"signal {-code}, {signal.strsignal(-code)}" if code < 0 else f"exit code {code}"
    return RuntimeError(
        f"The process of environment {lane} died ({how}) while {doing(lane)}. The vector is now "
        "closed. Look for a crash or a lack of memory there, and resume from a checkpoint."
    )


def warn_of_copy(chooser: object) -> None:
    """Say so if this process has its own copy of a curriculum that was meant to be shared."""
    target = getattr(multiprocessing.current_process(), "_target", None)
    in_vector = getattr(target, "__module__", "").startswith(_VECTORS)
    maker = getattr(chooser, "process", os.getpid())
    # One that was unpickled after its maker had ended is the only one left.
    if in_vector or (maker != os.getpid() and psutil.pid_exists(maker)):
        warnings.warn(
            "This process has a private copy of the curriculum. Its feedback reaches no other "
            "copy, and copies with one seed make the same draws. In each worker use ApplyTask "
            "alone, and wrap the whole vector in CurriculumVectorEnv, or for Stable-Baselines3 in "
            "syllabi.adapters.sb3.CurriculumVecEnv.",
            stacklevel=3,
        )
