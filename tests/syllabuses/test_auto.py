"""Each of Auto's parts, on scripted scores and on a learner that really trains."""

import json
from collections import Counter, deque

import numpy as np
import pytest

import syllabi as sy
from syllabuses.simulated_learner import SimulatedLearner

LEVELS = sy.Tasks.ordered(range(4))


def auto(goal=None, tasks=LEVELS, better="lower", seed=0):
    return sy.Curriculum(tasks, sy.Auto("x", better, goal), seed)


def feed(curriculum, steps, score):
    """Give each draw `score(task)`, and return the tasks drawn."""
    drawn = []
    for _ in range(steps):
        draw = curriculum.sample()
        curriculum.observe(draw, x=score(draw.task))
        drawn.append(draw.task)
    return drawn


def measured(goal="all"):
    """Past the trial and the first scores, with an error of 1 on every task."""
    curriculum = auto(goal)
    if goal == "target":
        feed(curriculum, 100, trial(curriculum, 1, 1))
    feed(curriculum, 20, lambda task: 1)
    return curriculum


def trial(curriculum, first, later):
    """Scores that wobble about `first`, and are `later` from the 40th step."""
    return lambda task: first + curriculum.step % 2 / 1_000 if curriculum.step < 40 else later


def chain():
    """A task's error falls with practice, once the task before it has had some."""
    practice = Counter()

    def score(task):
        practice[task] += task == 0 or practice[task - 1] > 40
        return 0.5 ** (practice[task] // 20)

    return score


@pytest.mark.parametrize(
    ("better", "first", "later"),
    [("lower", 8, 0.1), ("higher", 0, 0.99), ("higher", -200, -2)],
)
def test_a_target_that_learns_by_itself_is_never_left(better, first, later):
    curriculum = auto(better=better)
    drawn = feed(curriculum, 300, trial(curriculum, first, later))
    assert set(drawn) == {3}
    assert curriculum.explain().startswith("On the target alone")


@pytest.mark.parametrize(
    ("better", "first", "later"),
    [("lower", 8, 6), ("higher", 0, 0), ("higher", 0, 0.2), ("higher", 20, 25)],
)
def test_a_slow_target_is_left_after_the_trial(better, first, later):
    curriculum = auto(better=better)
    assert curriculum.stage is None
    drawn = feed(curriculum, 120, trial(curriculum, first, later))
    assert set(drawn[:100]) == {3}
    assert Counter(drawn[100:]) == dict.fromkeys(LEVELS, 5)
    assert curriculum.stage == (0, 4, 0)


@pytest.mark.parametrize(("better", "score"), [("higher", 0), ("higher", -200), ("lower", 1)])
def test_a_target_whose_score_never_moves_is_left_early(better, score):
    drawn = feed(auto(better=better), 40, lambda task: score)
    assert set(drawn[:20]) == {3}
    assert Counter(drawn[20:]) == dict.fromkeys(LEVELS, 5)


def test_one_success_earns_the_whole_trial():
    curriculum = auto(better="higher")
    feed(curriculum, 99, lambda task: curriculum.step == 10)
    assert curriculum.explain().startswith("Trying the target alone: 99 of 100")


def test_a_loss_that_only_falls_to_the_level_of_guessing_does_not_hold_it():
    curriculum = auto()
    drawn = feed(curriculum, 400, lambda task: 3.7 if curriculum.step < 10 else 0.69)
    assert set(drawn[:200]) == {3}
    assert curriculum.stage == (0, 4, 0)


@pytest.mark.parametrize("noise", [0.02, 0])
def test_one_spike_does_not_make_the_usual_level_look_learned(noise):
    curriculum, rng = measured("target"), np.random.default_rng(0)
    feed(curriculum, 100, lambda task: rng.normal(1, noise))
    spike = iter([50])
    feed(curriculum, 600, lambda task: next(spike, 1) if task == 3 else 1)
    assert next(spike, None) is None
    assert curriculum.probs()[3] < 0.3


def test_it_climbs_and_then_the_goal_decides_what_is_practised():
    for goal, expected in (("target", {3}), ("all", {0, 1, 2, 3})):
        curriculum, score, rungs = measured(goal), chain(), []
        for _ in range(800):
            feed(curriculum, 1, score)
            rungs.append(curriculum.stage.rung)
        assert rungs == sorted(rungs)
        assert set(rungs) == {0, 1, 2, 3}
        assert set(feed(curriculum, 200, score)) == expected


def test_practice_favours_the_half_learned_task():
    errors = {"learned": 0, "half": 0.5, "hopeless": 1}
    curriculum = auto(tasks=sy.Tasks.named(errors))
    feed(curriculum, 15, lambda task: 1)
    feed(curriculum, 150, errors.get)
    assert curriculum.probs()[1] > 0.7
    assert curriculum.probs()[2] == pytest.approx(0.2 / 3)


def test_the_target_is_given_up_again_if_it_is_lost():
    curriculum = measured("target")
    assert set(feed(curriculum, 400, lambda task: 0)[-50:]) == {3}
    assert len(set(feed(curriculum, 200, lambda task: task == 3)[-100:])) > 1


def test_a_stalled_rung_hands_its_share_to_the_next():
    curriculum = measured()
    before = curriculum.probs()
    feed(curriculum, 600, lambda task: 1)
    after = curriculum.probs()
    assert before[0] > 0.6 > 0.4 > after[0]
    assert after[1] > after[3] > 0


def test_a_rung_that_was_nearly_perfect_from_the_start_is_passed():
    curriculum, rng = auto("all", better="higher"), np.random.default_rng(0)
    feed(curriculum, 25, lambda task: rng.binomial(64, [0.99, 0.99, 0.3, 0][task]) / 64)
    assert curriculum.stage.rung == 2


@pytest.mark.parametrize("seed", range(10))
def test_noise_alone_does_not_look_like_learning_the_target(seed):
    curriculum, rng = auto(seed=seed), np.random.default_rng(seed)
    drawn = feed(curriculum, 500, lambda task: rng.chisquare(8) / 8)
    assert drawn[-200:].count(3) < 150  # the top rung may have half, but not all


def test_an_unlearnable_first_rung_does_not_trap_it():
    def steps(syllabus):
        return sum(len(SimulatedLearner(syllabus, seed, noise=True).climb()) for seed in range(4))

    assert steps(sy.Auto("loss", "lower", "all")) < steps(sy.Uniform())


@pytest.mark.parametrize(("better", "scale", "shift"), [("higher", -1, 0), ("lower", 64, 512)])
def test_direction_scale_and_offset_do_not_change_the_climb(better, scale, shift):
    other = chain()
    assert feed(auto("all", better=better), 500, lambda t: scale * other(t) + shift) == feed(
        auto("all"), 500, chain()
    )


def test_late_and_shuffled_feedback_still_reaches_the_target():
    curriculum, score, rng, waiting = auto(), chain(), np.random.default_rng(0), deque()
    for _ in range(1_200):
        draw = curriculum.sample()
        waiting.append((draw, score(draw.task)))
        if len(waiting) == 32:
            for index in rng.permutation(32):
                curriculum.observe(waiting[index][0], x=waiting[index][1])
            waiting.clear()
    assert curriculum.probs().tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("stop", [10, 30, 50, 110, 250, 900])
def test_resumes_exactly_in_every_phase(stop):
    first, second, score = auto(), auto(seed=9), chain()
    feed(first, stop, score)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    for _ in range(150):
        draw = first.sample()
        assert second.sample() == draw
        x = score(draw.task)
        for curriculum in first, second:
            curriculum.observe(draw, x=x)
    assert second.state_dict() == first.state_dict()


def test_a_grids_ladder_doubles_positions_and_not_values():
    curriculum = auto("all", sy.Tasks.grid(items=[2, 3, 4], speed=["slow", "fast"]))
    drawn = Counter(tuple(task.values()) for task in feed(curriculum, 22, lambda task: 1))
    rungs = {task for task, count in drawn.items() if count == 5}
    assert rungs == {(2, "slow"), (2, "fast"), (3, "fast"), (4, "fast")}


def test_named_tasks_have_no_target():
    sources = sy.Tasks.named(["web", "code"])
    assert set(feed(auto(tasks=sources), 10, lambda task: 1)) == {"web", "code"}
    with pytest.raises(sy.InputError, match="goal 'target' needs tasks that run from easy to hard"):
        auto("target", sources)
