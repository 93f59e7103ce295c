"""Selectors have a place in a study."""

import csv
import re
from pathlib import Path

import pytest
import torch

import syllabi as sy
from studies import plan_here
from syllabi.runlog.records import read_runs
from syllabi.study.config.study import parse_study
from syllabi.study.sources.student_run import new_run

PAGE = (Path(__file__).parents[2] / "docs/guides/students.md").read_text("utf-8")
SOURCE = re.search(r"class Blobs.*?(?=\n\n\nsy\.)", PAGE, re.DOTALL)[0]
exec(SOURCE, scope := {"sy": sy, "torch": torch})
Blobs = scope["Blobs"]


class Measured(Blobs):
    @torch.no_grad()
    def measure(self, pick):
        logits = self.model(self.x[pick.rows])
        labels = self.y[pick.rows]
        return {"loss": torch.nn.functional.cross_entropy(logits, labels, reduction="none")}


class Averaged(Blobs):
    def train(self, pick):
        return {"loss": super().train(pick)["loss"].mean()}


def jobs(student, syllabuses, steps=60):
    document = {"student": student, "syllabuses": syllabuses, "training": {"steps": steps}}
    study = parse_study(document, "test", Path.cwd())
    return plan_here(study).jobs


@pytest.mark.parametrize("name", ["auto-select", "info-batch", "selective-backprop"])
def test_a_run_resumes_exactly_and_pays_for_its_candidates(name):
    whole, first, second = (new_run(jobs(Measured, [name])[0], "cpu") for _ in range(3))
    for run, steps in ((whole, 60), (first, 33)):
        for _ in range(steps):
            run.train_step()
    assert second.restore(first.checkpoint().content)
    for _ in range(27):
        second.train_step()
    assert torch.equal(second.student.model.weight, whole.student.model.weight)
    scored = whole.chooser.rows_scored
    assert (scored > 0) == (name == "selective-backprop")
    assert second.journal.compute == pytest.approx(60 + scored / 25 / 3)


def test_a_raised_budget_is_another_plan_so_the_run_starts_again():
    short, longer = (new_run(jobs(Blobs, ["info-batch"], n)[0], "cpu") for n in (60, 120))
    assert not longer.restore(short.advance(600, save=False).checkpoint.content)
    assert longer.journal.step == 0


@pytest.mark.parametrize(
    ("student", "name", "message"),
    [
        (Blobs, "uniform", "list selectors: auto-select"),
        (Blobs, "selective-backprop", r"measure\(pick\)"),
        (Averaged, "shuffle", 'reduction="none"'),
    ],
)
def test_a_study_that_cannot_work_is_refused(student, name, message):
    with pytest.raises(sy.InputError, match=message):
        jobs(student, [name])


@pytest.mark.slow
def test_the_report_lists_the_wrong_labels(tmp_path):
    (tmp_path / "blobs.py").write_text(f"import torch\nimport syllabi as sy\n{SOURCE}\n")
    arms, out = {"plain": sy.Shuffle(), "<b>ours": "auto-select"}, tmp_path / "out"
    report = sy.compare(f"{tmp_path}/blobs.py:Blobs", arms, seeds=2, steps=200, out=out, workers=1)
    assert {run.ending.step for run in read_runs(out)} == {200}
    with (out / "suspects.csv").open() as file:
        rows = [int(row["row"]) for row in csv.DictReader(file) if row["runs"] == "2"]
    assert len(rows) > 80 and sum(row < 100 for row in rows) > 0.9 * len(rows)
    page = report.path.read_text("utf-8")
    assert "<dt>&lt;b&gt;ours</dt><dd>Its last round passed over" in page
    assert "<dt>plain</dt><dd>Its last round held every row." in page
