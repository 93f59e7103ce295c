"""Each syllabus against its baseline, with the allowance for making many comparisons."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from syllabi.core.scoring import Setting
from syllabi.curves.stats import inference
from syllabi.curves.stats.crossings import same_grid
from syllabi.curves.stats.inference import Sample
from syllabi.curves.stats.measures import Panel, Scores, SolveTimes
from syllabi.curves.table import Run

Result = Literal["better", "worse", "undecided"]
Capped = Literal["neither", "baseline", "syllabus", "both"]
Estimate = tuple[float | None, float | None, float | None]

# What else than learning could make a lead: being evaluated at other times, crossings that did not
# last, or runs that have no final score.
Doubt = Literal["grids", "lapses", "endings"]
Readings = dict[Doubt, tuple[Sample, Sample]]


@dataclass(frozen=True, eq=False)
class Contest:
    """One syllabus against the baseline. Times go to the furthest horizon that the two share."""

    panel: Panel
    syllabus: str
    baseline: str
    ours: Sample
    theirs: Sample
    ahead: bool
    p: float = 1.0
    doubt: Doubt | None = None  # what overturned a lead that looked clear
    regridded: tuple[SolveTimes, SolveTimes] | None = None  # if the samples are of these times
    look: int | None = None  # in a race, the number of seeds at which this was last judged
    alpha: float = inference.ALPHA  # the error rate of its intervals

    @property
    def result(self) -> Result:
        """What the test decided."""
        if self.p > inference.ALPHA:
            return "undecided"
        return "better" if self.ahead else "worse"

    @property
    def led(self) -> bool:
        """Whether we were ahead before any allowance for the grids of evaluation."""
        if not self.regridded:
            return self.ahead
        ours, theirs = (
            self.panel.times[x].at(self.ours.horizon) for x in (self.syllabus, self.baseline)
        )
        return ours.mean() < theirs.mean()

    def smallest_p(self) -> float:
        """The unadjusted p-value of the clearest result that these runs could have given."""
        ours = set(self.ours.seeds) - self.panel.copies[self.syllabus]
        theirs = set(self.theirs.seeds) - self.panel.copies[self.baseline]
        return inference.smallest_p(len(ours), len(theirs), len(ours & theirs))

    def readings(self, ahead: bool) -> Readings:
        """The leader's and the other's losses under each doubt. We lead if `ahead`.

        A lead counts only if it survives them all. Copies are left out.
        """
        labels = (self.syllabus, self.baseline)[:: 1 if ahead else -1]
        read = _read_times if self.panel.judges_time else _read_scores
        first, second = (self.panel.copies[label] for label in labels)
        return {
            doubt: (leader.without(first), other.without(second))
            for doubt, (leader, other) in read(self.panel, labels, self.ours.horizon).items()
        }

    def speedup(self) -> Estimate:
        """The baseline's restricted mean over ours, and its interval."""
        ours, theirs = self.ours.mean(), self.theirs.mean()
        if not self.panel.judges_time or min(ours, theirs) <= 0:
            return None, None, None
        margin = inference.margin(
            (1 / theirs, self.theirs), (-1 / ours, self.ours), alpha=self.alpha
        )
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
        margin = inference.margin((1, self.ours), (-1, self.theirs), alpha=self.alpha)
        return interval(self.ours.mean() - self.theirs.mean(), margin)

    def prob_improvement(self) -> float:
        """The share of all pairs of runs in which ours did better. A tie counts a half."""
        if self.panel.judges_time:
            times = self.panel.times
            ours, theirs = self.regridded or (times[self.syllabus], times[self.baseline])
            extent = self.panel.extent
            wins, losses = ours.beats(theirs, extent), theirs.beats(ours, extent)
        else:
            gaps = self.ours.values[:, None] - self.theirs.values
            gaps = gaps if self.panel.scoring.better == "higher" else -gaps
            wins, losses = gaps > 0, gaps < 0
        return float(1 + wins.mean() - losses.mean()) / 2


def plan_contests(panels: Sequence[Panel], baselines: Mapping[Setting, str]) -> list[Contest]:
    """All the comparisons on one axis, not yet tested."""
    return [
        contest
        for panel in panels
        for label in panel.runs
        if (contest := match(panel, label, baselines[panel.setting]))
    ]


def family_size(panels: Sequence[Panel]) -> int:
    """How many comparisons are planned, whether or not their runs have begun."""
    return sum(len(panel.runs) - 1 for panel in panels)


def contests_in(panel: Panel, contests: Sequence[Contest]) -> list[Contest]:
    """Those of one axis's contests that are in this panel's group and setting."""
    return [c for c in contests if (c.panel.group, c.panel.setting) == (panel.group, panel.setting)]


