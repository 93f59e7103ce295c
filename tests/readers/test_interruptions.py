"""Runs that were resumed or launched again, and files that are stale, cut short or damaged."""

import json
import os
import subprocess
import sys

import pytest
from torch.utils.tensorboard import SummaryWriter

import syllabi as sy
from readers.logs import by_arm, lines, only, points, read, write


def events(folder, scores, suffix="", start=1_700_000_000, **options):
    with SummaryWriter(folder, filename_suffix=suffix, **options) as writer:
        for step, score in scores.items():
            writer.add_scalar("val_loss", score, step, walltime=start + step)


def table(folder, scores, **_):
    rows = "".join(f"{step},{score}\n" for step, score in scores.items())
    write(folder, {"log.csv": "step,val_loss\n" + rows})


def json_lines(folder, scores, **_):
    write(folder, {"log.txt": lines({"step": n, "val_loss": v} for n, v in scores.items())})


BEFORE, AFTER = {10: 8, 20: 7, 30: 6}, {30: 5, 40: 4, 50: 3}


@pytest.mark.parametrize("log", [events, table, json_lines])
@pytest.mark.parametrize(
    "folders",
    [
        ("ppo/version_0", "ppo/version_1"),
        ("ppo_seed1", "ppo_seed1_resumed"),
        ("ppo_seed1", "ppo_seed1/resume"),
        ("PPO_1", "PPO_2"),
        ("ppo/Jan01_12-00-00_host", "ppo/Jan02_09-00-00_other"),
    ],
)
def test_a_run_resumed_in_another_folder_is_one_run(tmp_path, log, folders):
    log(tmp_path / folders[0], BEFORE)
    log(tmp_path / folders[1], AFTER, start=1_700_000_500)
    assert only(tmp_path) == BEFORE | AFTER


def test_each_resumed_run_finds_its_own_beginning_and_leaves_out_the_pause(tmp_path):
    for number, level in enumerate([0, 10, 20]):
        events(tmp_path / f"version_{number}", {n: v + level for n, v in BEFORE.items()})
        later = {n: v + level for n, v in AFTER.items()}
        events(tmp_path / f"version_{5 - number}", later, start=1_700_000_500)
    runs = read(tmp_path).runs
    assert [points(run)[50] - points(run)[10] for run in runs] == [-5] * 3
    assert runs[0].columns["seconds"].tolist() == [10, 20, 30, 40, 50]


@pytest.mark.parametrize(
    ("folder", "scores"), [("ppo_2", {20: 7, 40: 5, 60: 3}), ("finetuned", AFTER)]
)
def test_what_is_not_a_sequel_stays_apart(tmp_path, folder, scores):
    table(tmp_path / "ppo_1", BEFORE)
    table(tmp_path / folder, scores)
    assert len(read(tmp_path).runs) == 2


def test_purge_step_drops_what_came_after_it(tmp_path):
    events(tmp_path, BEFORE | {40: 9, 50: 9}, "a")
    events(tmp_path, {30: 5}, "b", start=1_700_000_500, purge_step=25)
    assert only(tmp_path) == {10: 8, 20: 7, 30: 5}


@pytest.mark.parametrize("header", ["epoch,mAP", "step,mAP", "seed,epoch,mAP"])
def test_a_relaunch_into_one_file_is_the_later_attempt(tmp_path, header):
    seed = "1," * header.startswith("seed")
    rows = [f"{seed}{n % 3 + 1},{n}" for n in range(6)]
    assert only(write(tmp_path, {"results.csv": "\n".join([header, *rows])})) == {1: 3, 2: 4, 3: 5}


def test_runs_that_a_column_tells_apart_are_no_relaunch(tmp_path):
    rows = "".join(f"{n // 3 == 1},{n % 3 + 1},{n}\n" for n in range(6))
    with pytest.raises(sy.InputError, match=r"differ in sorted. Give --column syllabus=sorted"):
        read(write(tmp_path, {"results.csv": "sorted,epoch,mAP\n" + rows}))


