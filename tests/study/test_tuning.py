"""Every arm is tuned alike at each budget, and judged on other seeds."""

import collections
import contextlib
import csv
import json
import shutil

import psutil
import pytest

import syllabi as sy
from studies import SMALL, TUNED, start, wait_until, write_study, write_tuned
from syllabi.cli import main
from syllabi.curves.readers.reading import read_one_run
from syllabi.runlog.records import at_edge, read_study
from syllabi.study.config.plan import Plan
from syllabi.study.config.study_file import load_study
from syllabi.study.config.tuning import Result, Tuning

CELLS = [(arm, budget) for budget in (100, 200) for arm in ("baseline", "ours")]


def arguments(study, *more):
    return ["run", str(study), "--out", str(study.parent / "out"), "--workers", "1", *more]


def run(study, *more):
    return main(arguments(study, "--no-report", *more))


def launches(study):
    return [line.split() for line in study.with_name("launches.txt").read_text().splitlines()]


def results(study):
    found = read_study(study.parent / "out")
    return {
        name: (record.ending.outcome, repr(record.curves["target"]), repr(record.curve("val_loss")))
        for name, record in found.runs.items()
    }


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = write_tuned(tmp_path_factory.mktemp("tuned"))
    assert run(study) == 0
    return study


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished.parent, tmp_path / "moved") / finished.name


def test_the_choice_is_on_validation_and_the_verdict_on_fresh_seeds(finished):
    found = read_study(finished.parent / "out")
    assert found.choices == {cell: {"rate": 0.1} for cell in CELLS}
    assert found.tune_on == sy.Scoring("val_loss", "lower") and found.budgets == [100, 200]
    trials = {name: record for name, record in found.runs.items() if name.trial}
    assert collections.Counter((n.label, n.budget) for n in trials) == dict.fromkeys(CELLS, 5)
    assert {name.seed for name in trials}.isdisjoint(n.seed for n in found.runs if not n.trial)
    outcomes = {name.values["rate"]: record.ending.outcome for name, record in trials.items()}
    assert (outcomes[1], outcomes[10], outcomes[100]) == ("finished", "diverged", "failed")
    for name, record in found.runs.items():
        if not name.trial:
            assert record.final("test_accuracy") == pytest.approx(1 - record.final("val_loss"))
            assert record.ending.step == name.budget and len(record.curve("val_loss")) == 5
    summary = sy.analyse(finished.parent / "out").summary
    assert {row.result for row in summary if row.syllabus == "ours"} == {"worse"}


def test_the_report_names_the_arm_that_wins_when_both_are_tuned(copy, capsys):
    out = copy.parent / "out"
    assert main(["report", str(out), "--json", "--require", "no-worse"]) == 1
    said = json.loads(capsys.readouterr().out)
    assert '"ours" lost to the baseline "baseline" at budgets 100 and 200' in said["verdict"][0]
    rows = list(csv.DictReader((out / "budgets.csv").read_text().splitlines()))
    assert [row["result"] for row in rows] == ["", "", "worse", "worse"]
    assert float(rows[3]["speedup_low"]) <= 0.5 <= float(rows[3]["speedup_high"]) < 0.6
    assert {row["chosen"] for row in rows} == {"rate 0.1"} and float(rows[0]["seconds"]) > 0
    assert (out / "figures/budgets.svg").exists() and (out / "figures/tuning.svg").exists()
    assert sy.analyse(out, metric="val_loss").budgets[3].result == "worse"


def test_the_baseline_alone_can_be_given_larger_budgets(copy):
    assert run(copy, "--set", "budgets=", "budgets.baseline=50,100,200", "budgets.ours=100") == 0
    assert len(launches(copy)) == 32 + 8
    analysis = sy.analyse(copy.parent / "out", require="no-worse", margin=10)
    rows = [(row.syllabus, row.budget, row.runs) for row in analysis.budgets]
    assert rows == [*(("baseline", at, 3) for at in (50, 100, 200)), ("ours", 100, 3)]
    assert analysis.passed and not analysis.provisional
    assert {row.result for row in analysis.summary if row.syllabus == "ours"} == {"worse"}
    assert main(["report", str(copy.parent / "out")]) == 0


def test_the_arms_take_turns(finished):
    assert [arm for arm, *_ in launches(finished)] == ["baseline", "ours"] * 16


def test_a_study_grows_and_keeps_the_runs_that_still_apply(copy):
    def added(*changes):
        before = len(launches(copy))
        assert run(copy, "--set", "seeds=3", *changes) == 0
        return launches(copy)[before:]

    assert added() == []
    changes = ["tune.rate=0.001,0.01,0.1,1,10,100"]
    assert [rate for _, _, rate, *_ in added(*changes)] == ["0.001"] * 4
    changes += ["budgets=50,100,200"]
    assert [steps for _, steps, *_ in added(*changes)] == ["50"] * 18
    assert [arm for arm, *_ in added(*changes, "arms=baseline,ours,third")] == ["third"] * 27


