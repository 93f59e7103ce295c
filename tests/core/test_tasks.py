import json
import math
import pickle

import numpy as np
import pytest

import syllabi as sy

GRID = sy.Tasks.grid(length=range(1, 3), kind=["add", "multiply"])
KINDS = [GRID, sy.Tasks.ordered([0.5, 1, (2, "x")]), sy.Tasks.named(["web", "code"])]


def test_a_grid_runs_its_last_axis_fastest_and_ends_at_the_target():
    cells = [(1, "add"), (1, "multiply"), (2, "add"), (2, "multiply")]
    assert [tuple(task.values()) for task in GRID] == cells
    assert GRID.target == {"length": 2, "kind": "multiply"}
    assert GRID.coordinates.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]


def test_a_grid_task_is_a_hashable_read_only_mapping():
    task = GRID[2]
    assert dict(**task) == {"length": 2, "kind": "add"}
    assert {task: "found"}[pickle.loads(pickle.dumps(task))] == "found"
    assert str(task) == "length=2, kind=add"
    with pytest.raises(TypeError):
        task["length"] = 3


def test_a_plain_dict_finds_its_task_in_any_key_order():
    assert GRID.index({"kind": "add", "length": 2}) == 2
    assert {"length": 2} not in GRID
    assert [2, "add"] not in GRID


def test_an_unknown_task_gets_the_nearest_name():
    with pytest.raises(sy.InputError, match="Did you mean 'code'"):
        KINDS[2].index("cod")


def test_numpy_labels_become_python_ones():
    assert type(sy.Tasks.grid(n=np.arange(3)).target["n"]) is int
    assert type(sy.Tasks.ordered(np.array(["a", "b"])).target) is str


@pytest.mark.parametrize("tasks", KINDS, ids=lambda tasks: tasks.kind)
def test_tasks_are_values_that_survive_json_pickle_and_repr(tasks):
    description = json.loads(json.dumps(tasks.describe(), sort_keys=True))
    copies = [
        sy.Tasks.from_description(description),
        pickle.loads(pickle.dumps(tasks)),
        eval(repr(tasks), {"Tasks": sy.Tasks}),
    ]
    for copy in copies:
        assert (copy, hash(copy), list(copy)) == (tasks, hash(tasks), list(tasks))


def test_kind_and_order_are_part_of_identity():
    assert sy.Tasks.named([1, 2]) != sy.Tasks.ordered([1, 2]) != sy.Tasks.ordered([2, 1])
    assert sy.Tasks.grid(a=[1], b=[1]) != sy.Tasks.grid(b=[1], a=[1])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sy.Tasks.grid(), "needs an axis"),
        (lambda: sy.Tasks.grid(length=32), "list or a range"),
        (lambda: sy.Tasks.grid(length=range(5, 1)), "length is empty"),
        (lambda: sy.Tasks.grid(a=range(2_000), b=range(2_000)), "4,000,000 tasks"),
        (lambda: sy.Tasks.ordered("abc"), "list or a range"),
        (lambda: sy.Tasks.ordered({"easy", "hard"}), "list or a range"),
        (lambda: sy.Tasks.named(["a", "b", "a"]), "repeats 'a'"),
        (lambda: sy.Tasks.named([object()]), "label must be"),
        (lambda: sy.Tasks.named([math.nan]), "label must be"),
        (lambda: sy.Tasks.named(["a"]).target, "no order"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(sy.InputError, match=message):
        build()
