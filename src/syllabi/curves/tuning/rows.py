"""The rows of budgets.csv."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from syllabi.curves.stats.decision import Decision, Result, with_interval
from syllabi.curves.stats.inference import ALPHA, margin, mean
from syllabi.curves.stats.measures import Panel
from syllabi.curves.table import Axis
from syllabi.curves.tuning.budgets import BaselineCurve, Bound, Costs, Reading, cell_of


@dataclass(frozen=True)
class BudgetRow:
    """One arm at one budget. docs/reference/report.md describes the columns."""

    syllabus: str
    budget: float | None
    baseline: str
    axis: Axis
    runs: int = 0
    final: float | None = None
    final_low: float | None = None
    final_high: float | None = None
    cost: float | None = None
    speedup: float | None = None
    speedup_low: float | None = None
    speedup_high: float | None = None
    bound: Bound | None = None
    difference: float | None = None
    difference_low: float | None = None
    difference_high: float | None = None
    result: Result | None = None
    seconds: float | None = None
    time_speedup: float | None = None
    time_speedup_low: float | None = None
    time_speedup_high: float | None = None
    time_bound: Bound | None = None
    time_result: Result | None = None
    chosen: str = ""
    at_edge: str = ""


def judge_budgets(
    planned: Sequence[tuple[str, float]],
    panels: Mapping[float, Panel],
    costs: Mapping[float, Costs],
    baseline: str,
    axis: Axis,
) -> dict[BudgetRow, Decision | None]:
    """The row of each `planned` arm and budget, judged as one family, and its decision."""
    first = next(iter(panels.values()))
    labels = dict.fromkeys(label for label, _ in planned)
    cells = {
        (label, budget): cell
        for label, budget in planned
        if budget in panels and (cell := cell_of(panels[budget], label, budget, costs[budget]))
    }
    curve = BaselineCurve([x for x in cells.values() if x.label == baseline], first.scoring.better)
    alpha = ALPHA / max(1, sum(label != baseline for label, _ in planned))

    def judged(label: str, budget: float) -> tuple[BudgetRow, Decision | None]:
        if not (cell := cells.get((label, budget))):
            return BudgetRow(label, budget, baseline, axis), None
        final, reach = mean(cell.scores.values()), margin(cell.scores.values())
        low, high = (None, None) if reach is None else (final - reach, final + reach)
        facts, decision = with_interval("final", (final, low, high)), None
        facts |= {"cost": cell.cost(axis), "seconds": cell.cost("seconds")}
        if label != baseline and curve.cells:
            others = (cells.get((x, budget)) for x in labels if x not in (label, baseline))
            peers = [other.scores for other in others if other]
            reading, timed = (curve.read(cell, x, alpha, peers) for x in (axis, "seconds"))
            facts |= _speed(reading) | {f"time_{k}": v for k, v in _speed(timed).items()}
            facts |= with_interval("difference", (decision := reading.decision).difference())
        return BudgetRow(label, budget, baseline, axis, len(cell.scores), **facts), decision

    return dict(judged(label, budget) for label, budget in planned)


def _speed(reading: Reading) -> dict[str, Any]:
    facts = {"bound": reading.bound, "result": reading.decision.result}
    return with_interval("speedup", reading.speedup) | facts
