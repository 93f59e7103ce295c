"""Deals runs to workers, stores what they send back, and picks up after those that die."""

import collections
import contextlib
import itertools
import math
import sys
import threading
import time
from collections.abc import Callable, Sequence
from operator import methodcaller
from pathlib import Path

from syllabi.study.config.resources import Resources
from syllabi.study.running import remote
from syllabi.study.running.progress import (
    STATUS_EVERY_SECONDS,
    STATUS_NAME,
    RunProgress,
    cut_short,
    publish_status,
    reopen_failures,
)
from syllabi.study.running.run_store import RunStore
from syllabi.study.sources.source import Job
from syllabi.study.storage.slices import Slice
from syllabi.study.workers.pool import Pool, Worker, WorkerLostError
from syllabi.study.workers.probe import Seat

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

    def __init__(self, folder: Path, resources: Resources, retry_trials: bool) -> None:
        self._folder = folder
        self._resources = resources
        self._retry_trials = retry_trials
        self._device = resources.device
        self._stores: list[RunStore] = []
        self.queue: collections.deque[RunStore] = collections.deque()
        self._losses: collections.Counter[RunStore] = collections.Counter()
        self._deletions: collections.Counter[RunStore] = collections.Counter()
        self._threads: dict[Worker, threading.Thread] = {}
        self._under_way: dict[RunStore, Worker] = {}
        self._given_up: set[RunStore] = set()
        self._used: set[Worker] = set()  # their present process has held an earlier run
        self._stopping = threading.Event()
        self._fault: Exception | None = None

    @property
    def runs(self) -> list[RunProgress]:
        """How far each run has come, in the order in which they were added."""
        return [store.run for store in self._stores]

    def lacks(self, jobs: Sequence[Job]) -> list[Job]:
        """Those of `jobs` that have not been added."""
        known = {run.name for run in self.runs}
        return [job for job in jobs if job.name not in known]

    def add(self, stores: Sequence[RunStore]) -> None:
        """Queue the runs whose results the folder lacks."""
        self._stores += stores
        reopen_failures([store.reload() for store in stores], self.runs, self._retry_trials)
        self.queue += [store for store in stores if not store.run.ended]
        self._requeue_cut_short()

    def drive(self, pool: Pool, most_workers: int, device: str, watch: Watcher) -> None:
        """Work until the queue is empty. On any exception, first save the runs under way."""
        self._device = device
        published = 0.0
        try:
            # In this order, because a thread may put its run back just before it ends.
            while not self._fault and (self._at_work() or self.queue or self._requeue()):
                self._employ(pool.workers(most_workers))
                self._give_up_on_silence()
                watch(self.runs)
                if time.monotonic() - published > STATUS_EVERY_SECONDS:
                    publish_status(self._folder, self.runs)
                    published = time.monotonic()
                time.sleep(_TICK_SECONDS)
            if self._fault:
                raise self._fault
            watch(self.runs)
        except BaseException:
            self._wind_down(pool)
            raise
        finally:
            with contextlib.suppress(OSError):
                (self._folder / STATUS_NAME).unlink()

    def _at_work(self) -> bool:
        self._threads = {worker: t for worker, t in self._threads.items() if t.is_alive()}
        return bool(self._threads)

    def _employ(self, workers: Sequence[Worker]) -> None:
        for worker in workers:
            if self.queue and worker not in self._threads:
                thread = threading.Thread(target=self._serve, args=(worker,), daemon=True)
                thread.start()
                self._threads[worker] = thread

    def _requeue(self) -> bool:
        self._requeue_deleted()
        self._requeue_cut_short()
        return bool(self.queue)

    def _requeue_cut_short(self) -> None:
        """A script that alone was signalled may end with status 0, and only this shows it."""
        for index, usual in cut_short(self.runs).items():
            store, run = self._stores[index], self._stores[index].run
            solved = run.target is not None and store.job.scoring.is_solved(run.target)
            if not solved and store.reopen():
                notice = f"{run.name} ended at step {run.step:,}, and most runs at {usual:,}."
                print(f"{notice} It is made once more, in case it was stopped.", file=sys.stderr)
                store.reload()
                self.queue.append(store)

    def _requeue_deleted(self) -> None:
        """The folder has the last word on what is finished."""
        for store in self._stores:
            if store.run.settled and not store.reload().settled:
                self._deletions[store] += 1
                if self._deletions[store] < _MOST_LOSSES_IN_A_ROW:
                    self.queue.append(store)
                else:
                    store.save(Slice(error="Something keeps deleting this run's log."))

    def _give_up_on_silence(self) -> None:
        limit = self._resources.max_silence or math.inf
        for store, worker in self._under_way.copy().items():
            if store.run.silence > limit and store not in self._given_up:
                self._given_up.add(store)
                worker.renew()

    def _wind_down(self, pool: Pool) -> None:
        self._stopping.set()
        try:
            self._join()
        finally:
            pool.close()
            self._join()

    def _join(self) -> None:
        # By sleeping, since on Windows Ctrl-C cannot interrupt `Thread.join`.
        deadline = time.monotonic() + _SECONDS_TO_SAVE
        while self._at_work() and time.monotonic() < deadline:
            time.sleep(0.02)

    def _serve(self, worker: Worker) -> None:
        try:
            while not self._stopping.is_set() and not worker.gone:
                try:
                    store = self.queue.popleft()
                except IndexError:
                    return
                store.run.state, store.run.heard = "running", time.time()
                try:
                    self._conduct(store, worker)
                except WorkerLostError as loss:
                    self._used.discard(worker)
                    self._under_way.pop(store, None)
                    self._recover(store, loss)
        except Exception as fault:
            self._fault = self._fault or fault
            self._stopping.set()

    def _conduct(self, store: RunStore, worker: Worker) -> None:
        worker.call(int)  # the wait for a process to start is not the run's silence
        store.run.heard, self._under_way[store] = time.time(), worker
        result = self._begin(store, worker)
        first_step = result.step
        result = self._follow(store, worker, result)
        in_worker = store.job.source.trains_in_worker
        if self._stopping.is_set() and (result.error or (result.ended and not in_worker)):
            result = Slice()  # whatever is stopping the study may have ended the run
        # A CUDA assert, for one, leaves its whole process unusable. So a failure ends the process,
        # and one that comes at once in a used process may be the fault of an earlier run.
        doubtful = worker in self._used and in_worker and result.step == first_step
        self._used.add(worker)
        del self._under_way[store]
        if result.error is not None:
            worker.renew()
            self._used.remove(worker)
        if result.error is not None and doubtful:
            self._conduct(store, worker)
        else:
            store.save(result)
            if not result.ended:
                store.run.state = "paused"

    def _begin(self, store: RunStore, worker: Worker) -> Slice:
        """Start from the latest checkpoint that is sound, or else from nothing."""
        store.set_aside()
        job, folder = store.job, store.folder.absolute()
        seat = Seat(self._device, worker.place, worker.scratch)
        contents = itertools.chain(store.checkpoints(), [None])
        attempts = (worker.call(remote.begin, job, folder, content, seat) for content in contents)
        return next(attempt for attempt in attempts if attempt is not None)

    def _follow(self, store: RunStore, worker: Worker, result: Slice) -> Slice:
        """Record the run's slices, and return its last one."""
        run, save_every = store.run, self._resources.checkpoint_every
        seconds, saved = min(_SLICE_SECONDS, save_every), time.monotonic()
        began, spent = saved, None
        while not result.ended:
            store.save(result)
            if result.checkpoint:
                saved = time.monotonic()
                self._losses[store] = 0
            if spent is not None and run.spent > spent:
                pace = (time.monotonic() - began) / (run.spent - spent)
                run.pace = _PACE_MEMORY * (run.pace or pace) + (1 - _PACE_MEMORY) * pace
            if self._stopping.is_set():
                return worker.call(remote.carry_on, methodcaller("pause"))
            began, spent = time.monotonic(), run.spent
            save = began + seconds - saved >= save_every
            result = worker.call(remote.carry_on, methodcaller("advance", seconds, save))
        return result

    def _recover(self, store: RunStore, loss: WorkerLostError) -> None:
        self._losses[store] += 1
        if store in self._given_up:
            limit = self._resources.max_silence
            error = f"This run was silent for over {limit:g} seconds, the limit that was set."
        elif self._stopping.is_set() or self._losses[store] < _MOST_LOSSES_IN_A_ROW:
            store.run.state = "paused"
            self.queue.appendleft(store)
            return
        else:
            error = (
                f"This run lost its worker {_MOST_LOSSES_IN_A_ROW} times without reaching a "
                f"checkpoint; last, {loss}. If memory ran out, use fewer workers."
            )
        store.save(Slice(error=error))
