"""What the numbered migrations keep, beyond a sample's place."""

import copy
import json

import numpy as np
import pytest

import syllabi as sy
from released.sample import STORED
from released.states import GRID
from syllabi.core.encoding import decode
from syllabi.core.migrations.format import Format
from syllabi.core.migrations.states import selection_to_spread


def stored(kind, name):
    return json.loads((STORED[kind] / name / "saved.json").read_text())


@pytest.mark.parametrize(("number", "path"), [(1, "ab"), (2, "b"), (3, "")])
def test_a_format_goes_through_each_later_migration(number, path):
    steps = [lambda saved, step=step: saved["path"].append(step) for step in "ab"]
    saved = {"format": number, "path": []}
    assert Format(*steps).read("It", saved) == {"format": 3, "path": list(path)}
    assert saved == {"format": number, "path": []}


@pytest.mark.parametrize(
    ("saved", "cause"),
    [({"format": 3}, "Upgrade syllabi"), ({}, "no format"), ({"format": 1}, "It is damaged")],
)
def test_what_no_migration_can_read_is_refused(saved, cause):
    with pytest.raises(sy.InputError, match=cause):
        Format(lambda saved: saved.pop("absent")).read("It", saved)


def test_the_first_auto_keeps_its_rung_and_how_far_each_task_had_come():
    saved = stored("states", "auto-climbing")["state"]
    before, curriculum = copy.deepcopy(saved), sy.Curriculum(GRID, sy.Auto("loss", "lower"))
    curriculum.load_state_dict(saved)
    old, new = (decode(each["state"]) for each in (saved, curriculum.state_dict()))
    assert saved == before and (curriculum.step, curriculum.stage.rung) == (152, 1)
    np.testing.assert_array_equal(new["levels"], old["means"])
    np.testing.assert_array_equal(new["gaps"], old["gaps"])
    assert new.keys() == sy.Curriculum(GRID, curriculum.syllabus).state_dict()["state"].keys()


def test_a_state_of_the_first_release_carries_over_a_change():
    saved = stored("loaders", "gated")["curriculum"]
    tasks = sy.Tasks.ordered(["new", "easy", "fair", "hard"])
    curriculum = sy.Curriculum(tasks, sy.LookBackAndForward(sy.AtMost("error", 0.2), share=0.5))
    with pytest.warns(UserWarning, match="New, with no history: 'new'"):
        curriculum.load_state_dict(saved, strict=False)
    assert tasks[curriculum.stage.task_index] == "fair"


def test_a_grpo_selection_turns_its_success_rates_into_spreads():
    selection = sy.Selection(4, sy.AutoSelect(), seed=0)
    pick = selection.sample(4)
    selection.observe(pick, success=np.array([0, 0.5, 0.9, 1])[pick.rows])
    saved = selection.state_dict()
    selection_to_spread(saved)
    selection.load_state_dict(saved)
    assert selection._state["miss"] == pytest.approx([0, 1, 0.6, 0], abs=1e-3)
    selection.observe(selection.sample(1), spread=[1.0])
