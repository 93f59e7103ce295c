"""Watching a loss changes nothing, and finds the right rows' losses or refuses."""

import copy
import inspect
import warnings
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as f
from torch.utils.checkpoint import checkpoint
from torch.utils.data import TensorDataset, default_collate

import syllabi as sy
from adapters.listening import Weigher, losses_heard
from syllabi.adapters._watching.terms import LOSSES
from syllabi.adapters.dataloader import CurriculumLoader

ROWS, CLASSES = 8, 5
RARE = torch.tensor([20.0, 1, 1, 2, 1])
close = partial(torch.testing.assert_close, rtol=1e-4, atol=1e-6)
ce = f.cross_entropy


def data(time=3, seed=0):
    """Inputs and labels. Most rows end in padding, and each row's first two labels count."""
    torch.manual_seed(seed)
    labels = torch.randint(CLASSES, (ROWS, time))
    labels[torch.arange(time) >= torch.randint(2, time + 1, (ROWS, 1))] = -100
    return TensorDataset(torch.randn(ROWS, time, 4), labels)


def loader_of(rows, spread=0, steps=1, **options):
    selection = sy.Selection(len(rows), Weigher(spread), seed=0)
    return CurriculumLoader(rows, selection, batch_size=ROWS, steps=steps, **options)


def heard(loader, pick):
    return torch.tensor(losses_heard(loader.curriculum)[pick.rows]).float()


def gradient(model):
    return torch.cat([each.grad.ravel() for each in model.parameters()])


def watch(loss_of, rows, spread=0, **options):
    """The loss, gradient and rows' losses of one step; and an untouched model, batch and pick."""
    loader, model = loader_of(rows, spread, **options), nn.Linear(4, CLASSES)
    untouched, (pick, batch) = copy.deepcopy(model), next(iter(loader))
    with loader.observing(pick):
        loss = loss_of(model, *batch)
    loss.backward()
    return loss, gradient(model), heard(loader, pick), untouched, batch, pick


def by_token(m, x, y, **options):
    return ce(m(x).transpose(1, 2), y, reduction="none", **options)


def means(m, x, y):
    return by_token(m, x, y).sum(1) / (y >= 0).sum(1)


def shares(m, x, y):
    return by_token(m, x, y).sum(1) / (y >= 0).sum()


def first(m, x, y):
    return by_token(m, x, y)[:, 0]


def flat(m, x, y, **options):
    return ce(m(x).flatten(0, 1), y.reshape(-1), **options)


def chunks(m, x, y):
    pairs = zip(x.chunk(4), y.chunk(4), strict=True)
    return torch.stack([ce(m(a[:, 0]), b[:, 0]) for a, b in pairs]).mean()


def squares(m, x, y):
    return (m(x[:, 0]) - 900).square().mean(1)


def heads(m, x, y):
    half = torch.arange(ROWS) < 2
    hidden = [y[:, 0].masked_fill(mask, -100) for mask in (half, ~half)]
    return ce(m(x[:, 0]), hidden[0]) + ce(m(x[:, 0]), hidden[1])


def masked_by_hand(m, x, y):
    return (by_token(m, x, y.clamp(min=0)) * (y >= 0)).sum() / (y >= 0).sum()


def in_place(m, x, y):
    total = torch.zeros(())
    for a, b in zip(x.split(1, 1), y.split(1, 1), strict=True):
        total += ce(m(a[:, 0]), b[:, 0], reduction="sum")
    total /= (y >= 0).sum()
    return total


def logged_too(m, x, y):
    loss = flat(m, x, y, reduction="sum")
    assert (loss / 3).item() + f.l1_loss(m(x), m(x).detach()).item() > 0
    return loss


def shifted(m, x, y):
    return ce(m(x).view(-1, CLASSES), f.pad(y, (0, 1), value=-100)[:, 1:].contiguous().view(-1))


def reordered(m, x, y):
    order = x[:, 0, 0].argsort()
    return flat(m, x[order], y[order])


def fused(m, x, y, **options):
    inputs = x.flatten(0, 1), m.weight, y.flatten()
    return f.linear_cross_entropy(*inputs, linear_bias=m.bias, **options)


def ahead(loss_of):
    return lambda m, x, y: loss_of(m, x[:, :-1], y[:, 1:])


def over(loss_of, count):
    return lambda m, x, y: loss_of(m, x, y) / count


