"""Arms, seeds, groups, the metric and its direction: taken where plain, and asked for where not."""

import io
import json
import os

import numpy as np
import pandas as pd
import pytest

import syllabi as sy
from readers.logs import only, points, read, write
from syllabi.cli import main
from syllabi.curves.readers.reading import read_one_run

CURVE = "step,val_loss\n1,2\n2,1\n"


def runs_in(root, names, **configs):
    for number, name in enumerate(names):
        write(root, {f"{name}/log.csv": CURVE})
        config = {key: values[number] for key, values in configs.items()}
        write(root, {f"{name}/config.json": json.dumps(config)})
    return root


def arms(*sources, **options):
    found = {}
    for run in read(*sources, **options).runs:
        found.setdefault(run.syllabus, []).append(run.seed if isinstance(run.seed, int) else None)
    return found


SEEDED, UNSEEDED = {"a": [0, 1], "b": [0, 1]}, {"a": [None] * 2, "b": [None] * 2}


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("{arm}/seed_{n}", SEEDED),
        ("seed={n}/{arm}", SEEDED),
        ("{arm}-s{n}", SEEDED),
        ("{arm}_seed{n}_lr_3", SEEDED),
        ("{arm}_seed{n}_2026-01-0{n}_12-30-00", SEEDED),
        ("{arm}__{n}__170000000{n}", SEEDED),
        ("{arm}/version_{n}", UNSEEDED),
        ("{arm}_{n}", UNSEEDED),
        ("{arm}/run{n}", UNSEEDED),
    ],
)
def test_names(tmp_path, layout, expected):
    names = [layout.format(arm=arm, n=n) for arm in "ab" for n in (0, 1)]
    assert arms(runs_in(tmp_path, names)) == expected


@pytest.mark.parametrize(
    "names",
    [
        ["deep_4", "deep_16", "wide_128", "wide_256"],
        ["lr_0.1", "lr_0.2", "wd_0.1", "wd_0.2"],
        ["a1729642919.4", "a1729642920.5", "b1729642921.5"],
        ["version_0", "version_1"],
    ],
)
def test_numbers_that_are_not_seeds_pool_nothing(tmp_path, names):
    curves = read(runs_in(tmp_path, names))
    assert curves.labels == names
    assert "each is an arm of its own" in curves.notes[0]


@pytest.mark.parametrize("names", [[f"version_{n}" for n in range(4)], ["ox", "elk", "emu", "yak"]])
def test_configs(tmp_path, names):
    runs_in(tmp_path, names, seed=[0, 1, 0, 1], order=list("aabb"), output_dir=names)
    assert arms(tmp_path) == {"order=a": [0, 1], "order=b": [0, 1]}
    assert "arm from its config, seed from its config" in read(tmp_path).runs[0].origin


def test_one_name_with_two_configs_is_two_arms(tmp_path):
    runs_in(tmp_path, ["a/seed0", "a/seed1", "b/seed0"], depth=[1, 2, 1])
    assert arms(tmp_path) == {"a, depth=1": [0], "a, depth=2": [1], "b": [0]}


def test_of_two_launches_with_one_seed_the_longer_counts(tmp_path):
    runs_in(tmp_path, ["seed0/version_0", "seed1/version_0"])
    write(tmp_path, {"seed0/version_1/log.csv": CURVE[:-4]})
    assert [points(run) for run in read(tmp_path).runs] == [{1: 2, 2: 1}] * 2
    assert "version_1" in read(tmp_path).notes[-1]


def test_labels(tmp_path):
    runs_in(tmp_path, ["x=seed0", "x=seed1", "y"])
    assert arms(f"old={tmp_path}/x*", f"new={tmp_path}/y") == {"old": [0, 1], "new": [None]}
    assert only(f"{tmp_path}/x=seed0") == {1: 2, 2: 1}
    with pytest.raises(sy.InputError, match="both old= and new="):
        read(f"old={tmp_path}/*", f"new={tmp_path}/y")
    with pytest.raises(sy.InputError, match="matches no file"):
        read(f"old={tmp_path}/z*")


def test_labels_pick_runs_out_of_one_file(tmp_path):
    write(tmp_path, {"export.csv": "Step,ox - loss,elk - loss,emu - loss,yak - loss\n1,1,2,3,4\n"})
    assert arms(tmp_path, "a=ox", "b=e*") == {"a": [None], "b": [None, None]}


