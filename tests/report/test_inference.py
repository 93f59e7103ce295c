"""The test and its intervals, against SciPy and against simulation."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from syllabi.curves.stats import inference
from syllabi.curves.stats.inference import compare
from syllabi.curves.stats.sample import Sample


def runs(values, first_seed=0):
    return dict(enumerate(map(float, values), first_seed))


@pytest.mark.parametrize("seed", range(10))
def test_kaplan_meier_mean_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    times, censored = rng.integers(1, 9, 12).astype(float), rng.random(12) < 0.4
    curve = stats.ecdf(stats.CensoredData.right_censored(times, censored)).sf
    expected = curve.evaluate(np.arange(10) + 0.5).sum()
    assert Sample(range(12), times, times, times, censored, 10).mean() == pytest.approx(expected)


@pytest.mark.parametrize("sizes", [(3, 3), (5, 5), (4, 7)])
def test_runs_with_no_seed_in_common_get_welchs_test_at_half_the_level(sizes):
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, 1, sizes[0]), rng.normal(4, 2, sizes[1])
    gap, welch = compare(runs(a), runs(b, 100)), stats.ttest_ind(a, b, equal_var=False)
    assert gap.p() == pytest.approx(2 * welch.pvalue)
    assert gap.difference() == pytest.approx(tuple(welch.confidence_interval(0.975)))


def test_shared_seeds_reveal_a_gap_that_the_spread_between_seeds_hides():
    a = np.arange(10.0) * 10
    b = a + np.array([1, 2, 1, 3, 2, 1, 2, 3, 1, -0.5])
    paired = stats.ttest_rel(a, b).pvalue
    assert compare(runs(a), runs(b)).p() == pytest.approx(2 * paired)
    assert compare(runs(a), runs(b), paired_only=True).p() == pytest.approx(paired)
    assert compare(runs(a), runs(b, 100)).p() > 0.5


def test_the_ends_of_a_ratios_interval_are_where_the_test_just_decides():
    ours, theirs = np.array([10, 12, 15, 11, 13]), np.array([22, 30, 31, 21, 29])
    for end in compare(runs(ours), runs(theirs), paired_only=True).ratio():
        assert stats.ttest_rel(end * ours, theirs).pvalue == pytest.approx(0.05)


TIMES = st.lists(st.integers(1, 40).map(lambda n: n * n), min_size=3, max_size=6)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(TIMES, TIMES, st.lists(TIMES, max_size=2), st.integers(0, 4), st.sampled_from([0, 3, 5]))
def test_both_intervals_and_the_p_value_always_agree(ours, theirs, others, shift, sweep):
    for rival in theirs, [x + 9 + n % 2 for n, x in enumerate(ours)]:
        gap = compare(runs(ours), runs(rival, shift), map(runs, others), grain=1)
        gap = replace(gap, sweep=sweep)
        (low, high), (slowest, fastest) = gap.difference(0.04), gap.ratio(0.04)
        assert (high < 0, low > 0) == (slowest > 1, fastest < 1)
        assert (high < 0 or low > 0) == (gap.p() < 0.04)
        assert slowest <= gap.theirs / gap.ours <= fastest


def test_an_arm_in_both_humps_shows_that_three_runs_can_agree_by_chance():
    failed, learned = runs([0.50, 0.51, 0.49]), runs([0.90, 0.91, 0.92])
    assert compare(learned, failed).p() < 0.001
    assert compare(learned, failed, [runs([0.5, 0.9, 0.91])]).p() > 0.05


@pytest.mark.parametrize("wild", [[0.1, 0.88, 0.89], [-50, 3, 40]])
def test_a_wild_arm_blinds_no_other_comparison(wild):
    ours, theirs = runs([0.900, 0.903, 0.897]), runs([0.703, 0.697, 0.700])
    assert compare(ours, theirs, [runs(wild)]) == compare(ours, theirs)


def test_times_that_tie_on_the_grid_are_known_only_to_its_step():
    assert compare(runs([200] * 3), runs([300] * 3), grain=100).p() == pytest.approx(0.0265, 0.01)
    assert compare(runs([0.1] * 3), runs([0.1] * 7)).p() == 1


NOISES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: rng.lognormal(size=shape),
    "two humps": lambda rng, shape: rng.normal(rng.integers(2, size=shape), 0.02),
    "counts": lambda rng, shape: rng.binomial(360, 0.997, shape) / 360,
    "unequal": lambda rng, shape: rng.normal(size=shape) * np.c_[[4] + [1] * (shape[1] - 1)],
}


def decided(study):
    """For each arm after the first, whether it differs from the first."""
    base, *arms = map(runs, study)
    gaps = (compare(arm, base, arms[:n] + arms[n + 1 :]) for n, arm in enumerate(arms))
    return [gap.p() < 0.05 / len(arms) for gap in gaps]


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("arms", "seeds"), [(2, 3), (3, 3), (2, 10), (5, 5)])
def test_identical_arms_rarely_yield_a_winner(noise, arms, seeds):
    studies = NOISES[noise](np.random.default_rng(0), (1000, arms, seeds))
    assert np.mean([any(decided(study)) for study in studies]) <= 0.06


@pytest.mark.parametrize("arms", [2, 8])
def test_ten_standard_deviations_are_decided_on_three_seeds(arms):
    studies = np.random.default_rng(0).normal(size=(400, arms, 3))
    studies[:, 1] += 10
    assert np.mean([decided(study)[0] for study in studies]) >= 0.95


@pytest.mark.parametrize("shift", [1, 2, 3])
def test_the_advised_seeds_find_the_gap_and_a_third_fewer_would_not(shift):
    unit = np.array([-1, 0, 1])
    seeds = inference.seeds_to_detect(runs(unit), runs(unit + shift), 0.005)
    studies = np.random.default_rng(0).normal(size=(400, 2, seeds))

    def power(n):
        return np.mean([compare(runs(a[:n]), runs(b[:n] + shift)).p() < 0.005 for a, b in studies])

    assert power(seeds * 2 // 3) < 0.75 <= power(seeds)


def test_the_interval_of_a_mean_is_students():
    low, high = stats.ttest_1samp([3, 5, 10], 0).confidence_interval()
    assert inference.margin([3, 5, 10]) == pytest.approx((high - low) / 2)
    assert inference.margin([3]) is None


def test_a_mean_that_could_be_zero_leaves_a_ratio_unbounded():
    assert compare(runs([1, 2, 30]), runs([100, 101, 102])).ratio()[1] == math.inf
