"""What may change about a study whose folder already holds runs, and what may not."""

import json
import shutil
from dataclasses import replace

import pytest

import syllabi as sy
from studies import TOY, logs, syllabi, write_study
from syllabi.cli import main
from syllabi.study.config.plan import Plan
from syllabi.study.config.study_file import load_study
from syllabi.study.sources.abilities import Abilities
from syllabi.study.storage.folder import _changes

GROWN = [
    "seeds=2",
    'syllabuses=["none", "look-back-and-forward", {name="prediction-gain", eta=0.1}]',
]


@pytest.fixture
def copy(undisturbed, tmp_path):
    return shutil.copytree(undisturbed, tmp_path / "out")


def run_files(folder):
    return {path: path.read_bytes() for path in folder.glob("runs/*/*/*")}


def test_finished_runs_are_never_redone(study, copy):
    before = run_files(copy)
    (copy / "report.html").unlink()
    assert syllabi("run", study, "--out", copy).returncode == 0
    assert run_files(copy) == before and (copy / "report.html").exists()


@pytest.mark.slow
def test_a_study_grows_by_budget_then_by_seeds_and_syllabuses(study, undisturbed, tmp_path):
    run = "run", study, "--out", tmp_path, "--no-report"
    assert syllabi(*run, "--set", "training.steps=333").returncode == 0
    assert syllabi(*run).returncode == 0
    assert logs(tmp_path) == logs(undisturbed)
    before = run_files(tmp_path)
    assert all(text.count(b'"start"') == 1 for p, text in before.items() if p.suffix == ".jsonl")
    assert syllabi(*run, "--set", *GROWN).returncode == 0
    assert before.items() <= run_files(tmp_path).items() and len(logs(tmp_path)) == 6


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ("training.learning_rate=0.02", "training.learning_rate was 0.01 and is now 0.02"),
        ("training.steps=600", "training.steps was 610 and is now 600"),
        ("training.compute=1e9", "training.compute was unset"),
        ("problem.bits=4", "problem.bits was 3 and is now 4"),
        ("learner.name=gru", "learner.name was 'lstm'"),
        ("scoring.gate=1", "scoring.gate was 2"),
        ("seeds=[1]", "seeds lost 0"),
        ("syllabuses=look-back-and-forward", "'prediction-gain' is left out"),
        ("syllabuses=look-back-and-forward,prediction-gain", "eta was 0.1 and is now 0.001"),
    ],
)
def test_any_other_change_is_refused_with_the_difference(study, copy, capsys, change, difference):
    before = run_files(copy), (copy / "study.json").read_bytes()
    assert main(["run", str(study), "--out", str(copy), "--set", change]) == 2
    assert difference in capsys.readouterr().err
    assert (run_files(copy), (copy / "study.json").read_bytes()) == before


@pytest.mark.parametrize("command", ["run", "status", "report"])
def test_a_newer_format_is_refused_by_name(study, copy, capsys, command):
    manifest = json.loads((copy / "study.json").read_text())
    (copy / "study.json").write_text(json.dumps(manifest | {"format": 99}))
    where = [str(study), "--out", str(copy)] if command == "run" else [str(copy)]
    assert main([command, *where]) == 2
    assert "format version 99" in capsys.readouterr().err


def test_a_report_can_follow_another_of_a_students_metrics(undisturbed):
    last = [events[-2]["others"]["success"]["target"] for events in logs(undisturbed).values()]
    rows = sy.analyse(undisturbed, metric="success").summary
    finals = [row.final for row in rows if (row.setting, row.axis) == ("target", "step")]
    assert finals == pytest.approx(last)
    with pytest.raises(sy.InputError, match="Did you mean 'success'"):
        sy.analyse(undisturbed, metric="sucess")


def test_results_from_elsewhere_are_not_overwritten(study, tmp_path, capsys):
    (tmp_path / "curves.csv").write_text("mine")
    assert main(["run", str(study), "--out", str(tmp_path)]) == 2
    assert "not this study's to overwrite" in capsys.readouterr().err
    assert (tmp_path / "curves.csv").read_text() == "mine"


@pytest.mark.parametrize(("syllabus", "matter"), [("uniform", False), ("proportional", True)])
def test_sizes_matter_only_to_a_syllabus_that_reads_them(tmp_path, syllabus, matter):
    def manifest(sizes):
        abilities = Abilities(sy.Tasks.ordered(["a", "b"], sizes), sy.Scoring("loss", "lower"))
        path = write_study(tmp_path, f"student = '{TOY}:Toy'\nsyllabuses = ['{syllabus}']")
        study = load_study(str(path))
        return Plan(replace(study, source=replace(study.source, found=abilities))).manifest

    assert bool(_changes(manifest([5, 1]), manifest([5, 2]))) == matter