@pytest.mark.parametrize(
    ("layout", "by"), [("{arm}_env_{env}_seed{n}", "env"), ("{env}/{arm}/seed{n}", "folder")]
)
def test_groups_from_names(tmp_path, layout, by):
    keys = [(env, arm, n) for env in ("keys", "maze") for arm in "ab" for n in (0, 1)]
    runs_in(tmp_path, [layout.format(env=env, arm=arm, n=n) for env, arm, n in keys])
    assert sorted((r.group, r.syllabus, r.seed) for r in read(tmp_path, by=by).runs) == keys
    with pytest.raises(sy.InputError, match=r"has no 'game'.*--by can be: .*folder"):
        read(tmp_path, by="game")


def test_environments_are_not_set_against_each_other(tmp_path):
    runs_in(tmp_path, ["a-keys", "a-maze", "b-keys", "b-maze"], env=["keys", "maze"] * 2)
    for sources in [tmp_path], [f"a={tmp_path}/a*", f"b={tmp_path}/b*"]:
        curves = read(*sources)
        assert (curves.labels, list(curves.by_group())) == (["a", "b"], ["keys", "maze"])


def test_labelled_arms_are_kept_apart_by_their_folders(tmp_path):
    runs_in(tmp_path, [f"{e}/{arm}_{n}" for e in ("keys", "maze") for arm in "ab" for n in (1, 2)])
    assert list(read(f"a={tmp_path}/*/a*", f"b={tmp_path}/*/b*").by_group()) == ["keys", "maze"]


def epochs(count):
    return "epoch,eval_top1\n" + "".join(f"{n},{n / 9}\n" for n in range(count))


@pytest.mark.parametrize("told_by", ["config", "name"])
def test_runs_planned_for_other_lengths_are_finished_and_kept_apart(tmp_path, told_by):
    for number, (arm, plan) in enumerate([("a", 150), ("a", 300), ("b", 150), ("b", 300)]):
        folder = f"{arm}_{plan}" if told_by == "name" else f"{arm}/{'wxyz'[number]}"
        write(tmp_path, {f"{folder}/summary.csv": epochs(plan + 10)})
        write(tmp_path, {f"{folder}/args.yaml": f"epochs: {plan}"} if told_by == "config" else {})
    curves = read(f"a={tmp_path}/a*", f"b={tmp_path}/b*")
    assert {(run.group, run.state) for run in curves.runs} == {
        ("150", "finished"),
        ("300", "finished"),
    }


def test_arms_with_plans_of_their_own_are_compared(tmp_path):
    for arm, plan in ("full", 20), ("pruned", 10):
        for seed in 0, 1:
            files = {"summary.csv": epochs(plan), "args.yaml": f"epochs: {plan}"}
            write(tmp_path / f"{arm}_seed{seed}", files)
    curves = read(tmp_path)
    assert (curves.labels, curves.grouped_by) == (["full", "pruned"], None)
    assert {run.state for run in curves.runs} == {"finished"}


@pytest.mark.parametrize("name", ["train{n}", "exp_{letter}"])
def test_a_runs_own_name_in_its_config_is_no_setting(tmp_path, name):
    for n, letter in enumerate("abcdefghij"):
        own = name.format(n=n + 1 if n else "", letter=letter)
        arguments = f"name: {own}\nseed: {n % 5}\nmosaic: {n // 5}\nsave_dir: runs/{own}\n"
        write(tmp_path / own, {"results.csv": epochs(3), "args.yaml": arguments})
    assert arms(tmp_path) == {"mosaic=0": [0, 1, 2, 3, 4], "mosaic=1": [0, 1, 2, 3, 4]}


def test_epochs_are_not_set_against_steps(tmp_path):
    write(tmp_path, {"a.csv": epochs(3), "b.csv": "step,epoch,eval_top1\n50,1,3\n100,2,4\n"})
    with pytest.raises(sy.InputError, match=r"counts epochs.*counts steps.*--column step="):
        read(tmp_path)
    assert points(read(tmp_path, columns={"step": "epoch"}).runs[1]) == {1: 3, 2: 4}


def table(seed=lambda world, n: n + 10 * (world == "maze")):
    rows = [
        f"{world},{arm},{seed(world, n)},{step},{score},{n}"
        for world in ("keys", "maze")
        for arm in "ab"
        for n in range(3)
        for step, score in [(1, 2), (2, 1 + n + len(arm) / 10 + (world == "maze"))]
    ]
    return "\n".join(["world,syllabus,seed,step,target,fold", *rows])


