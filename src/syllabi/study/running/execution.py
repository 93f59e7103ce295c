"""From a study to finished runs: plan it, claim its folder, find workers, drive."""

import contextlib
import functools
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Self

from syllabi.curves.readers.run_folder import read_folder
from syllabi.runlog.records import RunName
from syllabi.study.config.plan import Plan
from syllabi.study.config.resources import Resources
from syllabi.study.config.seeds import MAX_RUNS
from syllabi.study.config.study import Study
from syllabi.study.config.tuning import Result
from syllabi.study.running.driver import Driver, Watcher
from syllabi.study.running.estimate import Forecast, forecast
from syllabi.study.running.progress import RunProgress, reopen_failures
from syllabi.study.running.run_store import RunStore, read_again
from syllabi.study.sources.source import Job
from syllabi.study.storage.folder import check_folder, locked, stored_study, write_manifest
from syllabi.study.workers.cluster import ClusterPool
from syllabi.study.workers.local import LocalPool, Setup
from syllabi.study.workers.machine import usable_cores
from syllabi.study.workers.pool import Pool, Worker
from syllabi.study.workers.probe import Probe


class Execution:
    """A study and its workers, which start only when there is something for them to do."""

    def __init__(self, study: Study, resources: Resources) -> None:
        self.study = study
        self.resources = resources
        self._held = contextlib.ExitStack()
        self._cores = max(1, usable_cores() // study.training.threads)
        self._probe = Probe(self._first_worker, resources.device, resources.max_silence)
        self._workers = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.close()

    def plan(self, folder: Path) -> Plan:
        """The study's first runs, once its source has been examined on a worker."""
        study = self.study
        source = study.source.examined(self._probe, study.tuning.examples(study.seeds))
        earlier = [RunName(**run) for run in stored_study(folder).get("runs", ())]
        return Plan(replace(study, source=source), earlier)

    def run(
        self, folder: Path, watch: Watcher, allow_student_change: bool = False
    ) -> list[RunProgress]:
        """Make every run that `folder` lacks. The folder stays locked until this object exits."""
        plan = self.plan(folder)
        self._held.enter_context(locked(folder))
        check_folder(folder, plan.manifest, allow_student_change)
        driver = Driver(folder, self.resources, retry_trials=allow_student_change)
        while stores := [RunStore(folder, job) for job in driver.lacks(plan.jobs)]:
            read_again(stores)
            write_manifest(folder, plan.manifest, starting=not driver.runs)
            driver.add(stores)
            if driver.queue:
                workers = min(self._count_workers(stores[0].job), len(driver.queue))
                driver.drive(self.pool, workers, self._probe.device, watch)
            if self.study.max_seeds and any(run.counts for run in driver.runs):
                plan.extend(_wanted_by_the_race(folder))
            plan.choose(lambda job: RunStore(folder, job).result())
        if "pool" in vars(self):
            self.pool.close()
        return driver.runs

    def forecast(self, folder: Path, allow_student_change: bool = False) -> Forecast | None:
        """What `run` would take, up to the next look if it is raced. Nothing is written."""
        plan = self.plan(folder)
        outdated = check_folder(folder, plan.manifest, allow_student_change)
        # Trials yet to be made are taken to tie, which gives as many runs as any result would.
        plan.choose(lambda job: RunStore(folder, job).result() or Result())
        stores = [RunStore(folder, job) for job in plan.jobs]
        runs = [s.run if s.job.name.label in outdated else s.reload() for s in stores]
        reopen_failures(runs, runs, allow_student_change)
        if not (pending := sum(not run.ended for run in runs)):
            return None
        workers = len(self.pool.workers(MAX_RUNS)) if self.resources.scheduler else MAX_RUNS
        workers = max(1, min(workers, self._count_workers(stores[0].job), pending))
        return forecast(stores, self._probe, workers)

    @functools.cached_property
    def pool(self) -> Pool:
        """Local processes, or the scheduler's workers."""
        scheduler = self.resources.scheduler
        setup = Setup(self.study.training.threads, self.study.source.preload)
        pool = LocalPool(setup) if scheduler is None else ClusterPool(scheduler, setup)
        self._held.callback(pool.close)
        return pool

    def _count_workers(self, job: Job) -> int:
        """How many runs go side by side, once the devices have been tried with `job`."""
        if not self._workers:
            chosen = self.resources.workers or (self.resources.scheduler is not None) * MAX_RUNS
            gpus = self._probe.device != "cpu" and job.source.try_devices(job, self._probe, chosen)
            self._workers = chosen or min(self._cores, gpus or self._cores)
        return self._workers

    def _first_worker(self) -> Worker:
        # Two start at once, since nearly every study wants the second and starting is slow.
        early = min(2, self.resources.workers or self._cores)
        if not self.pool.workers(early):
            print("Waiting for a worker of the cluster.", file=sys.stderr)
        while not (workers := self.pool.workers(early)):
            time.sleep(0.5)
        return workers[0]


def _wanted_by_the_race(folder: Path) -> list[tuple[str, int]]:
    from syllabi.curves.stats.racing import runs_wanted

    found = read_folder(folder)
    return runs_wanted(found.curves, found.scorings[0], found.baseline)
