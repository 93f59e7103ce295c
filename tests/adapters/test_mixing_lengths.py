"""Batches of like lengths keep a mixture's shares, its cap on repeats and its exact resume."""

import json
from collections import Counter

import numpy as np
import pytest
from datasets import Dataset

import syllabi as sy
from adapters import huggingface_toys as toys
from syllabi.adapters.dataloader import CurriculumLoader


def source(first, count):
    lengths = np.random.default_rng(first).integers(1, 100, count)
    return [[first + row] * length for row, length in enumerate(lengths)]


SOURCES = {"a": source(0, 3_000), "b": source(10_000, 1_000)}


def loader(steps=None, grouped=True, **options):
    mixture = sy.Mixture(SOURCES, {"a": 0.7, "b": 0.3}, seed=0, **options)
    return CurriculumLoader(
        mixture, batch_size=16, steps=steps, collate_fn=list, group_by_length=grouped
    )


def padded(batches):
    """Tokens with padding, over those without."""
    lengths = [list(map(len, batch)) for batch in batches]
    return sum(len(each) * max(each) for each in lengths) / sum(map(sum, lengths))


@pytest.mark.parametrize("unit", ["tokens", "rows"])
def test_padding_falls_and_the_shares_hold(unit):
    grouped, plain = ([x for _, x in loader(400, on, unit=unit)] for on in (True, False))
    assert padded(grouped) < 1.3 and padded(plain) > 1.8
    rows = [row for batch in grouped for row in batch]
    amounts = [len(row) if unit == "tokens" else 1 for row in rows]
    assert np.average([row[0] < 10_000 for row in rows], weights=amounts) == pytest.approx(
        0.7, 0.01
    )
    assert np.mean([len(row) for row in rows[:2_000]]) == pytest.approx(50, abs=6)


@pytest.mark.filterwarnings("ignore:.*(run out|used up|max_epochs)")
@pytest.mark.parametrize("laps", [1, 2])
def test_each_row_comes_as_often_as_the_cap_allows(laps):
    batches = [[row[0] for row in batch] for _, batch in loader(max_epochs=laps)]
    assert all(len(set(batch)) == len(batch) for batch in batches)
    assert Counter(Counter(np.concatenate(batches)).values()) == {laps: 4_000}


@pytest.mark.parametrize("stop", [5, 205])
def test_a_run_resumes_exactly(stop):
    whole, first, second = [batch for _, batch in loader(230)], loader(230), loader(230)
    next(draw for draw, _ in first if draw.id == stop)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert [batch for _, batch in second] == whole[stop + 1 :]


def test_a_curriculums_batches_are_grouped_too():
    curriculum, rows = sy.Curriculum(sy.Tasks.grid(x=[0, 1]), sy.Uniform(), 0), SOURCES["a"]
    options = {"batch_size": 8, "steps": 200, "collate_fn": list, "group_by_length": True}
    task_of = [{"x": row[0] % 2} for row in rows]
    batches = [x for _, x in CurriculumLoader(rows, curriculum, task_of=task_of, **options)]
    assert padded(batches) < 1.2 and all(len({row[0] % 2 for row in x}) == 1 for x in batches)


def test_the_trainer_groups_a_mixture(tmp_path):
    def padding(strategy):
        rows = [{"input_ids": [1] * (2 + row % 6)} for row in range(600)]
        sources = {"a": Dataset.from_list(rows), "b": Dataset.from_list(rows)}
        args = {"train_sampling_strategy": strategy, "max_steps": 20}
        options = {"train_dataset": sy.Mixture(sources), "task_of": None, "curriculum": None}
        batches = toys.trainer(tmp_path, None, args=args, **options).get_train_dataloader()
        masks = [batch["attention_mask"] for _, batch in zip(range(20), batches, strict=False)]
        return sum(mask.numel() for mask in masks) / sum(mask.sum() for mask in masks)

    assert padding("group_by_length") < 1.15 < 1.25 < padding("random")


def test_a_stream_is_refused():
    stream = Dataset.from_dict({"input_ids": SOURCES["b"]}).to_iterable_dataset()
    with pytest.raises(sy.InputError, match="pack the rows"):
        CurriculumLoader(sy.Mixture({"a": stream}), batch_size=4, group_by_length=True)


def test_lengths_that_are_given_come_before_those_that_the_shares_count():
    lengths = [len(row) for rows in SOURCES.values() for row in rows]
    assert padded([batch for _, batch in loader(400, lengths, length=1)]) < 1.3
