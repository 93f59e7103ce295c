"""Each check catches a syllabus that breaks its rule."""

import itertools
import random
import threading

import numpy as np
import pytest

import syllabi as sy
from syllabi.syllabuses.checks import CHECKS


class Sound(sy.Syllabus):
    def start(self, state):
        state["weights"] = np.ones(len(state.tasks))

    def distribution(self, state):
        return state["weights"]


class HoldsALock(Sound):
    def __init__(self):
        self.lock = threading.Lock()


class GoesNegative(Sound):
    def after_draw(self, state):
        state["weights"][0] -= 0.1


class CountsOnItself(Sound):
    def __init__(self):
        self.count = 0

    def after_draw(self, state):
        self.count += 1


class UsesNumPysGenerator(Sound):
    def after_draw(self, state):
        state["weights"][0] = np.random.rand()


class UsesPythonsGenerator(Sound):
    def after_draw(self, state):
        state["weights"][0] = random.random()


class SharesACounter(Sound):
    counter = itertools.count(1)

    def after_draw(self, state):
        state["weights"][0] = next(self.counter)


class DrawsWhenRead(Sound):
    def distribution(self, state):
        return state.rng.random(len(state.tasks))


class KeepsAPrivateCount(Sound):
    def start(self, state):
        super().start(state)
        self._count = 0

    def after_draw(self, state):
        self._count += 1
        state["weights"][0] = self._count


class StoresASet(Sound):
    def after_draw(self, state):
        state["seen"] = {state.step}


class ExpectsFeedbackInOrder(Sound):
    needs = sy.Needs(training=("loss",))

    def observe(self, state, feedback):
        state.setdefault("losses", []).append(0)
        state["losses"][feedback.id] = feedback.metrics["loss"]


class ExpectsWholeRounds(Sound):
    needs = sy.Needs(validation=("error",))

    def report(self, state, scores):
        state["weights"] = [1 + scores[task]["error"] for task in range(len(state.tasks))]


class DividesByTheReward(Sound):
    needs = sy.Needs(training=("reward",))

    def observe(self, state, feedback):
        state["weights"][feedback.task_index] = 1 / feedback.metrics["reward"]


FAULTS = [
    (HoldsALock, "can_be_copied"),
    (GoesNegative, "gives_valid_probabilities"),
    (CountsOnItself, "never_changes_itself"),
    (UsesNumPysGenerator, "leaves_global_generators_alone"),
    (UsesPythonsGenerator, "leaves_global_generators_alone"),
    (SharesACounter, "same_seed_gives_same_draws"),
    (DrawsWhenRead, "reading_changes_nothing"),
    (KeepsAPrivateCount, "resumes_exactly"),
    (ExpectsFeedbackInOrder, "accepts_late_feedback"),
    (ExpectsWholeRounds, "accepts_partial_rounds"),
    (DividesByTheReward, "accepts_constant_feedback"),
]


def test_a_sound_syllabus_passes():
    sy.check_syllabus(Sound())


@pytest.mark.parametrize(("faulty", "check"), FAULTS)
def test_a_fault_is_caught_by_its_own_check(faulty, check):
    with pytest.raises(sy.InputError, match=f"{faulty.__name__} failed the check {check}\\. \\w"):
        sy.check_syllabus(faulty())


def test_every_check_has_a_fault_to_catch():
    assert {check for _, check in FAULTS} == {"can_be_copied", *(x.__name__ for x in CHECKS)}


def test_a_state_that_cannot_be_saved_is_named():
    with pytest.raises(sy.InputError, match=r"state cannot hold \{"):
        sy.check_syllabus(StoresASet())


def test_the_syllabus_under_test_is_left_as_it_was():
    syllabus = CountsOnItself()
    with pytest.raises(sy.InputError, match="count was 0 and is now"):
        sy.check_syllabus(syllabus)
    assert syllabus.count == 0


def test_a_class_is_not_a_syllabus():
    with pytest.raises(sy.InputError, match="takes a Syllabus object"):
        sy.check_syllabus(sy.Uniform)
