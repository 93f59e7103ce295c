import re
import subprocess
import sys
from pathlib import Path

import pytest

import syllabi as sy
from studies import syllabi, write_study
from syllabi.benchmarks.learners import LEARNERS
from syllabi.benchmarks.problems import PROBLEMS
from syllabi.cli import main
from syllabi.study.config.plan import Plan
from syllabi.study.config.study_file import PRESETS, load_study
from syllabi.syllabuses.catalogue import SYLLABUSES

GUIDES = Path(__file__).parents[2] / "docs/guides"


def test_list_shows_every_choice_with_its_options(capsys):
    assert main(["list"]) == 0
    listed = capsys.readouterr().out
    for name in [*PRESETS, *SYLLABUSES, *PROBLEMS, *LEARNERS, "eta = 0.001", "max_repeats = 13"]:
        assert f" {name}" in listed


@pytest.mark.parametrize("command", ["--help", "list"])
def test_help_and_list_lead_to_the_five_jobs(capsys, command):
    assert main([command]) == 0
    jobs = re.findall(r"^\d\. .*", capsys.readouterr().out, re.MULTILINE)
    assert len(jobs) == 5
    for job in jobs:
        pages = re.findall(r"\w+\.md", job)
        assert pages and all((GUIDES / page).exists() for page in pages), job
        assert all(hasattr(sy, name) for name in re.findall(r"syllabi\.(\w+)", job)), job


@pytest.mark.parametrize(("name", "runs"), [("mine", 24), ("paper-copy.toml", 60)])
def test_init_writes_a_valid_study_and_never_overwrites(tmp_path, monkeypatch, name, runs):
    monkeypatch.chdir(tmp_path)
    assert main(["init", name]) == 0
    (path,) = tmp_path.iterdir()
    study = load_study(str(path))
    assert len(Plan(study).jobs) == runs
    path.write_text("edited")
    assert main(["init", name]) == 2 and path.read_text() == "edited"


def test_the_templates_lines_for_a_script_are_a_whole_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["init", "mine"])
    lines = re.search(r"^# command = .*?\n\n", Path("mine.toml").read_text(), re.M | re.S)[0]
    Path("mine.toml").write_text(re.sub(r"(?m)^# ", "", lines))
    Path("train.py").touch()
    assert len(Plan(load_study("mine.toml")).jobs) == 12


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run quickstrat", "Did you mean 'quickstart'?"),
        ("rnu quickstart", "run"),
        ("run quickstart --workers many", "--workers"),
        ("run quickstart --workers 0", "at least 1"),
        ("run quickstart --device gpu", "Unknown device 'gpu'"),
        ("run quickstart --device cuda:99", "finds no device cuda:99"),
        ("run quickstart --out a-file/results", "Cannot write to the folder"),
        ("status nowhere", "no study.json"),
    ],
)
def test_a_mistake_exits_with_2_and_no_traceback(tmp_path, arguments, message):
    (tmp_path / "a-file").touch()
    result = syllabi(*arguments.split(), cwd=tmp_path)
    assert result.returncode == 2
    assert message in result.stderr and "Traceback" not in result.stderr
    assert not list(tmp_path.glob("**/log.jsonl"))


@pytest.mark.slow
def test_a_dry_run_lists_the_runs_and_writes_nothing(tmp_path):
    result = syllabi("run", write_study(tmp_path), "--dry-run", "--set", "seeds=4", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert re.search(r"prediction-gain +0 to 3 +\d+ s", result.stdout)
    assert re.search(r"8 runs, \d+ at a time: about \d+ s.* [kM]B", result.stdout)
    assert [path.name for path in tmp_path.iterdir()] == ["small.toml"]


@pytest.mark.parametrize("arguments", [["--help"], ["run", "quickstart", "--set", "seeds=x"]])
def test_help_and_refusals_load_nothing_heavy(arguments):
    code = (
        f"import sys; from syllabi.cli import main; main({arguments}); "
        "print({'torch', 'scipy', 'vl_convert', 'distributed'} & set(sys.modules))"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.splitlines()[-1] == "set()"
