"""From a study to finished runs: plan it, claim its folder, find workers, drive."""

import contextlib
import functools
import math
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from syllabi.benchmarks.benchmark import Benchmark
from syllabi.core.errors import InputError
from syllabi.curves.readers.run_folder import read_folder
from syllabi.study.config.plan import Plan, make_command_plan, make_plan
from syllabi.study.config.resources import Resources
from syllabi.study.config.seeds import MAX_RUNS
from syllabi.study.config.study import Study
from syllabi.study.running.command_run import CommandRun, read_again
from syllabi.study.running.driver import Driver, Watcher
from syllabi.study.running.estimate import Forecast, add_up, estimate_runs, forecast_commands
from syllabi.study.running.progress import RunProgress
from syllabi.study.running.run_store import RunStore
from syllabi.study.sources.abilities import benchmark_abilities, discover_abilities
from syllabi.study.sources.command import Command, find_program
from syllabi.study.storage.folder import check_folder, locked, stored_study, write_manifest
from syllabi.study.workers.cluster import ClusterPool
from syllabi.study.workers.local import LocalPool, Setup
from syllabi.study.workers.machine import devices_for, usable_cores
from syllabi.study.workers.pool import Pool, Result, Worker, WorkerLostError

_RUNS_PER_GPU = 2
_SLOW_CHECK_SECONDS = 30


class Execution:
    """A study and its workers, which start only when there is something for them to do."""

    def __init__(self, study: Study, resources: Resources) -> None:
        self.study = study
        self.resources = resources
        self._held = contextlib.ExitStack()
        self._cores = max(1, usable_cores() // study.training.threads)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.close()

    def plan(self, folder: Path) -> Plan:
        """The study's runs. A user's Student is tried on a worker, never in this process."""
        study, source = self.study, self.study.source
        if isinstance(source, Command):
            self._try(lambda worker: worker.call(find_program, source, worker.scratch))
            return make_command_plan(study, source, stored_study(folder))
        if isinstance(source, Benchmark):
            return make_plan(study, benchmark_abilities(source), stored_study(folder))
        abilities = self._ask(discover_abilities, source, study.seeds, self.resources.device)
        if abilities.training_metrics is None:
            self._first_worker().renew()  # the Student raised, and may have spoilt the process
        return make_plan(study, abilities, stored_study(folder))

    def run(
        self, folder: Path, watch: Watcher, allow_student_change: bool = False
    ) -> list[RunProgress]:
        """Make every run that `folder` lacks. The folder stays locked until this object exits."""
        plan = self.plan(folder)
        self._held.enter_context(locked(folder))
        check_folder(folder, plan.manifest, allow_student_change)
        read_again([RunStore(folder, job) for job in plan.jobs])
        driver = Driver(folder, self.resources)
        while len(plan.jobs) > len(driver.runs):
            write_manifest(folder, plan.manifest)
            driver.add(plan.jobs)
            if driver.queue:
                driver.drive(self.pool, min(self.workers_wanted, len(driver.queue)), watch)
            if self.study.raced and any(run.settled for run in driver.runs):
                plan = _raced_further(plan, folder)
        if "pool" in vars(self):
            self.pool.close()
        return driver.runs

    def forecast(self, folder: Path, allow_student_change: bool = False) -> Forecast:
        """Measure what `run` would take, up to the next look if it is raced. Nothing is written."""
        plan = self.plan(folder)
        check_folder(folder, plan.manifest, allow_student_change)
        stores = [RunStore(folder, job) for job in plan.jobs]
        runs = [store.progress() for store in stores]
        pending = [run for run in runs if not run.settled]
        if not pending:
            return add_up([], {}, 1)
        workers = len(self.pool.workers(MAX_RUNS)) if self.resources.scheduler else MAX_RUNS
        workers = max(1, min(workers, self.workers_wanted, len(pending)))
        if isinstance(self.study.source, Command):
            return forecast_commands(self.study.source, stores, runs, workers)
        labels = {run.label for run in pending}
        jobs = {job.label: job for job in plan.jobs if job.label in labels}
        estimates = self._ask(estimate_runs, list(jobs.values()), self.resources.device)
        return add_up(pending, dict(zip(jobs, estimates, strict=True)), workers)

    @functools.cached_property
    def pool(self) -> Pool:
        """Local processes, or the scheduler's workers."""
        scheduler = self.resources.scheduler
        preload = CommandRun.__module__ if isinstance(self.study.source, Command) else "torch"
        setup = Setup(self.study.training.threads, preload)
        pool = LocalPool(setup) if scheduler is None else ClusterPool(scheduler, setup)
        self._held.callback(pool.close)
        return pool

    @functools.cached_property
    def workers_wanted(self) -> int:
        """How many runs go side by side. Refuses a device that is not there."""
        resources, is_command = self.resources, isinstance(self.study.source, Command)
        chosen = resources.workers or (None if resources.scheduler is None else MAX_RUNS)
        if resources.device == "cpu" or (resources.device == "auto" and chosen):
            return chosen or self._cores
        devices = self._ask(devices_for, resources.device)
        if chosen or devices == ["cpu"]:
            return chosen or self._cores
        if is_command:  # which may fill any GPU that it sees
            return len(devices) if resources.device == "cuda" else 1
        return min(self._cores, _RUNS_PER_GPU * len(devices))

    def _ask(self, function: Callable[..., Result], *args: Any) -> Result:
        return self._try(lambda worker: worker.call(function, *args))

    def _try(self, trial: Callable[[Worker], Result], second_chance: bool = True) -> Result:
        """Make a trial on a worker. Its silence is remarked on, and limited as a run's is."""
        worker, limit = self._first_worker(), self.resources.max_silence
        notice = f"The study is still being checked on a worker, after {_SLOW_CHECK_SECONDS} s."
        timers = [threading.Timer(_SLOW_CHECK_SECONDS, print, [notice], {"file": sys.stderr})]
        timers += [threading.Timer(limit, worker.renew)] if limit else []
        began = math.inf
        try:
            worker.call(int)  # so that its start is not timed
            began = time.monotonic()
            for timer in timers:
                timer.start()
            return trial(worker)
        except WorkerLostError as loss:
            if limit and time.monotonic() - began >= limit:
                raise InputError(
                    f"Building the Student and trying one step took over {limit:g} seconds. "
                    "Does it hang? If it is only slow, raise --max-silence."
                ) from None
            if not (second_chance and worker.gone):
                raise InputError(
                    f"A worker died while the study was being checked: {loss}. "
                    "Is there memory enough for one Student?"
                ) from None
        finally:
            for timer in timers:
                timer.cancel()
        return self._try(trial, second_chance=False)  # a cluster's workers come and go

    def _first_worker(self) -> Worker:
        # Two start at once, since nearly every study wants the second and starting is slow.
        early = min(2, self.resources.workers or self._cores)
        if not self.pool.workers(early):
            print("Waiting for a worker of the cluster.", file=sys.stderr)
        while not (workers := self.pool.workers(early)):
            time.sleep(0.5)
        return workers[0]


def _raced_further(plan: Plan, folder: Path) -> Plan:
    """The plan, with the seeds that the next look needs."""
    from syllabi.curves.stats.racing import runs_wanted

    found = read_folder(folder)
    return plan.with_runs(runs_wanted(found.curves, found.scorings[0], found.baseline))
