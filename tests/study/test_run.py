"""The loop of one run, in this process."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch

import syllabi as sy
from studies import SMALL, TOY, plan_here, timeless
from syllabi.study.config.plan import Plan
from syllabi.study.config.study import parse_study
from syllabi.study.sources import student_run
from syllabi.study.sources.user_student import UserStudent
from syllabi.study.storage import checkpoints
from syllabi.syllabuses.catalogue import SYLLABUSES

NEEDED_OPTIONS = {"fixed": {"weights": [1, 2, 3, 4]}, "competence": {"steps": 20}}
SIGNALS = [
    "prediction-gain",
    "gradient-prediction-gain",
    "self-prediction-gain",
    "target-prediction-gain",
    "mean-prediction-gain",
    "l2-gain",
    "variational-complexity-gain",
    "gradient-variational-complexity-gain",
]


def new_run(syllabus, toy=False, seed=0, scoring=None, options=None, **training):
    document = {"student": f"{TOY}:Toy", "student_options": options or {}}
    document = document if toy else tomllib.loads(SMALL)
    if "variational" in str(syllabus):
        document["learner"]["variational"] = True
    document |= {"syllabuses": [syllabus], "seeds": [seed], "scoring": scoring or {}}
    document["training"] = {"steps": 30, "eval_every": 10} | training
    study = parse_study(document, "test", Path.cwd())
    return student_run.new_run((plan_here if toy else Plan)(study).jobs[0], "cpu")


def finish(run):
    return run.advance(seconds=600, save=False)


def evaluations(result):
    return [event for event in result.events if event["event"] == "evaluation"]


@pytest.mark.parametrize(
    "syllabus",
    [{"name": name, **NEEDED_OPTIONS.get(name, {})} for name in SYLLABUSES]
    + [{"name": "exp3s", "signal": signal, "eta": 0.1} for signal in SIGNALS],
    ids=lambda table: table.get("signal", table["name"]),
)
def test_a_larger_budget_carries_on_as_if_unbroken(syllabus):
    short = finish(new_run(syllabus, steps=17))
    assert [event["step"] for event in evaluations(short)] == [0, 10, 17]
    resumed = new_run(syllabus)
    resumed.restore(short.checkpoint.content)
    events = short.events[: short.checkpoint.events] + finish(resumed).events
    assert timeless(events) == timeless(finish(new_run(syllabus)).events)
    assert events[-1]["outcome"] == "finished"


@pytest.mark.parametrize("toy", [False, True])
def test_evaluating_never_changes_training(toy):
    often, seldom = (finish(new_run("prediction-gain", toy, eval_every=n)) for n in (1, 30))
    for key in ("target", "multi", "scores", "compute"):
        assert evaluations(often)[-1][key] == evaluations(seldom)[-1][key]


def test_syllabuses_share_a_seeds_weights_and_held_out_sets():
    def first(syllabus, seed):
        return evaluations(finish(new_run(syllabus, seed=seed, steps=1)))[0]["scores"]

    assert first("none", 3) == first("naive", 3) != first("none", 4)


@pytest.mark.parametrize(
    ("syllabus", "compute"),
    [
        ("uniform", 30 * 3),
        ("prediction-gain", 30 * (3 + 1)),
        ({"name": "exp3s", "signal": "self-prediction-gain"}, 30 * (3 + 2)),
        ({"name": "naive", "until": 1}, 30 * 3 + 3 * 10),
        ("teacher-student", 30 * 3 + 3 * 3 * 10),
    ],
)
def test_passes_that_the_syllabus_needs_cost_a_third_and_curves_are_free(syllabus, compute):
    assert finish(new_run(syllabus, toy=True)).compute == pytest.approx(compute)


def test_a_budget_in_compute_ends_at_the_first_step_that_reaches_it():
    result = finish(new_run("uniform", toy=True, steps=1_000, compute=100))
    assert (result.step, evaluations(result)[-1]["compute"]) == (34, 102)


def test_a_run_stops_once_every_setting_is_solved_and_logs_its_promotions():
    result = finish(new_run("look-back", toy=True, steps=1_000, stop_when_solved=True))
    solved = [point["target"] > 0.9 and point["multi"] > 0.9 for point in evaluations(result)]
    assert solved == [False] * (len(solved) - 1) + [True]
    assert result.events[-1]["stopped_when_solved"]
    assert [e["task_index"] for e in result.events if e["event"] == "promotion"] == [1, 2]
    assert {sum(point["draws"]) for point in evaluations(result)[1:]} == {10}


def test_a_setting_that_is_left_out_is_not_scored():
    result = finish(new_run("uniform", toy=True, scoring={"settings": ["Target"]}))
    assert {(point["multi"], point["scores"]) for point in evaluations(result)} == {(None, None)}
    assert set(result.best_weights) == {"target"}


def test_generalisation_uses_the_best_weights_of_each_setting():
    run = new_run("naive", steps=60, eval_every=1, learning_rate=1)
    result = finish(run)
    for setting, tasks in {
        "target": [run.student.tasks.target],
        "multi": list(run.student.tasks),
    }.items():
        curve = [point[setting] for point in evaluations(result)]
        assert min(curve) < curve[-1]
        run.student.model.load_state_dict(checkpoints.from_bytes(result.best_weights[setting]))
        scores = [m["bit_errors"] for m in run.student.evaluate_many(tasks, setting)]
        assert sum(scores) / len(scores) == pytest.approx(min(curve))
        assert result.events[-1]["generalisation"][setting] == run.student.generalisation()


@pytest.mark.parametrize("syllabus", ["uniform", "prediction-gain"])
def test_a_loss_that_is_not_finite_ends_the_run_as_diverged(syllabus):
    ending = finish(new_run(syllabus, toy=True, seed=1, options={"fault": "diverge"})).events[-1]
    assert (ending["outcome"], ending["step"]) == ("diverged", 13)


def test_a_real_network_diverges_cleanly():
    ending = finish(new_run("prediction-gain", learning_rate=1e38)).events[-1]
    assert ending["outcome"] == "diverged"


def test_generalisation_is_in_the_studys_metric():
    run = new_run("uniform", scoring={"metric": "success", "better": "higher"})
    assert 0 <= finish(run).events[-1]["generalisation"]["target"]["length=5"] <= 1


def test_what_a_students_file_draws_or_seeds_is_the_same_for_every_run(tmp_path):
    def first_numbers(name, seeds):
        script = "NOISE = np.random.random()\nnp.random.seed(0)\nclass Seeded(Toy):\n"
        script += "    def __init__(self, seed): self.numbers = NOISE, np.random.random()\n"
        (tmp_path / name).write_text(TOY.read_text() + script)
        source = UserStudent.find(f"{name}:Seeded", {}, tmp_path)
        return {seed: source.build(seed).numbers for seed in seeds}

    one_worker, another = first_numbers("one.py", [0, 1]), first_numbers("another.py", [1, 0])
    assert one_worker == another and one_worker[0] != one_worker[1]


def test_an_example_of_arrays_and_tensors_is_logged_as_lists():
    run = new_run("uniform", toy=True)
    run.student.example = lambda: {"input": np.ones((1, 2)), "output": torch.zeros(1, 2)}
    logged = json.loads(json.dumps(finish(run).events[-1]))
    assert logged["example"] == {"input": [[1, 1]], "output": [[0, 0]]}


def test_plain_auto_follows_the_studys_metric_or_else_the_loss():
    assert new_run("auto").job.rule == sy.Auto("bit_errors", "lower")
    assert new_run("auto", toy=True).job.rule == sy.Auto("loss", "lower")
    with pytest.raises(sy.InputError, match="needs 'reward'"):
        new_run({"name": "auto", "metric": "reward", "better": "higher"}, toy=True)
