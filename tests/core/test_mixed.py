"""Sizes, mixed draws, the count of what is used, and its cap."""

import json
import math
import pickle
import warnings

import numpy as np
import pytest

import syllabi as sy
from syllabi.core.encoding import describe
from syllabi.core.errors import BadValueError
from syllabi.core.syllabus.supply import capped
from syllabi.study.storage.fingerprint import fingerprint
from syllabuses.table import SOURCES, mix

BARE = sy.Tasks.named(list(SOURCES))


class Listener(sy.Syllabus):
    needs = sy.Needs(training=("loss",))

    def __init__(self):
        self._heard = []

    def distribution(self, state):
        return [0.7, 0.25, 0.05]

    def observe(self, state, feedback):
        self._heard.append(feedback)


def test_sizes_travel_with_tasks_and_change_no_identity():
    copy = pickle.loads(pickle.dumps(SOURCES))
    assert (copy.sizes, copy.unit) == ((90_000, 9_000, 1_000), "tokens")
    for view in (hash, describe, sy.Tasks.describe, fingerprint):
        assert view(SOURCES) == view(BARE)
    assert sy.Tasks.ordered(["a", "b"], {"b": np.int64(3)}).sizes == (None, 3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sy.Tasks.named(["a", "b"], [3, 0]), "'b' is empty"),
        (lambda: sy.Tasks.named(["a", "b"], [3]), "must list 2 numbers"),
        (lambda: sy.Tasks.named(["a", "b"], 3), "must list 2 numbers"),
        (lambda: sy.Tasks.named(["a", "b"], [3, -1]), "size of 'b'"),
        (lambda: sy.Tasks.named(["web"], {"wbe": 1}), "Did you mean 'web'"),
        (lambda: sy.Tasks.named(["a"], [1], "token"), "Did you mean 'tokens'"),
        (lambda: sy.Curriculum(BARE, sy.Uniform(), max_epochs=1), "sizes="),
        (lambda: sy.Curriculum(SOURCES, sy.Uniform(), max_epochs=0), "above 0"),
        (lambda: sy.Curriculum(SOURCES, sy.Fixed({"wbe": 1})), "Did you mean 'web'"),
        (lambda: sy.Curriculum(SOURCES, sy.Uniform(), budget=25e4, max_epochs=2), "to 2.5 or more"),
        (
            lambda: sy.Curriculum(SOURCES, sy.Fixed({"wiki": 1}), budget=5e3, max_epochs=2),
            "only 2,000",
        ),
    ],
)
def test_mistakes_are_refused_before_training(build, message):
    with pytest.raises(sy.InputError, match=message):
        build()


def test_sizes_and_budget_are_part_of_a_state_only_where_they_are_read():
    grown = sy.Tasks.named(list(SOURCES), [90_000, 9_000, 2_000], "tokens")
    sy.Curriculum(grown, sy.Uniform(), budget=5).load_state_dict(
        sy.Curriculum(BARE, sy.Uniform()).state_dict()
    )
    saved = sy.Curriculum(SOURCES, sy.Proportional(), budget=9).state_dict()
    sy.Curriculum(SOURCES, sy.Proportional(), budget=99).load_state_dict(saved)
    with pytest.raises(sy.InputError, match=r"size of wiki was 1000 and is now 2000.*strict=False"):
        sy.Curriculum(grown, sy.Proportional()).load_state_dict(saved)
    saved = sy.Curriculum(SOURCES, sy.UniMax(), budget=9).state_dict()
    sy.Curriculum(SOURCES, sy.UniMax(), budget=99).load_state_dict(saved)  # equal shares in both
    with pytest.raises(sy.InputError, match="budget was 9 and is now 9000"):
        sy.Curriculum(SOURCES, sy.UniMax(), budget=9_000).load_state_dict(saved)


def test_each_task_hears_its_own_value_with_a_weight_that_undoes_the_sampling():
    curriculum = sy.Curriculum(SOURCES, listener := Listener())
    draw = curriculum.sample(mixed=True)
    assert draw.shares == pytest.approx((0.7, 0.25, 0.05))
    new = {"first_loss": 4, "first_amount": 10}
    parts = {"wiki": {"amount": 20, "loss": 3, **new}, "web": {"amount": 80, "loss": 1, "cost": 8}}
    curriculum.observe_mixed(draw, parts)
    assert listener._heard == [
        (0, 0, pytest.approx(0.7 / 0.8), 10, {"loss": 1, "amount": 80}),
        (0, 2, pytest.approx(0.05 / 0.2), 1, {"loss": 3, "amount": 20, **new}),
    ]
    with pytest.raises(sy.InputError, match="has had its feedback"):
        curriculum.observe_mixed(draw, parts)


def test_bad_mixed_feedback_changes_nothing():
    curriculum = sy.Curriculum(SOURCES, sy.Auto("loss", "lower"))
    draw, plain = curriculum.sample(mixed=True), curriculum.sample()
    before, good = curriculum.state_dict(), {"web": {"amount": 1, "loss": 1}}
    with pytest.raises(BadValueError):
        curriculum.observe_mixed(draw, good | {"wiki": {"amount": 1, "loss": math.nan}})
    with pytest.raises(sy.InputError, match="its amount"):
        curriculum.observe_mixed(draw, good | {"wiki": {"loss": 1}})
    with pytest.raises(sy.InputError, match="observe_mixed"):
        curriculum.observe(draw, loss=1)
    with pytest.raises(sy.InputError, match="mixed=True"):
        curriculum.observe_mixed(plain, good)
    assert curriculum.state_dict() == before


