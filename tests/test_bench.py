"""Each benchmark still runs to its last figure. How fast it was is no concern of a test."""

import subprocess
import sys

import pytest

from manual import ROOT

# The arguments of a short run, and words from the end of its output.
SHORT = {
    "false_winners": ("special 2", "Three groups"),
    "growth": ("", "resolution:"),
    "loader": ("--seconds 0.01 --rows 100000", "list of strings"),
    "logs": ("--points 20 one-csv", "| one-csv |"),
    "mixing": ("--seconds 0.01 --rows 20000 --cpu-time", "| streams | 128 |"),
    "noisy_task": ("--seeds 1", "learnability of advantage"),
    "racing": ("2", "| 2 |"),
    "report": ("1", "| CSV |"),
    "rl": ("--turns 1 --only CartPole", "stepping, AsyncVectorEnv"),
    "selection": ("--rows 200000", "AutoSelect"),
    "speed": ("start_up", "Refusing"),
    "tuned": ("speedups 2", "| 1.5 |"),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", sorted({path.stem for path in ROOT.glob("bench/*.py")} - {"simulated"})
)
def test_it_runs(name, tmp_path):
    arguments, last = SHORT[name]
    command = [sys.executable, ROOT / f"bench/{name}.py", *arguments.split()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    # Some exit with 1 on a missed target, so the status says nothing.
    assert last in result.stdout and "Traceback" not in result.stderr, result.stderr
