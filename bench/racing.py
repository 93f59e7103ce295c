"""What racing saves, and what it costs in power.

python bench/racing.py [STUDIES]
"""

import sys

import numpy as np
from simulated import TIMED, decay, judged, make_run, print_table

MOST_SEEDS = 24
STEPS = np.arange(61.0)


def measure(speedup: float, studies: int) -> list[str]:
    """Times are log-normal: median 30, log deviation 0.5, and correlation 0.5 within a seed."""
    rng, outcomes = np.random.default_rng(round(10 * speedup)), []
    for _ in range(studies):
        luck = (rng.normal(size=(2, MOST_SEEDS)) + rng.normal(size=MOST_SEEDS)) * 0.5**1.5
        times = 30 * np.exp(luck) / [[1], [speedup]]
        runs = [
            make_run(label, seed, STEPS, decay(STEPS, time))
            for label, own in zip(("none", "a"), times, strict=True)
            for seed, time in enumerate(own)
        ]
        # Each look uses only the seeds before it, so the race can be given them all at once.
        (raced,) = judged(runs, TIMED, max_seeds=MOST_SEEDS).contests
        (fixed,) = judged(runs, TIMED).contests
        right = ("better", "worse") if speedup == 1 else ("better",)
        outcomes.append((fixed.result in right, raced.result in right, raced.look))
    fixed, raced, seeds = np.mean(outcomes, axis=0)
    saved = 1 - seeds / MOST_SEEDS
    return [f"{speedup:g}", f"{fixed:.1%}", f"{raced:.1%}", f"{seeds:.1f}", f"{saved:.0%}"]


if __name__ == "__main__":
    studies = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000
    header = ["True speed-up", "Decided by 24 seeds", "Decided by racing", "Mean seeds", "Saved"]
    print_table(header, (measure(speedup, studies) for speedup in (1, 1.5, 2)))
