"""Questions that the driver puts to a worker, so that no Student is built in its own process."""

import math
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from syllabi.core.errors import InputError
from syllabi.study.workers.pool import Result, Worker, WorkerLostError

_SLOW_SECONDS = 30


class Seat(NamedTuple):
    """Where a call runs: the study's choice of device, and the worker's `place` and `scratch`."""

    device: str
    place: int = 0
    scratch: str | None = None


class Probe:
    """`find` gives a worker. Its silence is remarked on, and limited as a run's is."""

    def __init__(self, find: Callable[[], Worker], device: str, max_silence: float | None) -> None:
        self.device = device
        self._find = find
        self._limit = max_silence

    def ask(self, function: Callable[..., Result], *args: Any, again: bool = True) -> Result:
        """`function(*args, seat)`, on a worker."""
        worker, limit = self._find(), self._limit
        notice = f"The study is still being checked on a worker, after {_SLOW_SECONDS} s."
        timers = [threading.Timer(_SLOW_SECONDS, print, [notice], {"file": sys.stderr})]
        timers += [threading.Timer(limit, worker.renew)] if limit else []
        began = math.inf
        try:
            worker.call(int)  # so that its start is not timed
            began = time.monotonic()
            for timer in timers:
                timer.start()
            return worker.call(function, *args, Seat(self.device, 0, worker.scratch))
        except WorkerLostError as loss:
            if limit and time.monotonic() - began >= limit:
                raise InputError(
                    f"Building the Student and trying one step took over {limit:g} seconds. "
                    "Does it hang? If it is only slow, raise --max-silence."
                ) from None
            if not (again and worker.gone):
                raise InputError(
                    f"A worker died while the study was being checked: {loss}. "
                    "Is there memory enough for one Student?"
                ) from None
        finally:
            for timer in timers:
                timer.cancel()
        return self.ask(function, *args, again=False)  # a cluster's workers come and go

    def renew(self) -> None:
        """Replace the worker's process, which a question may have spoilt."""
        self._find().renew()
