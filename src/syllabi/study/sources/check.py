"""`check_student`: finds in seconds the mistakes that would spoil a study after hours."""

import functools
import math
import random
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch

from syllabi.core.errors import InputError, listing, unknown
from syllabi.core.student import Metrics, Student
from syllabi.study.sources.abilities import declared_by, tried
from syllabi.study.sources.user_student import UserStudent
from syllabi.study.storage.checkpoints import round_trip, to_bytes
from syllabi.study.workers.machine import seed_globals

_Build = Callable[[], Student]
_EXAMPLE_KEYS = frozenset({"title", "input", "answer", "output"})


def check_student(student: type[Student] | str, /, **options: Any) -> None:
    """Raise `ValueError`, naming the cure, if a study could not trust this Student.

    `student` is the class or "file.py:Class", and `options` go to its constructor. It is built
    several times on the CPU, and trained for a few steps on its first and last tasks.
    """
    source = UserStudent.find(student, options, Path.cwd())
    build = functools.partial(source.build, 0)
    with torch.random.fork_rng(devices=[]), ExitStack() as afterwards:
        afterwards.callback(random.setstate, random.getstate())
        afterwards.callback(np.random.set_state, np.random.get_state())
        abilities = tried(build())
        scoring, metrics = abilities.scoring, abilities.validation_metrics or ()
        if scoring and scoring.metric not in metrics:
            raise unknown("validation metric", scoring.metric, metrics)
        for check in _CHECKS:
            if fault := check(build):
                raise InputError(f"{source.name}: {fault}")


def _metrics_are_finite_numbers(build: _Build) -> str | None:
    student = build()
    for method, results in (("train", _train(student)), ("evaluate", _evaluate(student))):
        for metrics in results:
            for name, value in metrics.items():
                if not math.isfinite(value):
                    return f"{method}() must give one finite number for {name!r}."
            if metrics.get("cost", 1) <= 0:
                return f"{method}() must give a cost above 0."
    return None


def _same_seed_same_run(build: _Build) -> str | None:
    if _train(build()) != _train(build()):
        return (
            "two Students with one seed train differently. Take all chance from the seed, "
            "draw.seed or the global generators."
        )
    return None


def _held_out_data_is_fixed(build: _Build) -> str | None:
    student = build()
    if _evaluate(student, seed=1) != _evaluate(student, seed=2):
        return "evaluate() gives two scores for the same weights. Fix its data; turn dropout off."
    return None


def _training_changes_the_student(build: _Build) -> str | None:
    student = build()
    before = to_bytes(student.state_dict())
    _train(student)
    if to_bytes(student.state_dict()) == before:
        return "train() leaves state_dict() unchanged. Take an optimiser step, and save the model."
    return None


def _evaluating_leaves_training_alone(build: _Build) -> str | None:
    watched, unwatched = build(), build()
    for student in (watched, unwatched):
        _train(student)
    _evaluate(watched)
    if _train(watched, first=10) != _train(unwatched, first=10):
        return (
            "evaluate() changes later training. Call model.train() in train(), and share no "
            "generator between them."
        )
    return None


def _measuring_matches_training(build: _Build) -> str | None:
    student = build()
    if type(student).measure is Student.measure:
        return None
    measured = _call(student, student.measure, _draws(student)[0])["loss"]
    trained = _train(student)
    if trained != _train(build()):
        return "measure() changes later training. It must leave weights and statistics alone."
    if not math.isclose(measured, trained[0]["loss"], rel_tol=1e-4, abs_tol=1e-7):
        return (
            f"measure() gives a loss of {measured:g} where train() gives {trained[0]['loss']:g}. "
            "Both must use the batch that draw.seed determines, with the same dropout."
        )
    return None


def _resume_is_exact(build: _Build) -> str | None:
    original, resumed = build(), build()
    _train(original)
    resumed.load_state_dict(round_trip(original.state_dict()))
    if _train(original, first=10) != _train(resumed, first=10):
        return (
            "training differs after load_state_dict(). Save all that train() changes: the "
            "optimiser, and any scheduler, counter or generator."
        )
    return None


def _closing_work_is_sound(build: _Build) -> str | None:
    student = build()
    tests, example = student.generalisation(), student.example()
    if not isinstance(tests, Mapping) or any(map(math.isnan, _as_floats(tests).values())):
        return "generalisation() must give {test: score}, with one number for each."
    if not (example is None or (isinstance(example, Mapping) and set(example) >= _EXAMPLE_KEYS)):
        return f"example() must give None, or a dict with {listing(sorted(_EXAMPLE_KEYS))}."
    return None


_CHECKS = (
    _metrics_are_finite_numbers,
    _same_seed_same_run,
    _held_out_data_is_fixed,
    _training_changes_the_student,
    _evaluating_leaves_training_alone,
    _measuring_matches_training,
    _resume_is_exact,
    _closing_work_is_sound,
)


def _draws(student: Student, first: int = 0) -> list[Any]:
    ends = [student.tasks[0], student.tasks[-1]] * 2
    return [declared_by(student).sample(number, task) for number, task in enumerate(ends, first)]


def _train(student: Student, first: int = 0) -> list[dict[str, float]]:
    return [_call(student, student.train, draw) for draw in _draws(student, first)]


def _evaluate(student: Student, seed: int = 0) -> list[dict[str, float]]:
    seed_globals(seed, "cpu")
    results = student.evaluate_many([student.tasks[0], student.tasks[-1]], "gate")
    return [_as_floats(metrics) for metrics in results]


def _call(student: Student, method: Callable[[Any], Metrics], draw: Any) -> dict[str, float]:
    seed_globals(draw.seed, "cpu")
    metrics = dict(method(draw))
    metrics["loss"] = declared_by(student).one_loss(metrics["loss"], "A pick")
    return _as_floats(metrics)


def _as_floats(metrics: Metrics) -> dict[str, float]:
    numbers = {}
    for name, value in metrics.items():
        try:
            numbers[name] = float(value.item() if hasattr(value, "item") else value)
        except (RuntimeError, TypeError, ValueError):
            numbers[name] = math.nan
    return numbers
