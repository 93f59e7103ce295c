"""A release's study folder opens, reports, and goes on from its place.

An arm whose rule is unchanged ends as it would have under that release. Any other is made afresh,
and its earlier runs are kept apart.
"""

import importlib
import shutil
from pathlib import Path

import pytest

import syllabi as sy
from released.folders import run_command
from released.sample import STORED, load, within
from studies import syllabi
from syllabi.runlog.files import file_name
from syllabi.runlog.records import read_runs, rule_version

FOLDERS = [path for kind in STORED if "folders" in kind for path in sorted(STORED[kind].glob("*/"))]


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("stored", FOLDERS, ids=lambda path: path.name)
def test_a_stored_folder_goes_on(stored, tmp_path, monkeypatch):
    sample = importlib.import_module(f"released.{stored.parent.name}").SAMPLES[stored.name]
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "copy"))
    happened, expected = sample.carry_on(), load("expected.json")
    before, now = load(stored / "study/study.json"), load("study/study.json")
    changed = [
        label
        for label, rule in before["syllabuses"].items()
        if rule_version(now["syllabuses"][label]) > rule_version(rule)
    ]
    if "logs" in expected:
        assert happened["began again"] == expected["began again"]
        happened, expected = happened["logs"], expected["logs"]
    assert all(happened[run][-1]["outcome"] == "finished" for run in expected)
    same = {run: log for run, log in expected.items() if run.partition("/")[0] not in changed}
    assert {run: happened[run] for run in same} == within(sample.tolerance, same)
    for label in changed:
        old_label = f"{label} (version {rule_version(before['syllabuses'][label])})"
        kept = files(Path("study/runs", file_name(old_label)))
        assert kept == files(stored / "study/runs" / label)


def test_whole_runs_of_an_earlier_rule_are_an_arm_of_their_own(tmp_path):
    shutil.copytree(STORED["folders"] / "built-in/study", tmp_path / "study")
    again = run_command("built-in.toml")[3:]
    assert "1 run, 1 at a time" in syllabi(*again, "--dry-run", cwd=tmp_path).stdout
    for _ in range(2):
        assert syllabi(*again, cwd=tmp_path).returncode == 0
    versions = [
        rule_version(r.options) for r in read_runs(tmp_path / "study") if r.syllabus == "auto"
    ]
    assert sorted(versions) == [1, sy.Auto.rule_version]
    analysis = sy.analyse(tmp_path / "study")
    assert {"auto", "auto (version 1)"} <= {row.syllabus for row in analysis.summary}
    assert not analysis.provisional
