"""How often the verdict names a winner among syllabuses that do not differ.

python bench/false_winners.py [logs] [special] [families] [STUDIES]
"""

import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from simulated import FINAL, TIMED, Grid, decay, decides, judged, make_run, print_table

from syllabi.core.scoring import Scoring
from syllabi.curves.table import Run


def every(*gaps: int) -> Grid:
    return lambda _, arm: np.arange(0, 1001.0, gaps[arm])


def ragged(rng: np.random.Generator, arm: int) -> np.ndarray:
    """Each run has its own times and its own length, and one syllabus has far more of both."""
    end = rng.uniform(*[(500, 800), (800, 1000)][arm])
    return np.unique(rng.uniform(0, end, (8, 60)[arm]).round())


@dataclass(frozen=True)
class Logs:
    """Two syllabuses that learn alike, with 20% noise on each score, logged in different ways."""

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


LABELS = ("none", "uniform", "a", "b", "c", "d")
STEPS = np.arange(101.0)

# Draws each run's steps to solve, shaped (syllabuses, seeds, settings).
Times = Callable[[np.random.Generator, tuple[int, int, int]], np.ndarray]


def spread(rng: np.random.Generator, shape: tuple[int, int, int]) -> np.ndarray:
    return rng.lognormal(np.log(30), 0.2, shape)


def with_seed_effect(rng: np.random.Generator, shape: tuple[int, int, int]) -> np.ndarray:
    return spread(rng, shape) * rng.lognormal(0, 0.4, (shape[1], 1))


def erratic(rng: np.random.Generator, shape: tuple[int, int, int]) -> np.ndarray:
    """Equal means, but "a" varies far more: a case in which a permutation test is not exact."""
    times = spread(rng, shape)
    times[LABELS.index("a")] = rng.lognormal(np.log(30) + (0.2**2 - 0.5**2) / 2, 0.5, shape[1:])
    return times


FAMILIES: dict[str, tuple[Times, float]] = {
    "20% spread": (spread, 1),
    "Equal means, but one has 50% spread": (erratic, 1),
    "One twice as fast, and 40% between seeds": (with_seed_effect, 2),
}


def family(times: Times, speedup: float, seeds: int, studies: int) -> list[str]:
    """How many studies decide, and in how many the interval of "a" covers its true speed-up."""
    rng, decided, covered = np.random.default_rng(seeds), 0, 0
    for _ in range(studies):
        drawn = times(rng, (len(LABELS), seeds, 2))
        drawn[LABELS.index("a"), :, 0] /= speedup
        runs = [
            make_run(LABELS[arm], seed, STEPS, *(decay(STEPS, t) for t in drawn[arm, seed]))
            for arm, seed in np.ndindex(len(LABELS), seeds)
        ]
        judgement = judged([replace(run, state="finished") for run in runs], TIMED)
        a = next(contest for contest in judgement.contests if contest.syllabus == "a")
        _, low, high = a.decision.speedup()
        decided += decides(judgement) if speedup == 1 else a.result == "better"
        covered += low is None or high is None or low <= speedup <= high
    return [str(decided), str(covered)]


def main(parts: list[str], studies: int) -> None:
    for part, cases in ("logs", CASES), ("special", SPECIAL_CASES):
        if part in parts:
            header = ["Evaluations", "Compared on", "Seeds", "Named a winner"]
            print_table(header, (false_winners(*case, studies) for case in cases))
    if "families" in parts:
        header = ["Six syllabuses, ten seeds", "Named a winner", "Interval held the truth"]
        print_table(
            header, ([name, *family(*case, 10, studies)] for name, case in FAMILIES.items())
        )


if __name__ == "__main__":
    counts = [int(word) for word in sys.argv[1:] if word.isdigit()]
    parts = [word for word in sys.argv[1:] if not word.isdigit()]
    main(parts or ["logs", "special", "families"], counts[0] if counts else 1_000)
