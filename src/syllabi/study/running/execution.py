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
from syllabi.study.running.driver import Driver, Watcher
from syllabi.study.running.estimate import Forecast, forecast
from syllabi.study.running.progress import RunProgress
from syllabi.study.running.run_store import RunStore, read_again
from syllabi.study.storage.folder import check_folder, locked, stored_study, write_manifest
from syllabi.study.workers.cluster import ClusterPool
from syllabi.study.workers.local import LocalPool, Setup
from syllabi.study.workers.machine import devices_for, usable_cores
from syllabi.study.workers.pool import Pool, Worker
from syllabi.study.workers.probe import Probe

_RUNS_PER_GPU = 2


class Execution:
    """A study and its workers, which start only when there is something for them to do."""

    def __init__(self, study: Study, resources: Resources) -> None:
        self.study = study
        self.resources = resources
        self._held = contextlib.ExitStack()
        self._cores = max(1, usable_cores() // study.training.threads)
        self._probe = Probe(self._first_worker, resources.device, resources.max_silence)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.close()

    def plan(self, folder: Path) -> Plan:
        """The study's runs, once its source has been examined on a worker."""
        source = self.study.source.examined(self._probe, self.study.seeds)
        earlier = [RunName(**run) for run in stored_study(folder).get("runs", ())]
        return Plan(replace(self.study, source=source), earlier)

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
            if self.study.max_seeds and any(run.settled for run in driver.runs):
                plan.extend(_wanted_by_the_race(folder))
        if "pool" in vars(self):
            self.pool.close()
        return driver.runs

    def forecast(self, folder: Path, allow_student_change: bool = False) -> Forecast | None:
        """What `run` would take, up to the next look if it is raced. Nothing is written."""
        plan = self.plan(folder)
        outdated = check_folder(folder, plan.manifest, allow_student_change)
        runs = [
            (store, RunProgress(job.name) if job.name.label in outdated else store.progress())
            for job in plan.jobs
            for store in [RunStore(folder, job)]
        ]
        if not (pending := sum(not run.settled for _, run in runs)):
            return None
        workers = len(self.pool.workers(MAX_RUNS)) if self.resources.scheduler else MAX_RUNS
        workers = max(1, min(workers, self.workers_wanted, pending))
        return forecast(plan.study.source, runs, self._probe, workers)

    @functools.cached_property
    def pool(self) -> Pool:
        """Local processes, or the scheduler's workers."""
        scheduler = self.resources.scheduler
        setup = Setup(self.study.training.threads, self.study.source.preload)
        pool = LocalPool(setup) if scheduler is None else ClusterPool(scheduler, setup)
        self._held.callback(pool.close)
        return pool

    @functools.cached_property
    def workers_wanted(self) -> int:
        """How many runs go side by side. Refuses a device that is not there."""
        resources = self.resources
        chosen = resources.workers or (None if resources.scheduler is None else MAX_RUNS)
        if resources.device == "cpu" or (resources.device == "auto" and chosen):
            return chosen or self._cores
        devices = self._probe.ask(lambda seat: devices_for(seat.device))
        if chosen or devices == ["cpu"]:
            return chosen or self._cores
        if not self.study.source.trains_in_worker:  # it may fill any GPU that it sees
            return len(devices) if resources.device == "cuda" else 1
        return min(self._cores, _RUNS_PER_GPU * len(devices))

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
