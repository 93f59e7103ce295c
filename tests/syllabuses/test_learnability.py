import numpy as np
import pytest

import syllabi as sy

TASKS = sy.Tasks.named(["a", "b", "c"])


def after_one_value_each(syllabus, values):
    curriculum = sy.Curriculum(TASKS, syllabus)
    draws = {draw.task: draw for draw in [curriculum.sample() for _ in range(100)]}
    for task, value in zip(TASKS, values, strict=True):
        curriculum.observe(draws[task], **{syllabus.signal: value})
    return curriculum.probs()


def test_success_vector():
    probs = after_one_value_each(sy.Learnability(alpha=1, epsilon=0), (0, 0.5, 0.9))
    assert probs == pytest.approx([0, 0.735294, 0.264706], abs=1e-6)


@pytest.mark.parametrize(
    ("temperature", "expected"),
    [(1, [0.414742, 0.307248, 0.278010]), (0.2, [0.736125, 0.164252, 0.099624])],
)
def test_advantage_vectors(temperature, expected):
    syllabus = sy.Learnability("abs_advantage", alpha=0.5, epsilon=0, temperature=temperature)
    assert after_one_value_each(syllabus, (0.8, 0.2, 0)) == pytest.approx(expected, abs=1e-6)


def test_the_floor_is_an_even_share():
    probs = after_one_value_each(sy.Learnability(alpha=1, epsilon=0.3), (0, 0.5, 1))
    assert probs == pytest.approx([0.1, 0.8, 0.1])


def test_draws_are_even_when_nothing_is_learnable():
    probs = after_one_value_each(sy.Learnability(alpha=1, epsilon=0), (0, 0, 1))
    assert probs == pytest.approx([1 / 3] * 3)


@pytest.mark.parametrize("seed", range(3))
def test_single_episodes_find_the_task_that_is_solved_half_the_time(seed):
    curriculum = sy.Curriculum(TASKS, sy.Learnability(), seed)
    rates = {"a": 1, "b": 0.5, "c": 0}
    drawn = []
    for _ in range(600):
        draw = curriculum.sample()
        curriculum.observe(draw, success=draw.seed / 2**32 < rates[draw.task])
        drawn.append(draw.task)
    assert drawn[300:].count("b") > 240


@pytest.mark.parametrize("signal", ["success", "abs_advantage"])
def test_a_task_returns_after_45_zero_rewards(signal):
    curriculum = sy.Curriculum(TASKS, sy.Learnability(signal))
    failures = 0
    while failures < 45:
        draw = curriculum.sample()
        failures += draw.task == "c"
        curriculum.observe(draw, **{signal: 0 if draw.task == "c" else 0.5})
    assert curriculum.probs()[2] == pytest.approx(0.1 / 3, abs=1e-3)
    for _ in range(300):
        curriculum.observe(curriculum.sample(), **{signal: 0.5})
    assert curriculum.probs()[2] > 0.3


@pytest.mark.parametrize(
    ("signal", "value"), [("success", 85), ("success", -1), ("abs_advantage", -0.1)]
)
def test_a_value_out_of_range_is_refused_before_anything_changes(signal, value):
    curriculum = sy.Curriculum(TASKS, sy.Learnability(signal))
    draw = curriculum.sample()
    before = curriculum.state_dict()
    with pytest.raises(sy.InputError, match=f"{signal} must be"):
        curriculum.observe(draw, **{signal: value})
    assert curriculum.state_dict() == before


@pytest.mark.parametrize("attempts", [1, 8])
def test_a_fixed_partial_credit_is_not_learnable(attempts):
    curriculum, rng = sy.Curriculum(TASKS, sy.Learnability()), np.random.default_rng(0)
    drawn = []
    for _ in range(600):
        draw = curriculum.sample()
        outcomes = {"a": 0.5, "b": rng.binomial(attempts, 0.5) / attempts, "c": 0}
        curriculum.observe(draw, success=outcomes[draw.task])
        drawn.append(draw.task)
    assert drawn[300:].count("b") > 240


def test_spread_is_read_in_place_of_success():
    curriculum = sy.Curriculum(TASKS, sy.Learnability())
    for _ in range(300):
        draw = curriculum.sample()
        curriculum.observe(draw, success=0.5, spread=30 * (draw.task == "b"))
    assert curriculum.probs()[1] > 0.9 and "Mean spread" in curriculum.explain()
    with pytest.raises(sy.InputError, match="Keep to one"):
        curriculum.observe(curriculum.sample(), success=0.5)
