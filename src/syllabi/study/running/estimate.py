"""Measures a moment of each syllabus's run, to foretell a study's time and disk."""

import dataclasses
import json
import shlex
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from syllabi.core.errors import InputError, NotFiniteError
from syllabi.core.syllabus import Syllabus
from syllabi.study.config.job import Job
from syllabi.study.running.progress import RunProgress
from syllabi.study.running.run_store import RunStore
from syllabi.study.sources.command import Command
from syllabi.study.storage.slices import OUT_NAME
from syllabi.study.workers.machine import configure_torch, devices_for
from syllabi.study.workers.tracebacks import explain_exception
from syllabi.syllabuses import TargetOnly

_TRIAL_SECONDS = 1.0
_FEWEST_STEPS = 5


class Estimate(NamedTuple):
    """For one run to the end of its budget."""

    least_seconds: float
    most_seconds: float
    disk_bytes: float


class Forecast(NamedTuple):
    """For the runs still to make. A row is a label, its seeds, and the estimate for one run."""

    rows: list[tuple[str, list[int], Estimate]]
    runs: int
    workers: int
    total: Estimate
    lines: Sequence[str] = ()  # for a command: the first run to make of each arm


def add_up(pending: list[RunProgress], each: dict[str, Estimate], workers: int) -> Forecast:
    """What is left of the pending runs, given an estimate for each label."""
    rows = [(k, [run.seed for run in pending if run.label == k], one) for k, one in each.items()]
    left = np.array([np.multiply(each[run.label], max(0, 1 - run.spent)) for run in pending])
    sums, longest = left.reshape(-1, 3).sum(0), left.reshape(-1, 3).max(0, initial=0)
    least, most, _ = np.maximum(sums / workers, longest)
    return Forecast(rows, len(pending), workers, Estimate(least, most, sums[2]))


def forecast_commands(
    command: Command, stores: list[RunStore], runs: list[RunProgress], workers: int
) -> Forecast:
    """A command is not run to time it. Its arm's finished runs tell, and with none, all is NaN."""
    done: dict[str, list[list[float]]] = {}
    lines: dict[str, str] = {}
    for store, run in zip(stores, runs, strict=True):
        if run.settled:
            size = sum(path.stat().st_size for path in store.folder.rglob("*") if path.is_file())
            done.setdefault(run.label, []).append([run.pace or 0, size])
        else:
            line = command.line(run.label, run.seed, store.folder.absolute() / OUT_NAME)
            lines.setdefault(run.label, shlex.join(line))
    each = {}
    for label in lines:
        seconds, sizes = np.transpose(done.get(label) or [[np.nan, np.nan]])
        each[label] = Estimate(seconds.min(), seconds.max(), sizes.mean())
    pending = [run for run in runs if not run.settled]
    return add_up(pending, each, workers)._replace(lines=list(lines.values()))


def estimate_runs(jobs: list[Job], device: str) -> list[Estimate]:
    """Runs on a worker. Nobody knows where a syllabus will go, so one that moves gets a range:
    from the pace of its first draws to that of the last task alone."""
    device = devices_for(device)[0]
    configure_torch(jobs[0].training.threads, device)
    try:
        trials = [_trial(job, device) for job in jobs]
        if jobs[0].tasks.kind == "named":
            return trials
        hardest = _trial(dataclasses.replace(jobs[0], syllabus=TargetOnly()), device)
    except NotFiniteError as error:
        raise InputError(f"{error} Lower the learning rate; there is nothing to time.") from None
    except Exception as error:
        raise InputError(f"The trial run failed.\n{explain_exception(error)}") from None
    estimates = []
    for job, own in zip(jobs, trials, strict=True):
        steady = isinstance(job.syllabus, Syllabus) and job.syllabus.traits.constant
        later = own if steady else hardest
        least, most = sorted([own.least_seconds, later.least_seconds])
        estimates.append(Estimate(least, most, own.disk_bytes))
    return estimates


def _trial(job: Job, device: str) -> Estimate:
    from syllabi.study.running.run import Run

    run = Run(job, device)
    run.train_step()  # the first step and the first evaluation pay for set-up
    run.draw_curves()
    journal, compute, began = run.journal, run.journal.compute, time.perf_counter()
    while journal.step <= _FEWEST_STEPS or time.perf_counter() - began < _TRIAL_SECONDS:
        run.train_step()
    trained = time.perf_counter()
    timed_steps, compute_per_step = (
        journal.step - 1,
        (journal.compute - compute) / (journal.step - 1),
    )
    run.validate()
    seconds_per_evaluation = time.perf_counter() - trained
    steps = 1 / job.training.spent(1, compute_per_step)
    evaluations = 1 + steps / job.training.eval_every
    seconds = steps * (trained - began) / timed_steps + evaluations * seconds_per_evaluation
    log_bytes = evaluations * len(json.dumps(journal.take()[-1], separators=(",", ":")))
    checkpoint_bytes = len(run.checkpoint().content)
    weights_bytes = sum(map(len, run.best_weights.values()))
    return Estimate(seconds, seconds, log_bytes + 2 * checkpoint_bytes + weights_bytes)
