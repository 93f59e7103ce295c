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


def without_warm_up(drawn):
    assert set(drawn[3:18]) == {0}
    return drawn[:3] + drawn[18:]


def measured(goal="all"):
    """Past the trial and the first scores, with an error of 1 on every task."""
    curriculum = auto(goal)
    feed(curriculum, 35 * (goal == "target") + 12, lambda task: 1)
    return curriculum


def chain():
    """A task's error falls with practice, once the task before it has had some."""
    practice = Counter()

    def score(task):
        practice[task] += task == 0 or practice[task - 1] > 40
        return 0.5 ** (practice[task] // 20)

    return score


@pytest.mark.parametrize(
    ("better", "first", "later"),
    [("lower", 8, 0.1), ("higher", 0, 0.99), ("higher", -200, -2), ("lower", 0, 0)],
)
def test_a_target_that_learns_by_itself_is_never_left(better, first, later):
    curriculum = auto(better=better)
    drawn = feed(curriculum, 300, lambda task: first if curriculum.step < 29 else later)
    assert set(without_warm_up(drawn)) == {3}
    assert curriculum.explain().startswith("On the target alone")


@pytest.mark.parametrize(
    ("better", "score", "length"),
    [
        pytest.param("lower", lambda step: 8 - step / 100, 50, id="slow"),
        pytest.param("higher", lambda step: step / 1_000, 50, id="slow accuracy"),
        pytest.param("higher", lambda step: 0, 20, id="no reward"),
        pytest.param("higher", lambda step: step == 25, 20, id="one lucky reward"),
        pytest.param("higher", lambda step: 20 + step, 20, id="no known limit"),
        pytest.param("lower", lambda step: 3.7 if step < 10 else 0.69, 20, id="base rates"),
        pytest.param("lower", lambda step: 80 / step**0.5, 20, id="diminishing returns"),
    ],
)
def test_any_other_target_is_left_after_the_trial(better, score, length):
    curriculum = auto(better=better)
    assert curriculum.stage is None
    drawn = without_warm_up(feed(curriculum, length + 27, lambda task: score(curriculum.step)))
    assert set(drawn[:length]) == {3}
    assert Counter(drawn[length:]) == dict.fromkeys(LEVELS, 3)


def test_the_trial_goes_on_while_the_target_gathers_pace():
    curriculum = auto()
    drawn = feed(curriculum, 300, lambda task: 1 / (1 + (curriculum.step / 70) ** 6))
    assert set(without_warm_up(drawn)) == {3}


@pytest.mark.parametrize("spike", [30, -30])
def test_a_spike_is_as_if_it_had_not_come(spike):
    def probs(at):
        curriculum, score = auto(), chain()
        feed(curriculum, 310, lambda task: spike if curriculum.step == at else score(task))
        return curriculum.probs()

    assert probs(at=110) == pytest.approx(probs(at=None), abs=0.05)


def test_tasks_that_are_learned_together_are_mixed_by_their_cost():
    curriculum = auto("all")
    for step in range(1, 600):
        draw = curriculum.sample()
        cost = 1_000 if step == 590 else 2**draw.task  # as when a step is timed, and stalls
        curriculum.observe(draw, x=1 - step / 10_000, cost=cost)
    assert curriculum.probs() == pytest.approx(np.array([8, 4, 2, 1]) / 15, abs=0.02)


def test_the_mix_leans_toward_the_target_as_that_is_learned():
    curriculum = measured("target")
    assert curriculum.probs() == pytest.approx([0.25] * 4)
    feed(curriculum, 200, lambda task: 1 / 3)
    assert curriculum.probs() == pytest.approx(np.array([4, 5, 6, 7]) / 22, abs=0.01)


def test_a_target_that_is_memorised_does_not_take_the_draws():
    curriculum, seen = auto(), Counter()

    def score(task):
        seen[task] += 1
        return (0.3 + 5 / (5 + curriculum.step)) * (0.995 ** seen[3] if task == 3 else 1)

    assert feed(curriculum, 1_000, score)[100:].count(3) < 0.5 * 900


def mix(curriculum, steps, score):
    """Batches of 100 rows, shared out as asked."""
    for _ in range(steps):
        draw = curriculum.sample(mixed=True)
        rows = {
            t: 100 * share for t, share in zip(curriculum.tasks, draw.shares, strict=True) if share
        }
        curriculum.use(rows)
        curriculum.observe_mixed(draw, {t: {"amount": n, "x": score(t)} for t, n in rows.items()})


@pytest.mark.filterwarnings("ignore:Auto has repeated")
def test_a_small_source_of_tokens_loses_share_as_it_is_repeated():
    curriculum = auto(tasks=sy.Tasks.named(list("abc"), sizes=[100, 10**6, None], unit="tokens"))
    mix(curriculum, 10, lambda task: 1)
    assert curriculum.probs() == pytest.approx([1 / 3] * 3, abs=0.01)
    mix(curriculum, 400, lambda task: 1)
    small, large, stream = curriculum.probs()
    assert large == pytest.approx(stream)
    assert large / small == pytest.approx(np.hypot(1, curriculum.epochs[0] / 16))


@pytest.mark.filterwarnings("ignore:Auto has repeated")
def test_a_rare_class_that_is_memorised_moves_no_share():
    def probs(sizes):
        curriculum = auto(tasks=sy.Tasks.named(list("abc"), sizes=sizes))
        errors = {"a": 0.02, "b": 0.5, "c": 1}
        mix(curriculum, 10, lambda task: 1)
        mix(curriculum, 200, lambda task: errors[task] if task != "b" else 1)
        mix(curriculum, 200, errors.get)
        return curriculum.probs()

    assert probs([10**6] * 3)[1] > 0.7
    assert probs([50, 50, 10**6]) == pytest.approx([1 / 3] * 3)


def test_a_small_target_is_not_trained_alone_once_it_is_repeated():
    curriculum = auto(tasks=sy.Tasks.ordered(range(4), sizes=[10**6] * 3 + [500]))
    mix(curriculum, 300, lambda task: 0.9**curriculum.step)
    assert curriculum.probs()[3] < 0.5


def test_the_parts_of_mixed_batches_are_pooled_into_scores():
    curriculum = auto(tasks=sy.Tasks.named(list("abcd")))
    mix(curriculum, 11, lambda task: 1)
    assert curriculum.probs() == pytest.approx([1 / 4] * 4)
    assert curriculum.explain().startswith("Waiting for the first scores of x on 4 of")
    mix(curriculum, 1, lambda task: 1)
    assert curriculum.explain().startswith("100% of the draws are a broad mix")


def test_it_climbs_and_then_the_goal_decides_what_is_practised():
    for goal, expected in (("target", {3}), ("all", {0, 1, 2, 3})):
        curriculum, score, rungs = measured(goal), chain(), []
        for _ in range(800):
            feed(curriculum, 1, score)
            rungs.append(curriculum.stage.rung)
        assert rungs == sorted(rungs)
        assert set(rungs) == {0, 1, 2, 3}
        assert set(feed(curriculum, 200, score)) == expected


@pytest.mark.parametrize(("goal", "is_practised"), [("target", False), ("all", True)])
def test_on_the_way_to_a_target_a_passed_task_is_left_until_the_rung_stalls(goal, is_practised):
    curriculum, errors = measured(goal), {0: 0, 1: 0.25, 2: 1, 3: 1}
    feed(curriculum, 60, errors.get)
    assert curriculum.stage.rung == 2
    assert (curriculum.probs()[1] > 0.2) == is_practised
    feed(curriculum, 600, errors.get)
    assert curriculum.probs()[1] > 0.3


@pytest.mark.parametrize(("goal", "rung"), [("target", 1), ("all", 2)])
def test_a_rung_that_will_be_left_must_be_better_learned(goal, rung):
    curriculum = measured(goal)
    feed(curriculum, 200, {0: 0, 1: 0.5, 2: 1, 3: 1}.get)
    assert curriculum.stage.rung == rung


def test_practice_favours_the_half_learned_task():
    errors = {"learned": 0, "half": 0.5, "hopeless": 1}
    curriculum = auto(tasks=sy.Tasks.named(errors))
    feed(curriculum, 9, lambda task: 1)
    feed(curriculum, 150, errors.get)
    assert curriculum.probs()[1] > 0.7
    assert curriculum.probs()[2] == pytest.approx(0.15 / 3, abs=0.02)


def test_a_named_task_that_is_merely_harder_keeps_its_share():
    errors = {"easy": 0.35, "middling": 0.6, "hard": 1}
    curriculum = auto(tasks=sy.Tasks.named(errors))
    feed(curriculum, 9, lambda task: 1)
    feed(curriculum, 150, errors.get)
    assert curriculum.probs() == pytest.approx([1 / 3] * 3)


def test_the_target_is_given_up_again_if_it_is_lost():
    curriculum = measured("target")
    assert set(feed(curriculum, 400, lambda task: 0)[-50:]) == {3}
    assert len(set(feed(curriculum, 200, lambda task: task == 3)[-100:])) > 1


def test_a_stalled_rung_hands_its_share_to_the_next():
    curriculum, errors = measured(), {0: 0, 1: 1, 2: 1, 3: 1}
    feed(curriculum, 100, errors.get)
    before = curriculum.probs()
    feed(curriculum, 600, errors.get)
    after = curriculum.probs()
    assert before[1] > 0.4 > 0.35 > after[1]
    assert after[2] > before[2]


def test_a_rung_that_is_lost_is_returned_to():
    curriculum = measured()
    feed(curriculum, 200, lambda task: task > 1)
    assert curriculum.stage.rung == 2
    feed(curriculum, 200, lambda task: task > 0)
    assert curriculum.stage.rung == 1


def test_a_rung_that_was_nearly_perfect_from_the_start_is_passed():
    curriculum, rng = auto("all", better="higher"), np.random.default_rng(0)
    feed(curriculum, 25, lambda task: rng.binomial(64, [0.99, 0.99, 0.3, 0][task]) / 64)
    assert curriculum.stage.rung == 2


@pytest.mark.parametrize("seed", range(10))
def test_noise_alone_does_not_look_like_learning_the_target(seed):
    curriculum, rng = auto(seed=seed), np.random.default_rng(seed)
    drawn = feed(curriculum, 500, lambda task: rng.chisquare(8) / 8)
    assert drawn[-200:].count(3) < 150  # the top rung may have half, but not all


@pytest.mark.parametrize("seed", range(5))
def test_noise_alone_passes_few_rungs(seed):
    curriculum, rng, rungs = auto("all", seed=seed), np.random.default_rng(seed), []
    for _ in range(500):
        feed(curriculum, 1, lambda task: rng.chisquare(8) / 8)
        rungs.append(curriculum.stage.rung)
    assert rungs.count(0) > 400


@pytest.mark.slow
def test_an_unlearnable_first_rung_does_not_trap_it():
    def steps(syllabus):
        return sum(len(SimulatedLearner(syllabus, seed, noise=True).climb()) for seed in range(4))

    assert steps(sy.Auto("loss", "lower", "all")) < steps(sy.Uniform())


@pytest.mark.parametrize(("better", "scale", "shift"), [("higher", -1, 1), ("lower", 64, 0)])
def test_direction_and_scale_do_not_change_the_climb(better, scale, shift):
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


@pytest.mark.parametrize("stop", [10, 30, 40, 110, 250, 900])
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
    rungs = [(2, "slow"), (2, "fast"), (3, "fast"), (4, "fast")]
    for learned, rung in enumerate(rungs):
        feed(curriculum, 100, lambda task, n=learned: tuple(task.values()) not in rungs[:n])
        assert tuple(curriculum.tasks[curriculum.stage.task_index].values()) == rung


def test_a_flat_score_with_no_known_limit_is_not_taken_for_mastery():
    assert set(feed(auto(better="higher"), 200, lambda task: 5)[-50:]) == set(LEVELS)


def test_named_tasks_have_no_target():
    sources = sy.Tasks.named(["web", "code"])
    assert set(feed(auto(tasks=sources), 10, lambda task: 1)) == {"web", "code"}
    with pytest.raises(sy.InputError, match="goal 'target' needs tasks that run from easy to hard"):
        auto("target", sources)
