"""Classifies made-up points from a long tail of classes. This script knows nothing of syllabi."""

import argparse
import csv
import time
from pathlib import Path

import numpy as np

CLASSES, FEATURES, BATCH = 30, 40, 16
CENTRES = np.random.default_rng(0).normal(0, 0.6, (CLASSES, FEATURES))
SHARES = 1 / np.arange(1, CLASSES + 1)  # of the training data; the held-out data is even


def draw(rng: np.random.Generator, count: int, evenness: float) -> tuple[np.ndarray, np.ndarray]:
    """Points and their classes, in their natural shares at an evenness of 0 and evenly at 1."""
    shares = SHARES ** (1 - evenness)
    labels = rng.choice(CLASSES, count, p=shares / shares.sum())
    return CENTRES[labels] + rng.normal(size=(count, FEATURES)), labels


def predict(weights: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The logarithm of each class's probability."""
    logits = points @ weights
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def train(sampler: str, rate: float, steps: int, seed: int, out: Path) -> None:
    rng, weights = np.random.default_rng(seed), np.zeros((FEATURES, CLASSES))
    held_out = [draw(np.random.default_rng([part, 1]), 1_000, evenness=1) for part in (1, 2)]
    with (out / "metrics.csv").open("w", newline="") as file:
        log = csv.writer(file)
        log.writerow(["step", "seconds", "val_loss", "test_loss"])
        began = time.perf_counter()
        for step in range(1, steps + 1):
            x, y = draw(rng, BATCH, step / steps if sampler == "curriculum" else 0)
            errors = np.exp(predict(weights, x)) - np.eye(CLASSES)[y]
            weights -= rate * (1 - step / steps) * x.T @ errors / BATCH  # ends with the budget
            if (steps - step) % max(1, steps // 10) == 0:
                losses = (-predict(weights, x)[range(len(y)), y].mean() for x, y in held_out)
                log.writerow([step, time.perf_counter() - began, *losses])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sampler", choices=["shuffle", "curriculum"])
    for name, kind in {"rate": float, "steps": int, "seed": int, "out": Path}.items():
        parser.add_argument(f"--{name}", type=kind, required=True)
    train(**vars(parser.parse_args()))
