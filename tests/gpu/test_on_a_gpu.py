"""The adapters and a small study on CUDA, or on the device that SYLLABI_TEST_DEVICE names."""

import os
import subprocess
import sys

import pytest
import torch

from adapters.device_runs import RUNS, in_a_loop
from syllabi.runlog.records import read_runs

DEVICE = os.environ.get("SYLLABI_TEST_DEVICE", "cuda")

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(
        DEVICE == "cuda" and not torch.cuda.is_available(),
        reason="This machine has no CUDA device.",
    ),
    pytest.mark.filterwarnings("ignore:::lightning", "ignore:.*LeafSpec"),
]

STUDY = """
syllabuses = ["uniform", "prediction-gain"]
seeds = 2
problem = {name = "repeat-copy", max_length = 2, max_repeats = 2, bits = 2}
learner = {name = "lstm", layers = 1, units = 16}
training = {steps = 60, eval_every = 20, learning_rate = 0.01}
"""


@pytest.mark.parametrize("half", [None, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("run", "kind"), RUNS)
def test_a_rule_hears_what_it_would_on_the_cpu(tmp_path, run, kind, half):
    found, expected = run(tmp_path, DEVICE, kind, 3, half), run(tmp_path, "cpu", kind, 3)
    torch.testing.assert_close(found, expected, rtol=0.05 if half else 1e-3, atol=1e-3)


@pytest.mark.parametrize("run", {run: None for run, _ in RUNS if run is not in_a_loop})
def test_extra_passes_replay_the_devices_dropout(tmp_path, run):
    # The first step refuses a pass whose loss is not the training pass's.
    with_dropout = run(tmp_path, DEVICE, "extra passes", 3, dropout=0.5)
    assert not torch.allclose(with_dropout, run(tmp_path, DEVICE, "extra passes", 3))


def test_a_small_study_runs_and_learns(tmp_path):
    (tmp_path / "small.toml").write_text(STUDY)
    command = ["run", "small.toml", "--out=out", f"--device={DEVICE}", "--workers=1"]
    subprocess.run([sys.executable, "-m", "syllabi", *command], cwd=tmp_path, check=True)
    runs = list(read_runs(tmp_path / "out"))
    assert len(runs) == 4 and all(run.ending for run in runs)
    assert all(run.curves["multi"][-1] < run.curves["multi"][0] for run in runs)
