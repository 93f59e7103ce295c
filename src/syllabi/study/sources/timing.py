"""Measures a moment of a Student's runs, to foretell their time and disk."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace

from syllabi.core.errors import InputError, NotFiniteError
from syllabi.study.sources.source import Estimate, Job
from syllabi.study.sources.student_run import new_run
from syllabi.study.workers.tracebacks import explain_exception

_SECONDS = 1.0
_FEWEST_STEPS = 5


def estimate_runs(jobs: Sequence[Job], device: str) -> list[Estimate]:
    """Nobody knows where a rule will go, so each range runs from its first pace to its slowest."""
    estimates = []
    try:
        for job in jobs:
            seconds, size = _measure(job, device)
            costliest = job.source.abilities.costliest(job.rule)
            later = seconds
            if costliest is not job.rule:
                later, _ = _measure(replace(job, rule=costliest), device)
            estimates.append(Estimate(min(seconds, later), max(seconds, later), size))
    except NotFiniteError as error:
        raise InputError(f"{error} Lower the learning rate; there is nothing to time.") from None
    except Exception as error:
        raise InputError(f"The run that was timed failed.\n{explain_exception(error)}") from None
    return estimates


def _measure(job: Job, device: str) -> tuple[float, float]:
    run = new_run(job, device)
    run.train_step()  # the first step and the first evaluation pay for set-up
    run.draw_curves()
    journal, compute, began = run.journal, run.journal.compute, time.perf_counter()
    while journal.step <= _FEWEST_STEPS or time.perf_counter() - began < _SECONDS:
        run.train_step()
    trained, timed_steps = time.perf_counter(), journal.step - 1
    steps = 1 / job.training.spent(1, (journal.compute - compute) / timed_steps)
    run.validate()
    evaluations = 1 + steps / job.training.eval_every
    seconds = steps * (trained - began) / timed_steps
    seconds += evaluations * (time.perf_counter() - trained)
    log_bytes = evaluations * len(json.dumps(journal.take()[-1], separators=(",", ":")))
    weights_bytes = sum(map(len, run.best_weights.values()))
    return seconds, log_bytes + 2 * len(run.checkpoint().content) + weights_bytes