@pytest.mark.parametrize("signal", ["gradient-prediction-gain", "l2-gain", "mean-prediction-gain"])
def test_a_signal_of_the_whole_step_cannot_steer_a_mixture(signal):
    with pytest.raises(sy.InputError, match="mixed=False"):
        sy.Curriculum(SOURCES, sy.Exp3S(signal)).sample(mixed=True)


@pytest.mark.parametrize(
    ("syllabus", "metrics"),
    [
        (
            sy.PredictionGain(eta=0.05),
            lambda task, step: {"loss": 2, "loss_after": 2 - (task == "code") - step % 7 / 99},
        ),
        (sy.Learnability(), lambda task, step: {"success": 0.5 if task == "code" else 1}),
    ],
)
def test_adaptive_syllabuses_steer_a_mixture(syllabus, metrics):
    curriculum = sy.Curriculum(BARE, syllabus)
    mix(curriculum, 200, metrics)
    assert curriculum.probs()[1] > 0.8


def test_a_rare_source_is_not_silent_but_one_with_no_values_is():
    curriculum = sy.Curriculum(BARE, Listener())
    for _ in range(1_000):
        curriculum.observe_mixed(curriculum.sample(mixed=True), {"web": {"amount": 1, "loss": 1}})
    assert "No feedback" not in curriculum.explain()
    with pytest.warns(UserWarning, match="no feedback on the task 'code'"):
        mix(curriculum, 30, lambda task, step: {} if task == "code" else {"loss": 1})


def test_explain_gives_each_source_its_tokens_and_epochs():
    curriculum = sy.Curriculum(SOURCES, sy.Uniform(), budget=9_000)
    mix(curriculum, 20, batch=300)
    assert curriculum.used.tolist() == [2_000] * 3
    assert curriculum.epochs == pytest.approx([2 / 90, 2 / 9, 2])
    assert "Used 6,000 of 9,000 tokens: wiki 2,000 (2.00 epochs), code" in curriculum.explain()


def test_heavy_repetition_is_warned_of_once_and_ahead_if_it_can_be():
    with pytest.warns(UserWarning, match="will repeat 'wiki' 8.0 times") as ahead:
        mix(sy.Curriculum(SOURCES, sy.Uniform(), budget=24_000), 80, batch=300)
    with pytest.warns(UserWarning, match="has repeated 'wiki' 5.1 times") as during:
        mix(sy.Curriculum(SOURCES, sy.Uniform()), 80, batch=300)
    assert len(ahead) == len(during) == 1
    with warnings.catch_warnings(action="error"):
        mix(sy.Curriculum(SOURCES, sy.Uniform(), max_epochs=10), 80, batch=300)
        mix(sy.Curriculum(sy.Tasks.named(["a", "b"], [10, 12]), sy.Uniform()), 10)


@pytest.mark.parametrize("budget", [None, 60_000])
@pytest.mark.parametrize(
    "syllabus", [sy.Uniform(), sy.Fixed([1, 2, 3]), sy.Auto("loss", "lower"), sy.Learnability()]
)
def test_the_cap_holds_under_any_syllabus(syllabus, budget):
    curriculum = sy.Curriculum(SOURCES, syllabus, budget=budget, max_epochs=2)
    mix(curriculum, 300)
    halfway = curriculum.epochs[2]
    mix(curriculum, 300)
    assert curriculum.epochs.max() == pytest.approx(2, abs=0.06)
    ahead = 0.2 if isinstance(syllabus, sy.Auto) else 0.06  # it begins with three whole batches
    assert halfway == pytest.approx(1 if budget else 2, abs=ahead)


def test_one_epoch_uses_everything_and_ends():
    curriculum = sy.Curriculum(SOURCES, sy.Proportional(), max_epochs=1)
    mix(curriculum, 99, batch=1_000)
    assert curriculum.epochs == pytest.approx([0.99] * 3)
    assert not curriculum.finished
    mix(curriculum, 1, batch=1_000)
    assert curriculum.finished
    with pytest.raises(sy.InputError, match="No data is left"):
        curriculum.sample()


def test_a_source_that_runs_out_gives_way_but_never_to_one_with_no_weight():
    curriculum, resumed = (sy.Curriculum(BARE, sy.Fixed([3, 1, 0])) for _ in range(2))
    with pytest.warns(UserWarning, match=r"'web' has run out.*others take its share"):
        curriculum.run_out("web")
    resumed.load_state_dict(json.loads(json.dumps(curriculum.state_dict())))
    assert resumed.probs().tolist() == [0, 1, 0]
    assert "Run out: web. For want of data, the mix is code 100.0%" in resumed.explain()
    resumed.run_out("code", warn=False)
    assert resumed.finished


def test_capped_shares_keep_the_proportions_of_the_rest():
    shares = capped(np.array([4.0, 3, 2, 1, 0]), np.array([0.1, 0.4, 1, 9, 1]))
    assert shares == pytest.approx([0.1, 0.4, 1 / 3, 1 / 6, 0])
