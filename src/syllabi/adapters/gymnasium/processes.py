"""What can go wrong with environments in other processes: a death, or a private curriculum."""

import inspect
import multiprocessing.connection
import os
import signal
import traceback
from collections.abc import Callable
from typing import Any

import psutil

from syllabi.core.chooser import Chooser
from syllabi.core.errors import InputError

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


def refuse_private_copy(chooser: Chooser) -> None:
    """Refuse a chooser that is one of several copies, where one was meant to be shared.

    Call it within a reset, so that any vector which is making that reset can be found.
    """
    # One that was unpickled after its maker had ended is the only one left.
    is_copy = chooser.process != os.getpid() and psutil.pid_exists(chooser.process)
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_globals.get("__name__", "").startswith(_VECTORS):
            is_copy |= frame.f_code.co_name.endswith("worker")
            is_copy |= any(
                env.get_wrapper_attr("curriculum") is not chooser
                for env in getattr(frame.f_locals.get("self"), "envs", ())
                if env.has_wrapper_attr("curriculum")
            )
    if is_copy:
        raise InputError(
            "This environment has a private copy of the curriculum, so its feedback would reach "
            "no other. Wrap each environment in ApplyTask alone, and the whole vector in "
            "CurriculumVectorEnv, or for Stable-Baselines3 in CurriculumVecEnv. For a run of its "
            "own in another process, build the curriculum there."
        )
