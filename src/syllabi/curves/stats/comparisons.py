"""Each syllabus against its baseline, with the allowance for making many comparisons."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from syllabi.core.scoring import Setting
from syllabi.curves.stats import inference
from syllabi.curves.stats.inference import Sample
from syllabi.curves.stats.measures import Panel, Scores, SolveTimes

Result = Literal["better", "worse", "undecided"]
Capped = Literal["neither", "baseline", "syllabus", "both"]
Estimate = tuple[float | None, float | None, float | None]


@dataclass(frozen=True, eq=False)
class Contest:
    """One syllabus against the baseline. Times go to the furthest horizon that the two share."""

    panel: Panel
    syllabus: str
    baseline: str
    ours: Sample
    theirs: Sample
    ahead: bool
    p: float

    @property
    def result(self) -> Result:
        """What the test decided."""
        if self.p > inference.ALPHA:
            return "undecided"
        return "better" if self.ahead else "worse"

    def smallest_p(self) -> float:
        """The unadjusted p-value of the clearest result that these runs could have given."""
        ours, theirs = set(self.ours.seeds), set(self.theirs.seeds)
        return inference.smallest_p(len(ours), len(theirs), len(ours & theirs))

    def speedup(self) -> Estimate:
        """The baseline's restricted mean over ours, and its interval."""
        ours, theirs = self.ours.mean(), self.theirs.mean()
        if not self.panel.judges_time or min(ours, theirs) <= 0:
            return None, None, None
        margin = inference.margin((1 / theirs, self.theirs), (-1 / ours, self.ours))
        return ratio_interval(theirs / ours, margin)

    def capped(self) -> Capped | None:
        """Which side has runs that were unsolved at the horizon, and so a mean that is too low."""
        if not self.panel.judges_time:
            return None
        ours, theirs = (
            self.panel.times[label].solved_by(self.ours.horizon).all()
            for label in (self.syllabus, self.baseline)
        )
        if ours:
            return "neither" if theirs else "baseline"
        return "syllabus" if theirs else "both"

    def difference(self) -> Estimate:
        """Our mean less the baseline's, and its interval."""
        margin = inference.margin((1, self.ours), (-1, self.theirs))
        return interval(self.ours.mean() - self.theirs.mean(), margin)

    def prob_improvement(self) -> float:
        """The share of all pairs of runs in which ours did better. A tie counts a half."""
        if self.panel.judges_time:
            ours, theirs = self.panel.times[self.syllabus], self.panel.times[self.baseline]
            extent = self.panel.extent
            wins, losses = ours.beats(theirs, extent), theirs.beats(ours, extent)
        else:
            gaps = self.ours.values[:, None] - self.theirs.values
            gaps = gaps if self.panel.scoring.better == "higher" else -gaps
            wins, losses = gaps > 0, gaps < 0
        return float(1 + wins.mean() - losses.mean()) / 2


def hold_contests(panels: Sequence[Panel], baselines: Mapping[Setting, str]) -> list[Contest]:
    """All the comparisons on one axis, with p-values adjusted as one family."""
    contests = [
        contest
        for panel in panels
        for label in panel.runs
        if (contest := _contest(panel, label, baselines[panel.setting]))
    ]
    adjusted = inference.holm([contest.p for contest in contests], family_size(panels))
    return [replace(contest, p=p) for contest, p in zip(contests, adjusted, strict=True)]


def family_size(panels: Sequence[Panel]) -> int:
    """How many comparisons are planned, whether or not their runs have begun."""
    return sum(len(panel.runs) - 1 for panel in panels)


def interval(value: float, margin: float | None) -> Estimate:
    """A value with the ends of its interval."""
    return (value, None, None) if margin is None else (value, value - margin, value + margin)


def ratio_interval(value: float, log_margin: float | None) -> Estimate:
    """The same for a positive value, whose interval is symmetric on a log scale."""
    if log_margin is None:
        return value, None, None
    factor = math.exp(min(log_margin, 100))
    return value, value / factor, value * factor


def _contest(panel: Panel, label: str, baseline: str) -> Contest | None:
    measures: Mapping[str, SolveTimes | Scores] = panel.times if panel.judges_time else panel.scores
    pair = measures[label], measures[baseline]
    if label == baseline or not all(measure.reach > 0 for measure in pair):
        return None
    horizon = panel.horizon(pair) if panel.judges_time else panel.score_horizon
    ours, theirs = (measure.at(horizon) for measure in pair)
    if not ours.seeds or not theirs.seeds:
        return None
    lower, higher = sorted((ours, theirs), key=Sample.mean)
    best = lower if panel.judges_time or panel.scoring.better == "lower" else higher
    ahead = best is ours and ours.mean() != theirs.mean()
    return Contest(panel, label, baseline, ours, theirs, ahead, inference.p_value(lower, higher))
