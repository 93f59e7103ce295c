import json
import tracemalloc
from collections import Counter

import datasets
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import syllabi as sy
from adapters.loader_helpers import TASK_OF, TASKS, new_loader, train
from syllabi.adapters.dataloader import CurriculumLoader
from syllabi.data.feeds.shares import spread
from syllabi.data.order import Place, rows_by_task
from syllabi.data.rows import row_tasks

RECORDS = [{"level": task, "row": row} for row, task in enumerate(TASK_OF)]


@settings(deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 100), st.integers(0, 70))))
def test_rows_depend_only_on_the_seed_the_task_and_the_rows_taken(requests):
    rows = rows_by_task(RECORDS, TASKS, TASK_OF, seed=3)
    streams = [
        rows_by_task(RECORDS, TASKS, TASK_OF, seed=3)._stream(task, 0, 170) for task in range(3)
    ]
    for task, taken, count in requests:
        assert rows._stream(task, taken, count) == streams[task][taken : taken + count]


def test_the_order_is_the_same_in_every_release_and_differs_by_seed():
    assert rows_by_task(RECORDS, TASKS, TASK_OF, seed=0).take(1, Place(28), 4)[0] == [7, 16, 19, 61]
    assert rows_by_task(RECORDS, TASKS, TASK_OF, seed=1).take(1, Place(28), 4)[0] != [7, 16, 19, 61]


@pytest.mark.parametrize(
    ("dataset", "task_of"),
    [
        (RECORDS, tuple(TASK_OF)),
        (RECORDS, np.array(TASK_OF)),
        (RECORDS, "level"),
        (RECORDS, lambda row: TASKS[row["row"] % 3]),
        (datasets.Dataset.from_list(RECORDS), "level"),
        (datasets.Dataset.from_list(RECORDS[::-1]).sort("row"), "level"),
        (RECORDS, datasets.Dataset.from_list(RECORDS)["level"]),
        (RECORDS, datasets.Dataset.from_list(RECORDS).to_pandas()["level"]),
    ],
    ids=["tuple", "array", "column", "function", "arrow", "sorted arrow", "Column", "Series"],
)
def test_task_of_takes_values_a_column_or_a_function(dataset, task_of):
    assert list(row_tasks(TASKS, dataset, task_of)) == TASK_OF


def test_tensors_and_dicts_name_tasks_by_value():
    numbers = torch.tensor([7, 5, 7])
    for task_of in (numbers, lambda row: row):
        assert list(row_tasks(sy.Tasks.ordered([5, 7]), numbers, task_of)) == [7, 5, 7]
    grid = sy.Tasks.grid(a=[1, 2], b=[3, 4])
    cells = [{"b": 3, "a": 2}, {"a": 1, "b": 4}]
    for dataset, task_of in [(cells, cells), (datasets.Dataset.from_dict({"c": cells}), "c")]:
        assert row_tasks(grid, dataset, task_of).indices.tolist() == [2, 1]


def test_a_hugging_face_column_is_read_without_loading_rows():
    def refuse(batch):
        raise AssertionError("a row was loaded")

    dataset = datasets.Dataset.from_list(RECORDS).with_transform(refuse)
    assert list(row_tasks(TASKS, dataset, "level")) == TASK_OF


def test_a_hugging_face_dataset_goes_through_the_loader():
    dataset = datasets.Dataset.from_list(RECORDS)
    for draw, batch in new_loader(dataset=dataset, task_of="level", steps=5):
        assert batch["level"] == [TASK_OF[row] for row in batch["row"]] == [draw.task] * 4


@pytest.mark.parametrize(
    ("dataset", "task_of", "message"),
    [
        (RECORDS, TASK_OF[:80], "80 values and the dataset has 90"),
        (RECORDS, [*TASK_OF[:89], "hrad"], "Row 89 .* Did you mean 'hard'"),
        (RECORDS, "levle", "Did you mean 'level'"),
        (datasets.Dataset.from_list(RECORDS), "levle", "Did you mean 'level'"),
        (datasets.Dataset.from_dict({"level": ["easy", None]}), "level", "Row 1 .* None"),
        (range(90), "level", "have no column"),
        (RECORDS, iter(TASK_OF), "one value per row"),
        (RECORDS, lambda row: {1}, "a task's label"),
        ([], [], "no rows"),
        (datasets.DatasetDict(train=datasets.Dataset.from_list(RECORDS)), "level", "one split"),
    ],
)
def test_rows_that_cannot_be_given_tasks_are_refused(dataset, task_of, message):
    with pytest.raises(sy.InputError, match=message):
        rows_by_task(dataset, TASKS, task_of, seed=0)


def test_rare_tasks_get_their_share_of_mixed_batches_on_average():
    totals = Counter()
    for seed in range(0, 2**32, 2**32 // 1000):
        counts = spread([0.0, 0.98, 0.02, 0.0], 4, seed)
        assert sum(counts.values()) == 4
        totals.update(counts)
    assert set(totals) == {1, 2} and totals[2] == pytest.approx(80, abs=2)


def test_ten_million_rows_take_at_most_16_bytes_each_and_nothing_in_the_state():
    sizes = {}
    for count in (1_000, 10_000_000):
        task_of = np.arange(count) % 3
        tracemalloc.start()
        curriculum = sy.Curriculum(sy.Tasks.ordered(range(3)), sy.Uniform())
        loader = CurriculumLoader(range(count), curriculum, task_of=task_of, batch_size=4, steps=20)
        train(loader)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        sizes[count] = len(json.dumps(loader.state_dict()))
    assert peak <= 16 * count
    assert sizes[10_000_000] < sizes[1_000] + 30  # its counts have more digits
