"""The rules behind each verdict, on cases whose answer is known."""

import math

import numpy as np
import pytest

from evidence import findings
from syllabi.curves.stats.sample import Sample

YES, NO, OPEN = "holds", "does not hold", "undecided"


def errors(values):
    values = np.array(values, float)
    return Sample(range(len(values)), values, values, values, values < 0, math.inf)


@pytest.mark.parametrize(
    ("verdicts", "two", "all_three"),
    [
        ([YES, YES, YES], YES, YES),
        ([YES, YES, OPEN], YES, OPEN),
        ([YES, YES, NO], YES, NO),
        ([YES, OPEN, NO], OPEN, NO),
        ([YES, NO, NO], NO, NO),
    ],
)
def test_verdicts_combine_without_guessing_the_undecided(verdicts, two, all_three):
    assert (findings.at_least(2, verdicts), findings.every(verdicts)) == (two, all_three)


@pytest.mark.parametrize(
    ("interval", "verdict"),
    [((2.5, 3), YES), ((1, 3), OPEN), ((1, 9), OPEN), ((3, math.inf), OPEN), ((0, 1.9), NO)],
)
def test_a_range_is_settled_only_by_a_whole_interval(interval, verdict):
    assert findings.within(interval, (2, 4)) == verdict


def test_most_of_ten_runs_takes_nine():
    assert [findings.mostly(n, 10).verdict for n in (1, 2, 8, 9)] == [NO, OPEN, OPEN, YES]


def test_a_lower_error_must_stand_clear_of_the_spread():
    low, high, mixed = errors(range(10)), errors(range(20, 30)), errors([9, 1] * 5)
    pairs = (low, high), (high, low), (low, mixed)
    assert [findings.lower(*pair) for pair in pairs] == [YES, NO, OPEN]


def test_an_unsolved_baseline_leaves_a_large_speed_up_possible():
    # Naive never solves all of Copy, so Uniform could be any number of times as fast.
    def verdict(factor):
        return findings.times_as_fast(factor, "small-copy", "multi", "uniform", "naive", "compute")

    assert (verdict(100).verdict, verdict(1).verdict) == (OPEN, NO)
