"""Which runs to make: tune shuffling on validation text, then test every arm on new seeds."""

import statistics
from collections.abc import Callable, Mapping
from pathlib import Path

from evidence.mixing.corpus import Corpus
from evidence.mixing.training import OUTCOME, train
from evidence.selection.protocol import (
    BASELINE,
    FIRST_SEED,
    TUNING_SEEDS,
    Run,
    read_table,
    tuned_rates,
    write_table,
)
from syllabi.core.syllabus import Syllabus

LADDER = 250, 500, 1_000, 2_000  # steps, at which shuffling is tuned and run
BUDGETS = 500, 1_000  # at which the arms are compared

_MORE_BUDGETS = {BASELINE: LADDER, "equal": LADDER[:-1]}  # so that speed-ups can be read from both

Runs = dict[Run, dict[str, float]]


def read_runs(folder: Path) -> Runs:
    """The runs in a folder, which has a table for each arm."""
    return {
        run: dict(zip(OUTCOME, values, strict=True))
        for path in sorted(folder.glob("*.csv"))
        for run, values in read_table(path, OUTCOME).items()
    }


def measure(
    corpus: Corpus,
    arms: Mapping[str, Syllabus | None],
    seeds: int,
    folder: Path,
    tell: Callable[[Run, dict[str, float]], None],
) -> None:
    """Make the runs that `folder` lacks. Every arm takes the rate that suits shuffling best."""
    runs = read_runs(folder)

    def loss(arm: str, rows: str, steps: int, rate: float, seed: int) -> float:
        run = Run("languages", arm, rows, steps, rate, seed)
        if run not in runs:
            runs[run] = train(corpus.train, getattr(corpus, rows), arms.get(arm), steps, rate, seed)
            own = {key: [*runs[key].values()] for key in runs if key.selector == arm}
            write_table(folder / f"{arm}.csv", OUTCOME, own)
            tell(run, runs[run])
        return runs[run]["mean"]

    def score(steps: int, rate: float) -> float:
        return -statistics.mean(loss(BASELINE, "validation", steps, rate, s) for s in TUNING_SEEDS)

    rates = tuned_rates(LADDER, lambda steps, near: [score(steps, rate) for rate in near])
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        for arm in arms:
            for steps in _MORE_BUDGETS.get(arm, BUDGETS):
                loss(arm, "test", steps, rates[steps], seed)
