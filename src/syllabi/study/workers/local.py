"""Worker processes on this machine.

They are plain subprocesses, not `multiprocessing` ones, so a script needs no `__main__` guard and
a notebook's classes work. Each ends when its pipe closes, so none outlives its parent.

loky (3.7) would not make this shorter. Its workers and their children outlive a killed parent,
take the terminal's Ctrl-C before they can save, and are not missed while a forked child lives.
Mending those three is most of this file.
"""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import IO, Any

import cloudpickle

from syllabi.study.workers.pool import Result, WorkerLostError

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class LocalWorker:
    """A subprocess that is started again if it dies."""

    def __init__(self, place: int, threads: int) -> None:
        self.place = place
        self.gone = False
        self._environment = os.environ | dict.fromkeys(_THREAD_LIMITS, str(threads))
        self._changing = threading.Lock()
        self._process = self._start()

    def call(self, function: Callable[..., Result], *args: Any) -> Result:
        request = cloudpickle.dumps((function, args))
        process: Any = self._process
        try:
            _send(process.stdin, request)
            reply = _receive(process.stdout)
        except (EOFError, OSError, ValueError):
            with self._changing:
                self._stop()
                if not self.gone:
                    self._process = self._start()
            raise WorkerLostError(f"its process ended with status {process.returncode}") from None
        result, error = pickle.loads(reply)
        if error:
            raise error
        return result

    def close(self) -> None:
        """End the process for good."""
        with self._changing:
            self.gone = True
            self._stop()

    def _start(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self._environment,
            start_new_session=True,  # Ctrl-C is for the driver, which then asks for checkpoints
        )

    def _stop(self) -> None:
        if self._process.returncode is None:
            _kill_with_children(self._process.pid)
        with contextlib.suppress(OSError), self._process:
            pass  # leaving the block closes the pipes and waits


class LocalPool:
    """Starts workers as they are asked for."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._workers: list[LocalWorker] = []

    def workers(self, most: int) -> Sequence[LocalWorker]:
        while len(self._workers) < most:
            self._workers.append(LocalWorker(len(self._workers), self._threads))
        return self._workers[:most]

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


def serve() -> None:
    """A worker's life: answer the calls that come on standard input."""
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
    import torch  # noqa: F401  (the slow part of starting, done before it is waited for)

    while True:
        request = inbox.get()
        try:
            function, args = pickle.loads(request)
            reply = cloudpickle.dumps((function(*args), None))
        except Exception as error:
            reply = cloudpickle.dumps((None, error))
        try:
            _send(replies, reply)
        except OSError:
            _kill_with_children(os.getpid())


def _listen(requests: IO[bytes], inbox: queue.SimpleQueue[bytes]) -> None:
    try:
        while True:
            inbox.put(_receive(requests))
    finally:
        _kill_with_children(os.getpid())


def _kill_with_children(worker: int) -> None:
    # A worker leads its own process group, which has whatever its Student started.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if hasattr(os, "killpg"):
            os.killpg(worker, signal.SIGKILL)
        else:
            os.kill(worker, signal.SIGTERM)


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
