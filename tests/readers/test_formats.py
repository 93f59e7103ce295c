"""Each format, in small made-up files."""

import io
import json
import pickle
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from readers.logs import by_arm, only, points, read, write
from syllabi import InputError

CHART = """\
"Step","a - b - loss","a - b - loss__MIN","a - b - loss__MAX","c - loss","c - loss__MIN","c - loss__MAX"
"0","2.5","2.5","2.5","3.5","3.5","3.5"
"1","1.5","1.5","1.5","","",""
"2","","","","0.5","0.5","0.5"
"""  # noqa: E501
HISTORY = """\
,val/loss,_runtime,train/global_step,_step,loss
0,,1.5,100,0,4.5
1,2.5,2.5,,1,
2,,3.5,300,2,3.5
3,1.5,4.5,400,3,
"""
DOWNLOAD = "Wall time,Step,Value\n1700000001.5,10,2.5\n1700000002.5,20,1.5\n"
LIGHTNING = "epoch,step,train_loss,val_loss\n0,4,3.5,\n0,9,,2.5\n1,14,2.5,\n1,19,,1.5\n"
KERAS = "epoch,loss,val_loss\n0,4.5,2.5\n1,3.5,NA\n2,2.5,1.5\n"
PROGRESS = "eval/mean_reward,time/total_timesteps,time/fps\n,50,9\n2.5,100,\n1.5,200,\n"
MONITOR = '#{"t_start": 1000.5, "env_id": "Maze-v0"}\nr,l,t\n2.5,10,1.5\n1.5,20,5.5\n'

TABLES = {
    "export.csv": (CHART, {0: 2.5, 1: 1.5}),
    "history.csv": (HISTORY, {100: 2.5, 400: 1.5}),
    "run-a-tag-val_loss.csv": (DOWNLOAD, {10: 2.5, 20: 1.5}),
    "version_0/metrics.csv": (LIGHTNING, {9: 2.5, 19: 1.5}),
    "training.log": (KERAS, {1: 2.5, 3: 1.5}),
    "progress.csv": (PROGRESS, {100: 2.5, 200: 1.5}),
    "monitor.csv": (MONITOR, {10: 2.5, 30: 1.5}),
    "own.csv": ("iteration,val_loss\n5,2.5\n9,1.5\n", {5: 2.5, 9: 1.5}),
}
RESAVINGS = {
    "as written": lambda text: text,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "european": lambda text: text.replace(",", ";").replace(".", ","),
    "unicode text": lambda text: text.replace(",", "\t").encode("utf-16"),
    "through pandas": lambda text: (
        pd.read_csv(io.StringIO(text), comment="#").iloc[:, ::-1].to_csv()
    ),
    "title and blank rows": lambda text: "My results\n\n" + text.replace("\n", "\n\n"),
}


@pytest.mark.parametrize("resaving", RESAVINGS)
@pytest.mark.parametrize("name", TABLES)
def test_each_table_reads_the_same_however_it_was_saved(tmp_path, name, resaving):
    text, expected = TABLES[name]
    write(tmp_path, {name: RESAVINGS[resaving](text)})
    for source in tmp_path, tmp_path / name:
        curves = read(source, metric="r" if name == "monitor.csv" else None)
        assert expected in map(points, curves.runs)


def test_a_wandb_chart_has_a_run_for_each_name(tmp_path):
    curves = read(write(tmp_path, {"export.csv": CHART}))
    assert {run.syllabus: points(run) for run in curves.runs} == {
        "a - b": {0: 2.5, 1: 1.5},
        "c": {0: 3.5, 2: 0.5},
    }
    assert "means over grouped runs" not in str(curves.notes)
    grouped = read(write(tmp_path, {"export.csv": CHART.replace('"3.5","3.5","3.5"', "3.5,3,4")}))
    assert ["means over grouped runs" in run.origin for run in grouped.runs] == [False, True]


def test_wandb_runs_may_share_a_name(tmp_path):
    chart = "Step,a - loss,a - loss,b - loss,b - loss\n1,1,2,3,4\n"
    runs = read(write(tmp_path, {"export.csv": chart})).runs
    assert [(r.syllabus, points(r)[1]) for r in runs] == [("a", 1), ("a", 2), ("b", 3), ("b", 4)]


