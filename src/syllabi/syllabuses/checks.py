"""`check_syllabus`: puts a syllabus through the checks of any rule, and a few of its own."""

import contextlib
import copy
import warnings
from dataclasses import dataclass, replace
from typing import Any

from syllabi.core.conformance import OF_ANY_RULE, Trial
from syllabi.core.curriculum import Curriculum
from syllabi.core.draws import Draw, chance
from syllabi.core.errors import InputError
from syllabi.core.syllabus import Syllabus
from syllabi.core.tasks import Tasks

_ROUND = 5
_SILENT_STEPS = 400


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
    _Drawing(syllabus, tasks).check(CHECKS)
    rise = None
    with contextlib.suppress(Exception):  # a fault that only this longer run meets is not its point
        rise = _rise_from_silence(_Drawing(copy.deepcopy(syllabus), tasks))
    if rise:
        warnings.warn(
            f"Under {type(syllabus).__name__}, silence raises a task's share: {rise}. Lower the "
            "weights of the tasks in state.silent, or one bad source can take over a run.",
            stacklevel=2,
        )


@dataclass
class _Drawing(Trial):
    rule: Syllabus
    tasks: Tasks
    coverage: float = 1.0  # of each round of validation
    silent: Any = None  # a task that never reports

    def new(self, rule: Any = None) -> Curriculum:
        return Curriculum(self.tasks, rule or self.rule, seed=0, warn_after=None)

    def choose(self, chooser: Curriculum) -> Draw:
        chooser.probe(draw := chooser.sample())
        return draw

    def answer(self, chooser: Curriculum, choice: Draw, level: float | None = None) -> None:
        def metrics(names: tuple[str, ...], *key: str) -> dict[str, float]:
            return {x: chance(choice.id, *key, x)[0] if level is None else level for x in names}

        if choice.task != self.silent:
            chooser.observe(choice, **metrics(chooser.needs.training))
        if (choice.id + 1) % _ROUND == 0:
            scored = [
                task
                for task in chooser.to_evaluate()
                if task != self.silent and chance(choice.id, str(task))[0] < self.coverage
            ]
            chooser.report({task: metrics(chooser.needs.validation, str(task)) for task in scored})


def gives_valid_probabilities(trial: _Drawing) -> None:
    """The curriculum itself refuses weights that are not a distribution."""
    trial.run(trial.new())


def accepts_partial_rounds(trial: _Drawing) -> None:
    """A round of validation may cover only some of the tasks that were asked for."""
    replace(trial, coverage=0.5).run(trial.new())


CHECKS = (gives_valid_probabilities, *OF_ANY_RULE, accepts_partial_rounds)


def _rise_from_silence(trial: _Drawing) -> str | None:
    """How the first task gains if it never reports. A ladder is meant to wait for its rung."""

    def share(level: float, silent: Any) -> float:
        replace(trial, silent=silent).run(curriculum := trial.new(), _SILENT_STEPS, level)
        return curriculum.probs().item(0)

    syllabus, first = trial.rule, trial.tasks[0]
    if syllabus.traits.yields_to_silence or trial.new().stage or not any(syllabus.needs):
        return None
    for level in (0.0, 0.5, 1.0):
        heard, unheard = share(level, None), share(level, first)
        if unheard > 1.1 * max(heard, 1 / len(trial.tasks)):
            return f"{first} gets {unheard:.0%} of the draws if it never reports, not {heard:.0%}"
    return None
