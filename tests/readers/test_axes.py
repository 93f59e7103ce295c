"""Which column is the step, and where tokens and seconds come from."""

import json

import pytest

from readers.logs import by_arm, lines, read, write


def test_a_wandb_history_is_read_on_the_training_step_however_often_it_logs(tmp_path):
    header = "_step,trainer/global_step,val_loss,other\n"
    write(tmp_path, {"plain.csv": header + "0,10,2,\n1,20,1,\n"})
    write(tmp_path, {"busy.csv": header + "0,10,,7\n1,,2,\n2,20,,7\n3,,1,\n"})
    assert by_arm(tmp_path) == {"plain": {10: 2, 20: 1}, "busy": {10: 2, 20: 1}}


def test_a_wandb_chart_that_has_the_training_step(tmp_path):
    chart = (
        "Step,a - loss,a - global_step,b - loss,b - global_step\n1,2,10,,\n2,1,20,2,10\n4,,,1,20\n"
    )
    assert by_arm(write(tmp_path, {"x.csv": chart})) == {"a": {10: 2, 20: 1}, "b": {10: 2, 20: 1}}


@pytest.mark.parametrize(("epochs", "steps"), [("1234", [1, 2, 3, 4]), ("1122", [0, 3, 6, 9])])
def test_epochs_stand_in_for_wandbs_step_unless_they_are_too_coarse(tmp_path, epochs, steps):
    rows = "".join(f"{3 * n},{epoch},{1 / (n + 1)}\n" for n, epoch in enumerate(epochs))
    assert list(by_arm(write(tmp_path, {"a.csv": "_step,epoch,val_loss\n" + rows}))["a"]) == steps


def test_a_trainer_that_counts_tokens(tmp_path):
    history = []
    for n in 1, 2, 3:
        both = {"step": 10 * n, "num_input_tokens_seen": 100 * n * n}
        history += [both | {"loss": 4 - n, "train_runtime": 5.0 * n}, both | {"eval_loss": 5 - n}]
    history.append({"step": 30, "train_loss": 2, "train_runtime": 99, "total_flos": 1})
    write(tmp_path, {"trainer_state.json": json.dumps({"log_history": history})})
    for metric in "eval_loss", "loss":
        curves = read(tmp_path, metric=metric)
        assert (curves.headline_axis, curves.compute_unit) == ("compute", "tokens")
        assert curves.runs[0].columns["compute"].tolist() == [100, 400, 900]
        assert curves.runs[0].columns["seconds"].tolist() == [5, 10, 15]


def timed(heading, *cells):
    return lines({"step": 10 * n, heading: cell, "loss": 1 / n} for n, cell in enumerate(cells, 1))


NOON = 1_700_000_000
CLOCKS = {
    "a.jsonl": timed("time", 5, 10, 15, 20),
    "durations.jsonl": timed("elapsed_time", "0:00:05", "0:00:10", "0:00:15", "0:00:20"),
    "stamps.jsonl": timed("timestamp", *(NOON + 5 * n for n in range(4))),
    "dates.jsonl": timed("time", *(f"2026-01-01T12:00:{5 * n:02}" for n in range(4))),
    "a_new_clock.jsonl": timed("_runtime", 5, 10, 3, 8),
    "a_night_off.jsonl": timed("timestamp", NOON, NOON + 5, NOON + 50_000, NOON + 50_005),
    "a.json": json.dumps([[NOON + 5 * n, 10 * n, 1] for n in range(1, 5)]),
    f"{1:032x}/metrics/loss": "".join(f"{NOON + 5 * n}000 1 {10 * n}\n" for n in range(1, 5)),
    "monitor.csv": "r,l,t\n1,10,5\n1,10,10\n1,10,15\n1,10,20\n",
}


@pytest.mark.parametrize("name", CLOCKS)
def test_seconds_come_from_any_clock(tmp_path, name):
    metric = "r" if name == "monitor.csv" else None
    (run,) = read(write(tmp_path, {name: CLOCKS[name]}), metric=metric).runs
    assert run.columns["seconds"].tolist() == pytest.approx([5, 10, 15, 20])


@pytest.mark.parametrize("heading", ["time", "tokens"])
@pytest.mark.parametrize("cells", [(5, 5.1, 5.2, 5.3), (5, 9, 4, 8, 3, 9), ("soon",) * 3])
def test_what_each_step_took_is_no_running_total(tmp_path, heading, cells):
    assert read(write(tmp_path, {"a.jsonl": timed(heading, *cells)})).axes == ["step"]
