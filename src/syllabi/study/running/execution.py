"""From a study to finished runs: plan it, claim its folder, find workers, drive."""

import contextlib
import functools
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from syllabi.benchmarks.benchmark import Benchmark
from syllabi.core.errors import InputError
from syllabi.core.options import Option, Options
from syllabi.study.config.plan import Plan, make_plan
from syllabi.study.config.study import MAX_RUNS, Study
from syllabi.study.running.driver import Driver, Watcher
from syllabi.study.running.estimate import Forecast, add_up, estimate_runs
from syllabi.study.running.progress import RunProgress
from syllabi.study.running.run_store import RunStore
from syllabi.study.sources.abilities import benchmark_abilities, discover_abilities
from syllabi.study.storage.folder import check_folder, locked, stored_syllabuses, write_manifest
from syllabi.study.workers.cluster import ClusterPool
from syllabi.study.workers.local import LocalPool
from syllabi.study.workers.machine import check_device_name, devices_for, usable_cores
from syllabi.study.workers.pool import Pool, Worker, WorkerLostError

MAX_WORKERS = 4_096
_RUNS_PER_GPU = 2


@dataclass(frozen=True)
class Resources(Options):
    """Where and how a study runs. None of this is part of the study itself."""

    workers: Annotated[int | None, Option(at_least=1, at_most=MAX_WORKERS)] = None
    device: str = "auto"
    scheduler: Any = None
    checkpoint_every: Annotated[float, Option(at_least=0.01)] = 60.0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "device", check_device_name(str(self.device)))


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
        source = self.study.source
        if isinstance(source, Benchmark):
            abilities = benchmark_abilities(source)
        else:
            abilities = self.ask(
                discover_abilities, source, self.study.seeds, self.resources.device
            )
        return make_plan(self.study, abilities, stored_syllabuses(folder))

    def run(
        self, folder: Path, watch: Watcher, allow_student_change: bool = False
    ) -> list[RunProgress]:
        """Make every run that `folder` lacks. The folder stays locked until this object exits."""
        plan = self.plan(folder)
        self._held.enter_context(locked(folder))
        check_folder(folder, plan.manifest, allow_student_change)
        write_manifest(folder, plan.manifest)
        driver = Driver(folder, plan.jobs, self.resources.device, self.resources.checkpoint_every)
        if driver.queue:
            driver.drive(self.pool, min(self.workers_wanted(), len(driver.queue)), watch)
        return driver.runs

    def forecast(self, folder: Path, allow_student_change: bool = False) -> Forecast:
        """Measure what `run` would take. Nothing is written."""
        plan = self.plan(folder)
        check_folder(folder, plan.manifest, allow_student_change)
        runs = [RunStore(folder, job).progress() for job in plan.jobs]
        pending = [run for run in runs if not run.settled]
        if not pending:
            return add_up([], {}, 1)
        labels = {run.label for run in pending}
        jobs = {job.label: job for job in plan.jobs if job.label in labels}
        workers = len(self.pool.workers(MAX_RUNS)) if self.resources.scheduler else MAX_RUNS
        workers = max(1, min(workers, self.workers_wanted(), len(pending)))
        estimates = self.ask(estimate_runs, list(jobs.values()), self.resources.device)
        return add_up(pending, dict(zip(jobs, estimates, strict=True)), workers)

    @functools.cached_property
    def pool(self) -> Pool:
        """Local processes, or the scheduler's workers."""
        scheduler = self.resources.scheduler
        pool = (
            LocalPool(self.study.training.threads) if scheduler is None else ClusterPool(scheduler)
        )
        self._held.callback(pool.close)
        return pool

    def workers_wanted(self) -> int:
        """How many runs go side by side. Refuses a device that is not there."""
        devices = self.ask(devices_for, self.resources.device)
        if self.resources.workers is not None:
            return self.resources.workers
        if self.resources.scheduler is not None:
            return MAX_RUNS
        return self._cores if devices == ["cpu"] else min(self._cores, _RUNS_PER_GPU * len(devices))

    def ask(self, function: Any, *args: Any) -> Any:
        """Call `function` on a worker."""
        try:
            return self._first_worker().call(function, *args)
        except WorkerLostError as loss:
            raise InputError(
                f"A worker died while the study was being checked: {loss}. "
                "Is there memory enough for one Student?"
            ) from None

    def _first_worker(self) -> Worker:
        # Two start at once, since nearly every study wants the second and starting is slow.
        early = min(2, self.resources.workers or self._cores)
        if not self.pool.workers(early):
            print("Waiting for the cluster's first worker.", file=sys.stderr)
        while not (workers := self.pool.workers(early)):
            time.sleep(0.5)
        return workers[0]
