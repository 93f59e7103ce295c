"""The rows of summary.csv."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from syllabi.core.scoring import Setting
from syllabi.curves.stats import inference
from syllabi.curves.stats.comparisons import Capped, Contest, contests_in
from syllabi.curves.stats.decision import Estimate, Result
from syllabi.curves.stats.measures import Panel
from syllabi.curves.table import Axis


@dataclass(frozen=True)
class SummaryRow:
    """One arm in one setting, on one axis. None stands for an empty cell.

    docs/reference/report.md describes the columns.
    """

    setting: Setting
    axis: Axis
    syllabus: str
    runs: int
    solved: int | None = None
    median: float | None = None
    restricted_mean: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    horizon: float | None = None
    solved_share_low: float | None = None
    solved_share_high: float | None = None
    diverged: int = 0
    incomplete: int = 0
    final: float | None = None
    final_low: float | None = None
    final_high: float | None = None
    best: float | None = None
    area: float | None = None
    score_horizon: float | None = None
    baseline: str = ""
    compared_on: Literal["restricted_mean", "final"] = "final"
    comparison_horizon: float | None = None
    speedup: float | None = None
    speedup_low: float | None = None
    speedup_high: float | None = None
    capped: Capped | None = None
    difference: float | None = None
    difference_low: float | None = None
    difference_high: float | None = None
    prob_improvement: float | None = None
    p_adjusted: float | None = None
    result: Result | None = None
    restricted_sd: float | None = None
    final_sd: float | None = None


@dataclass(frozen=True)
class GroupRow(SummaryRow):
    """A row of a report that has a verdict for each group."""

    group: str = ""


def summarise(panel: Panel, baseline: str, contests: Sequence[Contest]) -> list[SummaryRow]:
    """A row for each arm of `panel`."""
    contest_of = {contest.syllabus: contest for contest in contests_in(panel, contests)}
    row = SummaryRow if panel.group is None else partial(GroupRow, group=panel.group)
    return [
        row(
            panel.setting,
            panel.axis,
            label,
            runs=len(runs),
            diverged=sum(run.state == "diverged" for run in runs),
            incomplete=sum(run.state in ("failed", "unfinished") for run in runs)
            + sum(waiting == label for waiting, _ in panel.curves.not_begun),
            baseline=baseline,
            compared_on="restricted_mean" if _timed(panel, contest_of.get(label)) else "final",
            **_solving(panel, label),
            **_scores(panel, label),
            **_comparison(contest_of.get(label)),
        )
        for label, runs in panel.runs.items()
    ]


def _timed(panel: Panel, contest: Contest | None) -> bool:
    return contest.timed if contest else panel.judges_time


def _solving(panel: Panel, label: str) -> dict[str, Any]:
    times = panel.times[label]
    if panel.scoring.solved is None:
        return {}
    solved = int(times.solved.sum())
    if times.reach == 0 or panel.curves.only_final_scores:
        return {"solved": solved}
    sample = times.at(panel.horizon(panel.times.values()))
    mean, margin = sample.mean(), sample.margin()
    factor = None if margin is None else math.exp(min(100, margin / (mean or 1)))  # on a log scale
    least, most = inference.wilson(solved, len(times.seeds))
    return {
        "solved": solved,
        "median": times.median(),
        "restricted_mean": mean,
        "restricted_sd": sample.sd(),
        "ci_low": factor and mean / factor,
        "ci_high": factor and min(mean * factor, sample.horizon),
        "horizon": sample.horizon,
        "solved_share_low": least,
        "solved_share_high": most,
    }


def _scores(panel: Panel, label: str) -> dict[str, Any]:
    scores, horizon = panel.scores[label], panel.score_horizon
    final = scores.at(horizon)
    if not final.seeds:
        return {}
    mean, margin = final.mean(), final.margin()
    low, high = (None, None) if margin is None else (mean - margin, mean + margin)
    return with_interval("final", (mean, low, high)) | {
        "final_sd": final.sd(),
        "best": scores.best(horizon, panel.scoring).mean(),
        "area": scores.area(panel.start, horizon).mean(),
        "score_horizon": horizon,
    }


def _comparison(contest: Contest | None) -> dict[str, Any]:
    if contest is None:
        return {}
    return {
        "comparison_horizon": contest.ours.horizon,
        **with_interval("speedup", contest.decision.speedup()),
        "capped": contest.capped(),
        **with_interval("difference", contest.decision.difference()),
        "prob_improvement": contest.prob_improvement(),
        "p_adjusted": contest.decision.p_adjusted(),
        "result": contest.result,
    }


def with_interval(name: str, estimate: Estimate) -> dict[str, Any]:
    """The three columns of an estimate."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))
