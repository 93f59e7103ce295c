"""Inputs that would name a winner for the wrong reason, beside true winners that must survive."""

import numpy as np
import pytest

import syllabi as sy
from report.synthetic import row, solving_at, write_csv, write_manifest, write_run
from syllabi.report import analyse

STEPS = np.arange(0, 1001, 100)


def decay(solved_at, steps=STEPS, seeds=8):
    """Runs whose error falls from 1, and passes 0.1 near `solved_at`."""
    steps = np.asarray(steps)
    return [(steps, 0.1 ** (steps / (solved_at * (1 + n / 100)))) for n in range(seeds)]


def changed(runs, scores):
    """The same runs, with the evaluations at these positions scoring otherwise."""
    return [(s, np.array([scores.get(i, x) for i, x in enumerate(own)])) for s, own in runs]


@pytest.fixture
def judge(tmp_path):
    def judge(baseline, ours, **options):
        lines = ["syllabus,seed,step,target"] + [
            f"{label},{seed},{step},{score}"
            for label, runs in (("none", baseline), ("a", ours))
            for seed, run in enumerate(runs)
            for step, score in zip(*run, strict=True)
        ]
        (tmp_path / "c.csv").write_text("\n".join(lines))
        analysis = analyse(tmp_path / "c.csv", **(options or {"solved_below": 0.1}))
        return row(analysis, "a"), analysis.verdict

    return judge


GRIDS = {
    "spacing": (range(0, 1001, 500), range(0, 1001, 50)),
    "offset": (range(0, 1001, 200), range(100, 1001, 200)),
    "late start": (range(700, 1001, 100), range(0, 1001, 100)),
    "length": (range(0, 1001, 250), range(0, 901, 100)),
    "ends only": ([0, 1000], range(0, 801, 100)),
    "no overlap": ([900, 1000], range(0, 301, 100)),
}


@pytest.mark.parametrize("grids", GRIDS.values(), ids=GRIDS)
@pytest.mark.parametrize(
    "options", [{}, {"solved_below": 0.1, "solved_for": 2}, {"better": "lower"}]
)
def test_no_difference_between_grids_makes_a_winner(judge, grids, options):
    for one, other in grids, grids[::-1]:
        assert judge(decay(610, one), decay(610, other), **options)[0].result == "undecided"


@pytest.mark.parametrize("options", [{}, {"better": "lower"}])
def test_a_true_lead_survives_unequal_grids(judge, options):
    for one, other in GRIDS["spacing"], GRIDS["spacing"][::-1]:
        assert judge(decay(800, one), decay(300, other), **options)[0].result == "better"


def test_a_lead_from_the_grid_is_explained_and_not_quoted(judge):
    a, said = judge(*(decay(530, grid) for grid in GRIDS["spacing"]))
    assert "evaluated at different times" in said[0]
    assert (a.speedup, a.prob_improvement) == (1, 0.5)


def test_evaluations_at_equal_steps_but_unequal_compute_make_no_winner(tmp_path):
    for seed in range(6):  # both are solved at a compute of 22
        write_run(tmp_path, "none", seed, solving_at(2, until=3), cost=20)
        write_run(tmp_path, "a", seed, solving_at(11, until=30), cost=2)
    assert row(analyse(tmp_path), "a", axis="compute").result == "undecided"


@pytest.mark.parametrize("stops", [False, True])
def test_more_tries_at_a_noisy_score_make_no_winner(judge, stops):
    rng = np.random.default_rng(0)

    def noisy(gap):
        for steps, scores in decay(1500, range(0, 3001, gap), seeds=20):
            scores = scores * rng.lognormal(0, 0.4, len(scores))
            end = (scores < 0.1).argmax() + 1 if stops else None
            yield steps[:end], scores[:end]

    a, said = judge(list(noisy(200)), list(noisy(10)))
    assert a.result == "undecided"
    assert "evaluated at different times" in said[0]


@pytest.mark.parametrize(
    "ours",
    [
        changed(decay(3000), {1: 0.09}),
        changed(decay(3000), {1: 0.09, 2: 0.09, 3: 0.09}),
        changed(decay(530), {1: 0.09}),  # and is then solved when the baseline is
        changed(decay(3000, STEPS[:5]), {1: 0.09}),
        changed(decay(250), {9: 0.2, 10: 0.2}),
        changed(decay(250), {10: 40}),
    ],
    ids=["dip", "long dip", "dip and solve", "dip and end", "forgets", "blows up"],
)
def test_a_crossing_that_does_not_last_makes_no_winner(judge, ours):
    a, said = judge(decay(530), ours)
    assert a.result == "undecided"
    assert "did not stay past it" in said[0]


def test_one_noisy_score_after_a_true_crossing_costs_no_win(judge):
    for stumble in {6: 0.3}, {10: 0.11}:
        assert judge(decay(530), changed(decay(250), stumble))[0].result == "better"


def test_solved_for_waits_for_a_streak(tmp_path):
    path = write_csv(tmp_path / "c.csv", {"a": [[5, 0, 5, 0, 0, 5, 0, 0, 0]]})
    medians = [row(analyse(path, solved_below=1, solved_for=k), "a").median for k in (1, 2, 3, 4)]
    assert medians == [1, 3, 6, None]
    assert row(analyse(path, solved_below=1, solved_for=10**12), "a").solved == 0