# The loss, each row's loss, and each row's part of the loss.
CASES = {
    "four chunks": (chunks, first, over(first, ROWS)),
    "row by row": (
        lambda m, x, y: sum(ce(m(a[0]), b[0]) for a, b in zip(x, y, strict=True)) / ROWS,
        first,
        over(first, ROWS),
    ),
    "a small second term": (
        lambda m, x, y: (
            ce(out := m(x[:, 0]), y[:, 0]) + 1e-4 * f.mse_loss(out, torch.full_like(out, 900))
        ),
        lambda *given: first(*given) + 1e-4 * squares(*given),
        lambda *given: (first(*given) + 1e-4 * squares(*given)) / ROWS,
    ),
    "two masked heads": (
        heads,
        over(first, 0.5),
        lambda *given: first(*given) / torch.tensor([2] * 2 + [6] * 6),
    ),
    "class weights": (
        lambda m, x, y: nn.CrossEntropyLoss(RARE)(m(x[:, 0]), y[:, 0]),
        first,
        lambda m, x, y: first(m, x, y) * RARE[y[:, 0]] / RARE[y[:, 0]].sum(),
    ),
    "labels from a table": (
        lambda m, x, y: ce(m(x[:, 0]), torch.arange(CLASSES)[y[:, 0]]),
        first,
        over(first, ROWS),
    ),
    "flattened": (flat, means, shares),
    "time first": (lambda m, x, y: flat(m, x.transpose(0, 1), y.T), means, shares),
    "time first, in two dimensions": (
        lambda m, x, y: ce(m(x).permute(1, 2, 0), y.t().contiguous()),
        means,
        shares,
    ),
    "labelled tokens only": (lambda m, x, y: ce(m(x)[y >= 0], y[y >= 0]), means, shares),
    "masked by hand": (masked_by_hand, means, shares),
    "added up over time": (in_place, means, shares),
    "summed and logged": (logged_too, means, lambda *given: by_token(*given).sum(1)),
    "shifted": (shifted, ahead(means), ahead(shares)),
    "reordered": (reordered, means, shares),
    "checkpointed": (partial(checkpoint, flat, use_reentrant=False), means, shares),
}
if hasattr(f, "linear_cross_entropy"):
    chunked = partial(fused, options=nn.LinearCrossEntropyOptions(batch_chunk_size=4))
    CASES["fused"], CASES["fused in chunks"] = (fused, means, shares), (chunked, means, shares)
    CASES["fused and checkpointed"] = partial(checkpoint, fused, use_reentrant=False), means, shares


@pytest.mark.parametrize("time", [3, ROWS])
@pytest.mark.parametrize("case", CASES)
def test_each_row_gets_its_own_loss_and_its_own_weight(case, time):
    loss_of, rows_of, parts_of = CASES[case]
    loss, found, rows, model, batch, _ = watch(loss_of, data(time))
    (plain := loss_of(model, *batch)).backward()
    assert torch.equal(loss, plain) and torch.equal(found, gradient(model))
    assert type(loss) is torch.Tensor
    close(rows, rows_of(model, *batch).detach())

    loss, found, _, model, batch, pick = watch(loss_of, data(time), spread=1)
    (parts_of(model, *batch) * torch.tensor(pick.weights)).sum().backward()
    close(loss, plain)
    close(found, gradient(model))


@pytest.mark.parametrize("time", [3, ROWS])
def test_rows_are_found_when_the_collator_or_the_loop_puts_time_first(time):
    def time_first(rows):
        return [each.transpose(0, 1).contiguous() for each in default_collate(rows)]

    *_, rows, model, (x, y), _ = watch(flat, data(time), collate_fn=time_first)
    close(rows, means(model, x.transpose(0, 1), y.T).detach())

    for pick, (x, y) in (loader := loader_of(data(time))):
        turned = x.transpose(0, 1), y.T.contiguous()
        with loader.observing(pick):
            flat(model, *turned).backward()
    close(heard(loader, pick), means(model, x, y).detach())


def test_a_reentrant_checkpoint_is_followed_and_only_weights_are_refused():
    def loss_of(m, x, y):
        return checkpoint(flat, m, x.requires_grad_(), y, use_reentrant=True) * 2

    _, found, rows, model, batch, _ = watch(loss_of, data())
    loss_of(model, *batch).backward()
    assert torch.equal(found, gradient(model))
    close(rows, 2 * means(model, *batch).detach())
    with pytest.raises(sy.InputError, match="use_reentrant=False"):
        watch(loss_of, data(), spread=1)


@pytest.mark.filterwarnings("ignore:Using a target size")
@pytest.mark.parametrize(
    ("loss_of", "finding"),
    [
        (lambda m, x, y: m(x).square().mean(), "none could be found"),
        (lambda m, x, y: flat(m, x, y) + m(x).square().mean(), "belongs to no row"),
        (lambda m, x, y: flat(m, x, y) + f.mse_loss(m.bias, torch.ones(5)), "could not be traced"),
        (lambda m, x, y: ce(m(x[:, 0]), torch.arange(ROWS)[y[:, 0]]), "could not be traced"),
        (lambda m, x, y: f.mse_loss(m(x)[:, 0, :1], x[:, 0, 0]), "shape of the predictions"),
    ],
)
def test_a_loss_that_cannot_be_followed_is_refused_with_the_cure(loss_of, finding):
    with pytest.raises(sy.InputError, match=rf"(?s){finding}.*observe\(draw, loss="):
        watch(loss_of, data())


