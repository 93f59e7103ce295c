"""Workers on a Dask cluster, behind the same calls as local ones.

A Dask worker makes no run itself: it starts a local worker, and passes calls on to it. So a run
may have children, which Dask's daemons may not, and its process can be ended without harm to the
cluster. That process lasts while the driver holds its lease, a future that Dask lets go of when
the driver disconnects for any reason.
"""

import math
import shutil
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from typing import Any

import cloudpickle

from syllabi.core.errors import InputError
from syllabi.study.workers.local import LocalWorker, Setup, failure, unpack
from syllabi.study.workers.pool import Result, WorkerLostError

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 20

_leased: dict[str, LocalWorker] = {}  # filled on a Dask worker, by the lease's key


class ClusterWorker:
    """One Dask worker. Calls are pinned to it, because its subprocess holds a run in memory."""

    def __init__(self, pool: "ClusterPool", address: str, place: int) -> None:
        self.place = place
        self._pool = pool
        self._address = address
        self._lease: Any = None
        self._changing = threading.Lock()

    @property
    def gone(self) -> bool:
        return self._address not in self._pool.addresses()

    @property
    def scratch(self) -> str:
        return self._hold()[1]

    def call(self, function: Callable[..., Result], *args: Any) -> Result:
        lease, _ = self._hold()
        # As bytes, or Dask would search the arguments for tasks and rebuild their containers.
        future = self._submit(_pass_on, lease.key.encode(), cloudpickle.dumps((function, args)))
        try:
            return unpack(self._wait(future, lease))
        except WorkerLostError:
            self.renew()
            raise
        finally:
            future.release()

    def renew(self) -> None:
        with self._changing:
            lease, self._lease = self._lease, None
        if lease is not None:
            lease.release()

    def _hold(self) -> tuple[Any, str]:
        with self._changing:
            if self._lease is None:
                key = f"syllabi-{uuid.uuid4().hex}"
                self._lease = self._submit(_lease_out, key.encode(), self._pool.setup, key=key)
                self._scratch: str | None = None
            lease = self._lease
        self._scratch = self._scratch or self._wait(lease, lease)
        return lease, self._scratch

    def _submit(self, function: Any, *args: Any, **options: Any) -> Any:
        client = self._pool.client
        return client.submit(function, *args, workers=[self._address], pure=False, **options)

    def _wait(self, future: Any, lease: Any) -> Any:
        from distributed import KilledWorker

        # Dask's own timeout cancels the transfer of a result. On a busy machine it would then never
        # arrive, and the client may be left cancelling every later one.
        fetched: Future[Any] = Future()
        threading.Thread(target=_fetch, args=(future, fetched), daemon=True).start()
        try:
            while self._lease is lease and not self.gone:
                try:
                    return fetched.result(timeout=_POLL_SECONDS)
                except TimeoutError:
                    pass
        except (CancelledError, KilledWorker, OSError):
            pass
        self.renew()
        raise WorkerLostError(f"the Dask worker at {self._address} was lost, or stayed paused")


class ClusterPool:
    """The workers of a scheduler, given by its address or by a Client, which is left open."""

    def __init__(self, scheduler: Any, setup: Setup) -> None:
        self._owns_client = isinstance(scheduler, str)
        self.client = _connect(scheduler) if self._owns_client else scheduler
        if not hasattr(self.client, "submit"):
            raise InputError(f"scheduler must be an address or a Dask Client; got {scheduler!r}.")
        self.setup = setup
        self._closed = False
        self._workers: dict[str, ClusterWorker] = {}
        self._paused_since: dict[str, float] = {}  # for every worker; infinite while it runs
        self._asked = -math.inf

    def addresses(self) -> list[str]:
        """The workers that take work. Raises `ConnectionError` if the scheduler is gone."""
        if self._closed:
            return []
        now, before = time.monotonic(), self._paused_since
        if now - self._asked > _POLL_SECONDS:
            self._paused_since = {
                address: math.inf if status == "running" else min(now, before.get(address, now))
                for address, status in self._statuses().items()
            }
            self._asked = now
        return sorted(a for a, t in self._paused_since.items() if now - t < _LONGEST_PAUSE_SECONDS)

    def workers(self, most: int) -> Sequence[ClusterWorker]:
        from distributed.comm.addressing import get_address_host

        present = self.addresses()
        if self._paused_since and not present and not self._closed:
            raise ConnectionError(
                f"every Dask worker has been paused for {_LONGEST_PAUSE_SECONDS} seconds, as Dask "
                "does near a worker's memory limit. Restart them with a higher --memory-limit"
            )
        for address in self._workers.keys() - set(present):
            self._workers.pop(address).renew()
        for address in present:
            running = self._paused_since.get(address) == math.inf
            if running and address not in self._workers and len(self._workers) < most:
                host = get_address_host(address)
                taken = {w.place for a, w in self._workers.items() if get_address_host(a) == host}
                place = min(set(range(len(taken) + 1)) - taken)
                self._workers[address] = ClusterWorker(self, address, place)
        return list(self._workers.values())[:most]

    def close(self) -> None:
        self._closed = True
        for worker in self._workers.values():
            worker.renew()
        if self._owns_client:
            self.client.close()

    def _statuses(self) -> dict[str, str]:
        try:
            if self.client.status == "running":
                workers = self.client.sync(self.client.scheduler.identity)["workers"]
                return {address: worker["status"] for address, worker in workers.items()}
        except (AttributeError, CancelledError, OSError):
            pass
        raise ConnectionError("the connection to the Dask scheduler was lost")


def _fetch(future: Any, fetched: Future[Any]) -> None:
    """It ends, at the latest, when the future is released."""
    try:
        fetched.set_result(future.result())
    except BaseException as error:
        fetched.set_exception(error)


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


def _lease_out(name: bytes, setup: Setup) -> str:
    """Runs on a Dask worker, as the task called `name`. Gives the subprocess's scratch folder."""
    from distributed import get_worker

    key, host = name.decode(), get_worker()
    scratch = tempfile.mkdtemp(prefix="syllabi-", dir=host.local_directory)
    _leased[key] = LocalWorker(0, setup)

    def end_with_the_lease() -> None:
        while key in host.state.tasks:
            time.sleep(0.1)
        _leased.pop(key).close()
        shutil.rmtree(scratch, ignore_errors=True)

    threading.Thread(target=end_with_the_lease, daemon=True).start()
    return scratch


def _pass_on(name: bytes, request: bytes) -> bytes:
    worker = _leased.get(name.decode())
    return worker.exchange(request) if worker else failure(WorkerLostError("it was restarted"))
