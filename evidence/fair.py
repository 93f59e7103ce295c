"""Keeps what a fair study found, and makes the manual's tables from that.

    python -m evidence.fair growth results/code ...    # then `make evidence`

Each study leaves two files in its topic's `results`: its budgets.csv, and a row for each run.
"""

import json
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import pandas

from evidence.markdown import table
from syllabi.runlog.log import LOG_NAME, read_events
from syllabi.runlog.records import RunName, read_study

HERE = Path(__file__).parent
CORPORA = ("code", "python-docs", "linux-docs", "bible", "german")
SMALL = ("fashion", "fashion-noisy", "fashion-tail", "letter", "shuttle", "wordnet", "stress")
CLASSIFIERS = (*SMALL, "cnn", "resnet", "minilm")
BY_CLASS = ("wordnet", "fashion-tail", "satellite")

_SIGNS = {"at least": "over ", "at most": "under "}


def keep(topic: str, folder: Path) -> None:
    def scores(name: RunName) -> dict[str, Any]:
        if (path := name.folder(folder) / "out/metrics.jsonl").exists():
            return json.loads(path.read_text())
        last = read_events(name.folder(folder) / LOG_NAME)[-2]  # the evaluation before its end
        return {"compute": last["compute"], "score": last["target"] or last["multi"] or 0}

    (results := HERE / topic / "results").mkdir(exist_ok=True)
    shutil.copy(folder / "budgets.csv", results / f"{folder.name}.csv")
    runs = [
        {"arm": name.label, "budget": name.budget, "seed": name.seed, "trial": name.trial}
        | dict(name.values)
        | scores(name)
        for name in read_study(folder).runs
    ]
    pandas.DataFrame(runs).round(5).to_csv(results / f"{folder.name}-runs.csv", index=False)


def runs_of(topic: str, study: str, arm: str, budget: float | None = None) -> pandas.DataFrame:
    """An arm's confirming runs."""
    runs = pandas.read_csv(HERE / topic / f"results/{study}-runs.csv")
    return runs[~runs.trial & (runs.arm == arm) & (budget is None or runs.budget == budget)]


def cells(topic: str, studies: Iterable[str], arms: Sequence[str] = ()) -> list[Any]:
    """The rows of budgets.csv for `arms`, or all but the baseline, in these studies."""
    found = []
    for study in studies:
        rows = pandas.read_csv(HERE / topic / f"results/{study}.csv").assign(study=study)
        is_base = rows.syllabus == rows.baseline
        base = rows[is_base].set_index("budget")[["final", "cost", "seconds"]].add_prefix("base_")
        own = rows[rows.syllabus.isin(arms) if arms else ~is_base].join(base, "budget")
        found += own.itertuples()
    return found


def speed(cell: Any, prefix: str = "") -> str:
    value, low, high = (getattr(cell, f"{prefix}speedup{x}") for x in ("", "_low", "_high"))
    if pandas.isna(value):
        return "not readable"
    ends = "" if pandas.isna(low) else f" ({low:.2f} to {high:.2f})"
    return f"{_SIGNS.get(getattr(cell, f'{prefix}bound'), '')}{value:.2f}{ends}"


def speed_ups(topic: str, studies: Iterable[str], unit: str, arms: Sequence[str] = ()) -> str:
    header = ["Study", "Arm", "Budget", "Baseline's score", "Its own", f"Speed-up in {unit}"]
    rows = []
    for x in cells(topic, studies, arms):
        scores = f"{x.base_final:.3f}", f"{x.final:.3f}"
        rows.append([x.study, x.syllabus, f"{x.budget:,}", *scores, speed(x), speed(x, "time_")])
    return table([*header, "In seconds"], rows, left=2)


def rivals() -> str:
    """At the budget that all the arms share. A bound counts as its value."""
    found = cells("growth", CORPORA)
    shared = {x.study: x.budget for x in found if x.syllabus == "composer"}
    rows = []
    for arm in dict.fromkeys(x.syllabus for x in found):
        own = [x for x in found if x.syllabus == arm and x.budget == shared[x.study]]
        mean = geometric_mean(x.time_speedup for x in own)
        rows.append([arm, *(speed(x, "time_").partition(" (")[0] for x in own), f"{mean:.2f}"])
    return table(["Arm", *CORPORA, "Mean"], rows)


