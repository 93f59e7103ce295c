"""The decision, its wording, and the choice of direction and baseline."""

import dataclasses
import re

import pytest

import syllabi as sy
from report.synthetic import row, solving_at, write_csv, write_manifest, write_run
from syllabi.report import analyse


def verdict(tmp_path, steps, **options):
    curves = {label: [solving_at(step) for step in runs] for label, runs in steps.items()}
    return analyse(write_csv(tmp_path / "c.csv", curves), solved_below=1, **options).verdict


def test_a_winner_is_named_with_its_speed_up(tmp_path):
    said = verdict(tmp_path, {"none": [8, 9, 7] * 2, "a": [3, 4, 5] * 2, "b": [9, 7, 8] * 2})
    assert said[0] == 'At equal steps, "a" beat the baseline "none" on the target task.'
    assert '"a" was 2.00 times as fast as "none" in steps (95% interval' in said[1]
    assert "2 comparisons" in said[2]


def test_a_loser_is_named(tmp_path):
    said = verdict(tmp_path, {"none": [3, 4] * 3, "a": [None] * 6})
    assert said[0].startswith('No winner at equal steps: "a" lost to the baseline "none"')
    assert "unsolved runs count as 10 steps, which flatters it)" in said[1]


def test_no_difference_is_said_plainly_with_the_seeds_to_run_next(tmp_path):
    said = verdict(tmp_path, {"none": [4, 8, 5, 9, 6, 7], "a": [7, 3, 8, 4, 6, 4]})
    assert said[0].startswith("No detectable difference")
    assert re.match(r'About \d\d seeds should settle the lead of "a"', said[-1])


def test_two_seeds_give_the_facts_and_no_winner(tmp_path):
    said = verdict(tmp_path, {"none": [None] * 2, "a": [3, 5], "b": [6, None]})
    assert said[0].startswith("Too few seeds to name a winner")
    assert said[1].startswith(
        'On the target task, "a" reached score below 1 in 2 of 2 runs; "b" in 1 of 2 runs; '
        '"none" did not. The best result could be chance: "a" was 2.50 times as fast'
    )
    assert said[-1].startswith("To decide, run at least 3 seeds")


def test_a_speed_up_that_unsolved_runs_limit_is_marked_as_a_bound(tmp_path):
    steps = {"none": [None] * 2, "fast": [2, 3], "half": [6, None], "never": [None] * 2}
    path = write_csv(tmp_path / "c.csv", {k: list(map(solving_at, v)) for k, v in steps.items()})

    def speedups(baseline):
        analysis = analyse(path, solved_below=1, baseline=baseline)
        return dict(re.findall(r"^(\w+) .* (\S+x) +undecided$", str(analysis), re.MULTILINE))

    assert speedups("none") == {"fast": ">4.00x", "half": "~1.25x"}
    assert speedups("fast") == {"none": "<0.25x", "half": "<0.31x", "never": "<0.25x"}


@pytest.mark.parametrize(
    ("seeds", "outcome", "advice"),
    [
        ([0, 1], "finished", "Run the study again with --set seeds=3, which keeps these runs."),
        ([7, 42], "finished", "To decide, run at least 3 seeds."),
        ([0, 1], None, "Running it again carries on from where it stopped."),
    ],
)
def test_a_study_is_told_what_to_run_next(tmp_path, seeds, outcome, advice):
    write_manifest(tmp_path, ["none", "a"], seeds, steps=10)
    for seed in seeds:
        write_run(tmp_path, "none", seed, solving_at(8))
        write_run(tmp_path, "a", seed, solving_at(2), outcome=outcome)
    assert analyse(tmp_path).verdict[3].endswith(advice)


def test_more_comparisons_need_more_evidence(tmp_path):
    steps = {"none": [8, 9, 7, 9], "a": [6, 4, 7, 5]}
    assert '"a" beat' in verdict(tmp_path, steps)[0]
    assert "No detectable" in verdict(tmp_path, steps | dict.fromkeys("bcdefg", steps["none"]))[0]


def test_a_winner_in_both_settings_is_named_once_and_losers_briefly(tmp_path):
    for seed in range(5):
        for label, step in ("none", 5), ("fast", 2), ("slow", 9):
            write_run(tmp_path, label, seed, solving_at(step))
    said = analyse(tmp_path, baseline="none").verdict
    assert said[0].endswith(
        '"fast" beat the baseline "none" on the target task and over all tasks.'
    )
    assert said[1].endswith('"slow" lost to the baseline.')


def test_the_verdict_is_on_compute_when_steps_disagree(tmp_path):
    write_manifest(tmp_path, ["none", "cheap"], range(5), steps=10)
    for seed in range(5):
        write_run(tmp_path, "none", seed, solving_at(4), cost=10)
        write_run(tmp_path, "cheap", seed, solving_at(8), cost=1)
    analysis = analyse(tmp_path)
    assert analysis.verdict[0].startswith('At equal compute, "cheap" beat')
    assert row(analysis, "cheap", axis="step").result == "worse"


def test_without_a_threshold_scores_are_compared(tmp_path):
    curves = {
        "none": [[8, 4, 2 + d, 4 + d] for d in (-0.1, 0.1) * 2],
        "a": [[8, 2, 1, 2 + d] for d in (-0.1, 0.1) * 2],
    }
    analysis = analyse(write_csv(tmp_path / "c.csv", curves), better="lower")
    a = row(analysis, "a")
    assert (a.final, a.best, a.area, a.difference) == pytest.approx((2, 1, 1.5, -2))
    assert a.final_low < 2 < a.final_high
    assert (a.solved, a.restricted_mean, a.speedup) == (None, None, None)
    assert (a.compared_on, a.prob_improvement, a.result) == ("final", 1, "better")


