"""Studies of a script that knows nothing of syllabi."""

import os
import re
import shutil
import signal
import sys
import tomllib
from pathlib import Path

import pytest

import syllabi as sy
from studies import has_ended, logs, outcomes, start, syllabi, wait_until, write_command_study
from syllabi.cli import main
from syllabi.runlog.records import RunName
from syllabi.study.config.study import parse_study

FAULTY = "runs/fast/seed-1"
GOOD = """\
command = ["python", "train.py", "{arm}", "{seed}", "{out}"]
arms = ["a", "b"]
scoring = { metric = "loss", better = "lower" }
"""


def run(study, *more):
    return main(["run", str(study), "--out", str(study.parent / "out"), "--no-report", *more])


def outputs(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/*/output.txt")}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = write_command_study(tmp_path_factory.mktemp("command"), seeds=6)
    assert run(study) == 0
    return study


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished.parent, tmp_path / "moved") / finished.name


def test_the_logs_are_read_and_judged(finished):
    out = finished.parent / "out"
    _, *points, end = logs(out)[f"{FAULTY}/log.jsonl"]
    rows = [row.split(",") for row in (out / FAULTY / "out/metrics.csv").read_text().split()[1:]]
    assert [(p["step"], p["target"]) for p in points] == [(int(r[0]), float(r[1])) for r in rows]
    assert (end["outcome"], end["step"]) == ("finished", 590)
    assert (out / FAULTY / "output.txt").read_text() == "training fast 1 \n"
    analysis = sy.analyse(out, baseline="slow")
    assert not analysis.provisional
    assert [row.result for row in analysis.summary if row.syllabus == "fast"] == ["better"]


def test_a_study_grows_and_is_judged_anew_without_running_anything_twice(copy, capsys):
    out = copy.parent / "out"
    before = outputs(out)
    rescored = "scoring.metric=accuracy", "scoring.better=higher"
    assert run(copy, "--set", "seeds=7", *rescored) == 0
    assert before.items() < outputs(out).items()
    assert all(events[-2]["target"] > 0.8 for events in logs(out).values())
    read = logs(out)
    assert run(copy, "--set", "seeds=7", "scoring.metric=acuracy") == 2
    assert "accuracy" in capsys.readouterr().err and logs(out) == read


def test_a_report_can_follow_another_logged_metric(finished):
    out = finished.parent / "out"
    rows = sy.analyse(out, metric="accuracy", baseline="slow").summary
    by_loss = sy.analyse(out, better="lower", baseline="slow").summary
    assert [row.final for row in rows] == pytest.approx([1 - row.final for row in by_loss])
    assert rows[1].result == "better"
    with pytest.raises(sy.InputError, match="Did you mean 'accuracy'"):
        sy.analyse(out, metric="acuracy")


def test_a_misspelt_metric_costs_no_training(tmp_path, capsys):
    study = write_command_study(tmp_path, seeds=1)
    assert run(study, "--set", "scoring.metric=valloss2") == 1
    assert re.search("ended well, but .*val_loss", capsys.readouterr().err)
    before = outputs(tmp_path / "out")
    assert run(study) == 0
    assert outputs(tmp_path / "out") == before and len(before) == 2


def test_another_command_or_script_is_refused(copy, capsys):
    script, text = copy.with_name("train.py"), copy.read_text()
    script.write_text(f"# A comment\n{script.read_text()}")
    assert run(copy) == 0
    script.write_text(script.read_text().replace("0.97", "0.98"))
    assert run(copy) == 2 and "code of train.py has changed" in capsys.readouterr().err
    assert run(copy, "--allow-student-change") == 0
    copy.write_text(text.replace('"{out}"', '"{out}", "--note=x"'))
    assert run(copy) == 2 and "command gained '--note=x'" in capsys.readouterr().err


def test_a_dry_run_shows_the_commands_and_runs_none(copy, capsys):
    before = outputs(copy.parent / "out")
    assert run(copy, "--dry-run", "--set", "seeds=8", "--workers", "1") == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert f"train.py fast --seed=6 --out {copy.parent}/out/runs/fast/seed-6/out" in shown
    assert "4 runs, 1 at a time: about" in shown and outputs(copy.parent / "out") == before
    shutil.rmtree(copy.parent / "out")
    assert run(copy, "--dry-run", "--workers", "1") == 0
    assert "12 runs, 1 at a time. " in capsys.readouterr().out
    assert not (copy.parent / "out").exists()


def test_a_failure_shows_the_end_of_its_output_and_the_others_go_on(tmp_path, capsys):
    study = write_command_study(tmp_path, "--fault=raise", "--until=mended")
    out = tmp_path / "out"
    assert run(study) == 1
    errors = capsys.readouterr().err
    assert "line 499" in errors and "line 400" not in errors and "the script's own words" in errors
    assert sorted(outcomes(out).values()) == ["failed", *["finished"] * 3]
    before = outputs(out)
    assert run(study) == 1
    (tmp_path / "mended").touch()
    assert run(study) == 0 and set(outcomes(out).values()) == {"finished"}
    assert {path for path, _ in outputs(out).items() - before.items()} == {
        out / FAULTY / "output.txt"
    }
    for attempt in "earlier", "earlier-1":
        assert "MemoryError" in (out / FAULTY / attempt / "output.txt").read_text()
        assert (out / FAULTY / attempt / "out/metrics.csv").exists()


def test_divergence_is_a_result_and_no_shell_reads_the_words(tmp_path):
    note = '$(touch made); ${HOME} * {"a": {"b": 1}} {{arm}}'
    assert run(write_command_study(tmp_path, "--fault=diverge", "--note", note)) == 0
    assert outcomes(tmp_path / "out")["fast/seed-1"] == "diverged"
    printed = (tmp_path / "out" / FAULTY / "output.txt").read_text()
    assert printed == f"training fast 1 {note.replace('{{arm}}', '{arm}')}\n"


@pytest.mark.slow
@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_child_outlives_a_stop_and_the_study_carries_on(finished, tmp_path, stop, status):
    study = write_command_study(tmp_path, "--fault=hang", "--until=mended")
    out, output = tmp_path / "out", tmp_path / "out" / FAULTY / "output.txt"
    process = start("run", study, "--out", out, "--workers", 2)
    wait_until(lambda: output.exists() and "pids" in output.read_text())
    wait_until(lambda: len(logs(out).get(f"{FAULTY}/log.jsonl", ())) == 7)  # read while it runs
    pids = list(map(int, output.read_text().split()[-2:]))
    assert not any(map(has_ended, pids))
    process.send_signal(stop)
    _, errors = process.communicate()
    assert process.returncode == status and "Traceback" not in errors
    wait_until(lambda: all(map(has_ended, pids)), seconds=10)
    (tmp_path / "mended").touch()
    assert run(study) == 0
    assert logs(out).items() <= logs(finished.parent / "out").items() and len(logs(out)) == 4


def test_arms_may_stand_for_several_words_or_none(tmp_path):
    arms = {"arms": {"plain": [], "with curriculum": ["--warm", 0.5]}}
    command = parse_study(tomllib.loads(GOOD) | arms, "test", tmp_path).source
    assert command.line(RunName("plain", 3), "o") == ["python", "train.py", "3", "o"]
    assert command.line(RunName("with curriculum", 3), "o")[2:] == ["--warm", "0.5", "3", "o"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('["python", "train.py", "{arm}", "{seed}", "{out}"]', '"a b"', 'Write ["a", "b"]'),
        ("{seed}", "{sed}", "Did you mean 'seed'?"),
        ('"{seed}", ', "", "no {seed}"),
        (', "{out}"', "", "no {out}"),
        ('"{arm}", ', "", "no {arm}"),
        ('"{out}"', '">", "{out}"', "no shell reads it"),
        ('"train.py"', "true", "list of words"),
        ('"python"', '"python train.py"', "not a program"),
        ('"python", "train.py"', f'"{sys.executable}", "trian.py"', "train.py'?"),
        ('["a", "b"]', '["a", "a"]', "arms repeats a"),
        ('["a", "b"]', '["a", " "]', "one line of text"),
        ("arms", "syllabuses", "Remove syllabuses"),
        ("arms", "training.steps = 5\narms", "Remove training.steps"),
        ("command", "#", "arms needs a command"),
        ("scoring", "#", "Add [scoring]"),
        ("arms", "max_seeds = 9\narms", 'goes with seeds = "auto"'),
        ("arms", 'seeds = "atuo"\nmax_seeds = 9\narms', "got 'atuo'"),
        ('["a", "b"]', '["a"]\nseeds = "auto"', "two things to compare"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(tmp_path, capsys, old, new, message):
    (tmp_path / "train.py").touch()
    (tmp_path / "study.toml").write_text(GOOD.replace(old, new, 1))
    assert run(tmp_path / "study.toml", "--workers", "1") == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.slow
def test_the_example_in_the_docs(tmp_path):
    root = Path(__file__).parents[2]
    example = shutil.copytree(root / "examples/unchanged_script", tmp_path / "example")
    page = (root / "docs/guides/scripts.md").read_text("utf-8")
    assert (example / "spirals.toml").read_text() in page
    python = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    result = syllabi("run", "spirals.toml", cwd=example, env={**os.environ, "PATH": python})
    assert result.returncode == 0, result.stderr
    assert (example / "results/spirals/report.html").exists()
