"""JSON lines, and free text through a pattern."""

import pytest

from readers.logs import by_arm, lines, only, read, write
from syllabi import InputError
from syllabi.cli import main

LOGS = {
    "plain.jsonl": '{"step": 10, "val_loss": 2.5}\n\n{"step": 20, "val_loss": 1.5}',
    "prefixed.log": (
        'Arguments: {"lr": 0.1}\nStarting {now}\n'
        '2026-01-01 12:00:00 | INFO | {"epoch": 1, "val_loss": "2.5", "valid_num_updates": "10"}\n'
        '2026-01-01 12:00:09 | INFO | {"epoch": 2, "val_loss": "1.5", "valid_num_updates": "20"}\n'
    ),
    "listed.json": '[\n{"step": 10,\n"val_loss": 2.5},\n{"step": 20,\n"val_loss": 1.5}]',
    "settings_first.jsonl": lines(
        [
            {"seed": 3, "val_loss": "mean"},
            *({"step": n, "val_loss": 3.5 - n / 10} for n in (10, 20)),
        ]
    ),
    "printed.out": "{'step': 10, 'val_loss': 2.5, 'norm': nan}\n{'step': 20, 'val_loss': 1.5}\n",
    "sparse.json": lines(
        [{"current_steps": 10, "loss": 3}, {"val_loss": 2.5}, {"current_steps": 20}]
    )
    + lines([{"val_loss": 1.5, "sizes": [1, 2]}, {"current_steps": 30, "val_loss": None}]),
    "each_epoch_counts_anew.log.json": lines(
        {"mode": mode, "epoch": epoch, "iter": n, key: loss}
        for epoch, loss in [(10, 2.5), (20, 1.5)]
        for mode, n, key in [("train", 50, "loss"), ("train", 100, "loss"), ("val", 7, "val_loss")]
    ),
}


@pytest.mark.parametrize("name", LOGS)
def test_json_lines(tmp_path, name):
    write(tmp_path, {name: LOGS[name]})
    assert only(tmp_path) == only(tmp_path / name) == {10: 2.5, 20: 1.5}


def test_a_written_nan_is_divergence(tmp_path):
    write(tmp_path, {"a.jsonl": LOGS["plain.jsonl"].replace("1.5", "NaN")})
    assert read(tmp_path).runs[0].state == "diverged"


def test_json_lines_of_several_runs(tmp_path):
    rows = ({"method": m, "seed": 0, "step": n, "eval": {"acc": n}} for m in "ab" for n in (1, 2))
    write(tmp_path, {"all.jsonl": lines(rows)})
    assert by_arm(tmp_path, metric="eval/acc") == {"a": {1: 1, 2: 2}, "b": {1: 1, 2: 2}}


def test_a_folder_of_ray_tune(tmp_path):
    for n in range(4):
        rows = [
            {
                "score": k,
                "training_iteration": k,
                "time_total_s": 9 * k,
                "pid": n,
                "config": {"x": n},
            }
            for k in (1, 2)
        ]
        table = "score,timesteps_total,training_iteration,info\n1,,1,\"{'a': 1}\"\n2,,2,{}\n"
        settings = lines([{"seed": n % 2, "sorted": n > 1}])
        files = {"result.json": lines(rows), "progress.csv": table, "params.json": settings}
        write(tmp_path / f"train_a1b2c_0000{n}_{n}_2026-01-01_12-00-0{n}", files)
    write(tmp_path, {"experiment_state-2026.json": '{"runner_data": {"step": 3}}'})
    curves = read(tmp_path, metric="score")
    assert [(run.syllabus, run.seed, run.last("seconds")) for run in curves.runs] == [
        (f"sorted={arm}", seed, 18) for arm in (False, True) for seed in (0, 1)
    ]


TEXT = (
    "\x1b[1mrun\b\b\b\n| step 1,000 | loss 9\n| valid ppl 80.5\n| step 2,000\n| valid ppl 40.25\n"
)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ([r"step (?P<step>\S+)", r"ppl (?P<ppl>\S+)"], {1000: 80.5, 2000: 40.25}),
        (r"step (?<step>\S+)|ppl (?<ppl>\S+)", {1000: 80.5, 2000: 40.25}),
        (r"ppl (?P<ppl>\S+)", {1: 80.5, 2: 40.25}),
    ],
)
def test_patterns(tmp_path, pattern, expected):
    for padding in "", " ":  # a length that is even could also be UTF-16's
        assert only(write(tmp_path, {"train.log": padding + TEXT}), pattern=pattern) == expected


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (None, r"train.log has no table or JSON lines.*--pattern"),
        (r"ppl (\S+)", "must name its groups"),
        (r"ppl (?P<ppl>", "no regular expression"),
        (r"bleu (?P<bleu>\S+)", "train.log has no line that --pattern matches"),
        (r"valid (?P<target>\S+)", "line 3: target 'ppl' is not a number"),
    ],
)
def test_what_gives_no_curve_says_why(tmp_path, pattern, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, {"train.log": TEXT}), pattern=pattern)


def test_a_folder_without_runs_names_its_files(tmp_path):
    write(tmp_path, {"a.pt": b"\0", "b.pt": b"\0", "data.csv": "x,y\n1,2\n", "empty.log": ""})
    with pytest.raises(InputError) as caught:
        read(tmp_path)
    for reason in (
        "b.pt: each is not named like a log",
        "data.csv has no table",
        "empty.log is empty",
    ):
        assert reason in str(caught.value)


def test_what_lies_beside_a_log_is_not_taken_for_one(tmp_path):
    beside = {
        "slurm-7.out": "{'val_loss': 9, 'epoch': 1}\n{'val_loss': 8, 'epoch': 2}\n",
        "log.txt": "| time/ | |\n| total_timesteps | 2048 |\n| fps | 9 |\n-----\n",
        "wandb-summary.json": '{"_step": 9, "val_loss": 1}',
        "data.jsonl": lines({"name": "same", "length": n} for n in range(3)),
    }
    assert only(write(tmp_path, {"a.jsonl": LOGS["plain.jsonl"], **beside})) == {10: 2.5, 20: 1.5}


def test_the_command_takes_a_pattern(tmp_path, capsys):
    write(tmp_path, {"train.log": TEXT})
    assert main(["report", str(tmp_path), "--pattern", r"bleu (?P<bleu>\S+)"]) == 2
    assert "no line that --pattern" in " ".join(capsys.readouterr().err.split())
