import math
import warnings
from collections import Counter

import numpy as np
import pytest

import syllabi as sy

TASKS = sy.Tasks.ordered(["easy", "fair", "hard"])


class Weights(sy.Syllabus):
    def __init__(self, weights):
        self.weights = weights

    def distribution(self, state):
        return self.weights


class Listener(sy.Uniform):
    needs = sy.Needs(training=("loss",), validation=("error",))

    def observe(self, state, feedback):
        state["feedback"] = list(feedback)

    def to_evaluate(self, state):
        return [0, 1]

    def report(self, state, scores):
        state["scores"] = {str(task): metrics for task, metrics in scores.items()}


class Unreadable:
    def item(self):
        raise AssertionError("This would have made the GPU wait.")


def sample(curriculum, count):
    return [curriculum.sample() for _ in range(count)]


def heard(curriculum):
    return curriculum.state_dict()["state"]


class TestDrawing:
    def test_one_method_makes_a_syllabus_and_draws_follow_it(self):
        curriculum = sy.Curriculum(TASKS, Weights([1, 0, 3]))
        draws = sample(curriculum, 4_000)
        counts = Counter((draw.task, draw.prob) for draw in draws)
        assert counts == pytest.approx({("easy", 0.25): 1_000, ("hard", 0.75): 3_000}, abs=110)
        assert [draw.id for draw in draws] == list(range(curriculum.step))
        assert curriculum.explain() == "The likeliest task is hard, with 75.0% of the draws."

    def test_seeds_give_different_tasks_and_different_data(self):
        first, second = (sample(sy.Curriculum(TASKS, sy.Uniform(), seed), 50) for seed in (0, 1))
        assert [draw.task for draw in first] != [draw.task for draw in second]
        assert len({draw.seed for draw in first + second}) == 100

    def test_a_batchs_seed_does_not_depend_on_the_syllabus(self):
        even, target = (sample(sy.Curriculum(TASKS, s), 9) for s in (sy.Uniform(), sy.TargetOnly()))
        assert [draw.seed for draw in even] == [draw.seed for draw in target]

    def test_changing_the_probabilities_returned_changes_nothing(self):
        curriculum = sy.Curriculum(TASKS, Weights(np.array([0.5, 0.5, 0])))
        curriculum.probs()[:] = [0, 0, 1]
        assert curriculum.probs().tolist() == [0.5, 0.5, 0]

    @pytest.mark.parametrize(
        "weights",
        [[1, 1], [[1, 1, 1]], [0, 0, 0], [2, -1, 1], [1, math.nan, 1], [1, math.inf, 1], None],
    )
    def test_weights_that_are_no_distribution_are_refused(self, weights):
        with pytest.raises(sy.InputError, match=r"Weights.distribution\(\) must return 3 finite"):
            sy.Curriculum(TASKS, Weights(weights)).sample()


class TestObserving:
    @pytest.mark.parametrize("loss", [2, 2.0, np.float32(2), np.array(2.0)])
    def test_the_syllabus_gets_floats_for_the_metrics_it_needs_and_no_others(self, loss):
        curriculum = sy.Curriculum(TASKS, Listener())
        draw = sample(curriculum, 3)[1]
        curriculum.observe(draw, loss=loss, accuracy=Unreadable())
        assert heard(curriculum)["feedback"] == [1, TASKS.index(draw.task), 1 / 3, 1, {"loss": 2}]

    def test_a_tensor_that_carries_its_gradient_is_read(self):
        torch = pytest.importorskip("torch")
        curriculum = sy.Curriculum(TASKS, Listener())
        curriculum.observe(curriculum.sample(), loss=torch.ones((), requires_grad=True) * 2)
        assert heard(curriculum)["feedback"][-1] == {"loss": 2}

    @pytest.mark.parametrize(
        ("metrics", "message"),
        [
            ({"los": 1}, "needs 'loss', but observe.. got 'los'"),
            ({"loss": math.nan}, "must be finite"),
            ({"loss": "1"}, "Give one number"),
            ({"loss": 10**400}, "Give one number"),
            ({"loss": np.ones(2)}, "Give one number"),
            ({"loss": 1, "cost": 0}, "cost must be above 0"),
        ],
    )
    def test_bad_feedback_is_refused_and_may_be_given_again(self, metrics, message):
        curriculum = sy.Curriculum(TASKS, Listener())
        draw = curriculum.sample()
        with pytest.raises(ValueError, match=message):
            curriculum.observe(draw, **metrics)
        assert heard(curriculum) == {}
        curriculum.observe(draw, loss=1)

    def test_only_an_open_draw_takes_feedback(self):
        curriculum = sy.Curriculum(TASKS, sy.Uniform())
        draw = curriculum.sample()
        curriculum.observe(draw)
        with pytest.raises(sy.InputError, match="has had its feedback"):
            curriculum.observe(draw)
        with pytest.raises(sy.InputError, match="not from this curriculum"):
            sy.Curriculum(TASKS, sy.Uniform()).observe(draw)
        with pytest.raises(sy.InputError, match="takes the Draw"):
            curriculum.observe(draw.task)


