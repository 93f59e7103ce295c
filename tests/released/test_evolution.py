"""A later release may add an option to a rule, or change what it does, and lose nobody's work."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import syllabi as sy
from syllabi.core.versions import as_stored, upgraded

ROOT = Path(__file__).parents[2]
OPTION = '    floor: Annotated[float, Option("new", at_least=0, added=True)] = 0.0\n'
GATE_OPENS = "        return stay >= self.steps\n"
# Each is a later release, as edits to a copy of the package: a file, its old text and its new.
RELEASES = {
    "an added option": [
        ("gated.py", "    min_stay: Annotated", OPTION + "    min_stay: Annotated"),
        ("gated.py", "        return weights\n", "        return weights + self.floor\n"),
    ],
    "a changed rule": [
        ("gated.py", "    min_stay: Annotated", "    rule_version = 2\n    min_stay: Annotated"),
        (
            "gated.py",
            "        return weights\n",
            "        return weights + self.rule_version - 1\n",
        ),
        ("gates.py", "    steps: Annotated", "    rule_version = 2\n    steps: Annotated"),
        ("gates.py", GATE_OPENS, "        return stay >= self.steps * self.rule_version\n"),
    ],
}
STUDY = """
syllabuses = [{name = "naive", until = {name = "after-steps", steps = 4}}]
problem = {name = "copy", max_length = 4, bits = 2}
learner = {layers = 1, units = 4}
held_out = {target = 4, multi = 4, gate = 4, generalisation = 4}
training = {batch_size = 2, eval_every = 3}
"""
CARRY_ON = """
import json, sys
import syllabi as sy

def draws(state):
    curriculum = sy.Curriculum(sy.Tasks.ordered("a b c d".split()), sy.Naive(sy.AfterSteps(4)))
    if state:
        curriculum.load_state_dict(state)
    return [curriculum.sample().task for _ in range(6)], curriculum.state_dict()

first, state = draws(json.load(sys.stdin))
print(json.dumps([first + draws(state)[0], state]))
"""


def python(source, *arguments, cwd, given=""):
    start = f"import sys; sys.path.insert(0, {str(source)!r})\n"
    command = [sys.executable, "-c", start + arguments[0], *arguments[1:]]
    done = subprocess.run(command, cwd=cwd, input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_study(source, folder, steps, seeds):
    (folder.parent / "study.toml").write_text(STUDY)
    flags = f"--workers 1 --no-report --set training.steps={steps} seeds={seeds}".split()
    main = "from syllabi.cli import main; sys.exit(main(sys.argv[1:]))"
    python(source, main, "run", "study.toml", "--out", folder.name, *flags, cwd=folder.parent)
    logs = sorted(folder.glob("runs/*/*/log.jsonl"))
    events = [{e["n"]: e for e in map(json.loads, log.read_text().splitlines())} for log in logs]
    return [[e["draws"] for e in log.values() if "draws" in e] for log in events]


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    """A half-run folder, and the draws of its runs once today's code has finished them."""
    folder = tmp_path_factory.mktemp("today")
    run_study(ROOT / "src", folder / "half", steps=6, seeds=1)
    return folder / "half", run_study(ROOT / "src", folder / "whole", steps=12, seeds=2)


@pytest.fixture(params=RELEASES)
def later(request, tmp_path):
    package = shutil.copytree(ROOT / "src/syllabi", tmp_path / "later/syllabi")
    for name, old, new in RELEASES[request.param]:
        path = package / "syllabuses" / name
        assert path.read_text().count(old) == 1
        path.write_text(path.read_text().replace(old, new))
    return request.param, package.parent


def test_an_old_state_carries_on_as_before(later, tmp_path):
    def carry_on(source, state):
        return json.loads(python(source, CARRY_ON, cwd=tmp_path, given=json.dumps(state)))

    change, source = later
    fresh, old_state = carry_on(ROOT / "src", None)
    assert carry_on(source, old_state) == carry_on(ROOT / "src", old_state)
    assert (carry_on(source, None)[0] == fresh) == (change == "an added option")


def test_an_old_folder_and_seeds_added_to_it_carry_on_as_before(later, today, tmp_path):
    half, expected = today
    folder = shutil.copytree(half, tmp_path / "study")
    assert len(expected) == 2
    assert run_study(later[1], folder, steps=12, seeds=2) == expected


def test_a_state_under_a_later_rule_asks_for_an_upgrade():
    curriculum = sy.Curriculum(sy.Tasks.named(["a", "b"]), sy.Uniform())
    state = curriculum.state_dict()
    with pytest.raises(sy.InputError, match=r"stored Uniform.*Upgrade syllabi"):
        curriculum.load_state_dict(state | {"syllabus": state["syllabus"] | {"$version": 9}})
    assert as_stored(curriculum.syllabus, state["syllabus"]) is curriculum.syllabus


def test_a_rule_fills_in_what_an_old_state_lacks():
    class Counting(sy.Uniform):
        def upgrade_stored_state(self, state):
            state.setdefault("count", 7)

    curriculum = sy.Curriculum(sy.Tasks.named(["a"]), Counting())
    curriculum.load_state_dict(curriculum.state_dict())
    assert curriculum.state_dict()["state"] == {"count": 7}


@pytest.mark.parametrize(("stored", "path"), [(1, "ab"), (2, "b"), (3, "")])
def test_a_format_goes_through_each_later_upgrade(stored, path):
    steps = [lambda state, step=step: state | {"path": state["path"] + step} for step in "ab"]
    assert upgraded("It", {"format": stored, "path": ""}, *steps)["path"] == path


def test_a_pickle_finds_classes_where_the_first_release_kept_them():
    objects = [sy.Tasks.grid(length=[1, 2]), sy.Scoring("loss", "lower"), sy.Draw(0, "a", 1.0, 2)]
    old = pickle.dumps(objects, protocol=2).replace(b"syllabi.core.", b"syllabi.")
    assert b"syllabi.tasks" in old and pickle.loads(old) == objects
