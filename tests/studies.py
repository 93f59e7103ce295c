"""Helpers that run the real command on small studies."""

import csv
import json
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil

from syllabi.runlog.log import read_events
from syllabi.study.config.plan import Plan
from syllabi.study.sources.abilities import tried

TOY = Path(__file__).parent / "study" / "toy_student.py"
TOY_SCRIPT = TOY.with_name("toy_script.py")
COMMAND = [sys.executable, "-m", "syllabi"]

SMALL = """\
syllabuses = ["look-back-and-forward", { name = "prediction-gain", eta = 0.1 }]
seeds = 1

[problem]
name = "copy"
max_length = 4
bits = 3

[learner]
layers = 1
units = 16

[training]
steps = 610
learning_rate = 0.01
eval_every = 25
"""

_WORDS = '"{arm}", "--rate={rate}", "--steps={budget}", "--seed={seed}", "--out={out}"'
TUNED = f"""
command = [{json.dumps(sys.executable)}, "-S", "train.py", {_WORDS}]
arms = ["baseline", "ours"]
seeds = 3
budgets = [100, 200]

[tune]
rate = [0.01, 0.1, 1, 10, 100]

[scoring]
metric = "test_accuracy"
better = "higher"
tune_on = "val_loss"
"""


def write_study(folder, text=SMALL):
    path = folder / "small.toml"
    path.write_text(text)
    return path


def write_command_study(folder, *more, seeds=2, arms='["slow", "fast"]'):
    """A study of the toy script, copied beside it. `more` are further arguments for the script."""
    shutil.copy(TOY_SCRIPT, folder / "train.py")
    words = [sys.executable, "-S", "train.py", "{arm}", "--seed={seed}", "--out", "{out}", *more]
    scoring = '[scoring]\nmetric = "val_loss"\nbetter = "lower"\nsolved = 0.3\n'
    text = f"command = {json.dumps(words)}\narms = {arms}\nseeds = {seeds}\n{scoring}"
    return write_study(folder, text)


def write_tuned(folder, text=TUNED):
    shutil.copy(TOY.with_name("tuned_script.py"), folder / "train.py")
    return write_study(folder, text)


def troubled_study(folder, fault, seeds=2):
    """The arguments that run the troubled Student on one worker, into `folder`/out."""
    text = f"""
        student = "{TOY.with_name("troubled_student.py")}:Troubled"
        student_options = {{ fault = "{fault}", folder = "{folder}" }}
        syllabuses = ["uniform"]
        seeds = {seeds}
        training.steps = 4
    """
    return "run", write_study(folder, text), "--out", folder / "out", "--workers", 1, "--no-report"


def plan_here(study):
    """The plan of a study of a user's Student, which is examined in this process."""
    return Plan(replace(study, source=replace(study.source, found=tried(study.source.build(0)))))


def syllabi(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def start(*arguments):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def curves(folder):
    """curves.csv without the seconds, which no two runs share."""
    with (folder / "curves.csv").open(encoding="utf-8-sig", newline="") as file:
        return [{**row, "seconds": None} for row in csv.DictReader(file)]


def outcomes(folder):
    """How each run ended, by a name such as "uniform/seed-0"."""
    names = {name: "/".join(Path(name).parts[1:3]) for name in logs(folder)}
    return {
        names[name]: events[-1].get("outcome") for name, events in logs(folder).items() if events
    }


def timeless(events):
    return [{**event, "seconds": None, "versions": None} for event in events]


def logs(folder):
    """All that each run logged, without the seconds."""
    paths = sorted(folder.glob("runs/*/*/log.jsonl"))
    return {str(path.relative_to(folder)): timeless(read_events(path)) for path in paths}
