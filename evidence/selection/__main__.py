"""Measures selectors against tuned shuffling. Run it again to carry on, or to add seeds."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import torch

from evidence.selection.catalogue import WORKLOADS
from evidence.selection.command import status_of, writing_to
from evidence.selection.protocol import Run, measure, read_runs
from evidence.selection.results import score_table, speed_up_table
from evidence.selection.training import Outcome
from syllabi.core.errors import check_number
from syllabi.core.options import match
from syllabi.runlog.files import write_atomically
from syllabi.selectors.catalogue import SELECTORS, build


def run(workloads: Sequence[str], selectors: Sequence[str], seeds: int, out: Path) -> str:
    """Make the runs that `out` lacks, write its tables, and return the table of speed-ups."""
    check_number("The benchmark", "--seeds", seeds, whole=True, at_least=2)
    names = [match("workload", name, WORKLOADS) for name in workloads]
    selectors = [match("selector", name, SELECTORS) for name in selectors]
    for selector in selectors:
        build(selector)
    data = {name: WORKLOADS[name].load() for name in names}  # so that none is missed an hour in
    with writing_to(out):
        for name in names:
            measure(name, data[name], selectors, seeds, out / "runs.csv", _tell)
    runs = read_runs(out / "runs.csv")
    table = speed_up_table(runs)
    write_atomically(out / "results.md", f"{table}\n{score_table(runs)}".encode())
    return table


def main(arguments: Sequence[str] | None = None) -> int:
    """The status is 0 done, 2 bad input, 130 interrupted."""
    parser = argparse.ArgumentParser("python -m evidence.selection", description=__doc__)
    parser.add_argument("workloads", nargs="*", default=[*WORKLOADS], help=", ".join(WORKLOADS))
    parser.add_argument("--selectors", nargs="+", default=["auto-select", "info-batch"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("results/selection"))
    return status_of(lambda: run(**vars(parser.parse_args(arguments))))


def _tell(run: Run, outcome: Outcome) -> None:
    print(
        f"{run.workload}, {run.selector}, {run.steps:,} steps at rate {run.rate:g}, seed "
        f"{run.seed}: {run.rows} {WORKLOADS[run.workload].measure} {abs(outcome.score):.4f}",
        file=sys.stderr,
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # the gradients of mastered rows would slow every step
    sys.exit(main())
