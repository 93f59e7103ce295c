"""The intervals and tests, against SciPy and against simulation."""

import numpy as np
import pytest
from scipy import stats

from syllabi.core.scoring import SETTINGS, Scoring
from syllabi.curves.stats import inference
from syllabi.curves.stats.inference import Sample
from syllabi.curves.stats.judging import judge
from syllabi.curves.table import Curves, Run

LABELS = ["none", "uniform", "a", "b", "c", "d"]


def sample(values, first_seed=0, censored=None, horizon=np.inf):
    values = np.array(values, dtype=float)
    censored = np.zeros(len(values), dtype=bool) if censored is None else censored
    seeds = range(first_seed, first_seed + len(values))
    return Sample(seeds, values, values, np.where(censored, horizon, values), censored, horizon)


def gap(a, b, axis):
    return np.abs(a.mean(axis) - b.mean(axis))


def scipy_p(a, b, kind):
    options = {"permutation_type": kind, "alternative": "greater", "n_resamples": np.inf}
    return stats.permutation_test((a, b), gap, **options).pvalue


@pytest.mark.parametrize("seed", range(10))
def test_kaplan_meier_mean_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    times, censored = rng.integers(1, 9, 12).astype(float), rng.random(12) < 0.4
    curve = stats.ecdf(stats.CensoredData.right_censored(times, censored)).sf
    expected = curve.evaluate(np.arange(10) + 0.5).sum()
    assert sample(times, censored=censored, horizon=10).mean() == pytest.approx(expected)


@pytest.mark.parametrize("sizes", [(3, 3), (5, 5), (4, 7)])
def test_runs_with_no_seed_in_common_get_the_plain_permutation_test(sizes):
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, 1, sizes[0]), rng.normal(2, 1, sizes[1])
    ours = inference.p_value(sample(a), sample(b, first_seed=100))
    assert ours == pytest.approx(scipy_p(a, b, "independent"))


def test_shared_seeds_reveal_a_gap_that_the_spread_between_seeds_hides():
    a = np.arange(10.0) * 10
    b = a + np.array([1, 2, 1, 3, 2, 1, 2, 3, 1, -0.5])
    assert inference.p_value(sample(a), sample(b)) == pytest.approx(2 * scipy_p(a, b, "samples"))
    assert inference.p_value(sample(a), sample(b, first_seed=100)) > 0.5


@pytest.mark.parametrize("seeds", [2, 3, 6, 8])
def test_a_clean_sweep_has_the_smallest_p(seeds):
    a = np.arange(seeds)
    assert inference.p_value(sample(a), sample(a + 100)) == inference.smallest_p(*[seeds] * 3)


def test_many_seeds_are_tested_by_sampling():
    rng = np.random.default_rng(1)
    a, b = rng.normal(0, 1, 40), rng.normal(0.5, 1, 40)
    ours = inference.p_value(sample(a), sample(b, first_seed=100))
    assert ours == pytest.approx(stats.ttest_ind(a, b).pvalue, abs=0.005)


def test_holm():
    assert inference.holm([0.04, 0.01, 0.03], 3) == pytest.approx([0.06, 0.03, 0.06])
    assert inference.holm([0.01, 0.5], 10) == pytest.approx([0.1, 1])


def test_fewest_seeds():
    assert [inference.fewest_seeds(comparisons) for comparisons in (1, 2, 10)] == [4, 5, 6]


@pytest.mark.parametrize("shift", [1, 2, 3])
def test_the_advised_seeds_find_the_gap_and_a_third_fewer_would_not(shift):
    unit = np.array([-1, 0, 1])
    seeds = inference.seeds_to_detect(sample(unit), sample(unit + shift), comparisons=10)
    studies = np.random.default_rng(0).normal(size=(150, 2, seeds))

    def power(n):
        p = [inference.p_value(sample(a[:n]), sample(b[:n] + shift)) for a, b in studies]
        return np.mean(np.array(p) <= 0.005)

    assert power(seeds * 2 // 3) < 0.75 <= power(seeds)


def test_the_interval_of_a_mean_is_students():
    values = [3, 5, 10]
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert inference.margin((1, sample(values))) == pytest.approx((high - low) / 2, rel=0.05)
    assert inference.margin((1, sample([3]))) is None


def test_shared_seeds_are_resampled_together():
    a = np.array([10, 20, 30, 40, 50])
    assert inference.margin((1, sample(a + 1)), (-1, sample(a))) == pytest.approx(0, abs=1e-9)
    assert inference.margin((1, sample(a + 1, first_seed=100)), (-1, sample(a))) > 20


def contests(times, budget=100):
    """The comparisons of a study with these times to solve: (settings, syllabuses, seeds)."""
    runs = []
    for index, seed in np.ndindex(times.shape[1:]):
        solved_at = times[:, index, seed]
        steps = np.arange(budget + 1.0)
        columns = {s: 2.0 * (steps < t) for s, t in zip(SETTINGS, solved_at, strict=True)}
        runs.append(Run(LABELS[index], seed, "finished", columns | {"step": steps}))
    curves, scoring = Curves("", LABELS, runs), Scoring("errors", "lower", solved=1)
    return judge(curves, scoring, {"target": "none", "multi": "uniform"}, "step").contests


@pytest.mark.parametrize(("seeds", "studies"), [(6, 40), (10, 60)])
@pytest.mark.parametrize("never_solved", [0, 0.5])
def test_identical_syllabuses_rarely_yield_a_winner(seeds, studies, never_solved):
    rng, shape = np.random.default_rng(seeds), (studies, 2, 6, seeds)
    times = np.where(rng.random(shape) < never_solved, np.inf, rng.lognormal(3, 0.2, shape))
    decided = [any(c.result != "undecided" for c in contests(study)) for study in times]
    assert np.mean(decided) <= 0.05


def test_a_twofold_speed_up_is_found_at_ten_seeds():
    times = np.random.default_rng(0).lognormal(3, 0.2, (20, 2, 6, 10))
    times[:, 0, LABELS.index("a")] /= 2
    winners = [
        {(c.panel.setting, c.syllabus) for c in contests(study) if c.result == "better"}
        for study in times
    ]
    assert np.mean([("target", "a") in named for named in winners]) >= 0.9
