"""`check_syllabus`: the rules that every syllabus must keep, as small named checks."""

import contextlib
import copy
import functools
import json
import pickle
import random
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from syllabi.core import encoding
from syllabi.core.curriculum import Curriculum
from syllabi.core.draws import Draw, chance
from syllabi.core.errors import InputError, listing
from syllabi.core.syllabus import Syllabus
from syllabi.core.tasks import Tasks

_STEPS = 60
_ROUND = 5
_SILENT_STEPS = 400


class _BrokenRuleError(Exception):
    """What a check saw, and the cure."""


def check_syllabus(syllabus: Syllabus, tasks: Tasks | None = None) -> None:
    """Run `syllabus` on made-up feedback, and raise `InputError` if it breaks a rule.

    Every metric is given values from 0 to 1. `tasks` is a small grid unless you pass your own.
    It only warns if a task that never reports would gain by it.
    """
    if tasks is None:
        tasks = Tasks.grid(length=range(1, 5), repeats=range(1, 4)).with_sizes(range(1, 13), "rows")
    if not isinstance(syllabus, Syllabus) or not isinstance(tasks, Tasks):
        raise InputError(
            f"check_syllabus takes a Syllabus object and Tasks; got {syllabus!r:.60} and "
            f"{tasks!r:.60}."
        )
    for check in CHECKS:
        try:
            check(copy.deepcopy(syllabus) if check is not can_be_copied else syllabus, tasks)
        except Exception as error:
            worded = isinstance(error, _BrokenRuleError | InputError)
            raise InputError(
                f"{type(syllabus).__name__} failed the check {check.__name__}. "
                + (str(error) if worded else f"It raised {error!r}.")
            ) from error
    rise = None
    with contextlib.suppress(Exception):  # a fault that only this longer run meets is not its point
        rise = _rise_from_silence(copy.deepcopy(syllabus), tasks)
    if rise:
        warnings.warn(
            f"Under {type(syllabus).__name__}, silence raises a task's share: {rise}. Lower the "
            "weights of the tasks in state.silent, or one bad source can take over a run.",
            stacklevel=2,
        )


def can_be_copied(syllabus: Syllabus, tasks: Tasks) -> None:
    """A study sends each syllabus to other processes."""
    try:
        copy.deepcopy(syllabus)
    except TypeError as error:
        raise _BrokenRuleError(
            f"It cannot be pickled ({error}). Keep only plain options on the syllabus."
        ) from error


def gives_valid_probabilities(syllabus: Syllabus, tasks: Tasks) -> None:
    """The curriculum itself refuses weights that are not a distribution."""
    _run(_new(syllabus, tasks), _STEPS)


def never_changes_itself(syllabus: Syllabus, tasks: Tasks) -> None:
    """Whatever is kept on the syllabus is missing from checkpoints."""
    before = encoding.describe(syllabus)
    _run(_new(syllabus, tasks), _STEPS)
    if changes := encoding.differences(before, encoding.describe(syllabus)):
        raise _BrokenRuleError(
            f"Its {listing(changes, 3)}. Keep what changes in the state, not on the syllabus."
        )


def leaves_global_generators_alone(syllabus: Syllabus, tasks: Tasks) -> None:
    """Using one would change the user's training, and would not resume."""
    before = global_generators()
    _run(_new(syllabus, tasks), _STEPS)
    if used := [name for name, state in global_generators().items() if state != before.get(name)]:
        raise _BrokenRuleError(f"It used the global generator of {listing(used)}. Use state.rng.")


def same_seed_gives_same_draws(syllabus: Syllabus, tasks: Tasks) -> None:
    """Runs must repeat, and the ranks of a distributed job must agree."""
    if _run(_new(syllabus, tasks), _STEPS) != _run(_new(syllabus, tasks), _STEPS):
        raise _BrokenRuleError(
            "Two runs with one seed and the same feedback differed. Depend only on the state, "
            "and take chance from state.rng."
        )


def reading_changes_nothing(syllabus: Syllabus, tasks: Tasks) -> None:
    """Logging a curriculum must not alter the run."""
    curriculum = _new(syllabus, tasks)
    readers: dict[str, Callable[[], object]] = {
        "distribution": curriculum.probs,
        "to_evaluate": curriculum.to_evaluate,
        "stage": lambda: curriculum.stage,
        "explain": curriculum.explain,
    }
    while curriculum.step < _STEPS:
        before = curriculum.state_dict() | {"supply": None}  # which notes that sizes were read
        for name, read in readers.items():
            read()
            if curriculum.state_dict() | {"supply": None} != before:
                raise _BrokenRuleError(
                    f"{name}() changed the state or used state.rng. Do that only in start, "
                    "after_draw, observe and report."
                )
        _run(curriculum, 2 * _ROUND + 1)


