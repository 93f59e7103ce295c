"""The published rules against their test vectors."""

import numpy as np
import pytest

import syllabi as sy


def after_one_round(selector, losses, **options):
    selection = sy.Selection(len(losses), selector, **options)
    pick = selection.sample(len(losses))
    selection.observe(pick, loss=np.asarray(losses)[pick.rows])
    return selection


def trained(selection, losses, n, picks):
    """Each row's number of turns, and the sum of its weights."""
    turns, weights = np.zeros((2, len(losses)))
    for _ in range(picks):
        pick = selection.sample(n)
        selection.observe(pick, loss=losses[pick.rows])
        turns[pick.rows] += 1
        weights[pick.rows] += pick.weights
    return turns, weights


@pytest.mark.parametrize("n", [1, 7, 30])
def test_shuffle_gives_every_row_one_turn_an_epoch(n):
    selection = sy.Selection(31, sy.Shuffle())
    picks = [selection.sample(n) for _ in range(31)]
    rows = np.concatenate([pick.rows for pick in picks])
    assert (np.bincount(rows) == n).all()
    assert sorted(rows[:31]) == list(range(31))
    assert all((pick.weights == 1).all() for pick in picks)


@pytest.mark.parametrize("seed", range(5))
def test_info_batch_keeps_the_hard_rows_and_half_of_the_easy_at_twice_the_weight(seed):
    pick = after_one_round(sy.InfoBatch(), [0.1, 0.2, 0.3, 0.4, 2, 3], seed=seed, steps=100).sample(
        4
    )
    weights = dict(zip(pick.rows.tolist(), pick.weights.tolist(), strict=True))
    assert weights.pop(4) == weights.pop(5) == 1
    assert list(weights.values()) == [2, 2]


def test_info_batch_ends_on_every_row_with_no_weights():
    losses = np.linspace(0, 1, 40)
    selection = sy.Selection(40, sy.InfoBatch(), steps=80)
    trained(selection, losses, 10, 60)
    assert selection.share == 0.75
    trained(selection, losses, 10, 14)
    turns, weights = trained(selection, losses, 10, 6)
    assert selection.share == 1 and (turns == weights).all()


def test_loss_proportional_has_the_weights_of_importance_sampling():
    losses = np.array([1.0, 2, 5])
    selection = after_one_round(sy.LossProportional(uniform=0), losses)
    turns, weights = trained(selection, losses, 1, 800)
    assert turns == pytest.approx([100, 200, 500], abs=2)
    assert weights / turns == pytest.approx([2.666667, 1.333333, 0.533333], abs=1e-6)


@pytest.mark.parametrize("n", [2, 10, 19])
def test_its_weights_are_unbiased_even_where_a_pick_is_most_of_the_data(n):
    losses = np.geomspace(0.01, 5, 20)
    _, weights = trained(after_one_round(sy.LossProportional(), losses), losses, n, 2_000)
    assert weights == pytest.approx(2_000 * n / 20, rel=0.05)


def test_selective_backprop_keeps_by_the_cube_of_the_rank_and_is_charged():
    selection = sy.Selection(1_000, sy.SelectiveBackprop())
    for _ in range(10):
        selection.sample(100, score=pytest.fail)  # the first round scores nothing
    rows = np.concatenate([selection.sample(100, score=lambda r: r).rows for _ in range(400)])
    assert selection.rows_scored / len(rows) == pytest.approx(4, rel=0.03)
    offers = selection.rows_scored / 1_000
    assert np.bincount(rows)[450:550].mean() / offers == pytest.approx(0.125, abs=0.01)


def test_rho_loss_keeps_the_largest_reducible_losses():
    selection = sy.Selection(20, sy.RhoLoss(reference=np.arange(20.0)))
    losses = np.arange(20.0) + np.isin(np.arange(20), [3, 5])
    assert set(selection.sample(2, score=losses.__getitem__).rows) == {3, 5}
    assert selection.rows_scored == 20
    with pytest.raises(sy.InputError, match="20 reference losses for 21 rows"):
        sy.Selection(21, selection.selector)


def test_soft_self_paced_rates_are_the_published_weights():
    state = sy.Rows(4, steps=100, labels=None, seed=0)
    state["loss"] = np.array([0.2, 0.5, 1.5, 2.0])  # the median, which is the limit, is 1
    assert sy.SelfPaced(soft=True).rates(state) == pytest.approx([0.8, 0.5, 0, 0])


def test_self_paced_widens_from_the_easy_rows_to_all():
    losses = np.linspace(0.1, 1, 100)
    selection = after_one_round(sy.SelfPaced(), losses, steps=400)
    assert not trained(selection, losses, 10, 50)[0][60:].any()
    assert list(selection.passed_over()) == ["too hard as yet"]
    assert trained(selection, losses, 10, 300)[0].all()
    with pytest.raises(sy.InputError, match="steps=N"):
        sy.Selection(100, sy.SelfPaced()).sample(10)


@pytest.mark.parametrize(
    "selector", [sy.InfoBatch(), sy.InfoBatch(0.9, 0.5), sy.SelfPaced()], ids=repr
)
@pytest.mark.parametrize(
    ("size", "batch", "steps"), [(5_000, 50, 300), (999, 64, 80), (400, 7, 201)]
)
def test_the_last_phase_begins_at_its_step_even_within_a_round(selector, size, batch, steps):
    selection, plain = sy.Selection(size, selector, steps), []
    for _ in range(steps):
        pick = selection.sample(batch)
        plain.append(selection.share == 1 and (pick.weights == 1).all())
        selection.observe(pick, loss=pick.rows / size)
    start = int(selector.until * steps)
    assert all(plain[start:]) and not plain[start - 1]


def test_the_last_phase_does_not_cut_a_single_pass_short():
    selection, rows = sy.Selection(800, sy.InfoBatch(), 16), []
    for _ in range(16):
        pick = selection.sample(50)
        selection.observe(pick, loss=pick.rows)
        rows += pick.rows.tolist()
    assert sorted(rows) == list(range(800))
