from collections import Counter

import datasets
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

import syllabi as sy
from syllabi.adapters.dataloader import CurriculumLoader
from syllabi.adapters.splits import by_label, by_score, by_source, length, model_loss

WORDS = [{"text": "é" * size, "ids": [0] * size, "odd": size % 2} for size in range(12, 0, -1)]


class Elsewhere(torch.Tensor):
    """Refuses NumPy as a tensor on a GPU does."""

    def __array__(self, *args, **kwargs):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")


@pytest.mark.parametrize("form", [lambda values: values, list, lambda values: values.__getitem__])
@pytest.mark.parametrize(
    "values",
    [
        torch.tensor([3, 1, 3, 1], dtype=torch.bfloat16),
        torch.tensor([3.0, 1, 3, 1], requires_grad=True),
        torch.tensor([3, 1, 3, 1]).as_subclass(Elsewhere),
    ],
)
def test_scores_and_labels_may_be_tensors_of_any_kind(form, values):
    assert list(by_score(range(4), form(values), buckets=2).task_of) == ["3", "1", "3", "1"]
    assert list(by_label(range(4), form(values)).task_of) == [3, 1, 3, 1]


def test_labels_have_no_order_unless_one_is_given():
    assert by_label(range(3), [10, 9, 10]).tasks == sy.Tasks.named([9, 10])
    split = by_label(WORDS, "odd", order=[1, 0])
    assert split.tasks == sy.Tasks.ordered([1, 0])
    assert list(split.task_of) == list(by_label(WORDS, "odd").task_of) == [0, 1] * 6


@pytest.mark.parametrize("make", [list, datasets.Dataset.from_list])
@pytest.mark.parametrize("score", [length("text"), length("ids"), lambda row: len(row["ids"])])
def test_buckets_run_from_low_scores_to_high(make, score):
    split = by_score(make(WORDS), score, buckets=3)
    assert split.tasks == sy.Tasks.ordered(["1 to 4", "5 to 8", "9 to 12"])
    assert list(split.task_of) == ["9 to 12"] * 4 + ["5 to 8"] * 4 + ["1 to 4"] * 4


def test_ten_buckets_of_three_values_make_three_and_a_note():
    with pytest.warns(UserWarning, match="Made 3 buckets, not 10"):
        split = by_score(range(100), [1] * 95 + [2] * 4 + [3], buckets=10)
    assert Counter(split.task_of) == {"1": 95, "2": 4, "3": 1}


def test_one_common_score_does_not_swallow_the_other_buckets():
    split = by_score(range(100), [0] * 70 + list(range(1, 31)), buckets=4)
    assert list(Counter(split.task_of).values()) == [70, 10, 10, 10]


@pytest.mark.filterwarnings("ignore:Made")
@settings(deadline=None, max_examples=200)
@given(st.lists(st.integers(0, 6) | st.floats(-1e30, 1e30), min_size=1), st.integers(1, 8))
def test_no_bucket_is_empty_or_out_of_order(scores, buckets):
    split = by_score(scores, scores, buckets)
    places = [split.tasks.index(split.task_of[row]) for row in np.argsort(scores)]
    assert places == sorted(places)
    assert len(set(places)) == len(split.tasks) == min(buckets, len(set(scores)))


@pytest.mark.parametrize("make", [list, datasets.Dataset.from_list])
def test_validation_data_is_divided_at_the_training_datas_limits(make):
    split = by_score(make(WORDS), length("text"), buckets=2)
    parts = split.divide(make([{"text": "a" * size} for size in (50, 6, 0, 7)]))
    assert {task: [len(row["text"]) for row in part] for task, part in parts.items()} == {
        "1 to 6": [6, 0],
        "7 to 12": [50, 7],
    }


@pytest.mark.parametrize("make", [list, datasets.Dataset.from_list])
def test_named_sources_feed_the_loader(make):
    sizes = {"web": 5, "books": 2}
    split = by_source({name: make([{"from": name}] * size) for name, size in sizes.items()})
    assert split.tasks == sy.Tasks.named(sizes) and type(split.dataset) is not list
    curriculum = sy.Curriculum(split.tasks, sy.Uniform())
    loader = CurriculumLoader(
        split.dataset, curriculum, task_of=split.task_of, batch_size=3, steps=4
    )
    served = [
        (split.tasks[task], source)
        for draw, batch in loader
        for task, source in zip(draw.task_indices, batch["from"], strict=True)
    ]
    assert set(served) == {(name, name) for name in sizes}


def test_a_models_loss_ranks_rows_with_dropout_off():
    model = torch.nn.Sequential(torch.nn.Dropout(0.9), torch.nn.Identity())
    data = [(torch.tensor(10.0), torch.tensor(10.0 + error)) for error in (3, 0, 2, 1, 4)]

    def squared_error(model, batch):
        return functional.mse_loss(model(batch[0]), batch[1], reduction="none")

    split = by_score(data, model_loss(model, squared_error, batch_size=2), buckets=5)
    assert list(split.task_of) == ["9", "0", "4", "1", "16"]
    assert model.training
    with pytest.raises(sy.InputError, match="one loss for each of 5 rows"):
        by_score(data, model_loss(model, lambda *both: squared_error(*both).mean()))


def test_a_hugging_face_models_own_loss_is_taken_row_by_row():
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    config = GPT2Config(vocab_size=9, n_embd=8, n_layer=1, n_head=1, initializer_range=1.0)
    model = GPT2LMHeadModel(config).eval()
    texts = [torch.randint(9, (size,)) for size in range(2, 8)]
    split = by_score([{"input_ids": t, "labels": t} for t in texts], model_loss(model), buckets=6)
    losses = [model(input_ids=text[None], labels=text[None]).loss.item() for text in texts]
    assert [float(task) for task in split.task_of] == pytest.approx(losses, rel=0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: by_score(range(2), [1.0, np.nan]), "Row 1 has the score nan"),
        (lambda: by_score(WORDS, "text"), r"use length\(column\)"),
        (lambda: by_score(WORDS, length), "Call length"),
        (lambda: by_score(WORDS, length()), "needs one of the columns"),
        (lambda: by_score(WORDS, length("odd")), "texts or lists"),
        (lambda: by_score(datasets.Dataset.from_list(WORDS), length("odd")), "texts or lists"),
        (lambda: by_score(WORDS, "odd", buckets=0), "buckets must be"),
        (lambda: by_label(WORDS, "odd", order=[1]), "Row 0 has a task"),
        (lambda: by_label(WORDS, "odd").divide(WORDS[:1]), "no row of the task 1"),
        (lambda: by_label(range(2), [0, 1]).divide(range(2)), "second argument"),
        (lambda: by_source({"web": [1], "books": []}), "Source 'books'.*no rows"),
        (
            lambda: by_source({c: datasets.Dataset.from_dict({c: [1]}) for c in "ab"}),
            "different columns",
        ),
    ],
)
def test_bad_data_is_refused(call, message):
    with pytest.raises(sy.InputError, match=message):
        call()
