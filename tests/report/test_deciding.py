"""What is decided on few seeds, on which axis, and whether it passes a gate."""

import json
import subprocess
import sys

import numpy as np
import pytest

import syllabi as sy
from report.synthetic import row, solving_at, write_csv, write_manifest, write_run
from syllabi.cli import main
from syllabi.report import analyse

JITTER = np.array([0, 0.003, -0.002, 0.001, -0.004])


def finals(tmp_path, **arms):
    lines = [f"{arm},{seed},{x}" for arm, runs in arms.items() for seed, x in enumerate(runs)]
    (tmp_path / "finals.csv").write_text("\n".join(["method,seed,accuracy", *lines]))
    return tmp_path / "finals.csv"


def times(tmp_path, **arms):
    curves = {arm: [solving_at(step) for step in runs] for arm, runs in arms.items()}
    return write_csv(tmp_path / "times.csv", curves)


def test_three_final_scores_decide_a_wide_gap_in_the_metrics_units(tmp_path):
    analysis = analyse(finals(tmp_path, baseline=0.7 + JITTER[:3], ours=0.9 + JITTER[2:]))
    ours = row(analysis, "ours")
    assert analysis.verdict[0] == '"ours" beat the baseline "baseline" on accuracy.'
    assert 0.17 < ours.difference_low < ours.difference < ours.difference_high < 0.23
    assert ours.final_sd == pytest.approx(np.std(JITTER[2:], ddof=1))
    for word in "syllabus", "step", "task":
        assert word not in str(analysis).lower()


def test_two_runs_give_neither_an_interval_nor_a_winner(tmp_path):
    analysis = analyse(finals(tmp_path, baseline=[0.7, 0.701], ours=[0.9, 0.902]))
    assert (row(analysis, "ours").result, row(analysis, "ours").difference_low) == (
        "undecided",
        None,
    )
    assert analysis.verdict[0].startswith("Too few seeds")


@pytest.mark.parametrize(
    ("theirs", "ours", "result", "words"),
    [
        (0.7, 0.9, "better", "beat"),
        (0.7, 0.7, "undecided", "No detectable difference"),
        (0.71234, 0.71301, "undecided", "are copies"),
    ],
)
def test_arms_with_no_spread(tmp_path, theirs, ours, result, words):
    analysis = analyse(finals(tmp_path, baseline=[theirs] * 3, ours=[ours] * 3))
    assert (row(analysis, "ours").result, words in analysis.verdict[0]) == (result, True)


@pytest.mark.parametrize("steps", [(2, 2, 2), (1, 5, 9), (8, 9, 10)])
def test_solving_every_run_beats_solving_none(tmp_path, steps):
    path = times(tmp_path, none=[None] * 3, a=steps)
    a = row(analyse(path, solved_below=1), "a")
    assert (a.result, a.speedup_low > 1, a.difference_high < 0) == ("better", True, True)
    none = row(analyse(path, solved_below=1, baseline="a"), "none")
    assert (none.result, none.speedup_high < 1, none.difference_low > 0) == ("worse", True, True)


def test_among_many_comparisons_all_against_none_is_settled_by_how_they_ended(tmp_path):
    curves = {x: [solving_at(None)] * 3 for x in ("none", "b", "c")}
    curves["a"] = [solving_at(step) for step in (1, 5, 9)]
    a = row(analyse(write_csv(tmp_path / "c.csv", curves), solved_below=1), "a")
    assert (a.result, a.compared_on, a.difference) == ("better", "final", -4.5)


@pytest.mark.parametrize(("epochs", "result"), [((25, 31, 40), "better"), ((90,) * 3, "undecided")])
def test_final_scores_may_come_from_any_epoch_if_no_arm_trained_longer(tmp_path, epochs, result):
    lines = ["method,seed,epoch,accuracy"] + [
        f"{arm},{seed},{own[seed]},{mean + JITTER[seed]}"
        for arm, mean, own in [("baseline", 0.7, (33, 21, 28)), ("ours", 0.9, epochs)]
        for seed in range(3)
    ]
    (tmp_path / "c.csv").write_text("\n".join(lines))
    assert row(analyse(tmp_path / "c.csv"), "ours").result == result


