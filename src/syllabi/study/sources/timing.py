"""Makes a moment of a Student's run, to try a device or to foretell the run's time and disk."""

import json
import time
from dataclasses import replace

from syllabi.core.errors import InputError, NotFiniteError
from syllabi.study.sources.source import Estimate, Job
from syllabi.study.workers.probe import Seat
from syllabi.study.workers.tracebacks import explain_exception

_SECONDS = 1.0
_FEWEST_STEPS = 5


def estimate_run(job: Job, seat: Seat) -> Estimate:
    """Nobody knows where a rule will go, so the range runs from its first pace to its slowest."""
    first, size = rehearse(job, _SECONDS, seat)
    later = first
    if (costliest := job.source.abilities.costliest(job.rule)) is not job.rule:
        later, _ = rehearse(replace(job, rule=costliest), _SECONDS, seat)
    return Estimate(min(first, later), max(first, later), size)


def rehearse(job: Job, seconds: float, seat: Seat) -> tuple[float, float]:
    """Train for a few steps or `seconds`, evaluate and save. Gives the run's time and size."""
    try:
        return _measure(job, seconds, seat)
    except NotFiniteError as error:
        raise InputError(f"{error} Lower the learning rate.") from None
    except (Exception, SystemExit) as error:
        raise InputError(f"The first steps failed.\n{explain_exception(error).strip()}") from None


def _measure(job: Job, least_seconds: float, seat: Seat) -> tuple[float, float]:
    run = job.source.new_run(job, seat)
    run.train_step()  # the first step and the first evaluation pay for set-up
    run.draw_curves()
    journal, compute, began = run.journal, run.journal.compute, time.perf_counter()
    while journal.step <= _FEWEST_STEPS or time.perf_counter() - began < least_seconds:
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
