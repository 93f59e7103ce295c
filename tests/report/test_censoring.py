"""Runs that were never solved, stopped early, diverged, failed or have not ended."""

import pytest

from report.synthetic import row, solving_at, write_csv, write_manifest, write_run
from syllabi.report import analyse


def study(folder, runs, **training):
    """`runs` maps a label to each seed's scores, or to its scores and `write_run`'s options."""
    write_manifest(folder, runs, range(max(map(len, runs.values()))), **training)
    for label, some in runs.items():
        for seed, run in enumerate(some):
            scores, options = run if isinstance(run, tuple) else (run, {})
            write_run(folder, label, seed, scores, **options)
    return analyse(folder)


def test_unsolved_runs_count_at_the_budget(tmp_path):
    runs = {"none": map(solving_at, [8, None, None, 6]), "a": map(solving_at, [2, 4, 10, None])}
    analysis = study(tmp_path, {label: list(x) for label, x in runs.items()}, steps=10)
    a, none = row(analysis, "a"), row(analysis, "none")
    assert (a.runs, a.solved, a.median, a.restricted_mean, a.horizon) == (4, 3, 4, 6.5, 10)
    assert (none.solved, none.median, none.restricted_mean) == (2, 8, 8.5)
    assert a.ci_low < 6.5 < a.ci_high <= 10
    assert a.speedup_low < a.speedup == pytest.approx(8.5 / 6.5)
    # Solved at the last step still beats unsolved: 10 wins, 4 losses and 2 ties.
    assert a.prob_improvement == 11 / 16
    assert not analysis.provisional


def test_the_median_is_not_reached_when_fewer_than_half_are_solved(tmp_path):
    runs = [solving_at(2)] * 6 + [solving_at(None)] * 4
    analysis = study(tmp_path, {"a": runs, "b": runs[4:]}, steps=10)
    assert row(analysis, "b").median is None
    a = row(analysis, "a")
    assert (a.solved_share_low, a.solved_share_high) == pytest.approx((0.312674, 0.831820))


def test_a_score_equal_to_the_threshold_is_not_solved(tmp_path):
    path = write_csv(tmp_path / "c.csv", {"a": [[1, 1, 1]]})
    assert row(analyse(path, solved_below=1), "a").solved == 0
    assert row(analyse(path, solved_above=1), "a").solved == 0


def test_a_diverged_run_is_unsolved_at_the_horizon(tmp_path):
    runs = {"none": [solving_at(5)] * 2, "a": [solving_at(2), ([5, 4], {"outcome": "diverged"})]}
    analysis = study(tmp_path, runs, steps=10)
    a = row(analysis, "a")
    assert (a.runs, a.solved, a.diverged, a.restricted_mean, a.horizon) == (2, 1, 1, 6, 10)
    assert a.final == (0.5 + 5) / 2
    assert '1 run diverged ("a" seed 1).' in " ".join(analysis.verdict)
    assert not analysis.provisional


def test_stopping_when_solved_does_not_shorten_the_horizon(tmp_path):
    early = solving_at(2, until=2)
    runs = {"none": [solving_at(4, until=4)] * 2, "a": [early, ([5], {"outcome": "diverged"})]}
    analysis = study(tmp_path, runs, steps=10, stop_when_solved=True)
    assert (row(analysis, "a").horizon, row(analysis, "a").restricted_mean) == (10, 6)
    assert row(analysis, "a", axis="seconds").horizon == 5
    assert (row(analysis, "none").score_horizon, row(analysis, "none").final) == (10, 0.5)


def test_a_compute_budget_leaves_runs_with_different_last_steps(tmp_path):
    runs = {
        "none": [(solving_at(None, until=4), {"cost": 3})] * 2,
        "a": [solving_at(6), solving_at(10)],
    }
    analysis = study(tmp_path, runs, compute=10)
    on_compute, on_steps = row(analysis, "a", axis="compute"), row(analysis, "a")
    assert analysis.axis == "compute"
    assert (on_compute.horizon, on_compute.restricted_mean, on_compute.speedup) == (10, 8, 1.25)
    assert (on_steps.horizon, on_steps.restricted_mean, on_steps.median) == (4, 4, 6)
    assert on_steps.prob_improvement == 0.5  # nothing is known of "none" after step 4
    assert 'says little about "a": it stops as early as 4 steps' in str(
        analyse(tmp_path, axis="steps")
    )


