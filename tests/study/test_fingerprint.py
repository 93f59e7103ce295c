"""A change to a script's code or data is noticed, and nothing else is."""

import dataclasses
import datetime
import enum
import json
import os
import subprocess
import sys
from functools import partial
from typing import Annotated

import pytest
import torch

import syllabi as sy
from studies import TOY
from syllabi.core.options import Option, Options
from syllabi.study.storage.fingerprint import fingerprint, summarise

SCRIPT = """\
import dataclasses, enum, functools, logging, typing, threading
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

LAMBDAS = [lambda x: x + x, lambda x: x - x]
CHOSEN, SCALES = LAMBDAS[0], (1, 2)

class Colour(enum.Enum):
    RED = 1

class Pair(typing.NamedTuple):
    left: int = 0

@dataclasses.dataclass(frozen=True)
class Mine(sy.Uniform):
    decay: float = 0.9
    sizes: list = dataclasses.field(default_factory=lambda: [3])

class Model:
    def extras(self):
        return Mine, Colour.RED, Pair(), CHOSEN(SCALES[0]), f"{'a'!r:>{WIDTH}} {self.__dict__['b']}"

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
        "# A comment",
        "for step in range(3): pass",
        "Model()",
        "sy.Curriculum(Model.tasks, sy.LookBack(until=sy.AtMost('loss', 1))).sample()",
    ],
)
def test_what_a_class_does_not_use_is_no_change(more):
    assert of(f"\n\n{SCRIPT}{more}") == of(SCRIPT)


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
        ("x * 2", "x + 2"),
        ("SCALES[0]", "SCALES[1]"),
        ("LAMBDAS[0]", "LAMBDAS[1]"),
        ("RED = 1", "RED = 2"),
        ("decay: float = 0.9", "decay: float = 0.8"),
        ("lambda: [3]", "lambda: [4]"),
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


@pytest.mark.slow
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


def test_an_option_added_to_a_base_class_is_no_change():
    def subclass_of(*fields):
        bases = (sy.Uniform, Options) if fields else (sy.Uniform,)
        base = dataclasses.make_dataclass("Base", fields, bases=bases, frozen=True)
        base.__module__ = "syllabi.syllabuses"

        @dataclasses.dataclass(frozen=True)
        class Mine(base):
            decay: float = 0.9

        return fingerprint(Mine, __name__)

    assert subclass_of() == subclass_of(("warm", Annotated[int, Option()], 0))


@pytest.mark.skipif("OTHER_PYTHON" not in os.environ, reason="needs another Python, with NumPy")
def test_another_python_makes_the_same_digest_of_a_file():
    code = "import sys; from syllabi.study.storage.fingerprint import fingerprint_file as f; "
    code += "print(f('.py', sys.argv[1].encode()))"
    environment = os.environ | {"PYTHONPATH": os.path.dirname(sy.__path__[0])}
    ours, theirs = (
        subprocess.check_output([python, "-c", code, SCRIPT], env=environment)
        for python in (sys.executable, os.environ["OTHER_PYTHON"])
    )
    assert ours == theirs and ours.startswith(b"source-")


@pytest.mark.slow
def test_a_digest_from_another_python_is_adopted_anew(tmp_path):
    class Mine(sy.Syllabus):
        def distribution(self, state):
            return [1, 1, 1]

    def compare():
        sy.compare(f"{TOY}:Toy", [Mine()], seeds=1, steps=5, workers=1, out=tmp_path)

    compare()
    manifest = json.loads((tmp_path / "study.json").read_text())
    code = manifest["code"] | {"syllabus 'Mine'": "3.9-" + "0" * 16}
    (tmp_path / "study.json").write_text(json.dumps(manifest | {"code": code}))
    with pytest.warns(UserWarning, match="another version of Python.* taken to be unchanged"):
        compare()
    assert json.loads((tmp_path / "study.json").read_text()) == manifest
