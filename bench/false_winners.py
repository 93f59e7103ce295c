"""How often the verdict names a winner among arms that do not differ.

python bench/false_winners.py [noise] [power] [logs] [special] [STUDIES]
"""

import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from simulated import FINAL, TIMED, Grid, decay, decides, judged, make_run, print_table

from syllabi.core.scoring import Scoring
from syllabi.curves.stats.judging import Judgement
from syllabi.curves.table import Run


def every(*gaps: int) -> Grid:
    return lambda _, arm: np.arange(0, 1001.0, gaps[arm])


def ragged(rng: np.random.Generator, arm: int) -> np.ndarray:
    """Each run has its own times and its own length, and one arm has far more of both."""
    end = rng.uniform(*[(500, 800), (800, 1000)][arm])
    return np.unique(rng.uniform(0, end, (8, 60)[arm]).round())


@dataclass(frozen=True)
class Logs:
    """Two arms that learn alike, with 20% noise on each score, logged in different ways."""

    grid: Grid
    stops: bool = False  # at its first score past the line
    groups: int = 1

    def draw(self, rng: np.random.Generator, seeds: int) -> Iterator[Run]:
        for group, arm, seed in np.ndindex(self.groups, 2, seeds):
            steps = self.grid(rng, arm)
            scores = decay(steps, rng.lognormal(np.log(550 - 100 * group), 0.15))
            scores *= rng.lognormal(0, 0.2, len(steps))
            passed = np.flatnonzero(scores < TIMED.solved)
            kept = slice(passed[0] + 1 if self.stops and len(passed) else None)
            name = str(group) if self.groups > 1 else None
            yield make_run(("none", "a")[arm], seed, steps[kept], scores[kept], group=name)


SAME, UNEQUAL, RAGGED = Logs(every(50, 50)), Logs(every(250, 10)), Logs(ragged)
STOPPED = Logs(every(100, 10), stops=True)

CASES: list[tuple[str, Logs, Scoring, bool]] = [  # the last says whether seeds are raced
    ("Every run with its own grid and length", RAGGED, TIMED, False),
    ("Every run with its own grid and length", RAGGED, FINAL, False),
    ("Every run with its own grid and length", RAGGED, TIMED, True),
    ("Every run with its own grid and length", RAGGED, FINAL, True),
    ("Every 250 steps, against every 10", UNEQUAL, TIMED, False),
    ("Every 250 steps, against every 10", UNEQUAL, FINAL, False),
    ("Every 250 steps, against every 10", UNEQUAL, TIMED, True),
    ("The same grid", SAME, TIMED, False),
    ("The same grid", SAME, FINAL, False),
    ("The same grid", SAME, FINAL, True),
]
SPECIAL_CASES: list[tuple[str, Logs, Scoring, bool]] = [
    ("Every 100, against every 10, and stopped once solved", STOPPED, TIMED, False),
    ("Every 100, against every 10, and stopped once solved", STOPPED, TIMED, True),
    ("Three groups, and over all", replace(SAME, groups=3), FINAL, False),
]


def false_winners(name: str, logs: Logs, scoring: Scoring, raced: bool, studies: int) -> list[str]:
    row = [name, "times" if scoring is TIMED else "final scores", "raced to 24" if raced else "10"]
    rng = np.random.default_rng(zlib.crc32(str(row).encode()))
    source = {"max_seeds": 24 if raced else None, "grouped_by": "env" if logs.groups > 1 else None}
    drawn = (list(logs.draw(rng, 24 if raced else 10)) for _ in range(studies))
    return [*row, str(sum(decides(judged(runs, scoring, **source)) for runs in drawn))]


ARMS, SEEDS = (2, 3, 8), (3, 5, 10)
STEPS = np.arange(0, 91.0, 2)

# Each gives values shaped (arms, seeds). As times, they are capped at 90.
Noise = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]


def one_wider(rng: np.random.Generator, arms: int, usual: float, wide: float) -> np.ndarray:
    return rng.permutation([wide] + [usual] * (arms - 1))[:, None]


def unequal(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Clipped as far below the mean as the cap is above it, so that the capped means are equal."""
    return rng.normal(50, one_wider(rng, shape[0], 5, 20), shape).clip(9, 91)


def skewed_and_unequal(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    spread = one_wider(rng, shape[0], 0.2, 0.5)
    return rng.lognormal(np.log(30) - spread**2 / 2, spread, shape)


NOISES: dict[str, Noise] = {
    "Normal": lambda rng, shape: rng.normal(75, 15, shape).clip(1),
    "Skewed": lambda rng, shape: rng.lognormal(np.log(50), 0.8, shape),
    "Two humps": lambda rng, shape: rng.normal(rng.choice([30, 120], shape), 2),
    "One arm with four times the spread": unequal,
    "Skewed, and one arm with 2.5 times the spread": skewed_and_unequal,
}


def study_of(values: np.ndarray, scoring: Scoring) -> Judgement:
    """Runs that have these final scores, or that need these times to solve."""
    runs = [
        make_run(f"arm {arm}", seed, STEPS, decay(STEPS, value))
        if scoring is TIMED
        else make_run(f"arm {arm}", seed, np.ones(1), np.array([value]))
        for (arm, seed), value in np.ndenumerate(values)
    ]
    return judged([replace(run, state="finished") for run in runs], scoring)


def by_size(name: str, scoring: Scoring, studies: int, gap: float = 0) -> list[str]:
    """For each size, the percentage of studies that decide: anything, or a `gap` of deviations."""
    row = [name, "times" if scoring is TIMED else "scores"]
    rng = np.random.default_rng(zlib.crc32(f"{row}{gap}".encode()))
    spread = NOISES[name](rng, (1, 100_000)).std() if gap else 0

    def decided(arms: int, seeds: int) -> bool:
        values = NOISES[name](rng, (arms, seeds))
        if not gap:
            return decides(study_of(values, scoring))
        values = 3 * (values - values.mean()) / spread + 60  # room for the gap below the cap
        values[1] -= 3 * gap
        return study_of(values, scoring).contests[0].result == "better"

    for seeds in SEEDS[:1] if gap else SEEDS:
        shares = (np.mean([decided(arms, seeds) for _ in range(studies)]) for arms in ARMS)
        row.append(" / ".join(f"{100 * share:.1f}" for share in shares))
    return row


def main(parts: list[str], studies: int) -> None:
    both = FINAL, TIMED
    if "noise" in parts:
        header = ["Noise", "Compared on", *(f"{seeds} seeds" for seeds in SEEDS)]
        print_table(header, (by_size(name, x, studies) for name in NOISES for x in both))
    if "power" in parts:
        rows = (by_size(name, x, studies, gap=10) for name in list(NOISES)[:3] for x in both)
        print_table(["Noise", "Compared on", "3 seeds"], rows)
    for part, cases in ("logs", CASES), ("special", SPECIAL_CASES):
        if part in parts:
            header = ["Evaluations", "Compared on", "Seeds", "Named a winner"]
            print_table(header, (false_winners(*case, studies) for case in cases))


if __name__ == "__main__":
    counts = [int(word) for word in sys.argv[1:] if word.isdigit()]
    parts = [word for word in sys.argv[1:] if not word.isdigit()]
    main(parts or ["noise", "power", "logs", "special"], counts[0] if counts else 1_000)
