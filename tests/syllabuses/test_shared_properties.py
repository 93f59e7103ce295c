import dataclasses
import json
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import syllabi as sy
from syllabi.core.curriculum.feedback import _OF_A_WHOLE_STEP
from syllabi.syllabuses.catalogue import ALL_SYLLABUSES
from syllabuses.table import ALL, BY_NAME, TASKS, drive, mix

every_syllabus = pytest.mark.parametrize("syllabus", ALL.values(), ids=ALL)
quick = settings(max_examples=5, derandomize=True, deadline=None, database=None)


def those(keep):
    kept = {name: syllabus for name, syllabus in ALL.items() if keep(syllabus)}
    return pytest.mark.parametrize("syllabus", kept.values(), ids=kept)


def test_the_table_covers_the_catalogue():
    assert {name: type(syllabus) for name, syllabus in BY_NAME.items()} == ALL_SYLLABUSES


@every_syllabus
def test_passes_check_syllabus(syllabus):
    sy.check_syllabus(syllabus, TASKS)


@every_syllabus
def test_is_a_frozen_value(syllabus):
    copy = pickle.loads(pickle.dumps(syllabus))
    assert (copy, hash(copy), repr(copy)) == (syllabus, hash(syllabus), repr(syllabus))
    assert list(ALL.values()).count(syllabus) == 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        syllabus.anything = 1


@those(lambda syllabus: syllabus is not ALL["constant weights"])
def test_prints_as_the_code_that_builds_it(syllabus):
    assert eval(repr(syllabus), vars(sy).copy()) == syllabus


@every_syllabus
@quick
@given(seed=st.integers(0, 2**64), stop=st.integers(0, 40))
def test_resumes_exactly_at_any_step(syllabus, seed, stop):
    first = sy.Curriculum(TASKS, syllabus, seed)
    drive(first, stop)
    saved = first.state_dict()
    rest = drive(first, 20)
    second = sy.Curriculum(TASKS, syllabus)
    second.load_state_dict(json.loads(json.dumps(saved, allow_nan=False)))
    assert drive(second, 20) == rest
    assert second.state_dict() == first.state_dict()


@those(lambda syllabus: not {*_OF_A_WHOLE_STEP} & {*syllabus.needs.training})
def test_mixes_under_a_cap_and_resumes_exactly(syllabus):
    first, second = (sy.Curriculum(TASKS, syllabus, budget=1_400, max_epochs=2) for _ in range(2))
    mix(first, 12, batch=50)
    second.load_state_dict(json.loads(json.dumps(first.state_dict(), allow_nan=False)))
    assert mix(second, 12, batch=50) == mix(first, 12, batch=50)
    assert (first.used < 2 * np.array(TASKS.sizes) + 50).all()


@every_syllabus
@quick
@given(values=st.lists(st.floats(0, 1e150), min_size=20, max_size=20))
def test_probabilities_stay_valid_on_any_scale(syllabus, values):
    curriculum = sy.Curriculum(TASKS, syllabus)
    training, validation = curriculum.needs
    for step in range(len(values)):
        probs = curriculum.probs()
        draw = curriculum.sample()
        assert probs.min() >= 0
        assert probs.sum() == pytest.approx(1)
        assert draw.prob == probs[TASKS.index(draw.task)] > 0
        metrics = {name: values[step - at] for at, name in enumerate(training)}
        if "success" in metrics:
            metrics["success"] = min(metrics["success"], 1)
        curriculum.observe(draw, **metrics)
        wanted = enumerate(curriculum.to_evaluate())
        curriculum.report({t: dict.fromkeys(validation, values[step - at]) for at, t in wanted})


@those(lambda s: not isinstance(s, sy.Fixed) and s is not ALL["a given ladder"])
def test_works_with_a_single_task(syllabus):
    curriculum = sy.Curriculum(sy.Tasks.ordered(["only"], [9_000]), syllabus)
    assert {(draw.task, draw.prob) for draw in drive(curriculum, 20)} == {("only", 1)}
    assert curriculum.explain().endswith(".")


@those(lambda syllabus: any(syllabus.needs))
@pytest.mark.parametrize("bad", [math.nan, math.inf, None])
def test_a_bad_metric_is_refused_before_anything_changes(syllabus, bad):
    curriculum = sy.Curriculum(TASKS, syllabus)
    drive(curriculum, 4)
    draw = curriculum.sample()
    before = curriculum.state_dict()
    training, validation = curriculum.needs
    with pytest.raises(ValueError, match=(training or validation)[-1]):
        if training:
            curriculum.observe(draw, **dict.fromkeys(training, 0.5) | {training[-1]: bad})
        else:
            *good, last = curriculum.to_evaluate()
            curriculum.report({task: {"error": 0} for task in good} | {last: {"error": bad}})
    assert curriculum.state_dict() == before


