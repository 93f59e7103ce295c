"""What must be known of a Student before its runs can be planned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from syllabi.benchmarks.benchmark import Benchmark
from syllabi.core.draws import Draw
from syllabi.core.errors import InputError, check_number
from syllabi.core.measuring import FROM_LOSS, FROM_WEIGHTS
from syllabi.core.scoring import Scoring
from syllabi.core.selection import Pick
from syllabi.core.selection.student import RowStudent
from syllabi.core.student import Student
from syllabi.core.tasks import Tasks
from syllabi.core.values import per_row
from syllabi.study.sources.user_student import UserStudent
from syllabi.study.workers.machine import configure_torch, devices_for
from syllabi.study.workers.tracebacks import explain_exception

_SEEDS_TRIED = 3


@dataclass(frozen=True)
class Abilities:
    """The metric names are None if the Student raised an exception before it gave them."""

    tasks: Tasks
    scoring: Scoring | None
    training_metrics: frozenset[str] | None = None
    validation_metrics: frozenset[str] | None = None
    rows: int | None = None  # of a RowStudent


def benchmark_abilities(benchmark: Benchmark) -> Abilities:
    """The abilities of a built-in Student, without building it."""
    training = benchmark.training_metrics | FROM_LOSS | FROM_WEIGHTS
    problem = benchmark.problem
    return Abilities(problem.tasks(), problem.scoring, training, benchmark.validation_metrics)


def discover_abilities(source: UserStudent, seeds: Sequence[int], device: str) -> Abilities:
    """Build a user's Student on a worker, and try one step."""
    device = devices_for(device)[0]
    configure_torch(1, device)
    student = _first_that_builds(source, seeds[:_SEEDS_TRIED], device)
    try:
        return abilities_of(student)
    except InputError:
        raise
    except (Exception, SystemExit):
        # The runs that meet this exception will show it; the others need not suffer.
        return Abilities(student.tasks, getattr(student, "scoring", None), rows=_rows(student))


def abilities_of(student: Student) -> Abilities:
    """Train `student` for one step, and see what it gives."""
    from syllabi.study.storage.checkpoints import round_trip

    name = type(student).__name__
    tasks, scoring = getattr(student, "tasks", None), getattr(student, "scoring", None)
    if not isinstance(tasks, Tasks):
        raise InputError(
            f"{name}.tasks must come from Tasks.grid, Tasks.ordered or Tasks.named; got {tasks!r}."
        )
    if not isinstance(scoring, Scoring | None):
        raise InputError(f'{name}.scoring must be like Scoring("loss", "lower"); got {scoring!r}.')
    rows, draw = _rows(student), trial_draw(student, 0, tasks[0])
    training = _metric_names(trained := student.train(draw), f"{name}.train()")
    if "loss" not in training:
        raise InputError(f"{name}.train() must return a 'loss'; got {sorted(training)}.")
    if rows:
        per_row("loss", trained["loss"], len(draw.rows), f"{name}.train() gave")
    validation = _metric_names(student.evaluate(tasks[0]), f"{name}.evaluate()")
    if not round_trip(student.state_dict()):
        raise InputError(
            f"{name}.state_dict() is empty, so a run could not resume. Keep the model and the "
            "optimiser as attributes, or write state_dict and load_state_dict."
        )
    training -= FROM_LOSS | FROM_WEIGHTS  # a run takes these itself
    if type(student).measure is not Student.measure:
        training |= FROM_LOSS
    if hasattr(getattr(student, "model", None), "parameters"):
        training |= FROM_WEIGHTS
    return Abilities(tasks, scoring, training, validation, rows)


def trial_draw(student: Student, number: int, task: Any) -> Any:
    """A draw to try `student` on: of `task` or, for a RowStudent, a pick of some of its rows."""
    if not isinstance(student, RowStudent):
        return Draw(number, task, 1.0, number)
    rows = (np.arange(student.batch_size) + number * student.batch_size) % student.rows
    return Pick(number, rows, np.ones(len(rows), np.float32), number)


def _rows(student: Student) -> int | None:
    if not isinstance(student, RowStudent):
        return None
    name, rows = type(student).__name__, getattr(student, "rows", None)
    check_number(name, "rows", rows, whole=True, at_least=1)
    size = getattr(student, "batch_size", None)
    check_number(name, "batch_size", size, whole=True, at_least=1, at_most=rows)
    return int(student.rows)


def _first_that_builds(source: UserStudent, seeds: Sequence[int], device: str) -> Student:
    for seed in seeds:
        try:
            return source.build(seed, device)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            failure = explain_exception(error)
    raise InputError(f"{source.name} cannot be built.\n{failure}")


def _metric_names(metrics: Any, call: str) -> frozenset[str]:
    if not isinstance(metrics, Mapping):
        raise InputError(f'{call} must return metrics, as in {{"loss": 0.5}}; got {metrics!r:.60}.')
    return frozenset(metrics)
