"""Recorded runs that must not be pooled, or compared on compute."""

import json

import pytest

import syllabi as sy
from adapters.loader_helpers import BANDIT, GATED, SCORING, new_loader
from readers.logs import points, read, write
from syllabi.adapters.recording import Recorder


def record(folder, syllabus, seed=0, label=None, **cost):
    loader = new_loader(syllabus, seed=seed, record=Recorder(folder, label, SCORING, every=4))
    for step, (draw, _) in enumerate(loader, 1):
        loader.observe(draw, loss=1, loss_after=1, **cost)
        if step % 5 == 0:
            loader.report({task: {"error": 1 / step} for task in loader.curriculum.tasks})


def as_first_released(folder):
    for path in folder.rglob("log.jsonl"):
        events = [json.loads(line) for line in path.read_text().splitlines()]
        kept = ({k: v for k, v in event.items() if k != "costed"} for event in events)
        path.write_text("".join(json.dumps(event) + "\n" for event in kept))


def arms(source):
    return {row.syllabus: row.runs for row in sy.analyse(source).summary}


@pytest.mark.parametrize("seeds", [(0, 1), (2, 3)], ids=["the same seeds", "other seeds"])
def test_one_syllabus_with_two_sets_of_options_is_two_arms(tmp_path, seeds):
    for seed, other in zip((0, 1), seeds, strict=True):
        record(tmp_path, sy.Fixed([1, 1, 2]), seed)
        record(tmp_path, sy.Fixed([3, 1, 1]), other)
    record(tmp_path, sy.Uniform())
    found = arms(tmp_path)
    assert found.pop("Uniform") == 1
    assert list(found.values()) == [2, 2]
    assert all(label.startswith("Fixed(weights=[") for label in found)
    with pytest.raises(sy.InputError, match="already holds another run"):
        record(tmp_path, sy.Fixed([3, 1, 1]), seeds[0])


def test_a_label_makes_one_arm_whatever_the_options(tmp_path):
    record(tmp_path, sy.Fixed([1, 1, 2]), 0, "mix")
    record(tmp_path, sy.Fixed([3, 1, 1]), 1, "mix")
    assert arms(tmp_path) == {"mix": 2}


@pytest.mark.parametrize("old", [False, True], ids=["new", "old"])
@pytest.mark.parametrize(
    "syllabus", [sy.TargetOnly(), GATED, BANDIT], ids=["plain", "gate", "bandit"]
)
def test_an_arm_that_never_passes_cost_rules_out_a_verdict_on_compute(tmp_path, syllabus, old):
    record(tmp_path, sy.Uniform(), cost=50)
    record(tmp_path, syllabus, label="careless")
    if old:
        as_first_released(tmp_path)
    analysis = sy.analyse(tmp_path)
    assert analysis.axis == "step"
    assert "compute" not in {row.axis for row in analysis.summary}
    assert 'never passed a cost ("careless" seed 0)' in str(analysis)


@pytest.mark.parametrize("costs", [({}, {}), ({"cost": 50}, {"cost": 1})], ids=["none", "both"])
def test_compute_is_compared_if_all_runs_count_it_alike(tmp_path, costs):
    record(tmp_path, sy.Uniform(), **costs[0])
    record(tmp_path, BANDIT, **costs[1])
    assert sy.analyse(tmp_path).axis == "compute"


def test_recordings_in_several_folders_are_held_to_the_same_rule(tmp_path):
    record(tmp_path / "a", sy.Uniform(), cost=50)
    record(tmp_path / "b", sy.Uniform(), cost=20)
    record(tmp_path / "c", sy.Uniform())
    folders = {name: tmp_path / name for name in "ab"}
    assert arms(folders) == {"a": 1, "b": 1}
    assert sy.analyse(folders).axis == "compute"
    assert sy.analyse(folders | {"c": tmp_path / "c"}).axis == "step"


def test_recorded_runs_are_set_beside_an_unchanged_scripts_logs(tmp_path):
    record(tmp_path / "ours", sy.Uniform())
    rows = [
        {"step": n, "eval_error": 2 / n, "eval_loss": 1, "num_input_tokens_seen": 64 * n}
        for n in (5, 10)
    ]
    write(tmp_path, {"plain/trainer_state.json": json.dumps({"log_history": rows})})
    sources = [tmp_path / "ours", tmp_path / "plain"]
    curves = read(*sources, metric="eval_error")
    assert (curves.settings, curves.headline_axis) == (["multi"], "step")
    assert [points(run, "multi")[10] for run in curves.runs] == pytest.approx([0.1, 0.2])
    assert len({row.syllabus for row in sy.analyse(sources, metric="eval_error").summary}) == 2
    assert read(*sources, columns={"target": "eval_error"}).settings == ["target"]
    with pytest.raises(sy.InputError, match=r"scored by 'error'.*beside 'eval_loss'"):
        read(*sources, metric="eval_loss")