def test_a_run_that_stalls_cheaply_is_not_credited_with_anothers_success(tmp_path):
    stalled, lucky = (solving_at(None), {"cost": 1}), (solving_at(5), {"cost": 4})
    runs = {
        "none": [(solving_at(None), {"cost": 10})] * 3,
        "stalls": [stalled, stalled, lucky],
        "good": [lucky] * 3,
    }
    analysis = study(tmp_path, runs, steps=10)
    stalls, good = (row(analysis, label, axis="compute") for label in ("stalls", "good"))
    assert (stalls.median, stalls.comparison_horizon, stalls.result) == (None, 10, "undecided")
    assert (good.horizon, good.comparison_horizon, good.speedup) == (10, 100, 5)
    assert "compared early, at 10 units" in str(analysis)
    assert "so the means say little" in str(analysis)


def test_unfinished_runs_are_censored_by_kaplan_meier(tmp_path):
    runs = [solving_at(step) for step in (2, 3, 5, 8, None)]
    runs.append((solving_at(None, until=3), {"outcome": None}))
    analysis = study(tmp_path, {"a": runs}, steps=10)
    a = row(analysis, "a")
    assert (a.runs, a.incomplete, a.median, a.horizon) == (6, 1, 5, 10)
    assert a.restricted_mean == pytest.approx(5.944444)
    assert analysis.provisional


@pytest.mark.parametrize("outcome", [None, "failed"])
def test_no_winner_is_named_that_incomplete_runs_could_overturn(tmp_path, outcome):
    fast, slow = [solving_at(4)] * 5, [solving_at(9)] * 3
    late, early = (([5] * n, {"outcome": outcome}) for n in (9, 2))
    safe = study(tmp_path / "safe", {"none": [*slow, late, late], "a": fast}, steps=10)
    open_ = study(tmp_path / "open", {"none": [*slow, early, early], "a": fast}, steps=10)
    assert (row(safe, "a").result, row(open_, "a").result) == ("better", "undecided")
    assert safe.verdict[0].startswith("Provisional")


def test_failed_and_missing_runs_are_named(tmp_path):
    error = "Traceback:\n  File 'model.py'\nKeyError: 'width'\n"
    runs = {
        "none": [solving_at(5)] * 2,
        "a": [solving_at(2), ([5, 5], {"outcome": "failed", "error": error})],
        "b": [([], {"outcome": "failed", "error": error})],
        "c": [],
    }
    analysis = study(tmp_path, runs, steps=10)
    verdict = " ".join(analysis.verdict)
    assert '2 runs failed ("a" seed 1; "b" seed 0).' in verdict
    assert 'Not yet begun: 3 runs ("b" seed 1; "c" seeds 0 and 1).' in verdict
    assert "KeyError: 'width'" in analysis.warnings[0]
    assert (row(analysis, "a").runs, row(analysis, "a").restricted_mean) == (2, 6)
    assert (row(analysis, "b").restricted_mean, row(analysis, "b").speedup) == (None, None)
    assert (row(analysis, "c").runs, row(analysis, "c").incomplete) == (0, 2)


def test_a_study_with_no_runs_yet(tmp_path):
    write_manifest(tmp_path, ["none", "a"], [0], steps=10)
    analysis = analyse(tmp_path)
    assert analysis.verdict[0] == "Provisional. No verdict, as no run has a validation score."
    assert analysis.summary == []


@pytest.mark.parametrize(
    ("short_run", "mean", "provisional"),
    [([5, 5, "nan"], 7, False), ([5, "inf"], 7, False), ([5, 5], 4, True), ([5, 0.5], 2.5, False)],
)
def test_how_a_short_run_in_a_csv_ended_is_inferred(tmp_path, short_run, mean, provisional):
    path = write_csv(
        tmp_path / "c.csv", {"none": [solving_at(None)], "a": [solving_at(4), short_run]}
    )
    analysis = analyse(path, solved_below=1)
    assert (row(analysis, "a").restricted_mean, analysis.provisional) == (mean, provisional)


def test_being_solved_from_the_start_has_no_speed_up(tmp_path):
    path = write_csv(tmp_path / "c.csv", {"none": [solving_at(3)] * 4, "a": [solving_at(0)] * 4})
    a = row(analyse(path, solved_below=1), "a")
    assert (a.restricted_mean, a.speedup, a.difference, a.result) == (0, None, -3, "better")
