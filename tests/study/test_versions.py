"""Runs made under different versions of a rule are never one arm."""

import pytest

import syllabi as sy
from syllabi.adapters.recording import Recorder
from syllabi.runlog.records import rule_version


@pytest.mark.parametrize(
    ("label", "arms"),
    [("mine", {"mine", "mine (version 1)"}), (None, {"Mine", "Mine($version=2)"})],
)
def test_recordings_are_kept_apart(tmp_path, label, arms):
    for seed, version in enumerate([1, 1, 2, 2]):
        rule = type("Mine", (sy.Uniform,), {"rule_version": version})()
        recorder = Recorder(tmp_path, label, sy.Scoring("loss", "lower"))
        recorder.attach(curriculum := sy.Curriculum(sy.Tasks.ordered(["a"]), rule, seed=seed))
        recorder.begin()
        recorder.trained([curriculum.sample()])
        recorder.evaluated({"a": {"loss": 1 / (seed + 1)}})
        recorder.finish()
    assert {row.syllabus for row in sy.analyse(tmp_path).summary} == arms


def test_a_rule_changes_version_with_any_of_its_parts():
    assert rule_version({"type": "Phases", "schedule": [[0, {"type": "ADO"}]]}) == 1
    assert rule_version({"type": "Phases", "schedule": [[0, {"type": "ADO", "$version": 2}]]}) == 2
