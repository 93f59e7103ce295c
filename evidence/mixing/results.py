"""Each arm's losses on the test text, and its speed-up, with intervals over seeds."""

from collections.abc import Iterable

import numpy as np

from evidence.mixing.corpus import LANGUAGES, TOKENS
from evidence.mixing.protocol import BUDGETS, LADDER, Runs
from evidence.mixing.training import BATCH
from evidence.selection.protocol import BASELINE
from evidence.selection.results import budget_for, markdown, resamples, with_interval

_LOSSES = {"mean": "Mean loss", "worst": "Worst loss", "by_size": "Loss by size"}


def speed_up(runs: Runs, arm: str, steps: int, over: str = BASELINE) -> np.ndarray:
    """How many times more tokens `over` needs to reach the mean loss that `arm` has at `steps`.

    Entry 0 is from the seeds as they were, the rest from resamples. If no run of `over` reaches
    that loss, the entry is a lower bound, from its longest run.
    """
    ladder = sorted({run.steps for run in runs if (run.selector, run.rows) == (over, "test")})
    scores = -_means(runs, [(arm, steps), *((over, rung) for rung in ladder)], "mean")
    return np.array([budget_for(each[0], ladder, each[1:]) for each in scores.T]) / steps


def table(runs: Runs, arms: Iterable[str]) -> str:
    """In Markdown: a row for each budget and each of `arms` that has two seeds there."""
    lines = [["Tokens", "Mixture", *_LOSSES.values(), "Speed-up"]]
    for arm, steps in _cells(runs, arms):
        losses = [with_interval(_means(runs, [(arm, steps)], name)[0], 3) for name in _LOSSES]
        ratios = speed_up(runs, arm, steps)
        low, high = np.quantile(ratios[1:], [0.025, 0.975])
        faster = with_interval(ratios) if high < LADDER[-1] / steps else f"over {low:.3g}"
        lines.append([_tokens(steps), arm, *losses, "" if arm == BASELINE else faster])
    return markdown(lines)


def language_table(runs: Runs, arms: Iterable[str]) -> str:
    """In Markdown: the mean loss on each language, behind each row of `table`."""
    lines = [["Tokens", "Mixture", "Seeds", *LANGUAGES]]
    for cell in _cells(runs, arms):
        losses = [f"{_means(runs, [cell], name)[0, 0]:.2f}" for name in LANGUAGES]
        lines.append([_tokens(cell[1]), cell[0], str(len(_tested(runs, *cell))), *losses])
    return markdown(lines)


def _cells(runs: Runs, arms: Iterable[str]) -> list[tuple[str, int]]:
    cells = [(arm, steps) for arm in arms for steps in BUDGETS]
    return sorted((cell for cell in cells if len(_tested(runs, *cell)) > 1), key=lambda c: c[1])


def _tested(runs: Runs, arm: str, steps: int) -> dict[int, dict[str, float]]:
    return {
        run.seed: outcome
        for run, outcome in runs.items()
        if (run.selector, run.rows, run.steps) == (arm, "test", steps)
    }


def _means(runs: Runs, cells: list[tuple[str, int]], loss: str) -> np.ndarray:
    """Cells by resamples, of the seeds that the cells have in common."""
    tested = [_tested(runs, *cell) for cell in cells]
    seeds = sorted(set.intersection(*map(set, tested)))
    losses = np.array([[each[seed][loss] for seed in seeds] for each in tested])
    return losses[:, resamples("languages", len(seeds))].mean(-1)


def _tokens(steps: int) -> str:
    return f"{steps * BATCH * TOKENS:,}"
