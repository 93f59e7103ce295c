"""AutoSelect in an ordinary loop of epochs, under the losses that people really use."""

import numpy as np
import pandas
import pytest
import torch
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

import syllabi as sy
from syllabi.adapters.dataloader import CurriculumLoader

EPOCHS, WHOLE = 8, 8 * 40


def points(classes=5, spread=1.0, wrong=0):
    torch.manual_seed(0)
    true = torch.randint(classes, [2_000])
    labels = torch.where(torch.arange(2_000) < wrong, (true + true.roll(1) % 4 + 1) % classes, true)
    return 3 * torch.eye(5)[true] + spread * torch.randn(2_000, 5), labels, true


def entropy(**options):
    return lambda model, x, y: functional.cross_entropy(model(x), y, reduction="none", **options)


def mixup(model, x, y):
    share = torch.distributions.Beta(0.2, 0.2).sample()
    x = share * x + (1 - share) * x.roll(1, 0)
    return share * entropy()(model, x, y) + (1 - share) * entropy()(model, x, y.roll(1))


def binary(model, x, y):
    return functional.binary_cross_entropy_with_logits(model(x)[:, 0], y.float(), reduction="none")


def squares(model, x, y):
    return (model(x)[:, 0] - y).square()


def train(x, y, losses_of):
    model = torch.nn.Sequential(torch.nn.Linear(5, 32), torch.nn.ReLU(), torch.nn.Linear(32, 5))
    optimiser, picks = torch.optim.Adam(model.parameters(), 0.02), []
    loader = CurriculumLoader(DataLoader(TensorDataset(x, y), 50), sy.AutoSelect(), epochs=EPOCHS)
    for _ in range(EPOCHS):
        for pick, batch in loader:
            optimiser.zero_grad()
            loader.weighted_loss(pick, losses_of(model, *batch)).backward()
            optimiser.step()
            picks.append(pick.rows)
    return model, loader.curriculum, picks


@pytest.mark.parametrize(
    ("classes", "losses_of"),
    [
        (5, entropy()),
        (5, entropy(label_smoothing=0.1)),
        (5, entropy(weight=torch.tensor([0.2, 0.2, 1, 1, 9]))),
        (5, mixup),
        (2, binary),
    ],
    ids=["plain", "smoothing", "weights", "mixup", "two classes"],
)
def test_mastery_is_seen_and_saves_steps(classes, losses_of):
    x, y, _ = points(classes)
    assert len(train(x, y, losses_of)[2]) < 0.85 * WHOLE


def test_a_regression_keeps_every_step():
    x = points()[0]
    assert len(train(x, x.sum(1) + torch.randn(2_000), squares)[2]) == WHOLE


def test_the_run_ends_with_a_shuffle_and_a_calibrated_model():
    x, y, _ = points(spread=1.3)
    model, selection, picks = train(x, y, entropy())
    sure, guess = model(x).softmax(1).max(1)
    assert selection.share == 1 and len(np.unique(picks[-20:])) > 950
    assert sure.mean().item() == pytest.approx((guess == y).float().mean().item(), abs=0.025)


@pytest.mark.parametrize(("fall", "needed"), [(1.0, 0.5), (1.3, 0.5), (4.0, 1.0)])
def test_no_step_is_left_out_while_the_misses_fall_fast(fall, needed):
    selection = sy.Selection(1_000, sy.AutoSelect())
    for loss in (0.01, 0.01 / fall):
        selection._state["visits"][:] = 2
        selection._state["loss"][::5] = selection._state["miss"][::5] = loss
        selection._state.metric = "loss"
        found = selection.needed()
    assert found == needed


def test_suspects_come_as_a_table_with_the_likelier_label(tmp_path):
    x, y, true = points(spread=0.7, wrong=200)
    model, selection, _ = train(x, y, entropy())
    table = selection.suspect_table(logits=model(x))
    assert table.equals(selection.suspect_table(logits=lambda rows: model(x[rows])))
    table.to_csv(tmp_path / "suspects.csv", index=False)
    top = pandas.read_csv(tmp_path / "suspects.csv").nlargest(150, "doubt")
    assert (top.row < 200).all() and top.doubt.between(0.8, 1).all()
    assert top.label.tolist() == y[top.row.tolist()].tolist()
    assert (top.likelier_label == true[top.row.tolist()].numpy()).mean() > 0.97
    with pytest.raises(sy.InputError, match=r"shape \(2000, classes\)"):
        selection.suspect_table(logits=model(x[:10]))


def test_labels_that_were_given_keep_their_names():
    selection = sy.Selection(100, sy.AutoSelect(), labels=["cat", "dog", "eel", "fox"] * 25)
    assert list(selection.suspect_table(logits=np.zeros((100, 4)))["row"]) == []
    for turn in range(4):
        pick = selection.sample(100)
        selection.observe(
            pick, loss=np.where(pick.rows == 5, 9, 0.01) if turn else np.full(100, 1.4)
        )
    assert selection.suspect_table()[["row", "label"]].values.tolist() == [[5, "dog"]]
