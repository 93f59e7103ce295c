"""Sweeps made elsewhere. `ours` wins at four rates of five, and loses when both are tuned."""

import json

import numpy as np
import pandas as pd
import pytest

import syllabi as sy
from report.synthetic import row
from syllabi.report.analysis import gather
from syllabi.report.render import gallery

RATES = [0.0001, 0.001, 0.01, 0.1, 1]
LOSSES = {"baseline": [9, 5, 1, 5, 9], "ours": [3, 2, 1.5, 2, 3]}


def sweep(losses=LOSSES, steps=(10, 20), seeds=4):
    rng = np.random.default_rng(0)
    rows = [
        (arm, rate, seed, step, loss * rng.normal(1, 0.02) * 20 / step)
        for arm in losses
        for rate, loss in zip(RATES, losses[arm], strict=True)
        for seed in range(seeds)
        for step in steps
    ]
    return pd.DataFrame(rows, columns=["method", "lr", "seed", "step", "val_loss"])


def check(analysis, label="ours"):
    found = row(analysis, label)
    assert (found.result, found.runs, found.final) == ("worse", 4, pytest.approx(1.5, rel=0.05))
    assert not analysis.overall and "sweep" in analysis.verdict[0]
    assert "--by" not in str(analysis)


@pytest.mark.parametrize("by", [None, "lr"])
@pytest.mark.parametrize(
    "table",
    [
        sweep(),
        sweep(steps=[20]).drop(columns="step"),
        sweep(steps=[20]).drop(columns=["step", "seed"]),
        sweep().assign(seed=lambda frame: frame.index // 2),
        sweep().rename(columns={"method": "sampler"}),
        sweep().assign(warmup=lambda frame: frame.method.map({"ours": 100})),
    ],
    ids=["curves", "finals", "no seeds", "own seeds", "other arms", "one arm's option"],
)
def test_a_table_is_compared_best_with_best(table, by):
    check(sy.analyse(table, metric="val_loss", by=by))


@pytest.mark.parametrize(
    "heading", ["rate", "Learning Rate", "optim.lr", "weight_decay", "tuned_k"]
)
def test_other_names_in_a_file_with_decimal_commas(tmp_path, heading):
    table = sweep().rename(columns={"lr": heading})
    table.to_csv(tmp_path / "sweep.csv", sep=";", decimal=",", index=False)
    check(sy.analyse(tmp_path / "sweep.csv", metric="val_loss"))


@pytest.mark.parametrize(
    ("name", "configured", "label"),
    [
        ("version_{n}", True, "method=ours"),
        ("{method}_{lr}_seed{seed}", True, "ours"),
        ("{method}/lr={lr:.0e}/seed{seed}", False, "ours"),
        ("{method}-lr{lr}-s{seed}", False, "ours"),
    ],
)
def test_run_folders(tmp_path, name, configured, label):
    for n, ((method, lr, seed), own) in enumerate(sweep().groupby(["method", "lr", "seed"])):
        config = {"method": method, "lr": lr, "seed": int(seed)}
        (folder := tmp_path / name.format(n=n, **config)).mkdir(parents=True)
        own[["step", "val_loss"]].to_csv(folder / "metrics.csv", index=False)
        if configured:
            (folder / "config.json").write_text(json.dumps(config))
    check(sy.analyse(tmp_path), label)


def test_the_interval_is_wider_for_having_chosen():
    table = sweep()
    swept, plain = (row(sy.analyse(x), "ours") for x in (table, table[table.lr == 0.01]))
    assert swept.difference == plain.difference and swept.difference_low < plain.difference_low


def test_no_win_over_an_arm_at_an_edge_or_with_one_rate():
    losses = {"baseline": [9, 8, 7, 6, 5], "ours": LOSSES["ours"]}
    analysis = sy.analyse(table := sweep(losses))
    assert row(analysis, "ours").result == "undecided" and "not tuned" in analysis.verdict[0]
    assert "Widen the grid of lr above 1" in str(analysis)
    alone = sy.analyse(table[(table.method == "ours") | (table.lr == 0.01)])
    assert row(alone, "ours").result == "undecided" and "not tuned alike" in str(alone)


def test_a_value_that_only_one_arm_has():
    table = sweep().query("method == 'ours' or lr == 0.01")
    check(sy.analyse(table.assign(lr=table.lr.where(table.method == "ours"))))


def test_a_rate_that_diverges_loses_and_a_line_chooses_the_soonest():
    table = sweep()
    table.loc[(table.lr == 1) & (table.step == 20), "val_loss"] = np.inf
    check(sy.analyse(table))
    table.loc[(table.lr == 0.1) & (table.step == 10), "val_loss"] = 0.1
    assert {x.chosen["lr"] for x in gather(table, solved_below=0.5).searches} == {0.1}


def test_each_group_has_its_own_best():
    other = sweep({arm: [x[0], x[2], x[1], *x[3:]] for arm, x in LOSSES.items()})
    evidence = gather(pd.concat([sweep().assign(env="a"), other.assign(env="b")]))
    assert {(x.group, x.chosen["lr"]) for x in evidence.searches} == {("a", 0.01), ("b", 0.001)}
    assert evidence.analysis.overall[0].result == "worse" and gallery.draw(evidence)["tuning"]


def test_rates_that_are_the_arms_or_go_with_a_group_are_no_sweep():
    table = sweep()
    rates = sy.analyse(table[table.method == "ours"].drop(columns="method"))
    assert len(rates.summary) == 5
    some = table[table.lr.isin([0.001, 0.1])]
    assert sy.analyse(some.assign(env=some.lr.map({0.001: "a", 0.1: "b"}))).overall[0].result == (
        "better"
    )