def test_another_metric_can_be_the_step_or_the_seconds(tmp_path):
    columns = {"step": "_step", "seconds": "loss"}
    with pytest.raises(InputError, match="loss falls"):
        read(write(tmp_path, {"history.csv": HISTORY}), columns=columns)
    (run,) = read(tmp_path, columns={"step": "_step"}).runs
    assert points(run) == {1: 2.5, 3: 1.5}
    assert run.columns["seconds"].tolist() == [2.5, 4.5]


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([(20, 7), (30, 8), (40, 9)], {10: 1, 20: 7, 30: 8, 40: 9}),
        ([(1, 7), (2, 8), (1, 9)], {10: 1, 20: 2, 30: 3}),
        ([(1, 7), (25, 8), (1, 7), (15, 8), (35, 9)], {1: 7, 15: 8, 35: 9}),
        ([(30, 7)], {10: 1, 20: 2, 30: 3}),
    ],
    ids=["resumed", "false starts", "run again", "last step repeated"],
)
def test_restarts(tmp_path, later, expected):
    rows = [(1.7e9 + n, *point) for n, point in enumerate([(10, 1), (20, 2), (30, 3), *later])]
    table = "Wall time,Step,Value\n" + "".join(f"{t},{s},{v}\n" for t, s, v in reversed(rows))
    write(tmp_path, {"a.json": json.dumps(rows), "b.csv": table})
    assert by_arm(tmp_path) == {"a": expected, "b": expected}


def test_tensorboard_downloads_are_named_for_their_run_and_tag(tmp_path):
    names = ["run-a-tag-val_loss.csv", "run-a-tag-acc.csv", "run_b,tag_val_loss.csv"]
    write(tmp_path, dict.fromkeys(names, DOWNLOAD))
    assert list(by_arm(tmp_path, metric="val/loss")) == ["a", "b"]


def test_a_resumed_lightning_run_is_one_run(tmp_path):
    resumed = "epoch,step,val_loss\n1,19,1.25\n2,29,0.5\n"
    files = {"version_0/metrics.csv": LIGHTNING, "version_1/metrics.csv": resumed}
    assert only(write(tmp_path, files)) == {9: 2.5, 19: 1.25, 29: 0.5}


def test_a_failed_lightning_launch_is_named(tmp_path):
    write(tmp_path, {"version_0/metrics.csv": LIGHTNING, "version_1/hparams.yaml": "{}"})
    assert "Left out, as without the metric: version_1." in read(tmp_path).notes


@pytest.mark.parametrize(
    ("appended", "expected"),
    [
        ("0,2.4,1.25\n1,2.2,0.5\n", {1: 2.5, 3: 1.5, 4: 1.25, 5: 0.5}),
        ("0,4.6,2.75\n1,3.6,2\n2,2.6,1\n", {1: 2.75, 2: 2, 3: 1}),
    ],
    ids=["a second fit", "a new model"],
)
def test_keras_appends(tmp_path, appended, expected):
    assert only(write(tmp_path, {"log.csv": KERAS + appended})) == expected


def state(*scores):
    history = [
        {"step": 10 * n, "eval_loss": s, "eval_f1": {"a": 0.5}} for n, s in enumerate(scores, 1)
    ]
    return json.dumps({"log_history": history})


def test_the_latest_trainer_state_is_read(tmp_path):
    files = {
        "checkpoint-9/trainer_state.json": state(3),
        "checkpoint-20/trainer_state.json": state(3, 2).encode("utf-16"),
        "trainer_state.json": state(3),
    }
    assert only(write(tmp_path, files), metric="eval_loss") == {10: 3, 20: 2}
    assert only(tmp_path, metric="eval_f1/a") == {10: 0.5, 20: 0.5}


def test_a_run_that_ends_in_nan_has_diverged(tmp_path):
    write(tmp_path, {"trainer_state.json": state(3, float("nan"))})
    (run,) = read(tmp_path, metric="eval_loss").runs
    assert (run.state, points(run)) == ("diverged", {10: 3})


