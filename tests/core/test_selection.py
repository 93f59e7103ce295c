import dataclasses
import json

import numpy as np
import pytest
import torch

import syllabi as sy

ONES = np.ones(8)


def started(selector=None, size=20):
    selection = sy.Selection(size, selector or sy.AutoSelect(), steps=100)
    selection.observe(selection.sample(8), loss=ONES)
    return selection, selection.sample(8)


@pytest.mark.parametrize("selector", [sy.AutoSelect(), sy.InfoBatch(), sy.Shuffle()], ids=repr)
@pytest.mark.parametrize(
    ("feedback", "cure"),
    [
        ({"loss": np.ones(7)}, "7 values of loss for 8 rows. Give one number for each row"),
        ({"loss": []}, "0 values of loss"),
        ({"loss": 0.5}, 'reduction="none"'),
        ({"loss": torch.ones(8, requires_grad=True).mean()}, 'reduction="none"'),
        ({"loss": [0.5]}, 'reduction="none"'),
        ({"loss": np.ones((8, 5))}, "average over each row's tokens"),
        ({"loss": "low"}, "one number a row"),
        ({"loss": [*[1] * 7, np.nan]}, r"loss=nan for row \d+.*`where`"),
        ({"loss": ONES, "where": [True]}, "one number for where"),
    ],
)
def test_bad_feedback_names_its_cure_and_changes_nothing(selector, feedback, cure):
    selection, pick = started(selector)
    before = selection.state_dict()
    with pytest.raises(sy.InputError, match=cure):
        selection.observe(pick, **feedback)
    assert selection.state_dict() == before
    selection.observe(pick, loss=ONES)


def test_feedback_must_be_of_one_known_kind():
    selection, pick = started()
    with pytest.raises(sy.InputError, match=r"needs 'loss' or 'success'.*got 'losses'"):
        selection.observe(pick, losses=ONES)
    with pytest.raises(sy.InputError, match="earlier feedback was loss"):
        selection.observe(pick, success=ONES)
    fresh = sy.Selection(20, sy.AutoSelect())
    with pytest.raises(sy.InputError, match=r"success=2\..*from 0 to 1"):
        fresh.observe(fresh.sample(8), success=2 * ONES)


def test_a_pick_is_frozen_and_observed_once():
    selection, pick = started()
    with pytest.raises(dataclasses.FrozenInstanceError):
        pick.id = 5
    selection.observe(pick, loss=ONES)
    with pytest.raises(sy.InputError, match="has had its feedback"):
        selection.observe(pick, loss=ONES)
    with pytest.raises(sy.InputError, match="not from this selection"):
        sy.Selection(20, sy.AutoSelect()).observe(pick, loss=ONES)
    with pytest.raises(sy.InputError, match="takes the Pick"):
        selection.observe(pick.rows, loss=ONES)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_tensors_go_in_and_out_without_a_warning(dtype):
    (selection, pick), (twin, _) = started(), started()
    losses = torch.arange(20, dtype=dtype, requires_grad=True)[pick.rows]
    selection.observe(pick, loss=losses[:, None])
    (losses * torch.as_tensor(pick.weights)).mean().backward()
    twin.observe(pick, loss=pick.rows.tolist())
    assert selection.state_dict() == twin.state_dict()


def test_where_leaves_rows_out():
    class Peek(sy.Selector):
        def rates(self, state):
            return 1

        def explain(self, state):
            return str(state["loss"].tolist())

    selection = sy.Selection(3, Peek())
    pick = selection.sample(3)
    losses = np.array([1, np.inf, 3])[pick.rows]
    selection.observe(pick, loss=losses, where=np.isfinite(losses))
    selection.observe(selection.sample(3), loss=[np.nan] * 3, where=[False] * 3)
    assert selection.explain().startswith("[1.0, nan, 3.0]")


