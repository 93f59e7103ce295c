import csv
import itertools
import subprocess
import sys
import warnings

import numpy as np
import pytest

import syllabi as sy
from adapters.loader_helpers import (
    BANDIT,
    GATED,
    SCORING,
    TASKS,
    new_loader,
    through_json,
    train,
)
from syllabi.adapters._shared.hosts import require_host, require_needs
from syllabi.adapters.recording import Recorder
from syllabi.report import write_report
from syllabi.runlog.log import read_events
from syllabi.runlog.records import read_runs


def recorded(folder, syllabus=GATED, seed=0, **options):
    options = {"scoring": SCORING, "every": 4} | options
    return new_loader(syllabus, seed=seed, record=Recorder(folder, **options))


def events(folder):
    (path,) = folder.rglob("log.jsonl")
    return [event | {"seconds": None, "run": None} for event in read_events(path)]


def test_draws_are_logged_without_validation_or_feedback(tmp_path):
    tasks = [draw.task for draw, _ in recorded(tmp_path, sy.Uniform(), every=12)]
    (run,) = read_runs(tmp_path)
    assert (run.syllabus, run.ending.outcome) == ("Uniform", "finished")
    assert run.curves["step"].tolist() == run.curves["compute"].tolist() == [12, 24, 30]
    assert run.draws.tolist() == [
        [tasks[at : at + 12].count(t) for t in TASKS] for at in (0, 12, 24)
    ]


def test_curves_come_from_the_scores_that_cover_them(tmp_path):
    loader = recorded(tmp_path, sy.Uniform(), every=10)
    rounds = {9: ["easy"], 19: ["hard"], 29: TASKS}
    errors = {"easy": 0.1, "medium": 0.2, "hard": 0.9}
    for draw, _ in loader:
        if draw.id in rounds:
            loader.report({task: {"error": errors[task]} for task in rounds[draw.id]})
    (run,) = read_runs(tmp_path)
    assert run.curves["step"].tolist() == [10, 20, 30]
    np.testing.assert_allclose(run.curves["target"], [np.nan, 0.9, 0.9])
    np.testing.assert_allclose(run.curves["multi"], [np.nan, np.nan, 0.4])


def test_validation_after_the_loop_still_leaves_a_finished_run(tmp_path):
    loader = recorded(tmp_path, sy.Uniform(), every=100)
    train(loader)
    loader.report({"hard": {"error": 0.25}})
    (run,) = read_runs(tmp_path)
    assert run.curves["target"].tolist() == [0.25]
    assert run.draws.sum() == run.ending.step == 30


def test_finish_logs_the_last_draws_after_a_break(tmp_path):
    loader = recorded(tmp_path, sy.Uniform())
    train(loader, stop_after=6)
    assert next(read_runs(tmp_path)).ending is None
    loader.finish()
    assert next(read_runs(tmp_path)).draws.sum() == 6


@pytest.mark.parametrize(
    ("syllabus", "metrics", "compute"),
    [
        (sy.Uniform(), {}, 30 * 6),
        (BANDIT, {"loss": 1, "loss_after": 1}, 30 * (6 + 2)),
        (BANDIT, {"loss": 1, "loss_after": 1, "forward_cost": 12}, 30 * (6 + 4)),
        (sy.Exp3S("self-prediction-gain"), {"probe_loss": 1, "probe_loss_after": 1}, 30 * (6 + 4)),
        (GATED, {}, 30 * (6 + 3)),  # only the rung's own validation is the syllabus's need
    ],
)
def test_the_passes_that_a_syllabus_needs_are_charged(tmp_path, syllabus, metrics, compute):
    loader = recorded(tmp_path, syllabus)
    for draw, _ in loader:
        loader.observe(draw, cost=6, **metrics)
        loader.report({task: {"error": 1.0, "cost": 9} for task in TASKS})
    (run,) = read_runs(tmp_path)
    assert run.ending.compute == pytest.approx(compute)
    assert run.ending.seconds > 0


@pytest.mark.parametrize("lost_steps", [0, 9, None])
def test_a_resumed_run_logs_what_an_unbroken_one_does(tmp_path, lost_steps):
    train(recorded(tmp_path / "whole"))
    first, second = recorded(tmp_path / "resumed"), recorded(tmp_path / "resumed")
    train(first, stop_after=12)
    state = through_json(first.state_dict())
    if lost_steps != 0:
        train(first, stop_after=lost_steps)
    second.load_state_dict(state)
    train(second)
    assert events(tmp_path / "resumed") == events(tmp_path / "whole")
    assert [event["event"] for event in events(tmp_path / "whole")].count("promotion") == 2


def test_another_run_with_the_same_label_and_seed_is_kept_unless_told(tmp_path):
    first = recorded(tmp_path)
    train(first)
    before = events(tmp_path)
    with pytest.raises(sy.InputError, match="another run of 'Naive' with seed 0"):
        train(recorded(tmp_path))
    assert events(tmp_path) == before

    train(recorded(tmp_path, overwrite=True), stop_after=5)
    assert events(tmp_path)[-1]["step"] == 5
    stale = recorded(tmp_path)
    stale.load_state_dict(first.state_dict())
    with pytest.raises(sy.InputError, match="another run"):
        train(stale)