def test_arms_that_seldom_solve_it_are_compared_on_their_final_scores(tmp_path):
    ends = {"none": [8, 8.2, 7.9], "near": [1.2, 1.1, 0.9], "fast": [0.2, 0.3, 0.1]}
    curves = {
        x: [[9, *[end * (x == "fast") or 9] * 4, end] for end in own] for x, own in ends.items()
    }
    analysis = analyse(write_csv(tmp_path / "c.csv", curves), solved_below=1)
    near = row(analysis, "near")
    assert (near.compared_on, near.speedup, near.result) == ("final", None, "better")
    assert row(analysis, "fast").compared_on == "restricted_mean"
    assert "score -6.97" in str(analysis)


def test_no_result_contradicts_its_interval(tmp_path):
    rng, results = np.random.default_rng(0), set()
    for _ in range(25):
        lines = ["syllabus,seed,step,target"] + [
            f"{label},{seed},{step},{0.1 ** (step / at) * rng.lognormal(0, 0.2)}"
            for label, usual, gap in (("none", 50, 5), ("a", 35, 5), ("b", 80, 10), ("c", 20, 2))
            for seed, at in enumerate(usual * rng.lognormal(0, 0.15, rng.integers(3, 8)))
            for step in range(0, 101, gap)
        ]
        (tmp_path / "c.csv").write_text("\n".join(lines))
        for options in {"solved_below": 0.1}, {"better": "lower"}:
            for x in analyse(tmp_path / "c.csv", **options).summary[1:]:
                sides = x.result == "better", x.result == "worse"
                assert sides == (x.difference_high < 0, x.difference_low > 0)
                assert x.speedup is None or sides == (x.speedup_low > 1, x.speedup_high < 1)
                assert any(sides) == (x.p_adjusted < 0.05)
                results.add(x.result)
    assert len(results) == 3


def test_the_first_sentence_is_short_with_many_winners(tmp_path):
    arms = {f"a-method-with-a-long-name-{n}": 0.8 + n / 50 + np.roll(JITTER, n) for n in range(7)}
    first, second, *_ = analyse(finals(tmp_path, baseline=0.7 + JITTER, **arms)).verdict
    assert first == '7 of 7 arms beat the baseline "baseline" on accuracy.'
    assert all(label in second for label in arms)


@pytest.fixture
def costly(tmp_path):
    """Ours needs two thirds of the steps, and each has half as many tokens again."""
    lines = ["method,seed,step,tokens,seconds,loss"] + [
        f"{arm},{seed},{step},{step * size},{step * size**2},{0.1 ** (step / (at + seed))}"
        for arm, at, size in (("baseline", 60, 2), ("ours", 40, 3))
        for seed in range(4)
        for step in range(101)
    ]
    (tmp_path / "c.csv").write_text("\n".join(lines))
    return tmp_path / "c.csv"


@pytest.mark.parametrize(
    ("axis", "judged_on", "opening"),
    [
        (None, "compute", 'No detectable difference between "ours" and "baseline" at equal tokens'),
        ("steps", "step", 'At equal steps, "ours" beat the baseline "baseline" on loss, but not'),
        ("seconds", "seconds", 'No winner at equal seconds: "ours" lost'),
    ],
)
def test_the_axis_is_chosen_and_a_disagreement_is_said(costly, axis, judged_on, opening):
    analysis = analyse(costly, solved_below=0.1, axis=axis)
    assert (analysis.axis, analysis.verdict[0][: len(opening)]) == (judged_on, opening)
    for words in "axes disagree", "better in steps (1.47x)", "undecided in tokens", "worse in sec":
        assert words in analysis.verdict[1]


