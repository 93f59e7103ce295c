"""Folding keeps every token and its label, and refuses a batch that it would spoil."""

from collections import namedtuple

import pytest
import torch
from transformers import BatchEncoding, DataCollatorWithFlattening

import syllabi as sy

Pair = namedtuple("Pair", "x y")


def text(rows=3, length=128):
    """Each token is its own place, from 10 on."""
    return torch.arange(rows * length).view(rows, length) + 10


def folded(batch):
    return sy.Grow("length", steps=100)(batch)


@pytest.mark.parametrize(
    "form",
    [
        lambda x, y: (x, y),
        lambda x, y: [x, y],
        Pair,
        lambda x, y: {"x": x, "y": y},
        lambda x, y: BatchEncoding({"input_ids": x, "shift_labels": y}),
        lambda x, y: ({"x": x}, y),
    ],
)
def test_a_batch_comes_back_in_its_own_form_and_is_itself_left_alone(form):
    batch = form(text(), text() + 1)
    cut = folded(batch)
    assert type(cut) is type(batch)
    assert str(cut) == str(form(text().view(24, 16), text().view(24, 16) + 1))
    assert str(batch) == str(form(text(), text() + 1))


@pytest.mark.parametrize("length", [48, 100, 127, 129, 257, 384, 1000, 1021])
def test_each_label_is_trained_on_at_any_length(length):
    grow, x = sy.Grow("length", steps=100), text(2, length)
    for size in grow.sizes:
        inputs, targets = grow.at(size, (x, x + 1))
        assert torch.equal(targets, inputs + 1)
        if inputs.numel() == x.numel():
            assert torch.equal(targets.flatten(), x.flatten() + 1)
        else:  # no count of pieces fits, so they overlap a little
            assert set(targets.flatten().tolist()) == set((x + 1).flatten().tolist())
            assert inputs.numel() < 1.07 * x.numel()
    assert grow.at(grow.sizes[0], (x, x + 1))[0].shape[1] < length / 2


def test_a_bare_row_that_the_loop_shifts_keeps_every_target():
    rows = text(2, 513)
    assert torch.equal(folded(rows)[:, 1:].flatten(), rows[:, 1:].flatten())


def test_short_rows_are_left_whole():
    rows = text(2, 20)
    assert folded(rows) is rows


@pytest.mark.parametrize("side", ["left", "right"])
def test_pieces_of_padding_are_dropped(side):
    mask = (torch.arange(128) < torch.tensor([[128], [40], [17]])).long()
    mask = mask.flip(1) if side == "left" else mask
    ids = text() * mask
    labels = ids.masked_fill(mask == 0, -100)
    cut = folded({"input_ids": ids, "attention_mask": mask, "labels": labels, "source": [*"abc"]})
    assert cut["source"] == [*"a" * 8, *"b" * 3, "c"]  # one token alone predicts nothing
    assert cut["attention_mask"].sum() == 128 + 40 + 16
    assert torch.equal(cut["labels"] >= 0, cut["attention_mask"].bool())


def test_packed_sequences_keep_their_bounds_and_gain_one_at_each_cut():
    rows = [
        {"input_ids": list(range(10 + 100 * at, 10 + 100 * at + n))}
        for at, n in enumerate([70, 26])
    ]
    collate = DataCollatorWithFlattening(return_flash_attn_kwargs=True, return_seq_idx=True)
    cut = folded(collate(rows))
    lengths = [16, 16, 16, 16, 6, 10, 16]
    parts = cut["input_ids"][0].split(lengths)
    wanted = collate([{"input_ids": part.tolist()} for part in parts])
    assert str(cut) == str(wanted)


def test_a_masked_language_model_s_batch_is_folded():
    hidden = torch.rand(3, 128, generator=torch.Generator().manual_seed(0)) < 0.3
    cut = folded({"input_ids": text().masked_fill(hidden, 4), "labels": text().where(hidden, -100)})
    assert torch.equal(cut["labels"][cut["labels"] >= 0], text()[hidden])


def test_ends_of_texts_without_labels_are_no_prompts():
    ids = text()
    ids[:, 30::31] = 2
    assert (
        folded({"input_ids": ids, "labels": ids.masked_fill(ids == 2, -100)})["labels"].shape[1]
        == 16
    )


ANSWERED = (torch.arange(128) >= 40).expand(3, -1)


@pytest.mark.parametrize(
    ("batch", "cause"),
    [
        ({"input_ids": text(), "labels": text().where(ANSWERED, -100)}, "prompts"),
        ((text(), (text() + 1).where(ANSWERED, -1)), "prompts"),
        ({"input_ids": text(), "completion_mask": ANSWERED.long()}, "prompts"),
        ((text(), text() + 1, ANSWERED.float()), "prompts"),
        ((text(), torch.tensor([0, 1, 0])), "whole text"),
        ((text(), torch.ones(3, 128, dtype=torch.bool), torch.tensor([0, 1, 0])), "whole text"),
        ({"input_ids": text(), "labels": torch.rand(3, 5)}, "whole text"),
        ({"input_ids": text(), "labels": text(3, 40)}, "whole text"),
        ({"input_ids": text(), "start_positions": torch.tensor([5, 6, 7])}, "whole text"),
        ((text(), text().flip(1)), "not the text itself"),
        ((text(128, 64).T, text(128, 64).T + 1), "not the text itself"),
        (torch.rand(3, 128, 8), "no tensor of tokens"),
        (["some", "words"], "no tensor of tokens"),
    ],
)
def test_a_batch_that_a_cut_would_spoil_is_refused_at_the_first_step(batch, cause):
    with pytest.raises(sy.InputError, match=f"({cause}).*Instead, "):
        folded(batch)
