"""Whatever a host reports, training goes on."""

import math
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import syllabi as sy
from adapters.loader_helpers import GATED, SCORING, TASK_OF, new_loader, through_json, train
from syllabi.adapters._shared.ledger import Ledger
from syllabi.adapters._shared.ranks import Ranks
from syllabi.adapters.recording import Recorder
from syllabi.runlog.records import read_runs
from syllabuses.table import ALL, TASKS

WILD = [math.nan, math.inf, -math.inf, 1.7e308, -1.7e308, 1e100, -1e100, 1e38, 5e-324, 0.0, -1.0]
VALUES = st.floats(0, 1) | st.just(0.5) | st.sampled_from(WILD)
# What happens after a draw: how many draws back the answer is for (None: none comes), and values.
EVENTS = st.tuples(st.none() | st.integers(0, 6), VALUES, VALUES, st.just(1.0) | VALUES)


def play(ledger, events):
    drawn, (training, validation) = [], ledger.chooser.needs
    for back, first, second, cost in events:
        drawn.append(ledger.enter(ledger.chooser.sample()).choice)
        if len(waiting := list(ledger.in_flight.values())) > (back or 0):
            draw = waiting[-1 - (back or 0)].choice
            ledger.settle(draw)
            ledger.trained([draw])
            if back is not None:
                values = dict(zip(training, (first, second), strict=False))
                ledger.observe(draw, cost=cost, **values)
                tasks = ledger.chooser.to_evaluate()[back % 3 :]
                scores = [dict.fromkeys(validation, value) for value in (first, second, 0.25)]
                ledger.report({task: scores[at % 3] for at, task in enumerate(tasks)})
        probs = ledger.chooser.probs()
        assert probs.min() >= 0 and probs.sum() == pytest.approx(1)
    return drawn


@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("name", ALL)
@settings(deadline=None, max_examples=8, derandomize=True, database=None)
@given(st.lists(EVENTS, min_size=1, max_size=12), st.integers(0, 150))
def test_any_feedback_leaves_training_going_and_resumes_exactly(name, pattern, stop):
    events = [(0, 0.5, 0.25, 1.0), *(pattern * 150)[:150]]
    whole, resumed = (Ledger(sy.Curriculum(TASKS, ALL[name]), None, Ranks()) for _ in range(2))
    play(whole, events[: stop + 1])
    resumed.load_state_dict(through_json(whole.state_dict()))
    assert play(resumed, events[stop + 1 :]) == play(whole, events[stop + 1 :])
    assert through_json(resumed.state_dict()) == through_json(whole.state_dict())
    whole.finish()


@pytest.mark.parametrize(
    "bad", [{"loss": math.nan}, {"loss_after": math.inf}, {"cost": 0}, {"cost": math.nan}]
)
def test_bad_steps_are_skipped_counted_and_warned_of_once(bad, tmp_path):
    loader = new_loader(steps=1_000, record=Recorder(tmp_path))
    with pytest.warns(
        UserWarning, match=f"skipped training feedback.*{next(iter(bad))}="
    ) as caught:
        for draw, _ in loader:
            good = {"loss": 1.0, "loss_after": 0.5}
            loader.observe(draw, **good | (bad if draw.id in (0, 500) else {}))
    assert len(caught) == 1
    assert loader.curriculum.state_dict()["state"]["updates"] == 998
    resumed = new_loader(record=Recorder(tmp_path))
    resumed.load_state_dict(through_json(loader.state_dict()))
    assert resumed.figures()["curriculum/skipped"] == 2
    (run,) = read_runs(tmp_path)
    assert run.ending.step == 1_000 and math.isfinite(run.ending.compute)


@pytest.mark.filterwarnings("ignore:The curriculum skipped")
@pytest.mark.parametrize(("steps", "stops_at"), [(1_000, 100), (10, 10)])
def test_a_run_of_nothing_else_is_an_error_that_names_the_cause(steps, stops_at):
    loader = new_loader(steps=steps)
    with pytest.raises(sy.InputError, match=f"All {stops_at} pieces.*loss=nan"):
        for draw, _ in loader:
            loader.observe(draw, loss=math.nan, loss_after=1.0)