def test_another_tune_on_reads_the_trials_again_and_confirms_its_own_choice(copy):
    assert run(copy, "--set", "scoring.tune_on=lucky", "tune.rate=0.01,0.1,1") == 0
    assert [rate for _, _, rate, *_ in launches(copy)[32:]] == ["1.0"] * 12
    found = read_study(copy.parent / "out")
    assert at_edge(found.grids["ours"], found.choices["ours", 100]) == ["rate"]


def test_a_dry_run_counts_the_runs_and_status_shows_them(copy, capsys):
    assert run(copy, "--dry-run") == 0 and "nothing to do" in capsys.readouterr().out
    assert main(["status", str(copy.parent / "out")]) == 0
    assert "20 trials: 12 finished, 4 diverged, 4 failed; 12 runs" in capsys.readouterr().out
    shutil.rmtree(copy.parent / "out")
    assert run(copy, "--dry-run") == 0 and not (copy.parent / "out").exists()
    assert "32 runs (20 to tune, then 12 with the chosen values)" in capsys.readouterr().out


@pytest.mark.slow
def test_killed_while_tuning_and_while_confirming_it_ends_the_same(finished, tmp_path):
    study = write_tuned(tmp_path)
    for run_to_kill in "baseline-200-0.1-100000", "ours-100-0.1-1":
        (hold := tmp_path / f"hold-{run_to_kill}").touch()
        process = start(*arguments(study, "--no-report"))
        wait_until((tmp_path / "holding").exists)
        driver = psutil.Process(process.pid)
        for victim in [*reversed(driver.children(recursive=True)), driver]:
            with contextlib.suppress(psutil.Error):
                victim.kill()
        process.communicate()
        hold.unlink()
        (tmp_path / "holding").unlink()
    assert run(study) == 0 and results(study) == results(finished)


def test_an_arms_own_options_cost_it_no_extra_trials(tmp_path):
    arms = 'arms = { baseline = [], ours = ["--warm={warm}"] }'
    text = TUNED.replace('arms = ["baseline", "ours"]', arms).replace('"{arm}"', '"x", "{arm}"')
    study = write_tuned(tmp_path, text + "[tune.ours]\nwarm = [1, 2, 3]\n")
    assert run(study, "--set", "budgets=100", "seeds=1", "tune.rate=0.1,1") == 0
    found = read_study(tmp_path / "out")
    assert collections.Counter(n.label for n in found.runs if n.trial) == {"baseline": 6, "ours": 6}
    assert found.choices["ours", 100] == {"rate": 0.1, "warm": 2}


def test_a_tuned_study_without_budgets_can_race(tmp_path):
    study = write_tuned(tmp_path, TUNED.replace("{budget}", "100"))
    assert run(study, "--set", "budgets=", "seeds=auto", "tune.rate=0.1,1") == 0
    assert len(launches(study)) == 2 * (2 + 8) and not sy.analyse(tmp_path / "out").provisional


def test_with_no_trial_that_finishes_there_is_no_choice(tmp_path, capsys):
    assert run(write_tuned(tmp_path), "--set", "budgets=100", "tune.rate=10,100") == 1
    assert "No values were chosen for baseline at 100, ours at 100" in capsys.readouterr().err


def test_failed_trials_keep_their_logs_when_more_are_planned(tmp_path):
    assert run(write_tuned(tmp_path), "--set", "budgets=100", "tune.rate=100,200", "trials=3") == 1
    records = read_study(tmp_path / "out").runs.values()
    assert [record and record.ending.outcome for record in records] == ["failed"] * 6


@pytest.mark.parametrize(("trials", "seeds"), [(2, 1), (4, 1), (6, 2), (8, 2), (9, 3)])
def test_every_trial_is_used_and_a_lucky_seed_decides_nothing(trials, seeds):
    tuning = Tuning({}, {"a": {"x": [1, 2, 3, 4]}}, trials)
    made, choice = tuning.search(
        "a", None, lambda n: Result(0, 0, n.values["x"] + 9 * (n.seed % 2))
    )
    assert len(set(made)) == trials and len({name.seed for name in made}) == seeds
    assert choice == {"x": min(name.values["x"] for name in made)}


