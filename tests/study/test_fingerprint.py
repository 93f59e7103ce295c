"""A change to a script's code or data is noticed, and nothing else is."""

import dataclasses
import datetime
import enum
from functools import partial

import pytest
import torch

import syllabi as sy
from studies import TOY
from syllabi.study.storage.fingerprint import fingerprint, summarise

SCRIPT = """\
import functools, logging, threading
import numpy as np, torch
import syllabi as sy

SEEDS = 3
WIDTH = 8
DATA = np.zeros(4)
LOG, LOCK = logging.getLogger("script"), threading.Lock()

class Corpus:
    def get(self): return "first"

corpus = Corpus()

@functools.cache
def helper(x): return x * 2

class Model:
    tasks = sy.Tasks.grid(length=[1, 2])

    def __init__(self, depth=1):
        super().__init__()
        self.sizes = [helper(WIDTH) for _ in DATA]

    @torch.no_grad()
    def train(self):
        with LOCK:
            LOG.debug(corpus.get())
        self.optimiser.step()
        return self.rate * 7

    @property
    def rate(self): return 0.25
"""

Size = enum.Enum("Size", "SMALL LARGE")


def of(script):
    scope = {"__name__": "__main__"}
    exec(script, scope)
    return fingerprint(scope["Model"])


@pytest.mark.parametrize(
    "more",
    [
        "SEEDS = 9",
        "for step in range(3): pass",
        "Model()",
        "sy.Curriculum(Model.tasks, sy.LookBack(until=sy.AtMost('loss', 1))).sample()",
    ],
)
def test_what_a_class_does_not_use_is_no_change(more):
    assert of(SCRIPT + more) == of(SCRIPT)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("WIDTH = 8", "WIDTH = 9"),
        ("x * 2", "x * 3"),
        ("depth=1", "depth=2"),
        ("zeros(4)", "ones(4)"),
        ('"first"', '"second"'),
        ("[1, 2]", "[1, 3]"),
        ("rate * 7", "rate * 6"),
        ("0.25", "0.5"),
    ],
)
def test_what_a_class_uses_is_followed(old, new):
    assert of(SCRIPT.replace(old, new)) != of(SCRIPT)


@pytest.mark.parametrize(
    "make",
    [
        lambda n: partial(torch.optim.Adam, lr=n),
        lambda n: torch.nn.Sequential(torch.nn.Dropout(1 / n)),
        lambda n: (torch.float32, torch.bfloat16)[n - 1],
        lambda n: Size(n),
        lambda n: datetime.date(2020, 1, n),
        lambda n: {"scale": lambda x: n * x},
        lambda n: torch.full((3,), n),
        lambda n: list(range(n, 500)),
    ],
)
def test_an_option_is_known_by_its_contents(make):
    assert summarise(make(1)) == summarise(make(1)) != summarise(make(2))


def test_a_folder_refuses_an_edited_syllabus(tmp_path):
    def compare(weights, **options):
        @dataclasses.dataclass(frozen=True)
        class Mine(sy.Syllabus):
            def distribution(self, state):
                return weights

        sy.compare(f"{TOY}:Toy", [Mine()], seeds=1, steps=5, workers=1, out=tmp_path, **options)

    compare([1.0, 0.0, 0.0])
    with pytest.raises(ValueError, match="code of syllabus 'Mine' has changed"):
        compare([0.0, 0.0, 1.0])
