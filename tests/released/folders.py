"""Half-run study folders. Each is finished, and given a seed that it did not have."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import syllabi as sy
from released.sample import Sample, logs

USER_FILES = Path(__file__).with_name("user_files")


def run_command(study, *changes):
    options = ["--out", "study", "--workers", "1", "--device", "cpu", "--no-report"]
    changes = ["--set", *changes] if changes else []
    return [sys.executable, "-m", "syllabi", "run", USER_FILES / study, *options, *changes]


def compare_command(steps, seeds):
    return [sys.executable, USER_FILES / "compare_mine.py", str(steps), str(seeds)]


def finish(command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def interrupt_the_second_run():
    """Leaves one run finished, one stopped part of the way, and the rest not begun."""
    slowly = os.environ | {"PRACTICE_PAUSE": "0.03"}
    with subprocess.Popen(run_command("own-student.toml"), env=slowly) as study:
        while not Path("study/runs/auto/seed-0/log.jsonl").exists():
            assert study.poll() is None
            time.sleep(0.05)
        study.terminate()
    assert logs("study")["auto/seed-0"][-1]["event"] != "end"


def compare_briefly():
    finish(compare_command(40, 1))
    shutil.rmtree("study/figures")  # large, and written afresh by every report
    Path("study/report.html").unlink()


def carry_on(command):
    assert sy.analyse("study").summary
    finish(command)
    assert not sy.analyse("study").provisional
    return logs("study")


SAMPLES = {
    "built-in": Sample(
        lambda: finish(run_command("built-in.toml")),
        lambda: carry_on(run_command("built-in.toml", "training.steps=150", "seeds=2")),
        tolerance=1e-2,
    ),
    "own-student": Sample(
        interrupt_the_second_run, lambda: carry_on(run_command("own-student.toml", "seeds=3"))
    ),
    "own-syllabus": Sample(compare_briefly, lambda: carry_on(compare_command(80, 2))),
}
