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


def with_rare(common, rare, share, wrong=0.0):
    """As `blobs`, with `rare` more classes that each lie mostly within a common one."""
    rng, classes = np.random.default_rng(0), common + rare
    true = rng.choice(classes, SIZE, p=[(1 - rare * share) / common] * common + [share] * rare)
    centres = 2 * np.eye(classes)[np.arange(classes) % common] + 0.5 * np.eye(classes)
    points = centres[true] + 0.5 * rng.normal(size=(SIZE, classes))
    moved = rng.random(SIZE) < wrong
    labels = np.where(moved, (true + rng.integers(1, classes, SIZE)) % classes, true)
    return np.column_stack([points, np.ones(SIZE)]), labels, moved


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


@pytest.mark.parametrize("told", [False, True], ids=["bare", "labels"])
@pytest.mark.parametrize(
    ("common", "rare", "share"),
    [(1, 1, 0.02), (1, 1, 0.1), (2, 1, 0.04), (4, 1, 0.03), (6, 3, 0.01)],
)
def test_rare_classes_are_neither_accused_nor_starved(common, rare, share, told):
    points, labels, _ = with_rare(common, rare, share)
    selection, turns = train(points, labels, labels=labels if told else None)
    assert not (labels[selection.suspects()] >= common).any()
    assert "likely to be mislabelled" not in selection.passed_over()
    assert all(
        turns[labels == each].mean() > 0.9 * turns.mean() for each in range(common, common + rare)
    )
    assert ("give the selection `labels`" in selection.explain()) is not told


@pytest.mark.parametrize("wrong", [0.01, 0.03, 0.1])
@pytest.mark.parametrize(
    "told",
    [lambda labels: None, lambda labels: labels, lambda labels: np.arange(SIZE), np.zeros_like],
    ids=["bare", "labels", "row numbers", "one group"],
)
def test_a_few_wrong_labels_are_found_whatever_is_known_of_the_classes(told, wrong):
    points, labels, moved = blobs(wrong=wrong, spread=0.4)
    suspects = train(points, labels, labels=told(labels))[0].suspects()
    assert moved[suspects].mean() > 0.8 and moved[suspects].sum() > 0.8 * moved.sum()


def test_wrong_labels_are_found_beside_a_rare_class_and_between_two_classes():
    for points, labels, moved in (with_rare(4, 1, 0.03, wrong=0.1), blobs(classes=2, wrong=0.1)):
        suspects = train(points, labels, labels=labels)[0].suspects()
        assert moved[suspects].mean() > 0.9 and moved[suspects].sum() > 0.6 * moved.sum()


def test_a_rare_class_that_is_mastered_keeps_its_share_of_the_turns():
    def losses(rows, step):
        return np.where(step < 3, 2.3, np.where(rows % 4 | (rows < 40), 1e-4, 0.5))

    labels = np.where(np.arange(SIZE) < 40, 9, np.arange(SIZE) % 3)
    selection, _ = feed(losses, 40, selection=sy.Selection(SIZE, sy.AutoSelect(), labels=labels))
    _, turns = feed(losses, 200, selection=selection)
    assert turns[:40].mean() > 0.9 * turns.mean() > 2 * turns[41::4].mean()


@pytest.mark.parametrize("steps", [800, None])
def test_a_long_run_goes_back_to_shuffling_only_if_it_memorises(steps):
    def run(hard):
        def losses(rows, step):
            return np.where(step < 3, 2.3, np.where(rows % 8, 1e-3, hard(step)))

        return feed(losses, 600, selection=sy.Selection(SIZE, sy.AutoSelect(), steps))[0]

    memorised = run(lambda step: 1.0 if step < 150 else 0.3)
    assert memorised.share == 1 and "memorising" in memorised.explain()
    assert run(lambda step: 1.0).share < 0.3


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


@pytest.mark.parametrize(
    ("metric", "scale"), [("success", 1), ("spread", 1), ("spread", 1e-3), ("spread", 1e3)]
)
def test_prompts_with_a_fixed_partial_credit_are_skipped_like_those_that_fail(metric, scale):
    def dead_share(credit):
        def outcomes(rows, step):
            rewards = np.random.default_rng(step).integers(2, size=(len(rows), 8))
            rewards = scale * np.where(rows[:, None] % 2, rewards, credit)
            return rewards.mean(1) if metric == "success" else rewards.std(1)

        _, turns = feed(outcomes, 200, metric, feed(outcomes, 160, metric)[0])
        return turns[::2].sum() / turns.sum()

    assert dead_share(0.5) == pytest.approx(dead_share(0), abs=0.02)
    assert dead_share(0.5) < 0.14  # a shuffle gives 0.5


def test_exact_success_rates_are_not_taken_for_partial_credit():
    def rates(rows, step):
        return rows % 3 / 2

    _, turns = feed(rates, 200, "success", feed(rates, 160, "success")[0])
    assert turns[1::3].sum() / turns.sum() > 0.75
