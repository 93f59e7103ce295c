import re
import shutil
import subprocess
import sys

import pytest

import syllabi as sy
from studies import TOY, has_ended, logs, syllabi, wait_until, write_study

STUDY = """\
student = "model.py:Toy"
syllabuses = ["none", "uniform", "look-back"]
seeds = 2

[training]
steps = 150
eval_every = 10
"""

SCRIPT = f"""\
{TOY.read_text()}
print("top level")
report = sy.compare(
    Toy,
    ["none", sy.Uniform(), sy.LookBack(until=sy.AtLeast("accuracy", 0.8))],
    seeds=2, steps=150, eval_every=10,
)
print(report)
assert "look-back" in report._repr_html_()
"""


@pytest.fixture
def folder(tmp_path):
    shutil.copy(TOY, tmp_path / "model.py")
    write_study(tmp_path, STUDY)
    return tmp_path


def run(folder, *arguments, report=False):
    skip = [] if report else ["--no-report"]
    return syllabi("run", folder / "small.toml", "--out", folder / "out", *skip, *arguments)


def outcomes(folder):
    return sorted(events[-1]["outcome"] for events in logs(folder / "out").values())


@pytest.mark.slow
def test_a_file_and_an_unguarded_script_give_the_same_runs(folder):
    assert run(folder).returncode == 0
    (folder / "script.py").write_text(SCRIPT)
    script = subprocess.run(
        [sys.executable, "script.py"], cwd=folder, capture_output=True, text=True
    )
    assert script.returncode == 0, script.stderr
    assert (script.stdout + script.stderr).count("top level") == 1
    assert logs(folder / "results/Toy") == logs(folder / "out")


@pytest.mark.slow
def test_an_exception_fails_only_its_run_and_a_mended_student_redoes_only_that(folder):
    faulty = "--set", "student_options.fault=raise", "syllabuses=uniform"
    result = run(folder, *faulty, report=True)
    assert result.returncode == 1 and outcomes(folder) == ["failed", "finished"]
    assert 'raise KeyError("a slip in the student")' in result.stderr
    assert (folder / "out/report.html").exists()

    (folder / "model.py").write_text(TOY.read_text().replace('== "raise"', '== "never"'))
    refused = run(folder, *faulty)
    assert refused.returncode == 2 and "code of model.py:Toy has changed" in refused.stderr
    finished = folder / "out/runs/uniform/seed-0/log.jsonl"
    before = finished.read_bytes()
    assert run(folder, "--allow-student-change", *faulty).returncode == 0
    assert outcomes(folder) == ["finished"] * 2 and finished.read_bytes() == before


def test_divergence_is_a_result_and_the_study_goes_on(folder):
    assert run(folder, "--set", "student_options.fault=diverge").returncode == 0
    assert outcomes(folder) == ["diverged"] * 3 + ["finished"] * 3


@pytest.mark.slow
def test_a_run_that_always_kills_its_worker_fails_in_the_end_and_leaves_no_child(folder):
    result = run(folder, "--set", "student_options.fault=crash", "syllabuses=uniform")
    assert result.returncode == 1 and "status 7" in result.stderr
    assert outcomes(folder) == ["failed", "finished"]
    children = list(map(int, re.findall(r"forked (\d+)", result.stderr)))
    assert len(children) == 3
    wait_until(lambda: all(map(has_ended, children)), seconds=30)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "change", "message"),
    [
        ("class Toy", "class Toys", "seeds=1", "Did you mean 'Toys'?"),
        ("import os", "import not_installed", "seeds=1", "No module named 'not_installed'"),
        ("", "", "training.batch_size=8", "unexpected keyword argument 'batch_size'"),
        ("measure(", "look(", "syllabuses=prediction-gain", "measure(draw) method"),
    ],
)
def test_a_student_that_cannot_run_is_refused_first(folder, old, new, change, message):
    (folder / "model.py").write_text(TOY.read_text().replace(old, new))
    result = run(folder, "--set", change)
    assert result.returncode == 2 and message in result.stderr
    assert not (folder / "out").exists()


def test_compare_names_an_unknown_option(tmp_path):
    with pytest.raises(ValueError, match="Did you mean 'eval_every'"):
        sy.compare(f"{TOY}:Toy", ["uniform"], eval_evry=5, out=tmp_path)


def test_compare_refuses_options_beside_an_object(tmp_path):
    with pytest.raises(ValueError, match="Give eta to PredictionGain"):
        sy.compare(f"{TOY}:Toy", [{"name": sy.PredictionGain(), "eta": 0.1}], out=tmp_path)
