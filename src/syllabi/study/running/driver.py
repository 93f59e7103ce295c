"""Deals runs to workers, stores what they send back, and picks up after those that die."""

import collections
import contextlib
import itertools
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

from syllabi.study.config.job import Job
from syllabi.study.running import remote
from syllabi.study.running.progress import (
    STATUS_EVERY_SECONDS,
    STATUS_NAME,
    RunProgress,
    publish_status,
)
from syllabi.study.running.run_store import RunStore
from syllabi.study.storage.slices import Slice
from syllabi.study.workers.pool import Pool, Worker, WorkerLostError

Watcher = Callable[[Sequence[RunProgress]], None]

_SLICE_SECONDS = 1.0
_TICK_SECONDS = 0.2
_SECONDS_TO_SAVE = 20
_MOST_LOSSES_IN_A_ROW = 3
_PACE_MEMORY = 0.8


class Driver:
    """One thread per worker takes runs from a queue, a slice of time at a call.

    Workers send back events and checkpoints, and the driver alone writes them. So no disk is
    shared, and a local study and one on a cluster differ only in the pool.
    """

    def __init__(self, folder: Path, jobs: Sequence[Job], device: str, save_every: float) -> None:
        self._folder = folder
        self._device = device
        self._save_every = save_every
        self._stores = [RunStore(folder, job) for job in jobs]
        self.runs = [store.progress() for store in self._stores]
        self.queue = collections.deque(i for i, run in enumerate(self.runs) if not run.settled)
        for index in self.queue:
            if self.runs[index].state == "failed":
                self.runs[index].state, self.runs[index].error = "paused", None
        self._losses: collections.Counter[int] = collections.Counter()
        self._threads: dict[Worker, threading.Thread] = {}
        self._stopping = threading.Event()
        self._fault: Exception | None = None

    def drive(self, pool: Pool, most_workers: int, watch: Watcher) -> None:
        """Work until the queue is empty. On any exception, first save the runs under way."""
        published = 0.0
        try:
            # In this order, because a thread may put its run back just before it ends.
            while (self._at_work() or self.queue) and not self._fault:
                self._employ(pool.workers(most_workers))
                watch(self.runs)
                if time.monotonic() - published > STATUS_EVERY_SECONDS:
                    publish_status(self._folder, self.runs)
                    published = time.monotonic()
                time.sleep(_TICK_SECONDS)
            watch(self.runs)
        finally:
            self._wind_down(pool)
        if self._fault:
            raise self._fault

    def _at_work(self) -> bool:
        self._threads = {worker: t for worker, t in self._threads.items() if t.is_alive()}
        return bool(self._threads)

    def _employ(self, workers: Sequence[Worker]) -> None:
        for worker in workers:
            if self.queue and worker not in self._threads:
                thread = threading.Thread(target=self._serve, args=(worker,), daemon=True)
                thread.start()
                self._threads[worker] = thread

    def _wind_down(self, pool: Pool) -> None:
        self._stopping.set()
        try:
            self._join()
        finally:
            pool.close()
            self._join()
            with contextlib.suppress(OSError):
                (self._folder / STATUS_NAME).unlink()

    def _join(self) -> None:
        deadline = time.monotonic() + _SECONDS_TO_SAVE
        for thread in self._threads.values():
            thread.join(max(0.0, deadline - time.monotonic()))

    def _serve(self, worker: Worker) -> None:
        try:
            while not self._stopping.is_set() and not worker.gone:
                try:
                    index = self.queue.popleft()
                except IndexError:
                    return
                try:
                    self._conduct(index, worker)
                except WorkerLostError as loss:
                    self._recover(index, loss)
        except Exception as fault:
            self._fault = self._fault or fault
            self._stopping.set()

    def _conduct(self, index: int, worker: Worker) -> None:
        token, run = uuid.uuid4().hex, self.runs[index]
        run.state = "running"
        result = self._begin(token, self._stores[index], worker)
        self._record(index, result)
        seconds, saved = min(_SLICE_SECONDS, self._save_every), time.monotonic()
        while not result.ended:
            last, began, spent = self._stopping.is_set(), time.monotonic(), run.spent
            save = last or began + seconds - saved >= self._save_every
            result = worker.call(remote.advance, token, 0 if last else seconds, save)
            self._record(index, result)
            if result.checkpoint:
                saved = time.monotonic()
                self._losses[index] = 0
            if run.spent > spent:
                pace = (time.monotonic() - began) / (run.spent - spent)
                run.pace = _PACE_MEMORY * (run.pace or pace) + (1 - _PACE_MEMORY) * pace
            if last and not result.ended:
                run.state = "paused"
                return

    def _begin(self, token: str, store: RunStore, worker: Worker) -> Slice:
        """Start from the latest checkpoint that is sound, or else from nothing."""
        contents = itertools.chain((saved.content for saved in store.checkpoints()), [None])
        arguments = token, store.job, self._device, worker.place
        attempts = (worker.call(remote.begin, *arguments, content) for content in contents)
        return next(attempt for attempt in attempts if attempt is not None)

    def _record(self, index: int, result: Slice) -> None:
        run, store = self.runs[index], self._stores[index]
        store.save(result)
        run.follow(result.events, store.job.training)
        run.step, run.spent = result.step, store.job.training.spent(result.step, result.compute)
        if result.error is not None:
            run.error, run.state = result.error, "failed"

    def _recover(self, index: int, loss: WorkerLostError) -> None:
        self._losses[index] += 1
        if self._stopping.is_set() or self._losses[index] < _MOST_LOSSES_IN_A_ROW:
            self.runs[index].state = "paused"
            self.queue.appendleft(index)
            return
        error = (
            f"This run lost its worker {_MOST_LOSSES_IN_A_ROW} times without reaching a "
            f"checkpoint; last, {loss}. If memory ran out, use fewer workers or a smaller batch."
        )
        self._record(index, Slice(error=error))