def test_a_tie_goes_to_a_value_inside_the_grid():
    assert Tuning({}, {"a": {"x": [1, 2, 3]}}, 3).search("a", None, lambda _: Result())[1] == {
        "x": 2
    }
    assert at_edge({"decay": [0, 0.1], "kind": ["a", "b"]}, {"decay": 0, "kind": "a"}) == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{rate}", "{rat}", "Did you mean 'rate'?"),
        ("={rate}", "=1", "never uses it"),
        ("={budget}", "=1", "no {budget}"),
        ("budgets =", "#", "Add a list such as budgets"),
        ("[0.01, 0.1, 1, 10, 100]", "[]", "tune.rate is empty"),
        ("[0.01, 0.1, 1, 10, 100]", "0.1", "must be a list"),
        ("[0.01, 0.1, 1, 10, 100]", "[1, nan]", "finite numbers"),
        ("[0.01, 0.1, 1, 10, 100]", "[1, 1.0]", "repeats a value"),
        ("rate = ", "# ", "[tune] is empty"),
        ("rate = ", "seed = ", "cannot be tuned"),
        ("rate = ", "our.rate = ", "Did you mean 'ours'?"),
        ("[100, 200]", "[]", "budgets is empty"),
        ("[100, 200]", "{ ours = [100] }", "must list some for every arm"),
        ("[100, 200]", "{ baseline = [200], ours = [100] }", "one that all arms share"),
        ("[100, 200]", "[0, 200]", "above 0"),
        ("seeds = 3", 'seeds = "auto"', "give a count"),
        ("seeds = 3", "seeds = [100000]", "kept for the trials"),
        ("seeds = 3", "trials = 1000000", "Tune fewer values"),
        ("[tune]", "[tune]\n" + "".join(f"x{n} = [1, 2, 3]\n" for n in range(40)), "Tune fewer"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_before_anything_runs(tmp_path, capsys, old, new, message):
    assert run(write_tuned(tmp_path, TUNED.replace(old, new, 1))) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_a_built_in_problem_takes_budgets_and_tuned_values(tmp_path):
    changes = ["budgets=1e4,2e4", "tune.learning_rate=0.1", "tune.units=8"]
    changes += ["tune.prediction-gain.eta=0.2,0.3"]
    job = Plan(load_study("small-copy", changes)).jobs[-1]
    assert (job.training.compute, job.training.stop_when_solved) == (20_000, False)
    assert (job.source.learning_rate, job.source.learner.units, job.rule.eta) == (0.1, 8, 0.3)
    study = str(write_study(tmp_path, SMALL))
    assert Plan(load_study(study, ["budgets=7"])).jobs[0].training.steps == 7
    for change, message in [
        ("tune.eta=1,2", r"goes under \[tune.LABEL\]"),
        ("tune.learning_rate=-1,1", "above 0"),
        ("budgets=2.5", "whole number"),
        ("scoring.tune_on=los", "Did you mean 'loss'"),
    ]:
        with pytest.raises(sy.InputError, match=message):
            Plan(load_study(study, [change]))


def test_a_student_is_told_its_budget_and_tuned_from_python(tmp_path):
    class Bowl(sy.Student):
        tasks, scoring = sy.Tasks.ordered(["a"]), sy.Scoring("test", "lower")

        def __init__(self, seed, rate, budget):
            self.x, self.rate = 1 / (rate - 5), rate / budget

        def train(self, draw):
            self.x -= self.rate * self.x
            return {"loss": self.x**2}

        def evaluate(self, task):
            return {"test": self.rate, "val": self.x**2, "note": "text"}

        def state_dict(self):
            return {"x": self.x}

    tuned = {"tune": {"rate": [0.1, 2, 5, 9]}, "tune_on": "val", "budgets": [2, 9]}
    with pytest.warns(UserWarning, match="ZeroDivisionError"):
        sy.compare(Bowl, ["uniform"], seeds=1, out=tmp_path, workers=1, **tuned)
    assert read_study(tmp_path).choices == {
        ("uniform", 2): {"rate": 2},
        ("uniform", 9): {"rate": 9},
    }


RULE = """
import dataclasses
import syllabi as sy
from beside import FLOOR

@dataclasses.dataclass(frozen=True)
class Frontier(sy.Syllabus):
    task: int = 0

    def distribution(self, state):
        return [FLOOR + (n == self.task) for n in range(len(state.tasks))]
"""


def test_a_users_own_rule_is_named_tuned_and_watched_on_a_built_in_problem(tmp_path, capsys):
    (tmp_path / "frontier.py").write_text(RULE)
    (tmp_path / "beside.py").write_text("FLOOR = 0")
    study = write_study(tmp_path)
    changes = "--set", "syllabuses=frontier.py:Frontier", "tune.Frontier.task=1,2", "budgets=4"
    assert run(study, *changes) == 0
    for name, record in read_study(tmp_path / "out").runs.items():
        assert record.draws.sum(0)[name.values["task"]] == 4
    (tmp_path / "beside.py").write_text("FLOOR = 1")
    (tmp_path / "frontier.py").write_text(RULE.replace("FLOOR +", "2 * FLOOR +"))
    assert run(study, *changes) == 2
    assert "code of syllabus 'Frontier' has changed" in capsys.readouterr().err
    for name, message in {"Frontie": "Did you mean 'Frontier'", "sy": "must be a subclass"}.items():
        assert run(study, "--set", f"syllabuses=frontier.py:{name}") == 2
        assert message in capsys.readouterr().err


def test_tokens_that_are_logged_only_at_the_end_count_as_compute(tmp_path):
    (tmp_path / "metrics.jsonl").write_text('{"step": 10, "tokens": 640, "loss": 2.5}\n')
    assert read_one_run(tmp_path, "loss", "ours", 0).last("compute") == 640