class TestReporting:
    def test_only_the_scores_wanted_are_read(self):
        curriculum = sy.Curriculum(TASKS, Listener())
        assert curriculum.to_evaluate() == ["easy", "fair"]
        curriculum.report({"hard": {"error": math.nan}})
        assert heard(curriculum) == {}
        curriculum.report({"fair": {"error": 2, "other": Unreadable()}, "hard": {}})
        assert heard(curriculum) == {"scores": {"1": {"error": 2}}}

    @pytest.mark.parametrize(
        ("scores", "message"),
        [
            ({"easy": 0.5}, "takes {task: {metric: value}}"),
            ({"eazy": {"error": 1}}, "Did you mean 'easy'"),
            ({"easy": {"error": 1}, "fair": {"loss": 1}}, "needs 'error', but report.. for fair"),
        ],
    )
    def test_a_bad_round_changes_nothing(self, scores, message):
        curriculum = sy.Curriculum(TASKS, Listener())
        with pytest.raises(sy.InputError, match=message):
            curriculum.report(scores)
        assert heard(curriculum) == {}


class TestSilence:
    @staticmethod
    def warnings_from(curriculum):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            sample(curriculum, 30)
        return [str(warning.message) for warning in caught]

    def test_warns_once_and_names_the_call_that_is_missing(self):
        curriculum = sy.Curriculum(TASKS, Listener(), warn_after=10)
        curriculum.observe(curriculum.sample(), loss=1)
        (message,) = self.warnings_from(curriculum)
        assert "report({task: {...}}) with error" in message
        assert "observe" not in message

    @pytest.mark.parametrize(
        ("syllabus", "warn_after"),
        [
            (Listener(), None),
            (sy.Uniform(), 10),
            (sy.Naive(sy.AtMost("error", 1), ladder=["hard"]), 10),
        ],
    )
    def test_no_warning_when_turned_off_or_nothing_is_wanted(self, syllabus, warn_after):
        assert self.warnings_from(sy.Curriculum(TASKS, syllabus, warn_after=warn_after)) == []


class ForgotAComma(sy.Uniform):
    needs = sy.Needs(training="loss")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tasks": ["a", "b"]}, "Tasks.grid, Tasks.ordered or Tasks.named"),
        ({"syllabus": sy.Uniform}, "must be a Syllabus object"),
        ({"syllabus": ForgotAComma()}, "must hold tuples of names"),
        ({"seed": -1}, "seed must be a whole number"),
        ({"warn_after": "never"}, "warn_after must be a whole number"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(sy.InputError, match=message):
        sy.Curriculum(**{"tasks": TASKS, "syllabus": sy.Uniform()} | arguments)


@pytest.mark.parametrize(("seed", "rule"), [(1, sy.Learnability()), (0, sy.Fixed([1, 9]))])
def test_another_curriculums_draw_is_refused(seed, rule):
    tasks = sy.Tasks.named(["a", "b"])
    mine, other = sy.Curriculum(tasks, sy.Learnability(), 0), sy.Curriculum(tasks, rule, seed)
    mine.sample()
    with pytest.raises(sy.InputError, match="not from this curriculum"):
        mine.observe(other.sample(), success=1)


def test_a_curriculum_that_is_never_given_training_feedback_stops():
    curriculum = sy.Curriculum(sy.Tasks.named(["a", "b"]), sy.Learnability())
    with pytest.raises(sy.InputError, match=r"no feedback in 1,001 draws.*success"):
        for _ in range(2_000):
            curriculum.sample()