@pytest.mark.parametrize(
    ("change", "cure"),
    [
        ({"size": 21}, "saved with 21 rows, and the data set now has 20.*start a new selection"),
        ({"selector": {"type": "InfoBatch"}}, "selector was 'InfoBatch' and is now 'AutoSelect'"),
        ({"format": 99}, "Upgrade syllabi"),
        ({"size": None}, "not a selection's"),
        ({"state": {}}, "damaged"),
        ({"rounds": {"rows": {"$bytes": "AA==", "dtype": "<i4", "shape": [20]}}}, "damaged"),
    ],
)
def test_a_state_that_does_not_fit_names_its_cure_and_changes_nothing(change, cure):
    selection, _ = started()
    before = selection.state_dict()
    with pytest.raises(sy.InputError, match=cure):
        selection.load_state_dict(sy.Selection(20, sy.AutoSelect(), seed=1).state_dict() | change)
    assert selection.state_dict() == before


@pytest.mark.parametrize(
    ("build", "cure"),
    [
        (lambda: sy.Selection(0, sy.Shuffle()), "size must be a whole number, at least 1"),
        (lambda: sy.Selection(5, sy.AutoSelect), r"such as AutoSelect\(\)"),
        (lambda: sy.Selection(5, sy.Uniform()), "must be a Selector"),
        (lambda: sy.Selection(5, sy.Shuffle(), steps=0), "steps must be"),
        (lambda: sy.Selection(5, sy.Shuffle(), labels=[1, 2]), "each of the 5 rows"),
        (lambda: sy.Selection(2, sy.Shuffle(), labels=["a", None]), "all numbers or all strings"),
        (lambda: sy.Selection(5, sy.Shuffle()).sample(6), "at most 5"),
        (lambda: sy.Selection(5, sy.SelectiveBackprop()).sample(2), r"sample\(n, score=f\)"),
        (
            lambda: sy.Selection(5, sy.RhoLoss([0] * 5)).sample(2, lambda r: 1),
            r"score\(\) gave one",
        ),
    ],
)
def test_bad_arguments_name_their_cure(build, cure):
    with pytest.raises(sy.InputError, match=cure):
        build()


@pytest.mark.parametrize(
    "other",
    [
        lambda: sy.Selection(20, sy.AutoSelect(), seed=1).sample(4),
        lambda: sy.Selection(900, sy.AutoSelect(), seed=0).sample(4),
        lambda: sy.Selection(20, sy.AutoSelect(), seed=0).sample(5),
    ],
)
def test_another_selections_pick_is_refused(other):
    selection, pick = sy.Selection(20, sy.AutoSelect(), seed=0), other()
    own = selection.sample(4)
    with pytest.raises(sy.InputError, match="not from this selection"):
        selection.observe(pick, loss=np.ones(len(pick.rows)))
    selection.observe(own, loss=np.ones(4))


def test_a_state_is_refused_over_labels_in_another_order():
    saved = sy.Selection(4, sy.AutoSelect(), labels=[0, 0, 1, 2]).state_dict()
    with pytest.raises(sy.InputError, match="rows in another order"):
        sy.Selection(4, sy.AutoSelect(), labels=[2, 1, 0, 0]).load_state_dict(saved)


def test_the_weighted_loss_is_on_the_device_of_the_losses():
    pick = sy.Pick(0, np.arange(2), np.array([1, 3], np.float32), 0)
    assert pick.weighted(torch.tensor([2.0, 4.0])) == pick.weighted(np.array([2.0, 4.0])) == 7
    assert pick.weighted(torch.ones(2, device="meta")).device.type == "meta"


def test_it_stops_if_it_is_never_given_feedback():
    selection = sy.Selection(50, sy.AutoSelect())
    with pytest.raises(sy.InputError, match=r"no feedback in 1,001 picks.*observe\(pick"):
        for _ in range(1_100):
            selection.sample(1)


def test_a_saved_state_is_a_copy_and_is_small():
    selection = sy.Selection(100_000, sy.AutoSelect())
    saved = selection.state_dict()
    text = json.dumps(saved)
    selection.observe(selection.sample(8), loss=ONES)
    assert json.dumps(saved) == text
    assert len(text) < 16 * 100_000