def test_parallel_monitors_are_merged_by_time(tmp_path):
    other = '#{"t_start": 1002.5, "env_id": "Maze-v0"}\nr,l,t\n5,7,1\n'
    write(tmp_path, {"0.monitor.csv": MONITOR, "1.monitor.csv": other})
    assert only(tmp_path, metric="r") == {10: 2.5, 17: 5, 37: 1.5}
    assert only(tmp_path, metric="rollout/ep_rew_mean") == {10: 2.5, 17: 3.75, 37: 3}


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_the_files_of_one_sb3_run_are_one_run_and_its_seed_is_read_safely(tmp_path):
    arguments = (
        "!!python/object/apply:collections.OrderedDict\n- - - seed\n    - 7\n"
        f"  - - trap\n    - !!python/object/apply:os.mkdir ['{tmp_path}/sprung']\n"
    )
    write(tmp_path, {"0.monitor.csv": MONITOR, "Maze-v0/args.yml": arguments, "eval/x": ""})
    np.savez(tmp_path / "eval/evaluations.npz", timesteps=[5, 9], results=[[1, 2], [3, 5]])
    (run,) = read(tmp_path).runs
    assert (run.seed, points(run)) == (7, {5: 1.5, 9: 4})
    assert not (tmp_path / "sprung").exists()


def test_nothing_is_unpickled(tmp_path):
    trap = Trap(tmp_path / "sprung")
    np.savez(tmp_path / "evaluations.npz", timesteps=[5], results=np.array([[trap]]))
    write(tmp_path, {"b/evaluations.npz": pickle.dumps(trap)})
    for name in "evaluations.npz", "b":
        with pytest.raises(InputError, match="never loaded"):
            read(tmp_path / name)
    assert not trap.path.exists()


def test_mlflow(tmp_path):
    def run(number, name, lines, stage="active"):
        files = {"tags/mlflow.runName": name, "params/seed": "3", "metrics/val/loss": lines}
        files["meta.yaml"] = f"lifecycle_stage: {stage}\n"
        return {f"mlruns/1/{number:032x}/{path}": text for path, text in files.items()}

    write(tmp_path, run(1, "a", "1000 2.5 10\r\n2000 1.5 20 iris 1f2e\r\n"))
    write(tmp_path, run(2, "stepless", "1000 2.5\n2000 1.5 0\n"))
    write(tmp_path, run(3, "gone", "1000 9 1\n", "deleted"))
    write(tmp_path / ".trash", run(4, "binned", "1000 9 1\n"))
    assert by_arm(tmp_path) == {"a": {10: 2.5, 20: 1.5}, "stepless": {1: 2.5, 2: 1.5}}
    assert [run.seed for run in read(tmp_path).runs] == [3, 3]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("trainer_state.json", state(1, 2)[:-9], "not a Trainer's state"),
        ("a.json", "[[1700000000, 1, 2], [1700000001, 1]]", "not a list of"),
        ("evaluations.npz", b"PK\x03\x04", "is damaged"),
        ("mlflow.db", b"SQLite format 3\0", "MLflow's database"),
        (f"{1:032x}/metrics/loss", "1000 oops 1\n", "line 1: .* is not a time"),
        ("progress.csv", PROGRESS + "oops,300,\n", "line 5: eval/mean_reward 'oops'"),
        ("notes.txt", "hello", "holds no runs"),
    ],
)
def test_what_cannot_be_read_says_why(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, {name: content}))


def test_evaluations_with_a_third_axis(tmp_path):
    np.savez(tmp_path / "evaluations.npz", timesteps=[5, 9], results=[[[1], [2]], [[3], [5]]])
    assert only(tmp_path) == {5: 1.5, 9: 4}


def test_mlflows_database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as database:
        database.executescript("""
            CREATE TABLE experiments (experiment_id, name, lifecycle_stage);
            CREATE TABLE runs (run_uuid, name, experiment_id, lifecycle_stage, start_time);
            CREATE TABLE params (key, value, run_uuid);
            CREATE TABLE metrics (key, value, timestamp, run_uuid, step, is_nan);
            INSERT INTO experiments VALUES (1, 'kept', 'active'), (2, 'binned', 'deleted');
            INSERT INTO runs VALUES ('1', 'a', 1, 'active', 1), ('2', 'b', 1, 'deleted', 2),
                ('3', 'c', 2, 'active', 3);
            INSERT INTO params VALUES ('seed', '7', '1');
            INSERT INTO metrics VALUES ('loss', 1.5, 2, '1', 20, 0), ('loss', 2.5, 1, '1', 10, 0),
                ('loss', 0, 3, '1', 30, 1), ('loss', 9, 1, '2', 1, 0), ('loss', 9, 1, '3', 1, 0);
        """)
    for source in tmp_path, tmp_path / "mlflow.db":
        (run,) = read(source).runs
        assert (run.syllabus, run.seed, run.state) == ("a", 7, "diverged")
        assert points(run) == {10: 2.5, 20: 1.5}