def test_a_table_of_two_environments_points_to_its_column(tmp_path):
    write(tmp_path, {"apart.csv": table(), "same.csv": table(lambda _, n: n)})
    assert read(tmp_path / "apart.csv").grouped_by == "world"
    with pytest.raises(sy.InputError, match=r"second value .* differ in world. Give --by world"):
        read(tmp_path / "same.csv")
    curves = read(tmp_path / "same.csv", by="World")
    assert (len(curves.runs), {run.group for run in curves.runs}) == (12, {"keys", "maze"})


def test_a_column_that_only_renames_the_seed_is_not_pointed_to(tmp_path):
    write(tmp_path, {"keys.csv": table().split("\nmaze")[0]})
    assert read(tmp_path).notes == []


def test_the_metric(tmp_path):
    write(tmp_path, {"a.csv": "step,lr,loss,val_loss\n1,9,3,2\n"})
    assert only(tmp_path) == {1: 2}
    assert only(tmp_path, metric="LOSS") == only(tmp_path, columns={"target": "loss"}) == {1: 3}
    with pytest.raises(sy.InputError, match=r"Unknown metric 'val_los'. Did you mean 'val_loss'"):
        read(tmp_path, metric="val_los")
    write(tmp_path, {"b.csv": "step,val_acc,val_loss\n1,3,2\n"})
    with pytest.raises(sy.InputError, match=r"'val_loss', 'val_acc', 'loss'.*--metric"):
        read(tmp_path)
    with pytest.raises(sy.InputError, match="measure different things"):
        read(tmp_path, metric="val_*")


def test_several_metrics_are_tasks(tmp_path):
    write(tmp_path, {"log.csv": "step,web,code\n1,2,4\n2,1,\n3,1,2\n"})
    run = read_one_run(tmp_path, ["web", "code"], "mix", 3)
    assert (run.syllabus, run.seed, points(run, "multi")) == ("mix", 3, {1: 3, 3: 1.5})
    assert run.tasks["code"].tolist() == [4, 2]


@pytest.mark.parametrize(
    ("metric", "better"),
    [("val_loss", "Lower"), ("eval/mean_reward", "Higher"), ("reward_loss", "Lower"), ("q", None)],
)
def test_the_direction_comes_from_the_name_not_the_trend(tmp_path, metric, better):
    write(tmp_path, dict.fromkeys(["a.csv", "b.csv"], f"step,{metric}\n1,1\n2,2\n"))
    if better:
        assert f"{better} scores are taken to be better" in str(sy.analyse(tmp_path))
    else:
        with pytest.raises(sy.InputError, match="--better lower or --better higher"):
            sy.analyse(tmp_path)


def test_a_dataframe_is_read_as_its_csv_is(tmp_path):
    write(tmp_path, {"log.csv": table()})
    frame = pd.read_csv(io.StringIO(table()))
    for source in frame, frame.set_index(["syllabus", "seed"]), frame.convert_dtypes():
        assert sy.analyse(source, by="world").summary == sy.analyse(tmp_path, by="world").summary
    with pytest.raises(sy.InputError, match=r"DataFrame, row 3: step is missing"):
        read(frame.assign(step=frame.step.where(frame.index != 3)))


def test_nan_in_a_dataframe_is_divergence_only_on_a_row_that_says_nothing_else():
    frame = pd.DataFrame({"step": [1, 2, 3], "val_loss": [1.5, 0.5, np.nan]})
    assert read(frame).runs[0].state == "diverged"
    assert read(frame.assign(loss=[0.3, 0.2, 0.1])).runs[0].state == "unknown"


def test_the_command_draws_a_single_run_and_reads_no_report_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"runs/only/log.csv": CURVE}))
    assert (
        main(["report", ".", "--metric", "val_loss", "--solved-below=1.5", "--solved-for=1"]) == 0
    )
    assert list((tmp_path / "syllabi-report/figures").glob("curves*.svg"))
    assert [row.result for row in sy.analyse(".").summary] == [None]


def test_a_dataframe_for_each_run():
    frames = [pd.DataFrame({"step": [1], "loss": [float(n)]}) for n in range(4)]
    summary = sy.analyse({"a": frames[:2], "b": frames[2:]}).summary
    assert [(row.syllabus, row.runs, row.final) for row in summary] == [
        ("a", 2, 0.5),
        ("b", 2, 2.5),
    ]


def test_a_config_beside_several_runs_is_not_theirs(tmp_path):
    write(tmp_path, {"a.csv": CURVE, "b.csv": CURVE, "config.json": '{"seed": 42}'})
    assert arms(f"both={tmp_path}") == {"both": [None, None]}