def same_epochs(arm: str) -> str:
    """Against shuffling for as many epochs. The mean counts each workload once."""
    rows, ratios = [], []
    for x in cells("epochs", CLASSIFIERS, [arm]):
        both = (runs_of("epochs", x.study, each, x.budget) for each in ("shuffle", arm))
        ratios.append((x.base_cost / x.cost, x.base_seconds / x.seconds))
        scores = f"{100 * x.base_final:.2f}", f"{100 * (x.final - x.base_final):+.2f}"
        calibration = " and ".join(
            f"{100 * runs.test_calibration_error.mean():.1f}" for runs in both
        )
        rows.append(
            [
                x.study,
                str(x.budget),
                *scores,
                calibration,
                *(f"{ratio:.2f}" for ratio in ratios[-1]),
            ]
        )
    means = (f"**{geometric_mean(column):.2f}**" for column in zip(*ratios, strict=True))
    rows.append(["**Mean**", "", "", "", "", *means])
    header = ["Workload", "Epochs", "Shuffling's accuracy", "Change", "Calibration errors"]
    return table([*header, "Times fewer rows", "Times as fast"], rows)


def differences(topic: str, study: str) -> str:
    """In points of accuracy."""
    rows = []
    for x in cells(topic, [study]):
        lead, low, high = (100 * getattr(x, f"difference{end}") for end in ("", "_low", "_high"))
        rows.append(
            [str(x.budget), f"{x.base_final:.2%}", f"{lead:+.2f} ({low:+.2f} to {high:+.2f})"]
        )
    return table(["Epochs", "Shuffling's accuracy", "`AutoSelect`'s lead"], rows)


def languages() -> str:
    def losses(arm: str, budget: int) -> list[str]:
        runs = runs_of("mixing", "languages", arm, budget)
        return [f"{runs[f'test_{name}'].mean():.3f}" for name in ("loss", "worst", "by_size")]

    found = cells("mixing", ["languages"])
    rows = [["shuffle", *losses("shuffle", found[0].budget), "", ""]]
    rows += [
        [x.syllabus, *losses(x.syllabus, x.budget), speed(x), speed(x, "time_")] for x in found
    ]
    header = ["Mixture", "Mean loss", "Worst loss", "Loss by size", "Speed-up in tokens"]
    return table([*header, "In seconds"], rows)


def to_solve(world: str) -> str:
    rows = []
    for x in pandas.read_csv(HERE / f"rl/results/{world}.csv").itertuples():
        runs = runs_of("rl", world, x.syllabus)
        found = f"{(runs.score > 0.9).sum()}/{len(runs)}", f"{runs.compute.mean():,.0f}"
        verdict = ("", "baseline") if x.syllabus == x.baseline else (speed(x), x.result)
        rows.append([x.syllabus, f"{runs.rate.iloc[0]:g}", *found, *verdict])
    return table(["Method", "Rate", "Solved", "Mean steps", "Speed-up", "Result"], rows)


GROWTH: dict[str, Callable[[], str]] = {
    "corpora": partial(speed_ups, "growth", CORPORA, "tokens", ["grow"]),
    "rivals": rivals,
    "larger": partial(speed_ups, "growth", ["larger"], "tokens"),
    "six": partial(speed_ups, "growth", ["six"], "tokens"),
    "continued": partial(speed_ups, "growth", ["continued"], "tokens"),
    "distilgpt2": partial(speed_ups, "language_models", ["distilgpt2"], "tokens", ["grow"]),
    "images": partial(speed_ups, "epochs", ["cnn", "resnet"], "rows", ["grow", "both"]),
}
EPOCHS: dict[str, Callable[[], str]] = {
    "same epochs": partial(same_epochs, "auto-select"),
    "fair": partial(speed_ups, "epochs", CLASSIFIERS, "rows", ["auto-select", "info-batch"]),
    "rare": partial(differences, "epochs", "rare"),
}
MIXING: dict[str, Callable[[], str]] = {
    "languages": languages,
    "classes": partial(speed_ups, "mixing", BY_CLASS, "steps"),
}
LANGUAGE_MODELS: dict[str, Callable[[], str]] = {
    "grpo": partial(speed_ups, "language_models", ["grpo"], "rollouts"),
    "selective": partial(speed_ups, "language_models", ["distilgpt2"], "compute", ["selective"]),
}
RL: dict[str, Callable[[], str]] = {x: partial(to_solve, x) for x in ("ladder", "levels")}

if __name__ == "__main__":
    for given in sys.argv[2:]:
        keep(sys.argv[1], Path(given))
