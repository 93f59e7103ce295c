import os
import sys

import pytest

# Tests run side by side, and their models are too small to gain from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def the_runs_seed():
    """A chooser with no seed follows PyTorch's, which an earlier test may have set."""
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
