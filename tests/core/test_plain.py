import json
import math

import numpy as np
import pytest

import syllabi as sy
from syllabi.core import encoding


def through_json(value):
    return encoding.decode(json.loads(json.dumps(encoding.encode(value), allow_nan=False)))


@pytest.mark.parametrize(
    "array",
    [
        np.array([[0.1, math.inf], [math.nan, -0.0]]),
        np.array([0.1, 1e-40], dtype=np.float32),
        np.array([2**64 - 1], dtype=np.uint64),
        np.array([True, False]),
        np.zeros((0, 3)),
    ],
)
def test_arrays_come_back_bit_for_bit(array):
    back = through_json(array)
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.shape, array.tobytes())


def test_nested_values_come_back():
    value = {"best": -math.inf, "rows": [None, True, "x", {"n": np.int64(3)}]}
    assert through_json(value) == value


@pytest.mark.parametrize("value", [(1, 2), {1: "a"}, {1}, np.array(["a"]), object()])
def test_what_json_would_alter_is_refused(value):
    with pytest.raises(sy.InputError, match="state cannot hold"):
        encoding.encode({"value": value})


@pytest.mark.parametrize(
    ("saved", "now", "expected"),
    [
        ([1, 2], [1, 2], []),
        ([1, 2], [1, 3], ["x gained 3", "x lost 2"]),
        ([1, 1, 2], [2, 1, 1], ["x changed order, from 1, 1, 2 to 2, 1, 1"]),
        ([1, 1, 2], [1, 2, 2], ["x was [1, 1, 2] and is now [1, 2, 2]"]),
        ({"y": None}, {"y": 0.5}, ["x.y was unset and is now 0.5"]),
        ({"type": "A", "y": 1}, {"type": "B"}, ["x was 'A' and is now 'B'"]),
    ],
)
def test_differences_are_named(saved, now, expected):
    assert encoding.differences({"x": saved}, {"x": now}) == expected
