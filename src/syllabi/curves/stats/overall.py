"""One comparison over all groups: the mean of theirs, which no one group may carry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from syllabi.core.scoring import Setting
from syllabi.curves.stats.comparisons import Contest, match
from syllabi.curves.stats.decision import Result
from syllabi.curves.stats.inference import Gap, average
from syllabi.curves.table import Axis


@dataclass(frozen=True)
class OverallRow:
    """One arm against its baseline over all groups: a row of `summary-overall.csv`."""

    setting: Setting
    axis: Axis
    syllabus: str
    baseline: str
    groups: int
    runs: int
    iqm: float
    baseline_iqm: float
    speedup: float | None
    speedup_low: float | None
    speedup_high: float | None
    difference: float | None
    difference_low: float | None
    difference_high: float | None
    prob_improvement: float
    p_adjusted: float
    result: Result
    mean: float
    baseline_mean: float


def interquartile_mean(values: np.ndarray) -> float:
    """The mean of what is left without the lowest and the highest quarter."""
    cut = len(values) // 4
    return float(np.sort(values)[cut : len(values) - cut].mean())


def compare_overall(contests: Sequence[Contest]) -> list[OverallRow]:
    """A row for each arm and setting with contests in several groups."""
    families: dict[tuple[Setting, str], list[Contest]] = {}
    for contest in contests:
        families.setdefault((contest.panel.setting, contest.syllabus), []).append(contest)
    return [_row(alike) for family in families.values() if len(alike := _alike(family)) > 1]


def _alike(contests: Sequence[Contest]) -> Sequence[Contest]:
    """The contests on one measure: times if they all are, and otherwise scores."""
    if len({contest.timed for contest in contests}) == 1:
        return contests
    again = (
        match(c.panel, c.syllabus, c.baseline, c.decision.alpha, on_scores=True) for c in contests
    )
    return [contest.if_tuned() for contest in again if contest]


def _row(contests: Sequence[Contest]) -> OverallRow:
    first = contests[0]
    # Scores keep their units. Times become shares of their group's mean, as speed-ups are ratios.
    units = [(c.ours.mean() + c.theirs.mean()) / 2 or 1 if c.timed else 1 for c in contests]
    means = np.mean([[c.ours.mean(), c.theirs.mean()] for c in contests] / np.c_[units], axis=0)
    lowest, highest = (_averages([c.readings[end] for c in contests], units, end) for end in (0, 1))
    ours, theirs = means.tolist()
    decision = replace(first.decision, ours=ours, theirs=theirs, lowest=lowest, highest=highest)
    scaled = [
        (c.ours.values / x, c.theirs.values / x) for c, x in zip(contests, units, strict=True)
    ]
    runs, baseline_runs = (np.concatenate(side) for side in zip(*scaled, strict=True))
    return OverallRow(
        first.panel.setting,
        first.panel.axis,
        first.syllabus,
        first.baseline,
        len(contests),
        len(runs),
        interquartile_mean(runs),
        interquartile_mean(baseline_runs),
        **decision.columns(),
        prob_improvement=float(np.mean([contest.prob_improvement() for contest in contests])),
        mean=ours,
        baseline_mean=theirs,
    )


def _averages(readings: Sequence[Sequence[Gap]], units: Sequence[float], upper: int) -> list[Gap]:
    """Under each reading, the mean gap with and without the group that most pulls that end in."""
    found = []
    for gaps in zip(*readings, strict=True) if all(readings) else ():
        groups = zip(gaps, units, strict=True)
        ranked = sorted(groups, key=lambda x: (x[0].ours - x[0].theirs) / x[1], reverse=not upper)
        found += [average(*zip(*some, strict=True)) for some in (ranked, ranked[1:])]
    return found
