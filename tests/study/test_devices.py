"""A device is tried before any run is given to it. PyTorch is told of one that cannot work."""

import os
import sys

import pytest

from studies import SMALL, TOY, outcomes, syllabi, write_study

PHANTOM = """
import sys
if "workers.local" in " ".join(sys.orig_argv):
    import torch
    torch.backends.mps.is_available = lambda: True
"""

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="its MPS may work")


def run(folder, text, *more):
    (folder / "sitecustomize.py").write_text(PHANTOM)
    path = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])
    changes = "--set", "syllabuses=uniform", "seeds=1", "training.steps=2"
    options = "--out", folder / "out", "--workers", 1, "--no-report", *more, *changes
    return syllabi(
        "run", write_study(folder, text), *options, env=os.environ | {"PYTHONPATH": path}
    )


def test_by_default_the_runs_fall_back_on_the_cpu(tmp_path):
    on_device = """
class OnDevice(Toy):
    def __init__(self, seed, device):
        super().__init__(seed)
        __import__("torch").ones(1, device=device)
"""
    (tmp_path / "model.py").write_text(TOY.read_text() + on_device)
    result = run(tmp_path, "student = 'model.py:OnDevice'")
    assert "but not on mps" in result.stderr and "the runs go to the CPU" in result.stderr
    assert outcomes(tmp_path / "out") == {"uniform/seed-0": "finished"}


@pytest.mark.slow
def test_a_device_that_was_asked_for_is_refused(tmp_path):
    result = run(tmp_path, SMALL, "--device", "mps")
    assert result.returncode == 2 and "Choose another --device" in result.stderr
    assert not outcomes(tmp_path / "out")
