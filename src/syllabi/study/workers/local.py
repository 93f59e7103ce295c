"""Worker processes on this machine.

They are plain subprocesses, not `multiprocessing` ones, so a script needs no `__main__` guard and
a notebook's classes work. Each ends when its pipe closes, so none outlives its parent.

loky (3.7) would not make this shorter. Its workers and their children outlive a killed parent,
take the terminal's Ctrl-C before they can save, and are not missed while a forked child lives.
Mending those three is most of this file.
"""

import contextlib
import importlib
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import IO, Any, NamedTuple

import cloudpickle

from syllabi.study.workers.pool import Result, WorkerLostError
from syllabi.study.workers.processes import adopt_orphans, kill_with_descendants, own_group

_START = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(sys.argv[1])"
_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class Setup(NamedTuple):
    """How a worker starts. `preload` names a slow import, to make before it is waited for."""

    threads: int
    preload: str


class LocalWorker:
    """A subprocess that is started again if it dies."""

    scratch: str | None = None

    def __init__(self, place: int, setup: Setup) -> None:
        self.place = place
        self.gone = False
        self._setup = setup
        self._changing = threading.RLock()
        self._process = self._start()

    def call(self, function: Callable[..., Result], *args: Any) -> Result:
        return unpack(self.exchange(cloudpickle.dumps((function, args))))

    def exchange(self, request: bytes) -> bytes:
        """Send a pickled call, and wait for the reply that `unpack` reads."""
        with self._changing:
            if self._process.returncode is not None and not self.gone:
                self._process = self._start()
            process: Any = self._process
        try:
            _send(process.stdin, request)
            return _receive(process.stdout)
        except (EOFError, OSError, ValueError):
            self.renew()
            return failure(WorkerLostError(f"its process ended with status {process.returncode}"))

    def renew(self) -> None:
        with self._changing:
            if self._process.returncode is None:
                kill_with_descendants(self._process.pid)
            with contextlib.suppress(OSError), self._process:
                pass  # leaving the block closes the pipes and waits

    def close(self) -> None:
        """End the process for good."""
        with self._changing:
            self.gone = True
            self.renew()

    def _start(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-c", _START, self._setup.preload, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | dict.fromkeys(_THREAD_LIMITS, str(self._setup.threads)),
            **own_group(),
        )


class LocalPool:
    """Starts workers as they are asked for."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._workers: list[LocalWorker] = []

    def workers(self, most: int) -> Sequence[LocalWorker]:
        while len(self._workers) < most:
            self._workers.append(LocalWorker(len(self._workers), self._setup))
        return self._workers[:most]

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


def failure(error: Exception) -> bytes:
    """The reply that raises `error`."""
    return cloudpickle.dumps((None, error))


def unpack(reply: bytes) -> Any:
    """The result in a reply. An exception in it is raised."""
    result, error = pickle.loads(reply)
    if error:
        raise error
    return result


def serve(preload: str) -> None:
    """A worker's life: answer the calls that come on standard input."""
    adopt_orphans()
    # Move the pipes aside, so that a Student may print and read without breaking them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    if hasattr(os, "register_at_fork"):
        # A Student's child that kept the pipes open would hide this worker's death.
        for pipe in (requests, replies):
            os.register_at_fork(after_in_child=partial(os.dup2, nowhere, pipe.fileno(), False))
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
    try:
        importlib.import_module(preload)
        while True:
            _send(replies, _answer(inbox.get()))
    except BrokenPipeError:
        kill_with_descendants(os.getpid())


def _answer(request: bytes) -> bytes:
    try:
        function, args = pickle.loads(request)
        return cloudpickle.dumps((function(*args), None))
    except Exception as error:
        return failure(error)


def _listen(requests: IO[bytes], inbox: queue.SimpleQueue[bytes]) -> None:
    try:
        while True:
            inbox.put(_receive(requests))
    finally:
        kill_with_descendants(os.getpid())


def _send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(8))
    pipe.write(message)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes:
    header = pipe.read(8)
    message = pipe.read(int.from_bytes(header))
    if len(header) < 8 or len(message) < int.from_bytes(header):
        raise EOFError
    return message