@pytest.mark.parametrize("inside", [True, False])
@pytest.mark.parametrize(
    "bend",
    [lambda each: ((1 - (-each).exp()) ** 2 * each).mean(), lambda each: each.mean().sqrt()],
    ids=["focal", "root"],
)
def test_a_loss_that_is_no_weighted_sum_of_the_terms_is_refused(bend, inside):
    loader, model = loader_of(data()), nn.Linear(4, CLASSES)
    pick, (x, y) = next(iter(loader))
    with pytest.raises(sy.InputError, match=r"observe\(draw, loss="):
        with loader.observing(pick):
            each = ce(model(x[:, 0]), y[:, 0], reduction="none")
            loss = bend(each) if inside else None
        (loss if inside else bend(each)).backward()


def test_labels_that_were_reordered_before_the_block_are_refused():
    loader = loader_of(data())
    pick, (x, y) = next(iter(loader))
    x, y = x.flip(0), y.flip(0)
    with pytest.raises(sy.InputError, match="reorder them where"), loader.observing(pick):
        flat(nn.Linear(4, CLASSES), x, y).backward()


@pytest.mark.parametrize(
    ("finish", "agrees"),
    [
        (lambda small, last, out: last / 4 * torch.tensor(1024.0), True),
        (lambda small, last, out: last + 1e-4 * out.square().mean(), True),
        (lambda small, last, out: last + out.square().mean(), False),
        (lambda small, last, out: last + 1e-4 * small, False),
        (lambda small, last, out: small, False),
    ],
)
def test_what_becomes_of_the_loss_after_the_block_is_checked_at_backward(finish, agrees):
    loader, model = loader_of(data()), nn.Linear(4, CLASSES)
    pick, (x, y) = next(iter(loader))
    with loader.observing(pick):
        small = f.mse_loss(out := model(x), torch.full_like(out, 900))
        last = flat(model, x, y)
    assert f"{last:.1f}" in f"{last.item():.1f}" and repr(last).startswith("tensor(")
    if agrees:
        finish(small, last, out).backward()
    else:
        with pytest.raises(sy.InputError, match="Finish the loss inside the block"):
            finish(small, last, out).backward()
    assert (model.weight.grad is not None) == agrees


def test_a_gradient_scaler_inside_the_block_does_not_scale_the_rows_losses():
    model, scaler = nn.Linear(4, CLASSES), torch.amp.GradScaler("cpu")
    for pick, (x, y) in (loader := loader_of(data())):
        with loader.observing(pick):
            scaler.scale(flat(model, x, y)).backward()
    close(heard(loader, pick), means(model, x, y).detach())


def test_lazy_layers_are_built_while_they_are_watched():
    model = nn.Sequential(nn.LazyBatchNorm1d(), nn.LazyLinear(CLASSES))
    for pick, (x, y) in (loader := loader_of(data())):
        with loader.observing(pick):
            flat(model, x, y).backward()
    close(heard(loader, pick), means(model, x, y).detach())


def test_a_term_that_begins_later_is_checked_when_it_does():
    model, steps = nn.Linear(4, CLASSES), 0
    with pytest.raises(sy.InputError, match="belongs to no row"):
        for pick, (x, y) in (loader := loader_of(data(), steps=4)):
            with loader.observing(pick):
                loss = (
                    flat(model, x, y) + model(x).abs().mean() if steps == 2 else flat(model, x, y)
                )
            loss.backward()
            steps += 1
    assert steps == 2


EACH = object()  # a weight for each element

# Each function's optional arguments, and the values tried beside the defaults.
OPTIONS = {
    "cross_entropy": {"weight": RARE, "ignore_index": 1, "label_smoothing": 0.1},
    "linear_cross_entropy": {"weight": RARE, "ignore_index": 1, "label_smoothing": 0.1},
    "nll_loss": {"weight": RARE, "ignore_index": 1},
    "binary_cross_entropy": {"weight": EACH},
    "binary_cross_entropy_with_logits": {"weight": EACH, "pos_weight": RARE},
    "huber_loss": {"delta": 0.3, "weight": EACH},
    "kl_div": {"log_target": True},
    "l1_loss": {"weight": EACH},
    "mse_loss": {"weight": EACH},
    "smooth_l1_loss": {"beta": 0.3},
}
SQUASHED = {"binary_cross_entropy": torch.sigmoid}
SQUASHED |= dict.fromkeys(["nll_loss", "kl_div"], partial(torch.log_softmax, dim=1))


