"""Auto with one part taken out."""

import math

import syllabi as sy
from syllabi.core.syllabus import State


class NoTrial(sy.Auto):
    _TRIAL = 0


class NoLadder(sy.Auto):
    _CLIMB = 0


class EvenPractice(sy.Auto):
    _EVEN = 1


class NoFinish(sy.Auto):
    def _on_target_alone(self, state: State) -> bool:
        never_left_it = not state["counts"][:-1].any()
        return never_left_it and super()._on_target_alone(state)


class EndlessPatience(sy.Auto):
    _PATIENCE = math.inf


ABLATIONS = {
    "no trial": NoTrial,
    "no ladder": NoLadder,
    "even practice": EvenPractice,
    "no finish": NoFinish,
}