def test_a_validation_score_that_is_not_finite_holds_the_gate_and_is_recorded(tmp_path):
    loader = new_loader(GATED, steps=4, record=Recorder(tmp_path, scoring=SCORING))
    rungs = []
    with pytest.warns(UserWarning, match="skipped validation feedback.*error=nan.*easy"):
        for draw, _ in loader:
            error = math.nan if draw.id < 2 else 0.0
            loader.report({task: {"error": error} for task in loader.curriculum.tasks})
            rungs.append(loader.curriculum.stage.rung)
    assert rungs == [0, 0, 1, 2]
    assert loader.figures()["curriculum/skipped"] == 2


@pytest.mark.filterwarnings("ignore:The curriculum skipped")
def test_validation_that_is_never_finite_is_an_error():
    loader = new_loader(GATED)
    with pytest.raises(sy.InputError, match=r"All 10 pieces of validation.*error=nan"):
        for _ in loader:
            loader.report({"easy": {"error": math.nan}})


@pytest.mark.filterwarnings("ignore:The curriculum skipped")
def test_auto_leaves_a_target_that_only_gives_nan():
    loader, hard = new_loader(sy.Auto("loss", "lower"), steps=600), 0
    loader.curriculum.warn_after = None
    with pytest.warns(UserWarning, match="no feedback on the task 'hard'"):
        for draw, _ in loader:
            hard += draw.task == "hard"
            loader.observe(draw, loss=math.nan if draw.task == "hard" else 1 / (1 + draw.id))
    assert hard < 200


def test_a_step_that_the_host_skipped_is_still_paid_for(tmp_path):
    loader = new_loader(steps=3, record=Recorder(tmp_path))
    with pytest.warns(UserWarning, match="overflowed"):
        for draw, _ in loader:
            loader._ledger.observe_nothing(draw, "it overflowed", cost=50)
    (run,) = read_runs(tmp_path)
    assert run.ending.compute == 150


def test_a_gain_that_stays_zero_is_warned_of():
    loader = new_loader()
    with pytest.warns(UserWarning, match="loss_after has been exactly equal to loss"):
        for draw, _ in loader:
            loader.observe(draw, loss=1.0, loss_after=1.0 if draw.id % 10 else 0.9)


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("batch_size", [7, 19, 29, 30])
def test_no_batch_holds_a_row_twice_and_no_row_is_lost(batch_size, mixed):
    def loader():
        size = batch_size * 3 // 2 if mixed else batch_size
        return new_loader(sy.Uniform(), batch_size=size, steps=200, mixed=mixed)

    batches = [rows for _, _, rows in train(loader())]
    assert all(len(set(rows)) == len(rows) for rows in batches)
    used = [row for rows in batches for row in rows]
    for task in set(TASK_OF):
        uses = [used.count(row) for row in range(90) if TASK_OF[row] == task]
        assert max(uses) - min(uses) <= 1
    first, second = loader(), loader()
    train(first, stop_after=41)
    second.load_state_dict(through_json(first.state_dict()))
    assert [rows for _, _, rows in train(second)] == batches[41:]


def test_a_probe_holds_no_row_twice():
    loader = new_loader(sy.Exp3S("self-prediction-gain"), batch_size=25)
    assert all(len(set(loader.probe(draw).tolist())) == 25 for draw, _ in loader)


ACCELERATE = """
import accelerate, pytest, syllabi as sy
from syllabi.adapters.dataloader import CurriculumLoader

def new_loader():
    curriculum = sy.Curriculum(sy.Tasks.named("a b".split()), sy.Uniform())
    return CurriculumLoader(range(8), curriculum, task_of=list("ab" * 4), batch_size=2, steps=5)

accelerator = accelerate.Accelerator()
loader = accelerator.prepare(new_loader())
accelerator.register_for_checkpointing(loader)
assert loader.batch_size == 2 and len(loader) == 5
assert next(iter(loader))[1].device.type == "meta"
accelerator.save_state("saved")
expected = [draw for draw, _ in loader]
accelerator.load_state("saved")
assert [draw for draw, _ in loader] == expected and len(expected) == 4
with pytest.raises(AttributeError, match="register_for_checkpointing"):
    accelerator.skip_first_batches(loader, 1)
"""


def test_accelerate_prepares_places_and_resumes_the_loader(tmp_path):
    # In a process of its own, as an Accelerator's device holds for good.
    environment = os.environ | {"ACCELERATE_TORCH_DEVICE": "meta"}
    subprocess.run([sys.executable, "-c", ACCELERATE], cwd=tmp_path, env=environment, check=True)