def test_being_evaluated_sooner_does_not_improve_the_area(tmp_path):
    path = tmp_path / "c.csv"
    points = {"often": [0, 1, 5, 10], "seldom": [0, 5, 10]}
    lines = [f"{k},0,{step},{1 if step else 9}" for k, steps in points.items() for step in steps]
    path.write_text("\n".join(["syllabus,seed,step,target", *lines]))
    assert [r.area for r in analyse(path).summary] == [1, 1]


def test_scores_are_all_read_where_the_shortest_finished_run_ended(tmp_path):
    loss, falling = sy.Scoring("loss", "lower"), [12, 11, 10, 9, 8, 7, 6]
    write_manifest(tmp_path, ["none", "cheap", "dear", "late"], [0], scoring=loss, steps=6)
    for label, cost in ("none", 6), ("cheap", 1), ("dear", 3):
        write_run(tmp_path, label, 0, falling, cost=cost, scoring=loss)
    write_run(tmp_path, "late", 0, falling[:2], scoring=loss, outcome=None)
    analysis = analyse(tmp_path)
    rows = [row(analysis, label, axis="compute") for label in ("none", "cheap", "dear", "late")]
    assert [(r.final, r.difference) for r in rows] == [(11, None), (6, -5), (10, -1), (None, None)]
    assert "compared early, at 6 units of compute" in analysis.verdict[1]


def test_scores_are_compared_when_no_run_is_solved(tmp_path):
    path = write_csv(tmp_path / "c.csv", {"none": [[9, 8]] * 4, "a": [[9, 3]] * 4})
    analysis = analyse(path, solved_below=1)
    assert "no run reached score below 1, so final scores are compared" in analysis.verdict[1]
    assert (row(analysis, "a").solved, row(analysis, "a").result) == (0, "better")


@pytest.mark.parametrize(
    ("lower", "higher"),
    [({"solved_below": 1}, {"solved_above": -1}), ({"better": "lower"}, {}), ({}, {})],
)
def test_a_mirrored_metric_gives_the_same_findings(tmp_path, lower, higher):
    curves = {
        "none": [solving_at(None)] * 4 + [[5, 6, "nan"]],
        "a": [solving_at(step) for step in (2, 3, 4, 5, 6)],
    }
    mirrored = {k: [[-float(x) for x in run] for run in runs] for k, runs in curves.items()}
    down = analyse(write_csv(tmp_path / "down.csv", curves), **lower)
    up = analyse(write_csv(tmp_path / "up.csv", mirrored), **higher)
    assert row(down, "a").result == "better"
    for ours, theirs in zip(down.summary, up.summary, strict=True):
        for name in "solved", "restricted_mean", "prob_improvement", "p_adjusted", "result":
            assert getattr(ours, name) == getattr(theirs, name)
        assert (ours.final, ours.best) == pytest.approx((-theirs.final, -theirs.best))
    assert ("Higher scores are taken to be better" in str(up)) == (not higher)


@pytest.mark.parametrize(
    ("labels", "options", "baseline", "note"),
    [
        (["a", "Uniform", "NONE"], {}, "NONE", ""),
        (["a", "Uniform"], {}, "Uniform", 'is taken to be "Uniform"'),
        (["b", "a"], {}, "b", 'is taken to be "b"'),
        (["none", "a"], {"baseline": "a"}, "a", ""),
    ],
)
def test_the_baseline_in_a_csv(tmp_path, labels, options, baseline, note):
    path = write_csv(tmp_path / "c.csv", {label: [solving_at(3)] for label in labels})
    analysis = analyse(path, solved_below=1, **options)
    assert {r.baseline for r in analysis.summary} == {baseline}
    assert note in analysis.verdict[-1]
    assert ("--baseline" in analysis.verdict[-1]) == bool(note)


def test_a_folders_baselines_go_by_class_unless_its_study_names_one(tmp_path):
    syllabuses = {"none": sy.Fixed([1, 1, 2]), "mix": sy.Uniform(), "direct": sy.TargetOnly()}
    for label, syllabus in syllabuses.items():
        write_run(tmp_path, label, 0, solving_at(3), syllabus=syllabus)
    found = {(r.setting, r.baseline) for r in analyse(tmp_path).summary}
    assert found == {("target", "direct"), ("multi", "mix")}
    write_manifest(tmp_path, syllabuses, [0], steps=10, baseline="none")
    assert {r.baseline for r in analyse(tmp_path).summary} == {"none"}


def test_a_threshold_overrides_the_studys_own(tmp_path):
    write_run(tmp_path, "a", 0, [9, 5, 0.5])
    assert row(analyse(tmp_path), "a").median == 2
    assert row(analyse(tmp_path, solved_below=6), "a").median == 1


def test_results_are_frozen_and_repeatable(tmp_path):
    path = write_csv(tmp_path / "c.csv", {k: [solving_at(n + 1) for n in range(9)] for k in "ab"})
    assert analyse(path, solved_below=1) == analyse(path, solved_below=1)
    with pytest.raises(dataclasses.FrozenInstanceError):
        analyse(path).summary[0].runs = 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solved_below": 1, "solved_above": 2}, "not both"),
        ({"solved_below": float("nan")}, "finite number"),
        ({"solved_below": 1, "better": "higher"}, "means that lower is better"),
        ({"better": "up"}, "'lower' or 'higher'"),
        ({"baseline": "nave"}, "Did you mean 'naive'"),
        ({"columns": {"loss": "target"}}, "Ours comes first"),
        ({"columns": {"target": "targit"}}, "Did you mean 'target'"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, message):
    path = write_csv(tmp_path / "c.csv", {"naive": [solving_at(3)]})
    with pytest.raises(sy.InputError, match=message):
        analyse(path, **options)