def test_a_run_that_logged_nothing_gives_way_and_cannot_write_afterwards(tmp_path):
    stalled = recorded(tmp_path)
    train(stalled, stop_after=1)
    train(recorded(tmp_path))
    before = events(tmp_path)
    with pytest.raises(sy.InputError, match="Another run has started"):
        train(stalled)
    assert events(tmp_path) == before


def test_resuming_without_the_log_warns_and_keeps_the_counts(tmp_path):
    first, second = recorded(tmp_path / "here"), recorded(tmp_path / "there")
    train(first, stop_after=10)
    second.load_state_dict(first.state_dict())
    with pytest.warns(UserWarning, match="lacks this run's first 10 steps"):
        train(second)
    (run,) = read_runs(tmp_path / "there")
    assert (run.draws.sum(), run.ending.step) == (20, 30)


def test_mistakes_are_refused(tmp_path):
    with pytest.raises(sy.InputError, match="saved without record="):
        recorded(tmp_path).load_state_dict(new_loader(GATED).state_dict())
    with pytest.raises(sy.InputError, match=r"scores by 'error'.*'loss'"):
        recorded(tmp_path, sy.Uniform()).report({"easy": {"loss": 1.0}})
    with pytest.raises(sy.InputError, match="scoring must be"):
        Recorder(tmp_path, scoring="loss")
    shared = Recorder(tmp_path)
    new_loader(record=shared)
    with pytest.raises(sy.InputError, match="one for each run"):
        new_loader(record=shared)
    (tmp_path / "file").touch()
    with pytest.raises(sy.InputError, match="Cannot write"):
        train(recorded(tmp_path / "file"))


def test_the_report_compares_a_folders_runs_with_cheap_batches_and_extra_passes_charged(tmp_path):
    arms = {"cheap": (sy.Uniform(), 1, 20), "second pass": (BANDIT, 6, 10)}
    for (label, (syllabus, cost, solved_at)), seed in itertools.product(arms.items(), range(2)):
        loader = recorded(tmp_path, syllabus, seed, label=label)
        for step, (draw, _) in enumerate(loader, 1):
            loader.observe(draw, cost=cost, loss=1, loss_after=1)
            loader.report({"hard": {"error": float(step < solved_at)}})
    write_report(tmp_path)
    with (tmp_path / "summary.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["setting"] == "target"]
    assert {row["runs"] for row in rows} == {"2"}
    medians = {(row["axis"], row["syllabus"]): float(row["median"]) for row in rows}
    assert (medians["step", "cheap"], medians["step", "second pass"]) == (20, 10)
    assert (medians["compute", "cheap"], medians["compute", "second pass"]) == (20, 10 * (6 + 2))
    assert medians["seconds", "cheap"] > 0 and medians["seconds", "second pass"] > 0
    assert "second pass" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_figures_give_the_rung_and_a_few_tasks_probabilities():
    found = sy.Curriculum(sy.Tasks.grid(size=[1, 2]), GATED).figures()
    assert (found["rung"], found["prob/size_1"]) == (0, 1)
    assert len(sy.Curriculum(sy.Tasks.named(range(100)), sy.Uniform()).figures()) == 2
    alike = sy.Curriculum(sy.Tasks.named(["a b", "a/b"]), sy.Uniform()).figures()
    assert [value for name, value in alike.items() if name.startswith("prob/")] == [0.5, 0.5]


def test_a_need_that_a_host_cannot_meet_is_refused_with_the_cure():
    curriculum = sy.Curriculum(TASKS, BANDIT)
    require_needs(curriculum, "Host", training=None, validation=[], cure="")
    with pytest.raises(sy.InputError, match=r"'loss_after' from training.*'loss'. Do this"):
        require_needs(curriculum, "Host", training=["loss"], validation=None, cure="Do this.")


def test_a_missing_or_old_host_is_refused_and_a_newer_one_is_warned_of():
    series = ".".join(np.__version__.split(".")[:2])
    with warnings.catch_warnings(action="error"):
        require_host("numpy", at_least=series, tested=series, extra="x")
    with pytest.warns(UserWarning, match=r"tested with numpy 1 to 1\.26"):
        require_host("numpy", at_least="1", tested="1.26", extra="x")
    with pytest.raises(sy.InputError, match=r"is installed.*syllabi\[x\]"):
        require_host("numpy", at_least="10", tested="11.0", extra="x")
    with pytest.raises(ModuleNotFoundError, match=r"syllabi\[x\]"):
        require_host("no-such-host", at_least="1", tested="2.0", extra="x")


def test_recording_and_rows_do_not_load_torch():
    modules = ", ".join(
        f"syllabi.{name}" for name in ("adapters.recording", "data.rows", "adapters._shared.hosts")
    )
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
