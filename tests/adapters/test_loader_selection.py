"""A Selection in the loader keeps all that a Curriculum has there."""

import math

import numpy as np
import pytest
import torch

import syllabi as sy
from adapters.loader_helpers import through_json
from syllabi.adapters.dataloader import CurriculumLoader
from syllabi.adapters.recording import Recorder
from syllabi.runlog.records import read_runs

ROWS = 90


def losses_of(rows):
    return (torch.as_tensor(rows) % 7) ** 2 / 20


def new_loader(selector=None, **options):
    selection = sy.Selection(ROWS, selector or sy.InfoBatch(), steps=60)
    return CurriculumLoader(range(ROWS), selection, **{"batch_size": 8} | options)


def train(loader, stop_after=None):
    seen = []
    for pick, rows in loader:
        assert rows.tolist() == pick.rows.tolist()
        seen.append(pick)
        loader.observe(pick, loss=losses_of(rows))
        if len(seen) == stop_after:
            break
    return seen


@pytest.mark.parametrize("selector", [sy.InfoBatch(), sy.AutoSelect(), sy.SelectiveBackprop()])
def test_the_loader_gives_the_picks_of_a_bare_selection(selector):
    bare = sy.Selection(ROWS, selector, steps=60)
    picks = train(new_loader(selector, score=losses_of))
    assert len(picks) == 60
    for pick in picks:
        assert bare.sample(8, losses_of) == pick
        bare.observe(pick, loss=losses_of(pick.rows))


def test_a_resume_loses_nothing_that_workers_had_in_flight():
    whole, first, second = (new_loader(num_workers=1) for _ in range(3))
    start = train(first, stop_after=25)
    state = through_json(first.state_dict())
    assert len(state["in_flight"]) == 2
    second.load_state_dict(state)
    assert start + train(second) == train(whole)


def test_the_weighted_loss_applies_the_weights_and_gives_the_feedback():
    loader, weights = new_loader(), set()
    for expected, (pick, rows) in zip(train(new_loader()), loader, strict=True):
        losses = losses_of(rows).requires_grad_()
        loader.weighted_loss(pick, losses).backward()
        assert pick == expected and np.allclose(losses.grad, pick.weights / 8)
        weights |= set(pick.weights.tolist())
    assert len(weights) > 1


def test_late_feedback_goes_to_its_own_rows():
    loader = new_loader(steps=11)
    picks = [pick for pick, _ in loader]
    for pick in reversed(picks):
        loader.observe(pick, loss=pick.rows / 100)
    rows = np.concatenate([pick.rows for pick in picks])
    assert np.allclose(loader.curriculum._state["loss"][rows], rows / 100)


def test_a_row_that_is_not_finite_is_left_out_and_the_others_count():
    loader = new_loader(steps=11)
    with pytest.warns(UserWarning, match="loss=nan for row 5") as caught:
        for pick, rows in loader:
            loader.observe(
                pick,
                loss=torch.where(rows % 10 == 5, math.nan, 1.0) if 5 in rows else torch.ones(8),
            )
    assert len(caught) == 1 and loader.figures()["curriculum/skipped"] == 1
    assert np.isfinite(loader.curriculum._state["loss"]).sum() >= 80


@pytest.mark.parametrize(
    ("feedback", "message"),
    [
        ({"loss": torch.tensor(0.5)}, 'reduction="none"'),
        ({"loss": torch.ones(5)}, "5 values of loss for 8 rows"),
        ({"error": torch.ones(8)}, "needs 'loss' or 'success'.*'error'"),
    ],
)
def test_bad_feedback_names_the_cure_and_changes_nothing(feedback, message):
    loader = new_loader()
    pick, rows = next(iter(loader))
    before = loader.state_dict()
    with pytest.raises(sy.InputError, match=message):
        loader.observe(pick, **feedback)
    assert loader.state_dict() == before
    loader.observe(pick, loss=losses_of(rows))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: new_loader(task_of="level"), "Remove task_of"),
        (lambda: new_loader(sy.SelectiveBackprop()), "Give the loader score="),
        (lambda: CurriculumLoader(range(5), sy.Selection(9, sy.Shuffle()), batch_size=1), "has 5"),
    ],
)
def test_a_set_up_that_cannot_work_is_refused(build, message):
    with pytest.raises(sy.InputError, match=message):
        build()


def test_a_recording_has_the_curve_what_scoring_cost_and_what_was_passed_over(tmp_path):
    for selector in (sy.Shuffle(), sy.InfoBatch(until=1), sy.SelectiveBackprop()):
        record = Recorder(tmp_path, scoring=sy.Scoring("error", "lower"))
        loader = new_loader(selector, record=record, score=losses_of)
        for pick, rows in loader:
            loader.observe(pick, loss=losses_of(rows), cost=8)
            if pick.id % 20 == 19:
                loader.report({"error": 1 / pick.id})
    runs = {run.syllabus: run for run in read_runs(tmp_path)}
    assert runs["Shuffle"].curves["multi"].tolist() == [1 / 19, 1 / 39, 1 / 59]
    assert runs["Shuffle"].ending.compute == 480
    scored = loader.curriculum.rows_scored
    assert scored > 480 and runs["SelectiveBackprop"].ending.compute == pytest.approx(
        480 + scored / 3
    )
    assert sum(runs["InfoBatch"].ending.selection["passed_over"].values()) > 0