@pytest.mark.parametrize(
    ("ours", "require", "margin", "passed"),
    [
        (0.9 + JITTER[::-1], "better", 0, True),
        (0.9 + JITTER[::-1], "better", 0.25, False),
        (0.9 + JITTER[::-1], "no-worse", 0, True),
        (0.7 + JITTER[::-1], "better", 0, False),
        (0.7 + JITTER[::-1], "no-worse", 0, False),
        (0.7 + JITTER[::-1], "no-worse", 0.01, True),
        (0.7 + JITTER * 30, "no-worse", 0.01, False),  # no loss is shown, but none is ruled out
        (0.68 + JITTER, "no-worse", 0.01, False),
        (0.68 + JITTER, "no-worse", 0.03, True),  # a decided loss, but within the margin
        (0.9 + JITTER[:2], "no-worse", 0.5, False),
    ],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_requirement_is_met_by_the_whole_interval(tmp_path, ours, require, margin, passed, sign):
    path = finals(tmp_path, baseline=sign * (0.7 + JITTER), ours=sign * ours)
    better = "higher" if sign > 0 else "lower"
    assert analyse(path, better=better, require=require, margin=margin).passed is passed


def test_a_margin_on_times_is_a_share_of_the_baselines(tmp_path):
    path = times(tmp_path, none=[5] * 8, a=[6] * 8)
    asked = (analyse(path, solved_below=1, require="no-worse", margin=x) for x in (0.2, 0.4))
    assert [analysis.passed for analysis in asked] == [False, True]


def test_a_line_leaves_the_margin_of_final_scores_in_their_units(tmp_path):
    path = finals(tmp_path, baseline=70 + JITTER, ours=69 + JITTER[::-1])
    assert analyse(path, solved_above=60, require="no-worse", margin=2).passed


def test_a_comparison_that_cannot_be_made_fails_the_gate(tmp_path):
    assert analyse(finals(tmp_path, a=JITTER), require="no-worse").passed is False
    rows = [f"x,{arm},{n},{mean + n}" for arm, mean in [("none", 1), ("a", 90)] for n in range(3)]
    (tmp_path / "c.csv").write_text("\n".join(["env,method,seed,accuracy", *rows, "y,a,0,5\n"]))
    assert analyse(tmp_path / "c.csv", by="env", require="better").passed is False
    write_manifest(tmp_path, ["none", "a", "absent"], range(5), steps=10)
    for seed in range(5):
        write_run(tmp_path, "none", seed, solving_at(8))
        write_run(tmp_path, "a", seed, solving_at(2))
    analysis = analyse(tmp_path, require="better")
    assert (row(analysis, "a").result, analysis.passed) == ("better", False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axis": "seconds"}, "--column seconds=HEADING"),
        ({"axis": "secnds"}, "Did you mean 'seconds'"),
        ({"require": "no_worse"}, "Did you mean 'no-worse'"),
        ({"margin": 0.1}, "needs --require"),
        ({"require": "better", "margin": -1}, "--margin"),
        ({"require": "no-worse", "margin": 50, "solved_below": 1}, "share of the baseline's"),
    ],
)
def test_a_question_that_does_not_fit_is_refused(tmp_path, options, message):
    with pytest.raises(sy.InputError, match=message):
        analyse(times(tmp_path, none=[3], a=[2]), **options)


def test_json_is_all_that_is_printed_and_the_status_is_the_gates(tmp_path, capsys):
    path = str(times(tmp_path, none=[None] * 3, a=[1, 1, 9]))
    command = ["report", path, "--solved-below", "1", "--json", "--require", "better"]
    assert main(command) == 0
    said = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (said["passed"], said["axis"], said["summary"][1]["result"]) == (True, "step", "better")
    assert said["summary"][1]["speedup_high"] is None  # it has no end
    assert said["path"].endswith("report.html")
    assert main([*command, "--baseline", "a"]) == 1
    assert json.loads(capsys.readouterr().out)["passed"] is False
    assert (main([*command, "--axis", "seconds"]), capsys.readouterr().out) == (2, "")


def test_the_verdict_comes_before_any_figure_or_slow_import(tmp_path):
    script = (
        "import sys, syllabi; slow = {'torch', 'scipy.stats', 'jinja2', 'vl_convert'};"
        "stop = lambda analysis: sys.exit(print(slow & set(sys.modules)));"
        "syllabi.write_report(sys.argv[1], on_verdict=stop)"
    )
    path = times(tmp_path, none=[8] * 3, a=[2] * 3)
    assert subprocess.check_output([sys.executable, "-c", script, path]).strip() == b"set()"
    assert list(tmp_path.glob("*/figures")) == []
