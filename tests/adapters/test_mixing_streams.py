"""Streams as the sources of a Mixture."""

import gc
import itertools
import json
import pickle
import random
import warnings

import pytest
import torch
from datasets import Dataset, load_dataset

import syllabi as sy
from adapters.loader_helpers import global_generators, through_json
from adapters.mixing_helpers import Flow, every_row, mixing, run, source, sources, visits
from syllabi.data.mixing.streams import CHUNK, Chunk

pytestmark = pytest.mark.filterwarnings("ignore:.*(repeat|starts again)")


class Endless(torch.utils.data.IterableDataset):
    def __iter__(self):
        for _ in itertools.count():
            yield {"input_ids": [0, random.randrange(10**6) + int(torch.randint(9, ()))]}


@pytest.fixture(scope="module")
def streamed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    for shard in range(3):
        rows = source("web", 900)[shard * 300 :][:300]
        (folder / f"{shard}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    files = sorted(map(str, folder.iterdir()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("datasets.config.HF_HUB_OFFLINE", True)
        return load_dataset(
            "json", data_files=files, split="train", streaming=True, cache_dir=str(folder / "cache")
        )


@pytest.mark.parametrize("stop", [70, 170])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_hugging_face_stream_resumes_exactly_and_at_once_if_it_can(streamed, shuffled, stop):
    read = []
    web = streamed.shuffle(seed=1, buffer_size=50) if shuffled else streamed
    data = {"web": web.map(lambda row: read.append(row) or row), "code": source("code")}
    whole, first, second = (mixing(data, {"web": 3, "code": 2}) for _ in range(3))
    expected, start = run(whole, stop + 30), run(first, stop)
    read.clear()
    second.load_state_dict(through_json(first.state_dict()))
    assert shuffled or len(read) <= 2 * CHUNK
    assert start + run(second, 30) == expected


def test_workers_neither_repeat_nor_lose_a_row_nor_change_the_batches():
    data = sources(kind=Flow) | {"code": Dataset.from_list(source("code")).to_iterable_dataset(3)}
    with warnings.catch_warnings(action="ignore"):
        alone, helped = (
            run(mixing(data, max_epochs=1, loader={"num_workers": n, "batch_size": 32}))
            for n in (0, 2)
        )
    assert visits(alone) == visits(helped) == every_row()
    assert alone == helped


def test_a_stream_may_be_read_by_a_dataloader_with_workers_of_its_own():
    stream = Dataset.from_list(source("web")).to_iterable_dataset(4)
    data = {"web": torch.utils.data.DataLoader(stream, batch_size=None, num_workers=2)}
    first, second = (mixing(data, max_epochs=1) for _ in range(2))
    start = run(first, 20)
    second.load_state_dict(through_json(first.state_dict()))
    with pytest.warns(UserWarning, match="run out"):
        assert visits(start + run(second)) == every_row("web")


def test_a_loader_of_streams_can_be_pickled_for_another_process():
    loader = mixing(sources(kind=Flow))
    assert run(pickle.loads(pickle.dumps(loader)), 40) == run(loader, 40)


def test_the_cap_goes_by_a_stream_s_true_length_and_not_by_its_estimate():
    sizes = {"web": 100, "code": 90_000, "wiki": 50}
    first, second = (
        mixing(sources(kind=Flow), sy.Proportional(), sizes=sizes, max_epochs=1) for _ in range(2)
    )
    with pytest.warns(UserWarning, match="run out"):
        start = run(first, 50)
        second.load_state_dict(through_json(first.state_dict()))
        assert visits(start + run(second)) == every_row()


def test_a_stream_of_random_rows_is_seeded_and_leaves_the_generators_alone():
    before = global_generators()
    whole, first, second = (mixing({"web": Endless()}) for _ in range(3))
    start = run(first, 40)
    second.load_state_dict(through_json(first.state_dict()))
    assert start + run(second, 20) == run(whole, 60)
    assert len(visits(start)) > 300 and global_generators() == before


def test_only_the_rows_in_use_are_held_and_the_state_does_not_grow():
    loader = mixing({"web": Endless()}, loader={"batch_size": CHUNK})
    run(loader, 2)
    size = len(json.dumps(loader.state_dict()))
    run(loader, 30)
    numbers = [each.number for each in gc.get_objects() if type(each) is Chunk]
    assert max(numbers) >= 31 and not set(numbers) & set(range(10, 30))
    assert len(json.dumps(loader.state_dict())) < size + 30


def test_a_stream_has_epochs_once_its_end_is_seen_and_after_a_resume():
    first, second = (mixing({"web": Flow(source("web"))}, unit="rows") for _ in range(2))
    run(first, 10)
    assert "epochs" not in first.curriculum.explain()
    run(first, 65)
    second.load_state_dict(through_json(first.state_dict()))
    for loader in (first, second):
        assert loader.figures()["curriculum/epochs/web"] == loader.curriculum.epochs[0] == 1.5


def test_a_stream_says_when_it_starts_again():
    with pytest.warns(UserWarning, match="'wiki' has run out after 23 rows, and starts again"):
        seen = run(mixing({"wiki": Flow(source("wiki"))}), 3)
    assert sorted(row for _, row, _ in seen[2]) == [0, *range(16, 23)]


@pytest.mark.parametrize("length", [CHUNK - 1, CHUNK, 2 * CHUNK + 1])
def test_no_row_is_lost_wherever_a_stream_ends(length):
    with pytest.warns(UserWarning, match="run out"):
        seen = run(mixing({"web": Flow(source("web", length))}, max_epochs=2))
    rows = [*range(length)] * 2
    expected = [sorted(rows[at : at + 8]) for at in range(0, len(rows), 8)]
    assert [sorted(row for _, row, _ in batch) for batch in seen] == expected


@pytest.mark.parametrize("changed", [slice(1, None), slice(200)])
def test_a_stream_that_has_changed_is_refused_or_started_again(changed):
    first, second = (mixing({"web": Flow(source("web")[part])}) for part in (slice(None), changed))
    run(first, 40)
    with pytest.raises(sy.InputError, match=r"different data.* strict=False"):
        second.load_state_dict(first.state_dict())
    with pytest.warns(UserWarning, match="rows of 'web' have changed"):
        second.load_state_dict(first.state_dict(), strict=False)
    assert min(row for _, row, _ in run(second, 1)[0]) == (changed.start or 0)
