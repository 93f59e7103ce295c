"""Whole runs at several budgets: each arm's score against the baseline's curve.

docs/reference/statistics.md gives the reasons.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from syllabi.core.scoring import Better
from syllabi.curves.stats.copies import only_repeat
from syllabi.curves.stats.decision import Decision, Estimate
from syllabi.curves.stats.inference import ALPHA, FEWEST_RUNS, Gap, Noise, Values, compare, mean
from syllabi.curves.stats.measures import Panel
from syllabi.curves.table import Axis, Seed

SAME_COST = 0.02  # as a logarithm: a last batch may overshoot the budget

Bound = Literal["at least", "at most"]
Costs = Mapping[tuple[str, Seed], Mapping[Axis, float]]  # of each run at one budget

_ANYTHING = Gap(0, 0, [Noise(math.inf, 0, 0, 1, 1)])  # leaves one end of an interval open
_HALVINGS = 12


@dataclass(frozen=True)
class Cell:
    """One arm's runs at one budget. `low` and `high` also have those that did not get so far."""

    label: str
    budget: float
    scores: Values
    low: Values
    high: Values
    log_costs: Mapping[Axis, Values]
    tuned: bool

    def cost(self, axis: Axis) -> float:
        """The geometric mean over the runs that finished."""
        return float(f"{math.exp(mean(self.log_costs[axis].values())):.12g}")


@dataclass(frozen=True)
class Reading:
    """A cell against the baseline. `decision` is on the difference in score at equal cost."""

    decision: Decision
    speedup: Estimate = (None, None, None)
    bound: Bound | None = None


def cell_of(panel: Panel, label: str, budget: float, costs: Costs) -> Cell | None:
    """The arm's cell, if any of its runs has finished."""
    runs = [run for run in panel.runs[label] if run.seed not in panel.copies[label]]
    whole = [run for run in runs if run.state == "finished"]
    if not whole:
        return None
    worst = panel.range[panel.scoring.better == "lower"]
    scores = {run.seed: worst for run in runs if run.state == "diverged"}
    scores |= {run.seed: float(run.curve(panel.setting, "step")[1][-1]) for run in whole}
    low, high = ({run.seed: scores.get(run.seed, end) for run in runs} for end in panel.range)
    logs = {
        axis: {run.seed: math.log(max(costs[label, run.seed][axis], 1e-6)) for run in whole}
        for axis in costs[label, whole[0].seed]
    }
    return Cell(label, budget, scores, low, high, logs, (None, label) not in panel.curves.untuned)


