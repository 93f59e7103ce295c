"""Tells two spirals apart with a small network. This script knows nothing of syllabi."""

import argparse
import csv
from pathlib import Path

import numpy as np

STEPS, BATCH, WIDTH, RATE = 2_000, 32, 64, 0.1


def spirals(rng: np.random.Generator, count: int, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Points and their sides, out to a share `reach` of each spiral's length."""
    side, along = rng.choice([-1, 1], count), rng.uniform(0.1, reach, count)
    angle = 3 * np.pi * along
    points = (3 * side * along)[:, None] * np.stack([np.cos(angle), np.sin(angle)], 1)
    return np.c_[points + rng.normal(0, 0.05, points.shape), np.ones(count)], side


def train(sampler: str, seed: int, out: Path) -> None:
    rng = np.random.default_rng(seed)
    first, second = rng.normal(0, 2, (3, WIDTH)), np.zeros(WIDTH)
    held_out, answers = spirals(np.random.default_rng(12_345), 1_000, 1.0)
    with (out / "metrics.csv").open("w", newline="") as file:
        log = csv.writer(file)
        log.writerow(["step", "eval_loss"])
        for step in range(STEPS + 1):
            if step % 50 == 0:
                margins = answers * (np.tanh(held_out @ first) @ second)
                log.writerow([step, np.logaddexp(0, -margins).mean()])
            reach = min(1.0, 0.3 + 2 * step / STEPS) if sampler == "curriculum" else 1.0
            x, y = spirals(rng, BATCH, reach)
            hidden = np.tanh(x @ first)
            pull = y / (1 + np.exp(y * (hidden @ second))) / BATCH
            first += RATE * x.T @ (np.outer(pull, second) * (1 - hidden**2))
            second += RATE * pull @ hidden


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sampler", choices=["shuffle", "curriculum"], required=True)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    train(**vars(parser.parse_args()))
