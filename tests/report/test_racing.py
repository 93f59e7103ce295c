"""Adding seeds until the verdict is in."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from report.synthetic import ERRORS, row
from syllabi.curves.stats import racing
from syllabi.curves.table import AXES, Curves, Run
from syllabi.report.weighing import weigh

STEPS = np.arange(61.0)


def run(label, seed, solved_at, state="finished"):
    columns = dict.fromkeys((*AXES, "multi"), np.full(61, np.nan))
    return Run(
        label, seed, state, columns | {"step": STEPS, "target": 2 ** (1 - STEPS / solved_at)}
    )


def raced(times, state="finished"):
    """The runs that a study would make, where `times` has each syllabus's time for each seed."""
    curves = Curves("", list(times), [], max_seeds=24)
    while wanted := racing.runs_wanted(curves, ERRORS):
        more = [run(label, seed, times[label][seed], state) for label, seed in wanted]
        curves = replace(curves, runs=[*curves.runs, *more])
    return curves


def seeds_of(curves):
    return [sum(r.syllabus == label for r in curves.runs) for label in curves.labels]


def test_the_looks():
    assert [racing.looks(n) for n in (5, 8, 24, 30)] == [
        [5],
        [8],
        [8, 12, 18, 24],
        [8, 12, 18, 27, 30],
    ]


def test_the_first_look_has_the_level_that_it_may_spend():
    assert racing.levels(24, 0.05)[8] == pytest.approx(0.022642, abs=1e-5)
    assert racing.levels(5, 0.05) == {5: pytest.approx(0.05, abs=1e-5)}


def test_each_comparison_stops_when_it_is_settled_and_the_report_agrees():
    base = 30.5 + np.arange(24) / 10
    swings = np.resize([3, -3], 24)
    curves = raced({"none": base, "fast": base / 2, "same": base + swings})
    assert seeds_of(curves) == [12, 8, 12]
    analysis = weigh(curves, ERRORS).analysis
    assert [row(analysis, x).result for x in ("fast", "same")] == ["better", "undecided"]
    assert not analysis.provisional
    for words in "on 8 seeds", "tends to run high", "undecided, not a tie":
        assert words in str(analysis)


def test_a_report_on_a_race_is_stricter_than_one_on_the_same_runs():
    base = 30.5 + np.arange(8) * 1.05
    gaps = [5, 3, 3, -4, 6, 2, 7, 8]
    runs = [run(x, n, t[n]) for x, t in (("none", base), ("a", base - gaps)) for n in range(8)]
    analysis = weigh(Curves("", ["none", "a"], runs, max_seeds=24), ERRORS).analysis
    alone = stats.ttest_rel(np.ceil(base), np.ceil(base - gaps)).pvalue
    assert alone < 0.05 < row(analysis, "a").p_adjusted
    assert row(analysis, "a").p_adjusted == pytest.approx(alone / racing.spent(8, 24), rel=0.01)
    assert "Not yet begun: 8 runs" in str(analysis)


def test_a_look_waits_for_all_of_its_runs():
    runs = [run(x, n, t + n / 10) for x, t in (("none", 40), ("a", 10)) for n in range(8)]
    curves = Curves("", ["none", "a"], [*runs[1:], run("none", 0, 40, "unfinished")], max_seeds=24)
    assert racing.runs_wanted(curves, ERRORS) == [("none", 0)]
    assert row(weigh(curves, ERRORS).analysis, "a").result == "undecided"


def test_copies_and_failures_end_a_race_with_no_winner():
    copies = raced({"none": [40] * 24, "a": [10] * 24})
    assert seeds_of(copies) == [8, 8]
    assert "are copies" in weigh(copies, ERRORS).analysis.verdict[0]
    assert seeds_of(raced({"none": [np.nan] * 24, "a": [np.nan] * 24}, "failed")) == [8, 8]


def test_looking_four_times_keeps_the_error_rate():
    gaps = np.random.default_rng(0).normal(size=(40_000, 24))
    levels = racing.levels(24, 0.05)
    stops = [stats.ttest_1samp(gaps[:, :n], 0, axis=1).pvalue < x for n, x in levels.items()]
    assert 0.046 < np.any(stops, axis=0).mean() < 0.055
