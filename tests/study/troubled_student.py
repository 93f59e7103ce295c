"""The toy Student, with faults that reach beyond its own run."""

import builtins
import os
import time
from pathlib import Path

import torch

import syllabi as sy


class Troubled(sy.Student):
    tasks = sy.Tasks.ordered(["easy", "hard"])
    scoring = sy.Scoring("loss", "lower")

    def __init__(self, seed, fault, folder=""):
        self.seed, self.fault, self.folder = seed, fault, Path(folder)
        self.model = torch.nn.Linear(1, 1)

    def train(self, draw):
        if hasattr(builtins, "device_is_broken"):
            raise RuntimeError("device-side assert triggered")
        if draw.id == 3:
            getattr(self, self.fault)()
        return {"loss": 1.0}

    def evaluate(self, task):
        return {"loss": 1.0}

    def break_the_device(self):
        """Seed 1 fails of it. Seed 3 ends first, as it may when a GPU runs ahead."""
        if self.seed in (1, 3):
            builtins.device_is_broken = True
        if self.seed == 1:
            raise RuntimeError("index out of range")

    def hang(self):
        if self.seed == 1:
            (self.folder / "hanging").write_text(str(os.getpid()))
            while not (self.folder / "released").exists():
                time.sleep(0.02)

    def load_with_workers(self):
        assert sum(torch.utils.data.DataLoader(range(4), num_workers=1)) == 6
