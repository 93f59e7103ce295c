"""Half-run study folders of a command, a RowStudent and a built-in problem."""

import json
import os
import subprocess
import time
from pathlib import Path

from released.folders import carry_on, finish, run_command
from released.sample import Sample, logs


def interrupt(command, run, lines):
    """Stops the study once the log of `run` has that many lines."""
    log = Path("study/runs", run, "log.jsonl")
    often = [*command, "--checkpoint-every", "0.1"]
    with subprocess.Popen(often, env=os.environ | {"PRACTICE_PAUSE": "0.03"}) as study:
        while not (log.exists() and log.read_text().count("\n") >= lines):
            assert study.poll() is None
            time.sleep(0.005)
        study.terminate()
    assert logs("study")[run][-1]["event"] != "end"


def interrupt_a_longer_budget():
    """Leaves every arm with a checkpoint that has further to go."""
    finish(run_command("adaptive.toml"))
    interrupt(run_command("adaptive.toml", "training.steps=400"), "auto/seed-0", 9)


def resume(command):
    """Runs repeat exactly, so their curves alone would not show that earlier work was lost."""
    stored = logs("study")
    return {"logs": carry_on(command), "began again": list(filter(began_again, stored))}


def began_again(run):
    folder = Path("study/runs", run)
    events = map(json.loads, (folder / "log.jsonl").read_text().splitlines())
    return (folder / "earlier").exists() or sum(event["n"] == 0 for event in events) > 1


def half_run(study, run, lines):
    return Sample(
        lambda: interrupt(run_command(study), run, lines), lambda: resume(run_command(study))
    )


SAMPLES = {
    "command": half_run("command.toml", "shuffle/seed-1", 1),
    "selectors": half_run("selectors.toml", "auto-select/seed-0", 6),
    "adaptive": Sample(
        interrupt_a_longer_budget,
        lambda: resume(run_command("adaptive.toml", "training.steps=400")),
        tolerance=1e-2,
    ),
}
