"""Reads the stored curves and generalisation scores into the report's own statistics."""

import csv
import functools
from collections import defaultdict
from dataclasses import replace

import numpy as np

from evidence.studies import CURVES, FULL_SIZE, NAMES, STUDIES
from syllabi.benchmarks.benchmark import Benchmark
from syllabi.curves.readers.reading import read_logs
from syllabi.curves.readers.run_folder import read_folder
from syllabi.curves.stats.comparisons import Contest
from syllabi.curves.stats.measures import Panel
from syllabi.curves.stats.sample import Sample
from syllabi.curves.stats.summary import SummaryRow
from syllabi.curves.table import Seed
from syllabi.report.weighing import Evidence, weigh
from syllabi.study.config.study import Study


def definition(study: str) -> Study:
    return STUDIES[study].load()


@functools.cache
def weighed(study: str, baseline: str | None = None) -> Evidence:
    """What `syllabi report CSV --solved-below X --baseline LABEL` works from."""
    planned = definition(study)
    curves = read_logs([CURVES / f"{study}.csv"]).curves
    built_in = planned.source.problem.scoring if isinstance(planned.source, Benchmark) else None
    return weigh(curves, planned.scoring.over(built_in), baseline)


@functools.cache
def at_full_size() -> Evidence:
    """The runs of Repeat Copy at the paper's size, from all of its folders."""
    folders = [read_folder(path.parent) for path in sorted(FULL_SIZE.glob("*/study.json"))]
    runs = [run for folder in folders for run in folder.curves.runs]
    curves = replace(folders[0].curves, labels=[*NAMES, "auto"], runs=runs)
    return weigh(curves, folders[0].scorings[0], "uniform")


@functools.cache
def on_words() -> Evidence:
    """The runs of the pronunciation example, with those that shuffle its words."""
    files = [CURVES / f"pronunciation{end}.csv" for end in ("", "-shuffled")]
    return weigh(read_logs(files).curves, definition("pronunciation").scoring.over(None), "uniform")


def row(
    study: str, setting: str, label: str, axis: str = "compute", baseline: str | None = None
) -> SummaryRow:
    rows = weighed(study, baseline).analysis.summary
    return next(r for r in rows if (r.setting, r.axis, r.syllabus) == (setting, axis, label))


def contest(study: str, setting: str, label: str, baseline: str, axis: str = "compute") -> Contest:
    contests = weighed(study, baseline).judged[axis].contests
    return next(c for c in contests if (c.panel.setting, c.syllabus) == (setting, label))


def compute_to_solve(study: str, setting: str, label: str) -> Sample:
    """Each run's compute to solve, or the budget if it never did."""
    return _panel(study, setting).times[label].at(definition(study).training.compute)


@functools.cache
def generalisation(study: str) -> dict[str, dict[str, Sample]]:
    """Errors by test and syllabus, with the weights that were best on the target."""
    scores: dict = defaultdict(lambda: defaultdict(dict))
    with (CURVES / f"{study}-generalisation.csv").open(encoding="utf-8", newline="") as file:
        for line in csv.DictReader(file):
            if line["setting"] == "target":
                scores[line["test"]][line["syllabus"]][int(line["seed"])] = float(line["score"])
    return {
        test: {label: _sample(runs) for label, runs in by_label.items()}
        for test, by_label in scores.items()
    }


def _panel(study: str, setting: str) -> Panel:
    return next(p for p in weighed(study).panels["compute"] if p.setting == setting)


def _sample(by_seed: dict[Seed, float]) -> Sample:
    values = np.array(list(by_seed.values()))
    return Sample(list(by_seed), values, values, values, np.zeros(len(values), bool), np.inf)
