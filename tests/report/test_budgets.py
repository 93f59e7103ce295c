"""Studies with budgets or tuning, from runs whose truth is known."""

import json
import math
import runpy
import zlib

import numpy as np
import pytest

import syllabi as sy
from manual import ROOT
from report.synthetic import LEVELS, write_manifest
from syllabi.report.analysis import gather
from syllabi.report.render import gallery
from syllabi.runlog.journal import Journal
from syllabi.runlog.log import LOG_NAME, append_events
from syllabi.runlog.records import RunName

BUDGETS, RATES, ARMS = [250, 500, 1000, 2000], [0.01, 0.1, 1], ("baseline", "ours")


def faster(speedup):
    return lambda arm, budget: 1 / math.sqrt(budget * (speedup if arm == "ours" else 1))


def write_study(
    folder, score, *, budgets=BUDGETS, chosen=None, cost=1, pace=1, noise=0.01, seeds=5, **more
):
    """`ours` pays `cost` a step, and `pace` times the seconds. A trial's score is absurdly good."""
    scoring, endings = sy.Scoring("loss", more.pop("better", "lower")), more.pop("endings", {})
    write_manifest(folder, ARMS, range(seeds), scoring=scoring)
    names = []
    for budget in budgets or [None]:
        for arm in ARMS:
            values = {"rate": chosen(arm, budget)} if chosen else {}
            names += [RunName(arm, 99, budget, {"rate": x}, True) for x in RATES if chosen]
            names += [RunName(arm, seed, budget, values) for seed in range(seeds)]
    for name in names:
        steps, ours = name.budget or 1000, name.label == "ours"
        luck = np.random.default_rng(zlib.crc32(str(name).encode())).normal(1, noise, 2)
        journal = Journal(
            sy.Curriculum(LEVELS, sy.Fixed([1, 2, 3]), name.seed), name.label, scoring
        )
        journal.trained([0], steps * (cost if ours else 1))
        journal.seconds += steps * (pace if ours else 1) * luck[1] / 100
        journal.evaluated(0 if name.trial else score(name.label, steps) * luck[0], None, None)
        if ending := endings.get((name.label, name.budget, name.seed), "finished"):
            journal.ended(ending)
            append_events(name.folder(folder) / LOG_NAME, journal.take())
    manifest = json.loads((folder / "study.json").read_text())
    manifest["runs"] = [x.describe() for x in names]
    manifest["study"] |= {"budgets": budgets} if budgets else {}
    if chosen:
        manifest["study"]["tune"] = {arm: {"rate": RATES} for arm in ARMS}
        manifest["study"]["scoring"] = {"tune_on": "loss", "tune_better": scoring.better}
    (folder / "study.json").write_text(json.dumps(manifest))
    return folder


def ours(folder, **options):
    """Its rows, once it is checked that no result contradicts an interval."""
    rows = [row for row in sy.analyse(folder, **options).budgets if row.syllabus == "ours"]
    for row in rows:
        for prefix in "", "time_":
            low, high, result = (
                getattr(row, prefix + x) for x in ("speedup_low", "speedup_high", "result")
            )
            assert low is None or (low > 1, high < 1) == (result == "better", result == "worse")
        if row.difference_low is not None:
            assert (row.difference_low <= 0 <= row.difference_high) == (row.result == "undecided")
    return rows


def test_the_speedup_is_read_in_log_budget(tmp_path):
    scores = {("baseline", 2000): 0.84, ("baseline", 4000): 0.87, ("ours", 2000): 0.86}
    options = {"budgets": [2000, 4000], "noise": 0, "seeds": 1, "better": "higher"}
    write_study(tmp_path, lambda *cell: scores.get(cell, 0.9), **options)
    first, second = ours(tmp_path)
    assert first.speedup == pytest.approx(1.587401) and first.result == "undecided"
    assert second.speedup is None and second.difference == pytest.approx(0.03)
    assert sy.analyse(tmp_path).verdict[0].startswith("Too few seeds")


@pytest.mark.parametrize("sign", [1, -1])
def test_beyond_the_baselines_budgets_there_is_a_bound_and_never_one_of_1(tmp_path, sign):
    better = "lower" if sign > 0 else "higher"
    rows = ours(write_study(tmp_path, lambda *cell: sign * faster(3)(*cell), better=better))
    assert [row.result for row in rows] == ["better"] * 4
    assert all(row.speedup_low < 3 < row.speedup_high < 3.5 and not row.bound for row in rows[:2])
    assert (rows[2].bound, rows[2].speedup_high) == ("at least", math.inf)
    assert rows[2].speedup == pytest.approx(2) and rows[3].speedup is None
    slow = ours(write_study(tmp_path / "slow", faster(0.3)))[1]
    assert (slow.bound, slow.speedup_low, slow.result) == ("at most", 0, "worse")


def test_a_flat_curve_gives_the_difference_and_hides_no_loss(tmp_path):
    rows = ours(write_study(tmp_path, lambda arm, _: 1.2 if arm == "ours" else 1))
    assert [(row.speedup, row.result) for row in rows] == [(None, "worse")] * 4
    assert all(row.difference_low < 0.2 < row.difference_high for row in rows)


