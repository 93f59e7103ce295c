"""Policies: from a value for each task to a distribution over tasks."""

from typing import Annotated

import numpy as np

from syllabi.core.options import Option

Epsilon = Annotated[float, Option("the share of draws spread evenly", at_least=0, at_most=1)]
Temperature = Annotated[float | None, Option("of the softmax over tasks", above=0)]
Alpha = Annotated[float, Option("the rate of the moving average", above=0, at_most=1)]


def softmax(values: np.ndarray, temperature: float = 1.0) -> np.ndarray:
    """In proportion to `exp(value / temperature)`."""
    with np.errstate(over="ignore", under="ignore"):
        weights = np.exp((values - values.max()) / temperature)
    return weights / weights.sum()


def greedy(values: np.ndarray) -> np.ndarray:
    """All on the highest value, shared evenly among ties."""
    best = values == values.max()
    return best / np.count_nonzero(best)


def proportional(values: np.ndarray) -> np.ndarray:
    """In proportion to the values, or even if all are zero."""
    total = values.sum()
    return values / total if total > 0 else np.full(len(values), 1 / len(values))


def with_floor(probs: np.ndarray, epsilon: float) -> np.ndarray:
    """Spread a share `epsilon` of the draws evenly, so that no task is lost for good."""
    mixed = probs * (1 - epsilon)
    mixed += epsilon / len(probs)
    return mixed
