"""Auto's compute over a baseline's on real data, and the final scores behind it."""

import csv
import functools
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from evidence.markdown import table
from evidence.mixing import protocol
from evidence.mixing.results import speed_up
from evidence.selection.results import budget_for, resamples, with_interval
from evidence.studies import CURVES

BASELINES = "shuffling", "uniform"

_BUDGETS = np.geomspace(1 / 6, 1, 60)  # shares of a run at which its curve is read
_LEVEL_AT = 0.75  # the share that sets the level, which leaves room for Auto to be slower


class Workload(NamedTuple):
    files: tuple[str, ...]
    setting: str


_WORDS = "pronunciation", "pronunciation-shuffled"
WORKLOADS = {
    "Pronunciation, 14 letters": Workload(_WORDS, "target"),
    "Pronunciation, all lengths": Workload(_WORDS, "multi"),
    "WordNet": Workload(("wordnet",), "multi"),
    "Long-tailed Fashion": Workload(("fashion-tail",), "multi"),
    "Fashion": Workload(("fashion",), "multi"),
    "Satellite, held out": Workload(("satellite",), "multi"),
}


def ratios() -> list[list[str]]:
    """A row for each workload: its name, and Auto's compute over each of `BASELINES`."""
    rows = [
        [name, *(_over(workload, baseline) for baseline in BASELINES)]
        for name, workload in WORKLOADS.items()
    ]
    return [["Ten languages", *map(_on_languages, ("shuffle", "equal"))], *rows]


def final_errors() -> str:
    def cell(workload: Workload, label: str) -> str:
        ends = np.array([100 * curve[-1, 1] for curve in curves(workload)[label]])
        return with_interval(ends[resamples("auto", len(ends))].mean(1), 1)

    rows = [
        [name, *(cell(workload, label) for label in (*BASELINES, "auto"))]
        for name, workload in WORKLOADS.items()
    ]
    return table(["Final error, %", "Shuffling", "Uniform", "Auto"], rows)


def compute_ratio(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, bool]:
    """Our compute over theirs to reach their level, and whether we did. Both are by `_BUDGETS`."""
    level = theirs[_BUDGETS <= _LEVEL_AT].min()
    needed = [budget_for(-level, list(_BUDGETS), -errors) for errors in (ours, theirs)]
    return max(needed[0], _BUDGETS[0]) / needed[1], ours.min() <= level


@functools.cache
def curves(workload: Workload) -> dict[str, list[np.ndarray]]:
    """Each arm's runs in the order of their seeds, as rows of compute and error."""
    points: dict = defaultdict(lambda: defaultdict(list))
    for name in workload.files:
        with (CURVES / f"{name}.csv").open(encoding="utf-8", newline="") as file:
            for line in csv.DictReader(file):
                point = float(line["compute"]), float(line[workload.setting])
                points[line["syllabus"]][int(line["seed"])].append(point)
    return {arm: [np.array(runs[seed]) for seed in sorted(runs)] for arm, runs in points.items()}


def _on_languages(baseline: str) -> str:
    runs, steps = protocol.read_runs(CURVES.with_name("mixing")), protocol.BUDGETS[0]
    found = 1 / speed_up(runs, "auto", steps, baseline)
    if found[0] == steps / protocol.LADDER[-1]:  # its longest run does not catch up
        return f"under {np.quantile(found[1:], 0.975):.2f}"
    return with_interval(found)


def _over(workload: Workload, baseline: str) -> str:
    ours, theirs = (
        np.array([_smoothed(run) for run in curves(workload)[arm]]) for arm in ("auto", baseline)
    )
    found = [
        compute_ratio(ours[x].mean(0), theirs[x].mean(0)) for x in resamples("auto", len(ours))
    ]
    values, reached = map(np.array, zip(*found, strict=True))
    if not reached[0]:
        return "not reached"
    if ours[:, 0].mean() <= theirs.mean(0)[_BUDGETS <= _LEVEL_AT].min():  # when first read
        return f"under {np.quantile(values[1:], 0.975):.2f}"
    if reached.mean() < 0.975:
        return f"{values[0]:.2f} (no upper bound)"
    return with_interval(values)


def _smoothed(curve: np.ndarray) -> np.ndarray:
    """At each of `_BUDGETS`, the mean error over the latter half of the run so far."""
    compute, errors = curve.T
    return np.interp(
        np.outer(_BUDGETS, np.linspace(0.5, 1, 20)) * compute[-1], compute, errors
    ).mean(1)
