"""How often the verdict names a winner: among six identical syllabuses, and when one is faster.

python bench/false_winners.py [STUDIES]
"""

import sys
from collections.abc import Callable

import numpy as np

from syllabi.core.scoring import SETTINGS, Scoring, Setting
from syllabi.curves.stats.comparisons import Contest, hold_contests
from syllabi.curves.stats.measures import Panel
from syllabi.curves.table import Curves, Run

LABELS = ("none", "uniform", "a", "b", "c", "d")
BASELINES: dict[Setting, str] = {"target": "none", "multi": "uniform"}
SEEDS = (3, 5, 6, 10)
BUDGET = 100.0

# A scenario draws each run's compute to solve, shaped (settings, syllabuses, seeds).
Scenario = Callable[[np.random.Generator, tuple[int, int, int]], np.ndarray]


def spread(rng: np.random.Generator, shape: tuple[int, int, int]) -> np.ndarray:
    return rng.lognormal(np.log(30), 0.2, shape)


def with_seed_effect(rng: np.random.Generator, shape: tuple[int, int, int]) -> np.ndarray:
    return spread(rng, shape) * rng.lognormal(0, 0.4, shape[-1])


def mostly_unsolved(rng: np.random.Generator, shape: tuple[int, int, int]) -> np.ndarray:
    return rng.lognormal(np.log(120), 0.6, shape)


def early_or_never(rng: np.random.Generator, shape: tuple[int, int, int]) -> np.ndarray:
    return np.where(rng.random(shape) < 0.5, rng.lognormal(np.log(20), 0.05, shape), np.inf)


def erratic(rng: np.random.Generator, shape: tuple[int, int, int]) -> np.ndarray:
    """Equal means, but "a" varies far more: a case in which a permutation test is not exact."""
    times = spread(rng, shape)
    mean = np.log(30) + (0.2**2 - 0.5**2) / 2
    times[:, LABELS.index("a")] = rng.lognormal(mean, 0.5, times[:, 0].shape)
    return times


def twofold(scenario: Scenario) -> Scenario:
    def draw(rng: np.random.Generator, shape: tuple[int, int, int]) -> np.ndarray:
        times = scenario(rng, shape)
        times[0, LABELS.index("a")] /= 2
        return times

    return draw


def simulate(times: np.ndarray, ends: np.ndarray) -> list[Contest]:
    """The headline's comparisons, for runs that are followed until `ends`."""
    runs = []
    for syllabus, seed in np.ndindex(ends.shape):
        solved_at, end = times[:, syllabus, seed], ends[syllabus, seed]
        at = np.unique(np.minimum(np.r_[0, solved_at, end], end))
        columns = {s: 2.0 * (at < t) for s, t in zip(SETTINGS, solved_at, strict=True)}
        runs.append(Run(LABELS[syllabus], seed, "finished", columns | {"compute": at}))
    curves, scoring = Curves("simulated", LABELS, runs), Scoring("error", "lower", solved=1)
    return hold_contests([Panel(curves, scoring, s, "compute") for s in SETTINGS], BASELINES)


def measure(scenario: Scenario, uneven: bool, seeds: int, studies: int) -> np.ndarray:
    """The shares of studies that decide anything, name "a" the winner, and cover a ratio of 1."""
    rng, outcomes = np.random.default_rng(seeds), []
    for _ in range(studies):
        ends = np.full((len(LABELS), seeds), BUDGET)
        if uneven:
            ends *= np.linspace(1, 0.3, len(LABELS))[:, None] * rng.uniform(0.8, 1, ends.shape)
        contests = simulate(scenario(rng, (len(SETTINGS), *ends.shape)), ends)
        a = next(contest for contest in contests if contest.syllabus == "a")
        _, low, high = a.speedup()
        covered = low is None or high is None or low <= 1 <= high
        decided = any(contest.result != "undecided" for contest in contests)
        outcomes.append((decided, a.result == "better", covered))
    return np.mean(outcomes, axis=0)


def main(studies: int) -> None:
    identical = {
        "20% spread": (spread, False),
        "20% spread, and 40% between seeds": (with_seed_effect, False),
        "62% of runs unsolved": (mostly_unsolved, False),
        "Half solved early, half never": (early_or_never, False),
        "Followed to between 24% and 100% of the budget": (with_seed_effect, True),
        "Equal means, but one has 50% spread": (erratic, False),
    }
    faster = {name: (twofold(identical[name][0]), False) for name in list(identical)[:2]}
    null, real = (
        {name: [measure(*case, n, studies) for n in SEEDS] for name, case in cases.items()}
        for cases in (identical, faster)
    )
    for title, results, index in (
        ("Any winner or loser named", null, 0),
        ("Twofold speed-up found", real, 1),
        ("Speed-up's interval covers the truth", null, 2),
    ):
        print(f"\n| {title} | {' | '.join(f'{n} seeds' for n in SEEDS)} |")
        print("|---|" + "--:|" * len(SEEDS))
        for name, shares in results.items():
            print(f"| {name} | {' | '.join(f'{share[index]:.1%}' for share in shares)} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000)
