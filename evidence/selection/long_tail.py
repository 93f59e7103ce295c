"""AutoSelect against shuffling on long-tailed Fashion-MNIST, at every budget of the ladder.

    python -m evidence.selection.long_tail [--out results/selection]

It takes shuffling's runs and rates from `runs.csv` in that folder, which the main benchmark makes.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

import syllabi as sy
from evidence.selection.catalogue import WORKLOADS
from evidence.selection.protocol import BASELINE, Run, read_runs, write_table
from evidence.selection.results import markdown, resamples, with_interval
from evidence.selection.training import Outcome, train

NAME = "fashion-tail"
ARMS = {"auto-select": "`AutoSelect`", "labelled": "`AutoSelect` with `labels`"}

Runs = Mapping[Run, Outcome]


def shuffled(runs: Runs, steps: int) -> list[Run]:
    """Shuffling's tests at one budget."""
    return [run for run in runs if run[:4] == (NAME, BASELINE, "test", steps)]


def measure(out: Path) -> Runs:
    """Make the runs that `out` lacks, on shuffling's seeds, and return all that it has."""
    main, own = read_runs(out / "runs.csv"), read_runs(out / "long-tail.csv")
    workload = WORKLOADS[NAME]
    for steps in workload.ladder:
        for arm in ARMS:
            wanted = [run._replace(selector=arm) for run in shuffled(main, steps)]
            if lacking := [run for run in wanted if run not in main and run not in own]:
                rows, _, test = workload.load()
                pairs = [(run.rate, run.seed) for run in lacking]
                found = train(
                    workload, rows, test, sy.AutoSelect(), steps, pairs, arm == "labelled"
                )
                own |= {
                    run: Outcome(*np.round(x, 5)) for run, x in zip(lacking, found, strict=True)
                }
                write_table(out / "long-tail.csv", Outcome._fields, own)
    return main | own


def table(runs: Runs) -> str:
    """In Markdown: shuffling's accuracy, and each arm's lead in points with its 95% interval."""
    lines = [["Steps", "Shuffling", *ARMS.values()]]
    for steps in WORKLOADS[NAME].ladder:
        base = shuffled(runs, steps)
        scores = np.array([runs[run].score for run in base])
        lines.append([f"{steps:,}", f"{scores.mean():.2%}"])
        for arm in ARMS:
            leads = [runs[run._replace(selector=arm)].score for run in base] - scores
            lines[-1].append(with_interval(100 * leads[resamples(NAME, len(base))].mean(1)))
    return markdown(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/selection"))
    out = parser.parse_args().out
    if not shuffled(read_runs(out / "runs.csv"), WORKLOADS[NAME].longest):
        parser.error(
            f"{out} lacks shuffling's runs. First run: python -m evidence.selection {NAME}"
        )
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    print(table(measure(out)), end="")
