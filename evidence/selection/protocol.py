"""Which runs to make: tune shuffling on validation rows, then test every selector on new seeds."""

import csv
import io
import statistics
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, get_type_hints

from evidence.selection.catalogue import WORKLOADS
from evidence.selection.data import Data
from evidence.selection.training import Outcome, train
from syllabi.core.errors import InputError
from syllabi.runlog.files import write_atomically
from syllabi.selectors.catalogue import build

BASELINE = "shuffle"
FIRST_SEED = 100  # lower seeds served to tune shuffling and to design AutoSelect
TUNING_SEEDS = 0, 1

_FIRST_RATE = 0.016
_TOGETHER = 10  # seeds that are trained at once


class Run(NamedTuple):
    """What fixes a run. `rows` is "validation" or "test"."""

    workload: str
    selector: str
    rows: str
    steps: int
    rate: float
    seed: int


def read_table(path: Path, columns: Sequence[str]) -> dict[Run, list[float]]:
    """Each run's `columns` in a table that `write_table` wrote, or none if there is no file."""
    if not path.exists():
        return {}
    kinds = get_type_hints(Run)
    try:
        return {
            Run(*(kind(line[name]) for name, kind in kinds.items())): [
                float(line[name]) for name in columns
            ]
            for line in csv.DictReader(io.StringIO(path.read_text("utf-8-sig")))
        }
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a table of these runs ({error!r}). Choose another folder."
        ) from None


def write_table(path: Path, columns: Sequence[str], runs: Mapping[Run, Sequence[float]]) -> None:
    """Replace the table at `path`."""
    lines = [(*Run._fields, *columns), *((*run, *runs[run]) for run in sorted(runs))]
    write_atomically(path, "".join(",".join(map(str, line)) + "\n" for line in lines).encode())


def read_runs(path: Path) -> dict[Run, Outcome]:
    """The runs in a table that `measure` wrote, or none if there is no such file."""
    return {run: Outcome(*values) for run, values in read_table(path, Outcome._fields).items()}


def tuned_rates(
    ladder: Sequence[int], scores: Callable[[int, Sequence[float]], list[float]]
) -> dict[int, float]:
    """For each budget, climb by factors of two to a rate that no neighbour beats.

    `scores(steps, rates)` gives each rate's validation score, of which a higher is better.
    """

    def tuned(steps: int, rate: float) -> float:
        near = rate, rate / 2, rate * 2
        found = scores(steps, near)
        best = near[found.index(max(found))]
        return rate if best == rate else tuned(steps, best)

    rates, rate = {}, _FIRST_RATE
    for steps in ladder:
        rates[steps] = rate = tuned(steps, rate)
    return rates


def measure(
    name: str,
    data: Data,
    selectors: Sequence[str],
    seeds: int,
    path: Path,
    tell: Callable[[Run, Outcome], None],
) -> None:
    """Make those runs of one workload that the table at `path` lacks, and add them as they end."""
    workload, runs = WORKLOADS[name], read_runs(path)

    def scores(
        selector: str, rows: str, steps: int, rates: Sequence[float], seeds: Sequence[int]
    ) -> list[float]:
        wanted = [[Run(name, selector, rows, steps, r, seed) for seed in seeds] for r in rates]
        if lacking := [run for each in wanted for run in each if run not in runs]:
            scored, pairs = getattr(data, rows), [(run.rate, run.seed) for run in lacking]
            outcomes = train(workload, data.train, scored, build(selector), steps, pairs)
            for run, outcome in zip(lacking, outcomes, strict=True):
                runs[run] = Outcome(*(round(value, 5) for value in outcome))
                tell(run, outcome)
            write_table(path, Outcome._fields, runs)
        return [statistics.mean(runs[run].score for run in each) for each in wanted]

    rates = tuned_rates(
        workload.ladder,
        lambda steps, near: scores(BASELINE, "validation", steps, near, TUNING_SEEDS),
    )
    fresh = range(FIRST_SEED, FIRST_SEED + seeds)
    for first in range(0, seeds, _TOGETHER):
        for steps in workload.ladder:
            for selector in [BASELINE, *(selectors if steps in workload.budgets else ())]:
                scores(selector, "test", steps, [rates[steps]], fresh[first : first + _TOGETHER])