@pytest.mark.parametrize(
    "mirrored",
    [
        (sy.Naive(sy.AtMost("x", 0.4)), sy.Naive(sy.AtLeast("x", -0.4))),
        *(
            (build("lower"), build("higher"))
            for build in [
                lambda better: sy.LookBack(sy.Plateau("x", better, patience=2)),
                lambda better: sy.TeacherStudent("x", better, absolute=False),
                lambda better: sy.ErrorSoftmax("x", better),
            ]
        ),
    ],
    ids=lambda pair: type(pair[0]).__name__,
)
def test_a_mirrored_metric_and_direction_give_the_same_draws(mirrored):
    lower, higher = mirrored
    expected = drive(sy.Curriculum(TASKS, lower), 60)
    assert drive(sy.Curriculum(TASKS, higher), 60, sign=-1) == expected
    assert drive(sy.Curriculum(TASKS, higher), 60) != expected


@pytest.mark.parametrize("name", ["none", "naive", "baby-steps", "target gain", "easy first"])
def test_those_that_need_an_order_refuse_named_tasks(name):
    with pytest.raises(sy.InputError, match="no order"):
        sy.Curriculum(sy.Tasks.named(["web", "code"]), ALL[name])


@pytest.mark.parametrize(
    "name",
    ["auto", "uniform", "exp3s", "teacher-student", "error-softmax", "learnability", "competence"],
)
def test_the_others_take_named_tasks(name):
    draws = drive(sy.Curriculum(sy.Tasks.named(["web", "code"]), ALL[name]), 200)
    assert {draw.task for draw in draws} == {"web", "code"}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sy.Auto("loss", "min"), "lower, higher"),
        (lambda: sy.Auto("loss", "lower", goal="targets"), "Did you mean 'target'"),
        (lambda: sy.Naive(2), "until must be a gate"),
        (lambda: sy.LookBack(sy.AfterSteps(1), share=1.5), "LookBack: share .* at most 1; got 1.5"),
        (lambda: sy.Gated(sy.AfterSteps(1), mix="erlier"), "Did you mean 'earlier'"),
        (lambda: sy.Naive(sy.AfterSteps(1), ladder=[]), "ladder must be"),
        (lambda: sy.Naive(sy.AfterSteps(1), min_stay=-1), "min_stay"),
        (lambda: sy.AtMost(2, "loss"), "metric must be a name"),
        (lambda: sy.AtLeast("reward", math.nan), "threshold must be a finite number"),
        (lambda: sy.AtMost("loss", 1, patience=0), "patience"),
        (lambda: sy.Plateau("loss", "min"), "lower, higher"),
        (lambda: sy.AfterSteps(2.5), "whole number"),
        (lambda: sy.Running(sy.AfterSteps(5)), "must judge scores"),
        (lambda: sy.AfterSteps(5) | 3, "must be a gate"),
        (lambda: sy.AfterSteps(5) or sy.AfterSteps(6), "with & and"),
        (lambda: sy.PredictionGain(eta=0), "PredictionGain: eta .* above 0"),
        (lambda: sy.PredictionGain(epsilon=True), "epsilon"),
        (lambda: sy.Exp3S("self-gain"), "Did you mean"),
        (lambda: sy.TeacherStudent("x", "lower", window=1), "window"),
        (lambda: sy.TeacherStudent("x", "lower", absolute="no"), "true or false"),
        (lambda: sy.ErrorSoftmax("x", "lower", temperature=0), "temperature"),
        (lambda: sy.Competence(0), "steps"),
        (lambda: sy.Competence(10, "cubic"), "pace in Competence: 'cubic'"),
        (lambda: sy.Learnability(alpha=0), "alpha"),
        (lambda: sy.Fixed([0, 0]), "above 0"),
        (lambda: sy.Fixed([1, -1]), "at least 0"),
        (lambda: sy.Fixed("even"), "list of numbers"),
        (lambda: sy.Fixed([[1, 0], [0, 1]]), "need steps"),
        (lambda: sy.Fixed([[1, 0], [0, 1]], steps=[5, 5]), "must rise"),
        (lambda: sy.Fixed([[1, 0]], steps=[0, 5]), "one for each step"),
    ],
)
def test_bad_options_are_refused(build, message):
    with pytest.raises(sy.InputError, match=message):
        build()