class BaselineCurve:
    """The baseline's cells. A *place* on this curve is the logarithm of a budget."""

    def __init__(self, cells: Sequence[Cell], better: Better) -> None:
        self.cells, self.better, self.sign = cells, better, 1 if better == "higher" else -1
        self.places = np.log([cell.budget for cell in cells])

    def read(self, ours: Cell, axis: Axis, alpha: float, peers: Sequence[Values] = ()) -> Reading:
        """The difference at our cost, and the costs at which the same test finds none."""
        costs = np.maximum.accumulate([math.log(cell.cost(axis)) for cell in self.cells])
        own, slack = math.log(ours.cost(axis)), self._slack(ours, axis, alpha)
        below, at, above = np.interp([own - slack, own, own + slack], costs, self.places)
        beyond = own + slack > costs[-1] + SAME_COST, own - slack < costs[0] - SAME_COST
        decision = self._decide(ours, [at, *{below, above} - {at}], alpha, peers, *beyond)
        place, bound = self._meeting(ours)
        if place is None:
            return Reading(decision)

        def ratio(place: float, allowance: float = 0) -> float:
            return math.exp(np.interp(place, self.places, costs) - own + allowance)

        def end(result: str, outer: float, inner: float) -> float | None:
            """Where, from `outer` towards `inner`, the test ceases to give `result`."""
            if self._decide(ours, [outer], alpha, peers).result != result:
                return None
            for _ in range(_HALVINGS):
                middle = (outer + inner) / 2
                holds = self._decide(ours, [middle], alpha, peers).result == result
                outer, inner = (middle, inner) if holds else (outer, middle)
            return inner

        value, result = ratio(place), decision.result
        if bound and math.log(value) * (1 if bound == "at least" else -1) <= SAME_COST:
            return Reading(decision)  # "at least 1" would be taken for "no gain"
        if not decision.lowest:
            return Reading(decision, (value, None, None), bound)
        first, last = self.places[[0, -1]]
        least = end("better", *(above, place) if result == "better" else (first, min(place, above)))
        most = end("worse", *(below, place) if result == "worse" else (last, max(place, below)))
        low = 0.0 if least is None else ratio(least, -slack)
        high = math.inf if most is None else ratio(most, slack)
        if (low > 1, high < 1) != (result == "better", result == "worse"):
            return Reading(decision)  # the curve turns back on itself
        return Reading(decision, (value, low, high), bound)

    def _slack(self, ours: Cell, axis: Axis, alpha: float) -> float:
        """How far the logarithm of our cost over theirs may be from what these runs show."""
        theirs = min(self.cells, key=lambda cell: abs(math.log(cell.budget / ours.budget)))
        costs = ours.log_costs[axis], theirs.log_costs[axis]
        if min(map(len, costs)) < 2 or all(len({*x.values()}) == 1 for x in costs):
            return 0
        low, high = compare(*costs, grain=1e-9).difference(alpha)
        return min((high - low) / 2, 100)

    def _meeting(self, ours: Cell) -> tuple[float | None, Bound | None]:
        """Where the curve first reaches our score, or its nearer end. None if it is flat there."""
        heights = self.sign * np.array([mean(cell.scores.values()) for cell in self.cells])
        height, last = self.sign * mean(ours.scores.values()), len(heights) - 1
        own = int(np.abs(self.places - math.log(ours.budget)).argmin())
        bound: Bound | None = None
        if height > heights.max():
            start, stop, bound = min(own, last - 1), last, "at least"
        elif height < heights[0]:
            start, stop, bound = 0, max(own, 1), "at most"
        else:
            stop = max(1, int((heights >= height).argmax()))
            start = stop - 1
        if not last or not self._rises(self.cells[start].scores, self.cells[stop].scores):
            return None, None
        return float(np.interp(height, heights[[start, stop]], self.places[[start, stop]])), bound

    def _rises(self, before: Values, after: Values) -> bool:
        rise = Decision(mean(after.values()), mean(before.values()), self.better, False, ALPHA)
        if min(len(before), len(after)) < FEWEST_RUNS:
            return rise.ahead
        gaps = [compare(after, before)]
        return replace(rise, lowest=gaps, highest=gaps).result == "better"

    def _decide(
        self,
        ours: Cell,
        places: Sequence[float],
        alpha: float,
        peers: Sequence[Values],
        may_be_better: bool = False,
        may_be_worse: bool = False,
    ) -> Decision:
        """Ours against the curve at all of `places`. The flags say what the curve may be there."""
        weights = [each for place in places for each in self._weights(place)]
        theirs = self._mixed(weights[0], "scores")
        means = mean(ours.scores.values()), mean(theirs.values())
        decision = Decision(*means, self.better, timed=False, alpha=alpha)
        runs = min(len(ours.scores), *(len(self._mixed(x, "scores")) for x in weights))
        if runs < FEWEST_RUNS or only_repeat(ours.scores, theirs):
            return decision
        lowest = [compare(ours.low, self._mixed(x, "high"), peers) for x in weights]
        highest = [compare(ours.high, self._mixed(x, "low"), peers) for x in weights]
        against, in_favour = (lowest, highest)[:: self.sign]
        near = (cell for cell, x in zip(self.cells, weights[0], strict=True) if x > SAME_COST)
        against += [_ANYTHING] * bool(may_be_better or not all(cell.tuned for cell in near))
        in_favour += [_ANYTHING] * bool(may_be_worse or not ours.tuned)
        return replace(decision, lowest=lowest, highest=highest)

    def _weights(self, place: float) -> list[np.ndarray]:
        """Each cell's share at `place`: on a straight line, and on a parabola, as curves bend."""
        line = np.array([np.interp(place, self.places, x) for x in np.eye(len(self.cells))])
        nearest = np.argsort(np.abs(self.places - place) - line * 1e9)[:3]
        bent = np.zeros(len(line))
        bent[nearest] = np.linalg.inv(np.vander(self.places[nearest] - place))[-1]
        return [line.round(9)] + [bent.round(9)] * (not np.allclose(line, bent))

    def _mixed(self, weights: np.ndarray, which: str) -> Values:
        """A score for each seed that all of the weighted cells have."""
        pairs = zip(weights.tolist(), self.cells, strict=True)
        parts = [(weight, getattr(cell, which)) for weight, cell in pairs if weight]
        seeds = (seed for seed in parts[0][1] if all(seed in values for _, values in parts))
        return {seed: sum(weight * values[seed] for weight, values in parts) for seed in seeds}
