"""Which adaptive syllabuses does an unlearnable task attract? Prints a table for the docs.

python bench/noisy_task.py [--seeds 10]
"""

import argparse
import statistics
import sys
from pathlib import Path

import syllabi as sy

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from syllabuses.simulated_learner import ADAPTIVE, SimulatedLearner

CLIMB_LIMIT, RELEARN_LIMIT, STEPS_AFTER = 10_000, 1_000, 1_000
FORGOTTEN_LESSON = 2

COLUMNS = (
    "Syllabus",
    "Steps to learn all",
    "Steps to relearn one",
    "With noise: steps to learn all",
    "Draws on noise, meanwhile",
    "Draws on noise, afterwards",
)


def measure(syllabus: sy.Syllabus, seed: int) -> tuple[float, ...]:
    clean = SimulatedLearner(syllabus, seed)
    climb = clean.climb(CLIMB_LIMIT)
    clean.train(200)
    relearn = clean.relearn(FORGOTTEN_LESSON, RELEARN_LIMIT)
    noisy = SimulatedLearner(syllabus, seed, noise=True)
    meanwhile, afterwards = noisy.climb(CLIMB_LIMIT), noisy.train(STEPS_AFTER)
    shares = [drawn.count("noise") / len(drawn) for drawn in (meanwhile, afterwards)]
    return len(climb), len(relearn), len(meanwhile), *shares


def steps_text(runs: tuple[float, ...], limit: int) -> str:
    median = statistics.median_low(runs)
    return f"{median:,}" if median < limit else f"over {limit:,}"


def share_text(runs: tuple[float, ...]) -> str:
    return f"{statistics.median_low(runs):.0%} ({min(runs):.0%} to {max(runs):.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = range(parser.parse_args().seeds)
    print(f"| {' | '.join(COLUMNS)} |\n|---{'|--:' * (len(COLUMNS) - 1)}|")
    for name, syllabus in ({"uniform": sy.Uniform()} | ADAPTIVE).items():
        runs = list(zip(*(measure(syllabus, seed) for seed in seeds), strict=True))
        steps = map(steps_text, runs[:3], (CLIMB_LIMIT, RELEARN_LIMIT, CLIMB_LIMIT))
        print(f"| {' | '.join([name, *steps, *map(share_text, runs[3:])])} |", flush=True)


if __name__ == "__main__":
    main()
