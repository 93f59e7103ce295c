import copy
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import syllabi as sy
from syllabuses.table import ALL, TASKS, drive

CARRY_ON = """
import json, sys
import syllabi as sy
from syllabuses.table import ALL, TASKS, drive

draws = {}
for name, state in json.load(sys.stdin).items():
    curriculum = sy.Curriculum(TASKS, ALL[name], seed=999)
    curriculum.load_state_dict(state)
    draws[name] = repr(drive(curriculum, 50))
json.dump(draws, sys.stdout)
"""


def after(steps, syllabus=ALL["prediction-gain"], tasks=TASKS):
    curriculum = sy.Curriculum(tasks, syllabus, seed=3)
    drive(curriculum, steps)
    return curriculum


def test_fifty_draws_here_and_fifty_in_a_new_process_are_a_hundred_in_a_row():
    curricula = {name: after(50, syllabus) for name, syllabus in ALL.items()}
    elsewhere = subprocess.run(
        [sys.executable, "-c", CARRY_ON],
        input=json.dumps({name: curriculum.state_dict() for name, curriculum in curricula.items()}),
        cwd=Path(__file__).parents[1],
        env=os.environ | {"PYTHONHASHSEED": "random"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    here = {name: repr(drive(curriculum, 50)) for name, curriculum in curricula.items()}
    assert json.loads(elsewhere.stdout) == here


def test_a_full_reservoir_resumes_exactly():
    first, second = after(600), after(0)
    second.load_state_dict(first.state_dict())
    assert drive(second, 100) == drive(first, 100)


def test_draws_in_flight_stay_open_and_answered_ones_stay_closed():
    first, second = after(0), after(0)
    waiting, answered = first.sample(), first.sample()
    first.observe(answered, loss=1, loss_after=0)
    second.load_state_dict(first.state_dict())
    second.observe(waiting, loss=1, loss_after=0)
    with pytest.raises(sy.InputError, match="has had its feedback"):
        second.observe(answered, loss=1, loss_after=0)


@pytest.mark.parametrize("name", ["prediction-gain", "teacher-student", "naive"])
def test_a_saved_state_shares_nothing_with_either_curriculum(name):
    first, second = after(12, ALL[name]), after(0, ALL[name])
    saved = first.state_dict()
    untouched = copy.deepcopy(saved)
    second.load_state_dict(saved)
    drive(first, 12)
    drive(second, 12)
    assert saved == untouched


@pytest.mark.parametrize("name", ["exp3s", "look-back", "fixed"])
def test_a_curriculum_can_be_pickled(name):
    curriculum = after(12, ALL[name])
    assert drive(pickle.loads(pickle.dumps(curriculum)), 20) == drive(curriculum, 20)


@pytest.mark.parametrize(
    ("labels", "syllabus", "message"),
    [
        (["web", "code", "maths"], sy.PredictionGain(), "tasks.labels gained 'maths'"),
        (["web", "python"], sy.PredictionGain(), "gained 'python'; tasks.labels lost 'code'"),
        (["code", "web"], sy.PredictionGain(), "changed order"),
        (["web", "code"], sy.PredictionGain(eta=0.5), "syllabus.eta was 0.001 and is now 0.5"),
        (["web", "code"], sy.Uniform(), "was 'PredictionGain' and is now 'Uniform'"),
    ],
)
def test_a_state_from_a_different_curriculum_is_refused(labels, syllabus, message):
    saved = after(5, sy.PredictionGain(), sy.Tasks.named(["web", "code"])).state_dict()
    with pytest.raises(sy.InputError, match=message):
        sy.Curriculum(sy.Tasks.named(labels), syllabus).load_state_dict(saved)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda saved: saved.update(format=99), "Upgrade syllabi"),
        (lambda saved: saved.pop("format"), "no format version"),
        (lambda saved: saved.pop("rng"), "damaged"),
        (lambda saved: saved.update(step="many"), "damaged"),
        (lambda saved: saved["state"].pop("shares"), "damaged"),
        (lambda saved: saved["state"]["shares"].update({"$array": [1], "shape": [1]}), "damaged"),
    ],
)
def test_a_damaged_state_is_refused_and_changes_nothing(damage, message):
    saved, curriculum = after(20).state_dict(), after(5)
    before = curriculum.state_dict()
    damage(saved)
    with pytest.raises(sy.InputError, match=message):
        curriculum.load_state_dict(saved)
    assert curriculum.state_dict() == before
