"""What summary.csv says of each arm, and summary-runs.csv of each run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from syllabi.core.scoring import Setting
from syllabi.curves.stats import inference
from syllabi.curves.stats.comparisons import Capped, Contest
from syllabi.curves.stats.decision import Result, with_interval
from syllabi.curves.stats.measures import Panel
from syllabi.curves.table import Axis, Run, Seed, State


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


@dataclass(frozen=True)
class RunRow:
    """One run in one setting. None stands for an empty cell."""

    group: str | None
    setting: Setting
    syllabus: str
    seed: Seed
    state: State
    evaluations: int
    last_step: float | None
    last: float | None
    best: float | None
    solved_at_step: float | None
    origin: str


def summarise(panel: Panel, baseline: str, contests: Sequence[Contest]) -> list[SummaryRow]:
    """A row for each arm of `panel`, given the panel's own contests."""
    compared = {contest.syllabus: _comparison(contest) for contest in contests}
    alone: dict[str, Any] = {"compared_on": "restricted_mean" if panel.judges_time else "final"}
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
            **_solving(panel, label),
            **_scores(panel, label),
            **compared.get(label, alone),
        )
        for label, runs in panel.runs.items()
    ]


def list_runs(panels: Sequence[Panel]) -> list[RunRow]:
    """A row for each run in these panels, which are on the axis of steps."""
    return [_run(panel, run) for panel in panels for runs in panel.runs.values() for run in runs]


def _run(panel: Panel, run: Run) -> RunRow:
    steps, scores = (x.tolist() for x in run.curve(panel.setting, "step"))
    best, time = min if panel.scoring.better == "lower" else max, panel.line.crossing(run)
    name = run.group, panel.setting, run.syllabus, run.seed
    step, last, top = (steps[-1], scores[-1], best(scores)) if scores else (None, None, None)
    solved = time if math.isfinite(time) else None
    return RunRow(*name, run.state, len(scores), step, last, top, solved, run.origin)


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


def _comparison(contest: Contest) -> dict[str, Any]:
    return contest.decision.columns() | {
        "compared_on": "restricted_mean" if contest.timed else "final",
        "comparison_horizon": contest.ours.horizon,
        "capped": contest.capped(),
        "prob_improvement": contest.prob_improvement(),
    }
