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
from syllabi.runlog.records import read_study

HERE = Path(__file__).parent
CORPORA = ("code", "python-docs", "linux-docs", "bible")
SMALL = ("fashion", "fashion-noisy", "fashion-tail", "letter", "shuttle", "wordnet", "stress")
CLASSIFIERS = (*SMALL, "cnn", "resnet")

_SIGNS = {"at least": "over ", "at most": "under "}


def keep(topic: str, folder: Path) -> None:
    (results := HERE / topic / "results").mkdir(exist_ok=True)
    shutil.copy(folder / "budgets.csv", results / f"{folder.name}.csv")
    runs = [
        {"arm": name.label, "budget": name.budget, "seed": name.seed, "trial": name.trial}
        | dict(name.values)
        | json.loads((name.folder(folder) / "out/metrics.jsonl").read_text())
        for name in read_study(folder).runs
    ]
    pandas.DataFrame(runs).round(5).to_csv(results / f"{folder.name}-runs.csv", index=False)


def cells(topic: str, studies: Iterable[str], arms: Sequence[str] = ()) -> list[Any]:
    """The rows of budgets.csv for `arms`, or all but the baseline, in the studies kept so far."""
    found = []
    for study in studies:
        if not (path := HERE / topic / f"results/{study}.csv").exists():
            continue
        rows = pandas.read_csv(path).assign(study=study)
        is_base = rows.syllabus == rows.baseline
        base = rows[is_base].set_index("budget")[["final", "seconds"]].add_prefix("base_")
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
        runs = pandas.read_csv(HERE / f"epochs/results/{x.study}-runs.csv")
        runs = runs[~runs.trial & (runs.budget == x.budget)]
        errors = 100 * runs.groupby("arm").test_calibration_error.mean()
        ratios.append(x.base_seconds / x.seconds)
        scores = f"{100 * x.base_final:.2f}", f"{100 * (x.final - x.base_final):+.2f}"
        calibration = f"{errors['shuffle']:.1f} and {errors[arm]:.1f}"
        rows.append([x.study, str(x.budget), *scores, calibration, f"{ratios[-1]:.2f}"])
    rows.append(["**Mean**", "", "", "", "", f"**{geometric_mean(ratios):.2f}**"])
    header = ["Workload", "Epochs", "Shuffling's accuracy", "Change", "Calibration errors"]
    return table([*header, "Times as fast"], rows)


GROWTH: dict[str, Callable[[], str]] = {
    "corpora": partial(speed_ups, "growth", CORPORA, "tokens", ["grow"]),
    "rivals": rivals,
    "larger": partial(speed_ups, "growth", ["larger"], "tokens"),
    "six": partial(speed_ups, "growth", ["six"], "tokens"),
    "continued": partial(speed_ups, "growth", ["continued"], "tokens"),
    "images": partial(speed_ups, "epochs", ["cnn", "resnet"], "rows", ["grow", "both"]),
}
EPOCHS: dict[str, Callable[[], str]] = {
    "same epochs": partial(same_epochs, "auto-select"),
    "fair": partial(speed_ups, "epochs", CLASSIFIERS, "rows", ["auto-select", "info-batch"]),
}

if __name__ == "__main__":
    for given in sys.argv[2:]:
        keep(sys.argv[1], Path(given))