def stacked(header, keys, steps=(1, 2, 3)):
    rows = [f"{key},{step}" for key in keys for step in steps]
    return header + "".join(f"\n{row},{n}" for n, row in enumerate(rows)) + "\n"


@pytest.mark.parametrize(
    "content",
    [
        stacked("seed,step,loss", [0, 1, 2, 0, 1, 2]),
        stacked("seed,step,loss", [0, 1, 2, 3, 4, 0]),
        stacked("method,seed,step,loss", ["a,0", "a,1", "b,0", "b,1"] * 2),
    ],
    ids=["no arms", "an arm with one seed", "no environments"],
)
def test_runs_that_lack_a_column_are_no_relaunches(tmp_path, content):
    with pytest.raises(sy.InputError, match=r"second value for .*seed '0'.*add a column"):
        read(write(tmp_path, {"a.csv": content}))


def test_one_of_a_tables_runs_may_be_relaunched_or_resumed(tmp_path):
    relaunched = stacked("method,seed,step,loss", ["a,0", "a,0", "b,0"])
    resumed = stacked("seed,step,loss", [0, 1]) + "1,2,7\n1,3,8\n"
    write(tmp_path, {"a.csv": relaunched, "b.csv": resumed})
    assert by_arm(tmp_path / "a.csv")["a"] == {1: 3, 2: 4, 3: 5}
    assert points(read(tmp_path / "b.csv").runs[1]) == {1: 3, 2: 7, 3: 8}


def state(level, steps, plan):
    history = [{"step": n, "eval_loss": level} for n in range(250, steps + 1, 250)]
    return json.dumps({"log_history": history, "global_step": steps, "max_steps": plan})


@pytest.mark.parametrize("newer", ["trainer_state.json", "checkpoint-500/trainer_state.json"])
@pytest.mark.parametrize("age", [0, 3_600], ids=["copied together", "with their times"])
def test_a_stale_checkpoint_gives_way_to_a_newer_run(tmp_path, newer, age):
    stale = "checkpoint-1000/trainer_state.json"
    write(tmp_path, {newer: state(1, 500, 500), stale: state(9, 1_000, 1_000)})
    os.utime(tmp_path / stale, (0, (tmp_path / newer).stat().st_mtime - age))
    assert only(tmp_path) == {250: 1, 500: 1}
    assert "checkpoint-1000" in read(tmp_path).runs[0].origin


CUTS = {
    "after the point": ("0.5123", "0.4871", "0."),
    "before the point": ("0.5123", "0.4871", "0"),
    "within the digits": ("0.5123", "0.4871", "0.4"),
    "before the exponent": ("5.1e-05", "4.2e-05", "3.05"),
    "before the first exponent": ("0.0041", "0.0012", "3.05"),
    "within a long exponent": ("5.1e-09", "4.2e-10", "3.05e-1"),
    "within the zeros": ("0.000213", "0.000121", "0.000"),
    "within the exponent": ("0.00021", "0.00012", "3.05e-0"),
    "within the hundreds": ("512.5", "487.25", "4"),
}
LAYOUTS = {
    "log.csv": ("step,loss\n1,{}\n2,{}\n3,{}", {}),
    "runs.csv": ("method,seed,step,loss\na,0,1,{}\na,0,2,{}\na,0,3,{}", {}),
    "sparse.csv": ("step,lr,loss\n1,,{}\n2,,{}\n2,0.1,\n3,0.1,\n3,0.1,\n3,,{}", {}),
    "download.csv": ("Wall time,Step,Value\n1,1,{}\n2,2,{}\n3,3,{}", {}),
    "log.jsonl": ('{{"step":1,"loss":{}}}\n{{"step":2,"loss":{}}}\n{{"step":3,"loss":{}', {}),
    "log.txt": ("1: {}\n2: {}\n3: {}", {"pattern": r"(?P<step>\d+): (?P<loss>\S+)"}),
}


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("name", LAYOUTS)
def test_a_last_line_that_is_cut_short_is_left_out_and_named(tmp_path, name, cut):
    layout, options = LAYOUTS[name]
    curves = read(write(tmp_path, {name: layout.format(*CUTS[cut])}), **options)
    assert list(points(curves.runs[0])) == [1, 2]
    assert "cut short" in str(curves.notes)


