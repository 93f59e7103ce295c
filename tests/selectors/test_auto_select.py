"""What AutoSelect does in each kind of training, with a real model where that matters."""

import numpy as np
import pytest

import syllabi as sy

SIZE = 2_000


def blobs(classes=5, wrong=0.0, spread=0.5):
    """Points around a centre for each class, their labels, and the rows whose label was moved."""
    rng = np.random.default_rng(0)
    true = rng.integers(classes, size=SIZE)
    points = 2 * np.eye(classes)[true] + spread * rng.normal(size=(SIZE, classes))
    moved = rng.random(SIZE) < wrong
    return points, np.where(moved, (true + rng.integers(1, classes, SIZE)) % classes, true), moved


def train(points, labels, /, steps=400, **options):
    """Softmax regression. Returns the selection, and each row's turns in the second half."""
    selection = sy.Selection(SIZE, sy.AutoSelect(), **options)
    weights, turns = np.zeros((points.shape[1], labels.max() + 1)), np.zeros(SIZE)
    for step in range(steps):
        pick = selection.sample(50)
        odds = np.exp(points[pick.rows] @ weights)
        error, at = odds / odds.sum(1, keepdims=True), (np.arange(50), labels[pick.rows])
        selection.observe(pick, loss=-np.log(error[at]))
        error[at] -= 1
        weights -= points[pick.rows].T @ error / 50
        turns[pick.rows] += step >= steps / 2
        assert (pick.weights == 1).all()
    return selection, turns


def feed(values, picks, metric="loss", selection=None):
    selection, turns = selection or sy.Selection(SIZE, sy.AutoSelect()), np.zeros(SIZE)
    for _ in range(picks):
        pick = selection.sample(50)
        selection.observe(pick, **{metric: values(pick.rows, selection.step)})
        turns[pick.rows] += 1
    return selection, turns


def test_it_spends_its_turns_near_the_boundary_and_says_so():
    points, labels, _ = blobs()
    selection, turns = train(points, labels)
    own = points[np.arange(SIZE), labels]
    assert turns[own < 1.5].mean() > 3 * turns[own > 2.5].mean()
    assert len(selection.passed_over()["mastered"]) > SIZE / 2
    assert sum(map(len, selection.passed_over().values())) == round(SIZE * (1 - selection.share))
    assert "that are mastered" in selection.explain()


def test_it_passes_over_wrong_labels_and_lists_them():
    points, labels, moved = blobs(wrong=0.2)
    selection, turns = train(points, labels)
    assert turns[moved].sum() / turns.sum() < 0.1
    suspects = selection.suspects()
    assert moved[suspects].mean() > 0.95 and len(suspects) > 0.9 * moved.sum()
    assert moved[suspects[:100]].all()
    assert moved[selection.passed_over()["likely to be mislabelled"]].mean() > 0.95
    assert f"{len(suspects)} rows look mislabelled" in selection.explain()


def test_labels_save_a_class_that_the_model_cannot_tell_apart():
    points, labels, moved = blobs(wrong=0.1)
    labels[:60] = 5  # these rows look like any others
    (plain, few), (told, more) = train(points, labels), train(points, labels, labels=labels)
    assert (plain.suspects() < 60).sum() > 50 and not (told.suspects() < 60).any()
    assert more[:60].mean() > 2 * few[:60].mean()
    assert moved[told.suspects()].mean() > 0.9


def test_with_two_noisy_classes_it_shuffles():
    _, turns = train(*blobs(classes=2, wrong=0.2)[:2])
    assert (turns == 5).all()


@pytest.mark.parametrize(
    "losses",
    [
        lambda rows, step: 2 + 3 / step + rows % 7 / 5,
        lambda rows, step: np.where(rows % 3, 0.6 + 1 / step, 3.0),
        lambda rows, step: np.random.default_rng(step).normal(size=len(rows)) ** 2,
        lambda rows, step: 1e-4 * np.random.default_rng(step).standard_t(2, size=len(rows)) ** 2,
        lambda rows, step: 2 - step * (rows % 5) / 50,
    ],
    ids=["language model", "two sources", "regression", "outliers", "density"],
)
def test_with_nothing_to_offer_it_makes_the_picks_of_a_shuffle(losses):
    selection, turns = feed(losses, 200)
    assert (turns == 5).all()
    assert selection.explain().startswith("It is shuffling") and not selection.passed_over()


def test_rare_hard_rows_come_far_more_often_and_every_row_returns():
    selection, turns = feed(lambda rows, step: np.where(rows < 20, 3, 2.3 / step**3), 400)
    _, turns = feed(lambda rows, step: np.where(rows < 20, 3, 1e-6), 200, selection=selection)
    assert turns[:20].min() > 20 * turns[20:].mean()
    assert turns.min() >= 1


def test_it_skips_prompts_with_equal_rollouts_and_returns_when_they_change():
    rng, truth = np.random.default_rng(0), np.resize([0, 0, 0.5, 1], SIZE)

    def success(rows, step):
        return rng.binomial(8, truth[rows]) / 8

    selection, _ = feed(success, 120, "success")
    _, turns = feed(success, 200, "success", selection)
    assert turns[truth == 0.5].sum() / turns.sum() > 0.7  # a shuffle gives 0.25
    assert turns.min() >= 1
    assert list(selection.passed_over())[:2] == ["nearly always solved", "nearly never solved"]
    assert not len(selection.suspects())

    truth = np.resize([0.5, 0, 1, 1], SIZE)  # the model has improved
    feed(success, 240, "success", selection)
    _, turns = feed(success, 100, "success", selection)
    assert turns[truth == 0.5].sum() / turns.sum() > 0.7