def resumes_exactly(syllabus: Syllabus, tasks: Tasks) -> None:
    """Saving to JSON and loading into a new curriculum, at every step, changes no draw."""
    unused = copy.deepcopy(syllabus)
    resumed = _new(copy.deepcopy(unused), tasks)
    for expected in _run(_new(syllabus, tasks), _STEPS):
        # Some hosts sort the keys of their checkpoints.
        saved = json.loads(json.dumps(resumed.state_dict(), sort_keys=True))
        resumed = _new(copy.deepcopy(unused), tasks)
        resumed.load_state_dict(saved)
        if _run(resumed, 1) != [expected]:
            raise _BrokenRuleError(
                f"After a resume, draw {expected.id} differed. Keep all that changes in the "
                "state, and do not rely on the order of a dict's keys."
            )


def accepts_late_feedback(syllabus: Syllabus, tasks: Tasks) -> None:
    """Loaders draw ahead, and environments finish in any order."""
    curriculum = _new(syllabus, tasks)
    while curriculum.step < _STEPS:
        waiting = [curriculum.sample() for _ in range(2 * _ROUND)]
        for draw in sorted(waiting, key=lambda draw: draw.seed):
            _answer(curriculum, draw, _arbitrary)
    curriculum.probs()


def accepts_partial_rounds(syllabus: Syllabus, tasks: Tasks) -> None:
    """A round of validation may cover only some of the tasks that were asked for."""
    _run(_new(syllabus, tasks), _STEPS, coverage=0.5)


def accepts_constant_feedback(syllabus: Syllabus, tasks: Tasks) -> None:
    """Every rollout may fail, or succeed, for a long time."""
    _run(_new(syllabus, tasks), _STEPS, lambda *key: 0.0)
    _run(_new(syllabus, tasks), _STEPS, lambda *key: 1.0)


# Causes come before their symptoms, so that the first failure names the real fault.
CHECKS = (
    can_be_copied,
    gives_valid_probabilities,
    never_changes_itself,
    leaves_global_generators_alone,
    same_seed_gives_same_draws,
    reading_changes_nothing,
    resumes_exactly,
    accepts_late_feedback,
    accepts_partial_rounds,
    accepts_constant_feedback,
)


def _rise_from_silence(syllabus: Syllabus, tasks: Tasks) -> str | None:
    """How the first task gains if it never reports. A ladder is meant to wait for its rung."""

    def share(value: Callable[..., float], silent: Any) -> float:
        curriculum = _new(syllabus, tasks)
        _run(curriculum, _SILENT_STEPS, value, silent=silent)
        return curriculum.probs().item(0)

    if syllabus.traits.yields_to_silence or _new(syllabus, tasks).stage or not any(syllabus.needs):
        return None
    for level in (0.0, 0.5, 1.0):
        value = functools.partial(lambda level, *key: level, level)
        heard, unheard = share(value, None), share(value, tasks[0])
        if unheard > 1.1 * max(heard, 1 / len(tasks)):
            return (
                f"{tasks[0]} gets {unheard:.0%} of the draws if it never reports, not {heard:.0%}"
            )
    return None


def _new(syllabus: Syllabus, tasks: Tasks) -> Curriculum:
    return Curriculum(tasks, syllabus, warn_after=None)


def _arbitrary(*key: int | str) -> float:
    return chance(*key)[0]


def _run(
    curriculum: Curriculum,
    steps: int,
    value: Callable[..., float] = _arbitrary,
    coverage: float = 1.0,
    silent: Any = None,
) -> list[Draw]:
    draws = []
    for _ in range(steps):
        draws.append(curriculum.sample())
        curriculum.probe(draws[-1])
        _answer(curriculum, draws[-1], value, coverage, silent)
    return draws


def _answer(
    curriculum: Curriculum,
    draw: Draw,
    value: Callable[..., float],
    coverage: float = 1.0,
    silent: Any = None,
) -> None:
    """Give feedback that depends only on the draw's id, so that any run can be repeated."""
    training, validation = curriculum.needs
    if draw.task != silent:
        curriculum.observe(draw, **{name: value(draw.id, name) for name in training})
    if (draw.id + 1) % _ROUND == 0:
        curriculum.report(
            {
                task: {name: value(draw.id, str(task), name) for name in validation}
                for task in curriculum.to_evaluate()
                if task != silent and _arbitrary(draw.id, str(task)) < coverage
            }
        )


def global_generators() -> dict[str, Any]:
    """The state of each global source of chance that is loaded."""
    states = {"random": random.getstate(), "numpy": pickle.dumps(np.random.get_state())}
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state().tolist()
    return states