@pytest.mark.skipif(not os.path.exists("/dev/fd"), reason="needs paths for pipes")
def test_a_pipe():
    source, sink = os.pipe()
    with open(source), open(sink, "w") as file:
        file.write(CURVE)
        file.close()
        assert only(f"/dev/fd/{source}") == {1: 2, 2: 1}


@pytest.mark.slow
def test_curves_are_copied_out_but_never_over_a_file_of_the_users(tmp_path):
    write(tmp_path, {"logs/a.csv": CURVE, "taken/curves.csv": "mine"})
    for out in "fresh", "taken", "logs":
        sy.write_report(tmp_path / "logs", tmp_path / out)
    assert only(tmp_path / "fresh") == {1: 2, 2: 1}
    assert (tmp_path / "taken/curves.csv").read_text() == "mine"
    assert not (tmp_path / "logs/curves.csv").exists()
    assert only(tmp_path / "logs") == {1: 2, 2: 1}


def test_the_first_sentence_points_to_a_column_that_was_pooled(tmp_path):
    rows = [
        f"{env},{arm},{seed},{step},{1 / (1 + step * (1 + seed / 9))}"
        for env, seeds in {64: range(3), 128: range(3, 6)}.items()
        for arm in ("uniform", "staged")
        for seed in seeds
        for step in range(4)
    ]
    (tmp_path / "both.csv").write_text("\n".join(["width,syllabus,seed,step,target", *rows]))
    assert "so give --by width" in sy.analyse(tmp_path / "both.csv", solved_below=0.3).verdict[0]


FINALS = "method,seed,accuracy\na,0,0.5\na,1,0.6\nb,0,0.7\nb,1,0.8\n"


def test_final_scores_are_curves_of_one_point(tmp_path):
    curves = read(write(tmp_path, {"finals.csv": FINALS}))
    assert curves.only_final_scores
    assert [points(run) for run in curves.runs] == [{1: 0.5}, {1: 0.6}, {1: 0.7}, {1: 0.8}]
    with pytest.raises(sy.InputError, match="seed tells runs apart, so it cannot be their step"):
        read(tmp_path / "finals.csv", columns={"step": "seed"})


def test_tokens_are_the_compute_of_a_log_that_counts_them(tmp_path):
    curves = read(write(tmp_path, {"a.csv": "step,tokens,loss\n1,50,2\n2,120,1\n"}))
    assert (curves.headline_axis, curves.compute_unit) == ("compute", "tokens")
    assert not curves.only_final_scores


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("model,accuracy\na,0.5\na,0.5\nb,0.7\nb,0.8\n", UNSEEDED),
        (FINALS.replace("method", "system"), SEEDED),
        (FINALS.replace("seed", "fold"), SEEDED),
        (
            "Name,State,_step,accuracy\n"
            + "".join(f"{arm}-s{n},finished,{9 + n},0.5\n" for arm in "ab" for n in (0, 1)),
            SEEDED,
        ),
    ],
    ids=["no seeds", "an arm by another name", "folds", "W&B's table of runs"],
)
def test_layouts_of_final_scores(tmp_path, content, expected):
    write(tmp_path, {"finals.csv": content})
    assert arms(tmp_path / "finals.csv") == expected
    assert {run.state for run in read(tmp_path / "finals.csv").runs} == {"finished"}


def test_final_scores_on_several_data_sets_are_kept_apart(tmp_path):
    rows = [f"{data},{row}" for data in ("iris", "wine") for row in FINALS.splitlines()[1:]]
    curves = read(write(tmp_path, {"a.csv": "\n".join(["dataset,model,seed,accuracy", *rows])}))
    assert (curves.labels, list(curves.by_group())) == (["a", "b"], ["iris", "wine"])


@pytest.mark.parametrize("row", ["Total,2,2.6", "b,2,"])
def test_a_row_of_final_scores_that_is_no_run_is_named(tmp_path, row):
    write(tmp_path, {"finals.csv": f"{FINALS}{row}\n"})
    assert arms(tmp_path) == SEEDED
    assert "line 6" in str(read(tmp_path).notes)


def test_a_misspelt_arm_among_final_scores_is_refused(tmp_path):
    content = FINALS.replace("a,", "plain,") + "b,2,0.9\nplian,2,0.4\n"
    with pytest.raises(sy.InputError, match=r"line 7: method 'plian' looks like a misspelling"):
        read(write(tmp_path, {"finals.csv": content}))


def test_a_table_that_sums_up_the_logs_beside_it_is_left_out(tmp_path):
    curves = read(write(tmp_path, {"a.csv": CURVE, "finals.csv": FINALS}))
    assert curves.labels == ["a"]
    assert "Left out, as without steps: finals.csv." in curves.notes
