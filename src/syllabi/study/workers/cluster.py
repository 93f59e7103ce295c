"""Workers on a Dask cluster, behind the same calls as local ones."""

import pickle
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any

import cloudpickle

from syllabi.core.errors import InputError
from syllabi.study.workers.pool import Result, WorkerLostError

_CONNECT_SECONDS = 10
_POLL_SECONDS = 1


class ClusterWorker:
    """One Dask worker process. Calls are pinned to it, because it holds a run in memory."""

    def __init__(self, pool: "ClusterPool", address: str, place: int) -> None:
        self.place = place
        self._pool = pool
        self._address = address

    @property
    def gone(self) -> bool:
        return self._address not in self._pool.addresses()

    def call(self, function: Callable[..., Result], *args: Any) -> Result:
        from distributed import KilledWorker

        # As bytes, or Dask would search the arguments for tasks and rebuild their containers.
        request = cloudpickle.dumps((function, args))
        future = self._pool.client.submit(_answer, request, workers=[self._address], pure=False)
        try:
            while not self._pool.closed.is_set():
                try:
                    return future.result(timeout=_POLL_SECONDS)
                except TimeoutError:
                    if self.gone:
                        break
        except (CancelledError, KilledWorker, OSError):
            pass
        finally:
            future.release()
        raise WorkerLostError(f"the worker at {self._address} was lost")


class ClusterPool:
    """The workers of a scheduler, given by its address or by a Client, which is left open."""

    def __init__(self, scheduler: Any) -> None:
        self._owns_client = isinstance(scheduler, str)
        self.client = _connect(scheduler) if self._owns_client else scheduler
        if not hasattr(self.client, "submit"):
            raise InputError(f"scheduler must be an address or a Dask Client; got {scheduler!r}.")
        self.closed = threading.Event()
        self._workers: dict[str, ClusterWorker] = {}

    def addresses(self) -> list[str]:
        """The workers that the scheduler knows now. Raises `ConnectionError` if it is gone."""
        if self.closed.is_set():
            return []
        try:
            if self.client.status == "running":
                return sorted(self.client.nthreads())
        except (AttributeError, CancelledError, OSError):
            pass
        raise ConnectionError("the connection to the Dask scheduler was lost")

    def workers(self, most: int) -> Sequence[ClusterWorker]:
        from distributed.comm.addressing import get_address_host

        present = self.addresses()
        self._workers = {key: worker for key, worker in self._workers.items() if key in present}
        for address in present:
            if address not in self._workers and len(self._workers) < most:
                host = get_address_host(address)
                taken = {w.place for a, w in self._workers.items() if get_address_host(a) == host}
                place = min(set(range(len(taken) + 1)) - taken)
                self._workers[address] = ClusterWorker(self, address, place)
        return list(self._workers.values())[:most]

    def close(self) -> None:
        self.closed.set()
        if self._owns_client:
            self.client.close()


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A scheduler needs Dask. Install syllabi's `dask` extra.") from None
    if not address.strip():
        raise InputError("The scheduler's address is empty. Give one such as tcp://HOST:8786.")
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}: {error}. "
            "Start one with `dask scheduler`, and give the address that it prints."
        ) from None


def _answer(request: bytes) -> Any:
    function, args = pickle.loads(request)
    return function(*args)