def test_a_cut_number_with_a_decimal_comma(tmp_path):
    assert list(only(write(tmp_path, {"a.csv": "step;loss\n1;5,1E-05\n2;4,2E-05\n3;3,05"}))) == [
        1,
        2,
    ]


@pytest.mark.parametrize("last", ["1000 0.4", "1000 0.4871 3", "10"])
def test_mlflows_last_line_may_be_cut_too(tmp_path, last):
    write(tmp_path, {f"{1:032x}/metrics/loss": f"998 0.6 100\n999 0.5 200\n{last}"})
    assert only(tmp_path) == {100: 0.6, 200: 0.5}


@pytest.mark.parametrize("last", ["0.4502", "0.45", "0.01", "1.0", "3.05e-05", "nan"])
def test_a_whole_last_line_needs_no_newline(tmp_path, last):
    write(tmp_path, {"a.csv": f"step,loss\n1,0.5123\n2,0.4871\n3,{last}"})
    write(tmp_path, {"b.csv": f"step,loss\n1,0.5123\n2,0.4871\n3,{last}\n"})
    a, b = read(tmp_path).runs
    assert (points(a), a.state) == (points(b), b.state)


def test_a_runs_first_score_may_be_cut(tmp_path):
    write(tmp_path, {"a.csv": "step,loss\n1,0.5\n", "b.csv": "step,loss\n1,0."})
    assert by_arm(tmp_path) == {"a": {1: 0.5}, "b": {}}


def test_only_a_quote_that_is_never_closed_shows_a_cut(tmp_path):
    write(tmp_path, {"a.csv": 'step,loss,note\n1,3,\n2,2,"two\nlines"'})
    write(tmp_path, {"b.csv": '"step","loss"\n"1","3"\n"2","2'})
    assert points(read(tmp_path / "b.csv").runs[0]) == {1: 3}
    assert only(tmp_path / "a.csv") == {1: 3, 2: 2}


def test_a_cut_in_another_column_costs_no_score(tmp_path):
    write(tmp_path, {"a.csv": "step,loss,lr\n1,3,0.0512\n2,2,0.0256\n3,1,0.0"})
    assert by_arm(tmp_path) == {"a": {1: 3, 2: 2, 3: 1}}


def test_any_changed_byte_of_an_event_file_is_noticed(tmp_path):
    events(tmp_path / "a", BEFORE)
    events(tmp_path / "b", BEFORE)
    (path,) = (tmp_path / "b").iterdir()
    sound = path.read_bytes()
    for place, byte in enumerate(sound):
        path.write_bytes(sound[:place] + bytes([byte ^ 255]) + sound[place + 1 :])
        curves = read(tmp_path)
        assert f"{path} is damaged" in str(curves.notes)
        assert curves.runs[1].state == "unfinished"
    assert sy.analyse(tmp_path).provisional


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, and a limit on address space")
def test_a_small_file_is_read_within_a_limit_on_memory(tmp_path):
    table(tmp_path, BEFORE)
    script = f"""
import pathlib, resource
from syllabi.curves.readers.spreadsheet import read_text
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 200_000_000,) * 2)
assert read_text(pathlib.Path({str(tmp_path / "log.csv")!r})).startswith("step")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["results.csv", "metrics.csv", "history.csv"])
def test_a_run_that_has_written_only_its_header_is_unfinished(tmp_path, name):
    header = {"results": "epoch,loss", "metrics": "step,epoch,loss", "history": "_step,loss"}[
        name[:-4]
    ]
    rows = "".join(f"\n{f'{n},' * header.count(',')}{1 / n}" for n in (1, 2, 3))
    write(tmp_path, {f"a_seed0/{name}": header + rows, f"a_seed1/{name}": header + "\n"})
    write(tmp_path, {"all.csv": "method,step,loss\n"})
    assert [len(points(run)) for run in read(tmp_path).runs] == [3, 0]
    assert sy.analyse(tmp_path).provisional
