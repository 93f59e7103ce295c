import os

import numpy as np
import pytest
import torch

import syllabi as sy
from studies import TOY


class Sound(sy.Student):
    tasks = sy.Tasks.grid(power=[1, 2])
    scoring = sy.Scoring("error", "lower")

    def __init__(self, seed):
        layers = torch.nn.Linear(1, 8), torch.nn.Dropout(0.5), torch.nn.Linear(8, 1)
        self.model = torch.nn.Sequential(*layers)
        self.optimiser = torch.optim.Adam(self.model.parameters())

    def error(self, x, power):
        return (self.model(x) - x**power).square().mean()

    def measure(self, draw):
        return {"loss": self.error(torch.randn(8, 1), **draw.task)}

    def train(self, draw):
        loss = Sound.measure(self, draw)["loss"]
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        return {"loss": loss}

    def evaluate(self, task):
        self.model.eval()
        error = self.error(torch.ones(1, 1), **task)
        self.model.train()
        return {"error": error}


def unseeded(self, draw):
    return {"loss": Sound.train(self, draw)["loss"] + int.from_bytes(os.urandom(2))}


def leaves_dropout_off(self, task):
    self.model.eval()
    return {"error": 1.0}


FAULTS = {
    "must come from Tasks.grid": {"tasks": [1, 2]},
    "Did you mean 'error'": {"scoring": sy.Scoring("eror", "lower")},
    "must return metrics": {"train": lambda self, draw: 0.5},
    "must return a 'loss'": {"train": lambda self, draw: {"error": 0.5}},
    "one finite number for 'loss'": {"train": lambda self, draw: {"loss": np.ones(3)}},
    "cost above 0": {"evaluate": lambda self, task: {"error": 1, "cost": 0}},
    "train differently": {"train": unseeded},
    "two scores": {"evaluate": lambda self, task: {"error": torch.rand(())}},
    "unchanged": {"train": Sound.measure},
    "evaluate.. changes later training": {"evaluate": leaves_dropout_off},
    "measure.. changes later training": {"measure": Sound.train},
    "gives a loss of": {"measure": lambda self, draw: {"loss": 99.0}},
    "could not resume": {"state_dict": lambda self: {}},
    "runs no code": {"state_dict": lambda self: {"model": self.model}},
    "differs after load_state_dict": {
        "load_state_dict": lambda self, state: self.model.load_state_dict(state["model"])
    },
    "one number for each": {"generalisation": lambda self: {"longer": [1, 2]}},
    "or a dict with": {"example": lambda self: {"input": [[0]]}},
    "constructor is": {"__init__": lambda self: None},
}


@pytest.mark.parametrize("student", [Sound, f"{TOY}:Toy"])
def test_a_sound_student_passes_and_global_generators_are_put_back(student):
    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    sy.check_student(student)
    assert torch.equal(before[0], torch.get_rng_state())
    assert np.array_equal(before[1], np.random.get_state()[1])


@pytest.mark.parametrize("message", FAULTS)
def test_each_mistake_is_found(message):
    with pytest.raises(ValueError, match=message):
        sy.check_student(type("Faulty", (Sound,), FAULTS[message]))
