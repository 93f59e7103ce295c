"""Every released import path, name and argument is still there. Additions are allowed."""

import inspect
from pathlib import Path

import pytest

import syllabi as sy
from released.names import breaks, broken_calls
from syllabi.adapters.dataloader import CurriculumLoader
from syllabi.adapters.recording import Recorder

RELEASED = Path(__file__).with_name("names.txt").read_text().splitlines()


def test_every_released_name_and_argument_is_honoured():
    assert {line: found for line in RELEASED if (found := breaks(line))} == {}


def test_objects_keep_their_released_attributes(tmp_path):
    tasks, syllabus = sy.Tasks.grid(length=[1, 2]), sy.Uniform()
    assert (tasks.kind, tasks.axes, tasks.shape) == ("grid", {"length": (1, 2)}, (2,))
    curriculum = sy.Curriculum(tasks, syllabus, 3)
    assert (curriculum.tasks, curriculum.syllabus, curriculum.seed) == (tasks, syllabus, 3)
    assert (curriculum.needs, curriculum.warn_after) == (sy.Needs(), 1000)
    record = Recorder(tmp_path, label="mine")
    assert (record.folder, record.label, record.scoring) == (tmp_path, "mine", None)
    assert (record.every, record.overwrite) == (100, False)
    loader = CurriculumLoader([5, 6], curriculum, task_of=list(tasks), batch_size=1, steps=4)
    assert (loader.dataset, loader.curriculum, loader.steps) == ([5, 6], curriculum, 4)
    assert sy.__version__


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        (lambda a, b=1, *, c=2: 0, []),
        (lambda a=0, b=1, new=0, *, newer=0, c=2, **more: 0, []),
        (lambda a, b=1: 0, ["c is gone"]),
        (lambda a, new=0, b=1, *, c=2: 0, ["b moved"]),
        (lambda a, *, b=1, c=2: 0, ["b became keyword-only"]),
        (lambda a, b=1, *, c=3: 0, ["the default of c changed"]),
        (lambda a, b=1, *, c=2, new: 0, ["new is new and has no default"]),
    ],
)
def test_only_additions_to_a_signature_pass(now, expected):
    before = inspect.signature(lambda a, b=1, *, c=2: 0)
    assert list(broken_calls(before, inspect.signature(now))) == expected


@pytest.mark.parametrize(
    "line",
    [
        "syllabi.Absent()",
        "syllabi.adapters.absent.Loader()",
        "syllabi.Draw.absent",
        "syllabi.Curriculum.sample",
        "syllabi.Curriculum.sample(self, absent=1)",
        "syllabi.Uniform is a syllabi.Gated",
    ],
)
def test_a_line_that_is_not_honoured_is_noticed(line):
    assert breaks(line)