def match(panel: Panel, label: str, baseline: str) -> Contest | None:
    """The contest of `label` with `baseline`, untested, if both have something to show."""
    if label == baseline or baseline not in panel.runs:
        return None
    measures: Mapping[str, SolveTimes | Scores] = panel.times if panel.judges_time else panel.scores
    pair = measures[label], measures[baseline]
    if not all(measure.reach > 0 for measure in pair):
        return None
    horizon = panel.horizon(pair) if panel.judges_time else panel.score_horizon
    ours, theirs = (measure.at(horizon) for measure in pair)
    if not ours.seeds or not theirs.seeds:
        return None
    gap = ours.mean() - theirs.mean()
    ahead = gap < 0 if panel.judges_time or panel.scoring.better == "lower" else gap > 0
    return Contest(panel, label, baseline, ours, theirs, ahead)


def tested(contest: Contest) -> Contest:
    """The contest with the p-value of its least favourable reading."""
    if contest.panel.solved_from_the_start:
        return contest
    p = _p_values(contest)
    return explained(replace(contest, p=max(p.values())), p)


def explained(contest: Contest, p: Mapping[Doubt, float] | None = None) -> Contest:
    """A tested contest, with the doubt that overturned its lead, and with fair estimates."""
    if contest.p > inference.ALPHA:
        ours = contest.ours.without(contest.panel.copies[contest.syllabus])
        theirs = contest.theirs.without(contest.panel.copies[contest.baseline])
        if inference.p_value(*sorted((ours, theirs), key=Sample.mean)) <= inference.ALPHA:
            doubts = (x for x, own in (p or _p_values(contest)).items() if own > inference.ALPHA)
            contest = replace(contest, doubt=next(doubts, None))
    return _regridded(contest)


def interval(value: float, margin: float | None) -> Estimate:
    """A value with the ends of its interval."""
    return (value, None, None) if margin is None else (value, value - margin, value + margin)


def ratio_interval(value: float, log_margin: float | None) -> Estimate:
    """The same for a positive value, whose interval is symmetric on a log scale."""
    if log_margin is None:
        return value, None, None
    factor = math.exp(min(log_margin, 100))
    return value, value / factor, value * factor


def _p_values(contest: Contest) -> dict[Doubt, float]:
    return {x: inference.p_value(*pair) for x, pair in contest.readings(contest.ahead).items()}


def _read_times(panel: Panel, labels: Sequence[str], horizon: float) -> Readings:
    leader, other = (panel.times[label] for label in labels)

    def read(lasting: bool) -> tuple[Sample, Sample]:
        return (
            leader.as_seen_by(other, lasting=lasting, kindly=False).at(horizon),
            other.as_seen_by(leader, lasting=lasting, kindly=True).at(horizon),
        )

    return {"grids": read(lasting=False), "lapses": read(lasting=True)}


def _read_scores(panel: Panel, labels: Sequence[str], horizon: float) -> Readings:
    def as_losses(sample: Sample) -> Sample:
        return sample if panel.scoring.better == "lower" else sample.negated()

    def with_absent(sample: Sample, label: str) -> Sample:
        """A run that did not get so far might have had any score."""
        absent = [run.seed for run in panel.runs[label] if run.seed not in sample.seeds]
        values, low, high = (
            np.append(array, [filler] * len(absent))
            for array, filler in zip(
                (sample.values, sample.low, sample.high), (sample.mean(), *panel.range), strict=True
            )
        )
        return Sample([*sample.seeds, *absent], values, low, high, np.isnan(values), horizon)

    leader, other = (panel.scores[label].bounded(horizon) for label in labels)
    whole = with_absent(leader, labels[0]), with_absent(other, labels[1])
    return {
        "grids": (as_losses(leader), as_losses(other)),
        "endings": (as_losses(whole[0]), as_losses(whole[1])),
    }


def _regridded(contest: Contest) -> Contest:
    """If the two were evaluated at different steps, the lead as the slower one's grid shows it."""
    panel, order = contest.panel, 1 if contest.ahead else -1
    leader, other = (panel.times[x] for x in (contest.syllabus, contest.baseline)[::order])
    pairs = zip(leader.runs, leader.rivals_in(other), strict=True) if panel.judges_time else ()
    if all(same_grid(*(_regular_steps(run, panel.setting) for run in pair)) for pair in pairs):
        return contest
    pair = (leader.as_seen_by(other, lasting=False, kindly=False), other)[::order]
    ours, theirs = (times.at(contest.ours.horizon) for times in pair)
    gap = ours.mean() - theirs.mean()
    if abs(gap) >= abs(contest.ours.mean() - contest.theirs.mean()):
        return contest
    p = contest.p if gap * order < 0 else 1.0
    return replace(
        contest, ours=ours, theirs=theirs, ahead=gap < 0, p=p, regridded=(pair[0], pair[1])
    )


def _regular_steps(run: Run, setting: Setting) -> np.ndarray:
    """The steps of a run's evaluations, but for the last, which falls where the budget ran out."""
    steps = run.curve(setting, "step")[0]
    return steps[: max(2, len(steps) - 1)]