def test_every_watched_function_is_in_the_property_test():
    assert set(OPTIONS) == LOSSES


@pytest.mark.parametrize("name", [name for name in OPTIONS if hasattr(f, name)])
@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_any_call_trains_as_it_would_unwatched_and_its_rows_agree(name, choices):
    def choose(*among):
        return choices.draw(st.sampled_from(among))

    torch.manual_seed(choices.draw(st.integers(0, 99)))
    options = {key: value for key, value in OPTIONS[name].items() if choose(False, True)}
    over_classes = name in ("cross_entropy", "linear_cross_entropy", "nll_loss")
    is_soft = not over_classes or (name != "nll_loss" and choose(False, True))
    targets = torch.rand(ROWS, CLASSES).softmax(1) if is_soft else torch.arange(ROWS) % CLASSES
    if is_soft:
        options.pop("ignore_index", None)
    each = torch.rand(ROWS, CLASSES) * (torch.rand(ROWS, CLASSES) < 0.8) + (torch.arange(5) == 0)
    mask = torch.arange(ROWS) != choose(-1, 2)
    rows = TensorDataset(torch.randn(ROWS, 4), targets, each, mask)
    reduction = choose("mean", "sum", "none", *["batchmean"] * (name == "kl_div"))
    pieces, factor, spread = choose(1, 2), choose(1, 0.25, 3), choose(0, 1)
    half = choose(None, torch.bfloat16, torch.float16) if name != "binary_cross_entropy" else None
    saving, style = choose(False, True), choose("keywords", "positions")

    def call(m, x, y, each, **changes):
        named = {key: each if value is EACH else value for key, value in options.items()}
        named |= {"reduction": reduction} | changes
        if name == "linear_cross_entropy":
            return f.linear_cross_entropy(x, m.weight, y, linear_bias=m.bias, **named)
        function, out = getattr(f, name), SQUASHED.get(name, torch.clone)(m(x))
        if style == "keywords":
            return function(input=out, target=y, **named)
        bound = inspect.signature(function).bind(out, y, **named)
        bound.apply_defaults()
        return function(*bound.args)

    def masked(values, mask):
        return (values.T if values.ndim > 1 else values) * mask

    def loss_of(m, *batch):
        total = 0
        for *piece, mask in zip(*(each.chunk(pieces) for each in batch), strict=True):
            with torch.autocast("cpu", half, enabled=bool(half)):
                loss = (
                    checkpoint(call, m, *piece, use_reentrant=False) if saving else call(m, *piece)
                )
            total = total + (masked(loss, mask).mean() if reduction == "none" else loss)
        return total * factor / pieces

    passing_on = nn.Linear(CLASSES, CLASSES).requires_grad_(False)
    passing_on.load_state_dict({"weight": torch.eye(CLASSES), "bias": torch.zeros(CLASSES)})
    with warnings.catch_warnings(action="ignore"):  # of kl_div's mean
        loss, found, told, model, batch, pick = watch(loss_of, rows, spread)
        (plain := loss_of(model, *batch)).backward()
    assert torch.equal(loss, plain)
    x, y, each, mask = batch
    if spread:  # a linear layer's gradient is a sum over the rows
        with warnings.catch_warnings(action="ignore"):
            with torch.autocast("cpu", half, enabled=bool(half)):
                out = model(x).detach().float().requires_grad_()
            loss_of(passing_on, out, y, each, mask).backward()
        weighted = out.grad * torch.tensor(pick.weights).float()[:, None]
        expected = torch.cat([(weighted.T @ x).ravel(), weighted.sum(0)])
        assert (found - expected).norm() <= (0.05 if half else 1e-4) * expected.norm()
    else:
        assert torch.equal(found, gradient(model))

    unweighted = {key: None for key in ("weight", "pos_weight") if key in options}
    with torch.no_grad(), torch.autocast("cpu", half, enabled=bool(half)):
        losses = call(model, x, y, each, reduction="none", **unweighted).float()
    counts = each if options.get("weight") is EACH else torch.ones_like(losses)
    counts = counts * (y != options["ignore_index"]) if "ignore_index" in options else counts
    counts = masked(counts, mask | (reduction != "none")).reshape(-1, ROWS)
    expected = (masked(losses, 1).reshape(-1, ROWS) * counts).sum(0) / counts.sum(0)
    scale = (told / expected).nanmedian()
    close(told, scale * expected, atol=1e-5, equal_nan=True)
    if reduction != "sum" and not unweighted and "ignore_index" not in options:
        assert told.nanmean().item() == pytest.approx(plain.item(), rel=0.03 if half else 1e-4)