@pytest.mark.parametrize("options", [{"solved_for": 0}, {"solved_for": 1.5}, {"solved_for": 2}])
def test_solved_for_must_be_a_count_with_a_line(tmp_path, options):
    with pytest.raises(sy.InputError, match="--solved-for"):
        analyse(write_csv(tmp_path / "c.csv", {"a": [[5, 0]]}), **options)


def test_a_run_that_was_stopped_as_solved_keeps_its_crossing(tmp_path):
    write_manifest(tmp_path, ["none", "a"], range(6), steps=10, stop_when_solved=True)
    for seed in range(6):
        write_run(tmp_path, "none", seed, solving_at(8, until=8))
        write_run(tmp_path, "a", seed, solving_at(2, until=2))
    a = row(analyse(tmp_path, solved_for=5), "a")
    assert (a.solved, a.median, a.result) == (6, 2, "better")


@pytest.mark.parametrize(
    "copy",
    [
        lambda n, steps, scores: (steps, scores),
        lambda n, steps, scores: (steps, scores.round(5 + n)),
        lambda n, steps, scores: (steps, scores * (1 + n * 1e-6)),
        lambda n, steps, scores: (steps[: 11 - n % 3], scores[: 11 - n % 3]),
    ],
    ids=["exact", "rounded", "jittered", "cut short"],
)
@pytest.mark.parametrize("options", [{}, {"better": "lower"}])
@pytest.mark.parametrize("originals", [1, 2])
def test_copies_count_once(judge, copy, options, originals):
    runs = ([copy(n, *decay(at)[n % originals]) for n in range(8)] for at in (730, 330))
    a, said = judge(*runs, **options)
    assert a.result == "undecided"
    assert "are copies" in said[0]


def test_one_copy_among_many_runs_is_named_and_costs_no_win(judge):
    a, said = judge(decay(730), [*decay(330), decay(330)[0]])
    assert a.result == "better"
    assert 'count only once: 1 run ("a" seed 8)' in " ".join(said)


@pytest.mark.parametrize("options", [{}, {"better": "lower"}])
@pytest.mark.parametrize("blown", [np.nan, np.inf])
def test_a_syllabus_that_diverges_does_not_win(judge, options, blown):
    a, said = judge(decay(530, STEPS[:9]), changed(decay(250), {10: blown}), **options)
    assert a.result != "better"
    assert "No winner" in said[0]
    assert '"a" diverged in 8 of 8 runs' in said[0]


def test_a_winner_that_sometimes_diverges_is_not_a_plain_one(judge):
    ours = decay(250, seeds=12)
    a, said = judge(decay(830, seeds=12), ours[1:] + changed(ours[:1], {10: np.nan}))
    assert a.result == "better"
    assert said[0].endswith('note that "a" diverged in 1 of 12 runs.')


@pytest.mark.parametrize(
    ("options", "start", "words"),
    [
        ({"solved_above": 0.1}, 0, "every run was already solved before training"),
        ({"solved_below": 2}, 0, "the direction or the line is wrong"),
        ({"solved_below": 2}, 1, "already solved by its first evaluation"),
        ({"better": "higher"}, 0, "higher may be the wrong direction"),
        ({"solved_above": 2}, 0, "higher may be the wrong direction"),
    ],
)
def test_a_wrong_direction_or_line_is_said_first(judge, options, start, words):
    a, said = judge(decay(530, STEPS[start:]), decay(250, STEPS[start:]), **options)
    assert a.result != "better"
    assert words in said[0]


def test_runs_that_end_early_all_count(judge):
    a, said = judge(decay(400, seeds=4) + decay(3000, STEPS[:6], 4), decay(500), better="lower")
    assert (a.score_horizon, a.difference < 0, a.result) == (500, True, "undecided")
    assert "after 500 steps, where the shortest run ended" in said[0]


@pytest.mark.parametrize("outcome", ["failed", None])
def test_a_studys_poor_runs_cannot_drop_out_of_its_final_scores(tmp_path, outcome):
    loss = sy.Scoring("loss", "lower")
    write_manifest(tmp_path, ["none", "a"], range(12), scoring=loss, steps=2)
    for seed in range(12):
        write_run(tmp_path, "none", seed, [9, 6, 4 + seed / 100], scoring=loss)
        scores, ending = ([9, 5, 3 + seed / 100], "finished") if seed < 7 else ([9, 9], outcome)
        write_run(tmp_path, "a", seed, scores, scoring=loss, outcome=ending)
    analysis = analyse(tmp_path)
    assert row(analysis, "a").result == "undecided"
    assert "leaving out runs that did not reach the end" in analysis.verdict[0]


@pytest.mark.parametrize(
    "labels",
    [
        "curriculum no_curriculum",
        "curriculum nocurriculum",
        "WithCurriculum NoCurriculum",
        "pacing w/o-pacing",
        "ours Baseline",
        "treatment control",
        "staged vanilla",
        "easy-first shuffle",
        "uniform auto shuffle",
        "anti_curriculum curriculum random",
        "ours ours_no_warmup random",
        "run_len run_random run_baseline",
        "iml_enabled=True iml_enabled=False",
        "ppo+curriculum ppo",
        "REINFORCE_baseline REINFORCE",
        "curriculum other",
    ],
)
def test_the_baseline_is_known_by_its_name(tmp_path, labels):
    path = write_csv(tmp_path / "c.csv", {label: [solving_at(3)] for label in labels.split()})
    assert {r.baseline for r in analyse(path).summary} == {labels.split()[-1]}