def test_a_baseline_that_overfits_gives_no_speedup_against_its_decision(tmp_path):
    baseline = dict(zip(BUDGETS, [2, 1, 1.5, 2], strict=True))
    rows = ours(write_study(tmp_path, lambda arm, x: 1.2 if arm == "ours" else baseline[x]))
    assert [row.result for row in rows] == ["better", "worse", "better", "better"]
    assert [row.speedup is None for row in rows] == [False, False, True, True]


def test_compute_and_seconds_are_charged(tmp_path):
    write_study(tmp_path, faster(1.5), cost=3, pace=1.2)
    rows = ours(tmp_path)
    assert rows[0].speedup == pytest.approx(0.5, rel=0.06) and rows[0].result == "worse"
    assert rows[0].time_speedup_low < 1.25 < rows[0].time_speedup_high
    assert rows[3].result == "undecided"  # no run of the baseline spent as much
    assert ours(tmp_path, axis="seconds")[0].speedup == rows[0].time_speedup
    assert ours(tmp_path, axis="steps")[0].result == "better"
    slow = sy.analyse(write_study(tmp_path / "slow", faster(1.5), pace=2))
    assert "but no win holds at equal seconds" in slow.verdict[0]


@pytest.mark.parametrize("budgets", [BUDGETS, None])
@pytest.mark.parametrize(("speedup", "loser", "winner"), [(1.5, *ARMS), (0.6, *ARMS[::-1])])
def test_no_win_over_an_arm_at_the_edge_of_its_grid(tmp_path, budgets, speedup, loser, winner):
    def study(edge):
        options = {"budgets": budgets, "chosen": lambda arm, _: 1 if arm == edge else 0.1}
        return write_study(tmp_path / edge, faster(speedup), **options)

    assert {row.result for row in ours(study(winner))} == {"better" if speedup > 1 else "worse"}
    assert {(row.result, row.runs) for row in ours(study(loser))} == {("undecided", 5)}
    analysis = sy.analyse(tmp_path / loser, require="no-worse")
    assert not analysis.passed and not {"better", "worse"} & {x.result for x in analysis.summary}
    assert any(x.startswith("Widen the grid of rate above 1,") for x in analysis.verdict)
    assert {row.syllabus for row in analysis.budgets if row.at_edge == "rate"} == {loser}


def test_a_requirement_must_hold_at_every_budget(tmp_path):
    write_study(tmp_path, lambda arm, x: faster(0.9 if x == 2000 else 1.5)(arm, x))
    analysis = sy.analyse(tmp_path, require="better")
    assert not analysis.passed and analysis.verdict[1].endswith('not shown for "ours" at 2,000.')
    assert "but lost to it at budget 2,000" in analysis.verdict[0]
    assert sy.analyse(tmp_path, require="no-worse", margin=0.003).passed
    with pytest.raises(sy.InputError, match="ends of whole runs"):
        sy.analyse(tmp_path, solved_below=0.1)


def test_runs_that_end_badly_or_have_not_begun_make_no_winner(tmp_path):
    endings = {("ours", 250, 0): "failed", ("ours", 500, 0): "diverged"}
    endings |= {(arm, 2000, seed): None for arm in ARMS for seed in range(5)}
    rows = ours(write_study(tmp_path, faster(1.2), endings=endings))
    assert [row.result for row in rows] == ["undecided", "undecided", "better", None]
    evidence = gather(tmp_path)
    assert evidence.analysis.provisional and gallery.draw(evidence)["budgets"]
    assert 'diverged ("ours" seed 0, in "budget 500")' in str(evidence.analysis)


def test_a_study_with_no_confirming_runs_yet_shows_its_trials(tmp_path):
    endings = {(arm, x, seed): None for arm in ARMS for x in BUDGETS for seed in range(5)}
    evidence = gather(write_study(tmp_path, faster(2), chosen=lambda *_: 0.1, endings=endings))
    assert "No verdict" in evidence.analysis.verdict[0] and gallery.draw(evidence)["tuning"]


def test_a_script_that_ignores_its_seed_decides_nothing(tmp_path):
    assert {row.result for row in ours(write_study(tmp_path, faster(1.5), noise=0))} == {
        "undecided"
    }


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    return runpy.run_path(str(ROOT / "bench/tuned.py"))


def test_the_true_speedup_lies_in_its_interval(bench):
    shares = bench["speedups"](0.6, 0.01, 5, studies=40)
    assert shares["All intervals hold"] >= 0.9 and shares["Speed-up given"] >= 0.7
    assert (shares["Right winner"], shares["Wrong winner"]) == (1, 0)


def test_choosing_on_the_compared_runs_adds_no_false_winners(bench):
    shares = bench["false_sweeps"](bench["lopsided"], 10, sweeps=200)
    assert shares["Sweep"] <= 0.05 and shares["Sweep"] < shares["Without the allowance"]


@pytest.mark.slow
def test_tuning_adds_no_false_winners(bench):
    assert bench["false_winners"](5, studies=200)["Study, tuned"] <= 0.075
