"""Whole runs: fresh models, a learning rate that decays within the budget, and a score."""

import functools
import itertools
import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from evidence.selection.catalogue import Workload
from evidence.selection.data import Split
from syllabi.core.selection import Selection, Selector

_WARM_UP = 0.05


class Outcome(NamedTuple):
    """A higher `score` is better. `compute` is in plain steps, and `loss` is on the scored rows.

    The seconds are this run's share of those that were trained together.
    """

    score: float
    loss: float
    compute: float
    cpu_seconds: float
    wall_seconds: float


def train(
    workload: Workload,
    rows: Split,
    scored: Split,
    selector: Selector,
    steps: int,
    runs: Sequence[tuple[float, int]],
    labelled: bool = False,
) -> list[Outcome]:
    """Train a model with AdamW for each peak rate and seed. If `labelled`, the rule has labels."""
    network, (x, y) = workload.network, rows
    rates, seeds = zip(*runs, strict=True)
    weights = network.initial(seeds)
    optimiser = _optimiser(weights, rates)

    def losses_of(models: Sequence[torch.Tensor], picked: np.ndarray) -> torch.Tensor:
        logits = network.logits(models, torch.from_numpy(x.take(picked, 0)))
        return row_losses(logits, y[picked])

    def alone(run: int) -> list[torch.Tensor]:
        return [each.detach()[run : run + 1] for each in weights]

    def score(run: int, picked: np.ndarray) -> torch.Tensor:
        return losses_of(alone(run), picked[None])[0]

    cpu, wall = time.process_time(), time.perf_counter()
    selections = [
        Selection(len(y), selector, steps, seed, y if labelled else None) for seed in seeds
    ]
    for step in range(steps):
        picks = [
            selection.sample(workload.batch, functools.partial(score, run))
            for run, selection in enumerate(selections)
        ]
        losses = losses_of(weights, np.stack([pick.rows for pick in picks]))
        if selector.needs.training:  # so that shuffling's time is that of shuffling alone
            for selection, pick, own in zip(
                selections, picks, losses.numpy(force=True), strict=True
            ):
                selection.observe(pick, loss=own)
        optimiser.zero_grad(set_to_none=False)
        losses.backward(
            torch.from_numpy(np.stack([pick.weights for pick in picks]) / workload.batch)
        )
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * share_of_peak(step, steps)
        optimiser.step()
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    return [
        Outcome(
            *_evaluate(workload, alone(run), scored),
            steps + selection.rows_scored / workload.batch / 3,
            cpu / len(seeds),
            wall / len(seeds),
        )
        for run, selection in enumerate(selections)
    ]


def share_of_peak(step: int, steps: int) -> float:
    """The learning rate rises over the first 5% of a run, and falls to nothing at its end."""
    return min((step + 1) / steps / _WARM_UP, (1 - step / steps) / (1 - _WARM_UP))


def _optimiser(weights: list[torch.Tensor], rates: Sequence[float]) -> torch.optim.Optimizer:
    """A group for each stretch of runs with one rate, over views of their weights and gradients."""
    groups, end = [], 0
    slopes = [torch.zeros_like(each) for each in weights]
    for rate, same in itertools.groupby(rates):
        span = slice(end, end := end + len([*same]))
        views = [each.detach()[span] for each in weights]
        for whole, view, slope in zip(weights, views, slopes, strict=True):
            whole.grad, view.grad = slope, slope[span]
        groups.append({"params": views, "peak": rate})
    return torch.optim.AdamW(groups, fused=True)


def row_losses(logits: torch.Tensor, targets: np.ndarray) -> torch.Tensor:
    """Runs by rows. A row with several targets has their mean."""
    losses = cross_entropy(
        logits.flatten(0, -2), torch.from_numpy(targets.ravel()), reduction="none"
    )
    return losses.view(*targets.shape[:2], -1).mean(2)


def _evaluate(workload: Workload, model: list[torch.Tensor], rows: Split) -> tuple[float, float]:
    logits = workload.network.logits(model, torch.from_numpy(rows.x)[None])
    loss = row_losses(logits, rows.y[None]).mean().item()
    right = logits[0].argmax(-1).numpy() == rows.y
    if workload.measure == "bits per byte":
        return -loss / math.log(2), loss
    if workload.measure == "balanced accuracy":
        return float(np.mean(np.bincount(rows.y, right) / np.bincount(rows.y))), loss
    return float(right.mean()), loss
