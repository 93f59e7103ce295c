"""One number for each run of an arm."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from syllabi.curves.stats import inference
from syllabi.curves.table import Seed


@dataclass(frozen=True, eq=False)
class Sample:
    """A value for each run.

    A value that was not seen directly, as an incomplete run's is not, lies from `low` to `high`.
    Where it is `censored`, the mean is Kaplan-Meier's, up to `horizon`.
    """

    seeds: Sequence[Seed]
    values: np.ndarray
    low: np.ndarray
    high: np.ndarray
    censored: np.ndarray
    horizon: float
    grain: float = 0.0  # times are only as fine as the evaluations

    def mean(self) -> float:
        """The mean, restricted to the horizon if the values are times."""
        if not self.censored.any():
            return inference.mean(self.values.tolist())
        widths = np.diff(np.sort(self.values), prepend=0, append=self.horizon)
        return float(widths[0] + survival(self.values, self.censored) @ widths[1:])

    def sd(self) -> float | None:
        """The standard deviation, if there are two runs or more."""
        return math.sqrt(inference.variance(self.values.tolist())) if len(self.seeds) > 1 else None

    def margin(self) -> float | None:
        """Half the width of the mean's 95% interval, if there are two runs or more."""
        return inference.margin(self.values.tolist())

    def by_seed(
        self, which: Literal["values", "low", "high"] = "values", without: Container[Seed] = ()
    ) -> dict[Seed, float]:
        """The values, or one end of each, as `compare` takes them."""
        pairs = zip(self.seeds, getattr(self, which).tolist(), strict=True)
        return {seed: value for seed, value in pairs if seed not in without}


def survival(times: np.ndarray, censored: np.ndarray) -> np.ndarray:
    """Kaplan-Meier's share unsolved after each of the sorted times."""
    solved = ~censored[np.lexsort((censored, times))]
    return np.cumprod(1 - solved / np.arange(len(times), 0, -1))
