"""Studies that add seeds until the verdict is in."""

import collections
import shutil

import pytest

import syllabi as sy
from studies import TOY, logs, outcomes, write_command_study
from syllabi.cli import main
from syllabi.study.config.study_file import load_study
from syllabi.study.running.execution import Execution, Resources
from syllabi.study.running.progress import read_status

CHANGES = ["seeds=auto", "max_seeds=18", "report.baseline=slow"]


def run(study, out, *changes):
    return main(["run", str(study), "--out", str(out), "--no-report", "--set", *CHANGES, *changes])


def seeds_by_arm(folder):
    return collections.Counter(name.partition("/")[0] for name in outcomes(folder))


@pytest.fixture(scope="module")
def raced(tmp_path_factory):
    study = write_command_study(tmp_path_factory.mktemp("race"), arms='["slow", "fast", "same"]')
    assert run(study, study.parent / "out") == 0
    return study, study.parent / "out"


def test_a_decided_arm_stops_while_the_others_go_on(raced):
    _, out = raced
    seeds = seeds_by_arm(out)
    assert seeds["fast"] == 8 and seeds["same"] == seeds["slow"] > 8
    analysis = sy.analyse(out)
    results = {row.syllabus: row.result for row in analysis.summary}
    assert (results["fast"], results["same"]) == ("better", "undecided")
    assert not analysis.provisional
    runs, _ = read_status(out)
    assert len(runs) == seeds.total() and all(run.settled for run in runs)


def test_a_race_stopped_between_looks_ends_the_same(raced, tmp_path):
    study, out = raced

    def stop_in_the_second_round(runs):
        if len(runs) > 24:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Execution(load_study(study, CHANGES), Resources(1)) as e:
        e.run(tmp_path, stop_in_the_second_round)
    assert sy.analyse(tmp_path).provisional
    assert run(study, tmp_path) == 0 and logs(tmp_path) == logs(out)


def test_a_finished_race_stays_finished_and_keeps_its_limit(raced, tmp_path, capsys):
    study, out = raced
    copy = shutil.copytree(out, tmp_path / "out")
    assert run(study, copy) == 0 and logs(copy) == logs(out)
    assert run(study, copy, "max_seeds=30") == 2
    assert "max_seeds was 18 and is now 30" in capsys.readouterr().err


@pytest.mark.slow
def test_compare_races_a_student_and_keeps_the_seeds_that_it_has(tmp_path):
    options = {"steps": 150, "eval_every": 5, "scoring": {"settings": ["target"]}, "out": tmp_path}
    sy.compare(f"{TOY}:Toy", ["none", "uniform"], seeds=2, **options)
    first = (tmp_path / "runs/uniform/seed-0/log.jsonl").read_bytes()
    report = sy.compare(f"{TOY}:Toy", ["none", "uniform"], seeds="auto", max_seeds=24, **options)
    assert seeds_by_arm(tmp_path) == {"none": 8, "uniform": 8}
    assert (tmp_path / "runs/uniform/seed-0/log.jsonl").read_bytes() == first
    assert {row.result for row in report.summary if row.syllabus == "uniform"} >= {"better"}
