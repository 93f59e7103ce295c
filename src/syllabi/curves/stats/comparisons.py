"""One arm against its baseline, read in every way that could explain a lead away."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from syllabi.core.scoring import Setting
from syllabi.curves.stats.copies import only_repeat
from syllabi.curves.stats.crossings import same_grid
from syllabi.curves.stats.decision import Decision, Result
from syllabi.curves.stats.inference import FEWEST_RUNS, Gap, Values, compare
from syllabi.curves.stats.measures import Panel, Scores, SolveTimes
from syllabi.curves.stats.sample import Sample
from syllabi.curves.table import Run

FIRST_LOOK = 8  # of a race: seeds enough to need neither other arms nor an unpaired test
MOST_PEERS = 20

Capped = Literal["neither", "baseline", "syllabus", "both"]

# What else than learning could make a lead: being evaluated at other times, crossings that did not
# last, runs that have no final score, a seed that changes nothing, or a rival that is not tuned.
Doubt = Literal["grids", "lapses", "endings", "copies", "edge"]


class _Reading(NamedTuple):
    """One arm's values at their highest, and another's at their lowest."""

    raised: Values
    lowered: Values
    swept: bool = False  # whether the first solved every run and the second none


@dataclass(frozen=True, eq=False)
class Contest:
    """One arm against the baseline. Times go to the furthest horizon that the two share."""

    panel: Panel
    syllabus: str
    baseline: str
    ours: Sample
    theirs: Sample
    decision: Decision
    led: bool  # whether we were ahead before any allowance for the grids of evaluation
    runs: int  # on the side that has fewer, without copies
    readings: tuple[Sequence[Gap], Sequence[Gap]] = ((), ())  # lowest, highest; from two runs on
    doubt: Doubt | None = None  # what overturned a lead that looked clear
    regridded: tuple[SolveTimes, SolveTimes] | None = None  # if the samples are of these times
    look: int | None = None  # in a race, the number of seeds at which this was last judged

    @property
    def result(self) -> Result:
        """What the interval decides."""
        return self.decision.result

    @property
    def timed(self) -> bool:
        """Whether times to solve are compared, and not final scores."""
        return self.decision.timed

    def untested(self) -> "Contest":
        """The same estimates, with no interval and so no result."""
        return replace(self, decision=replace(self.decision, lowest=(), highest=()), doubt=None)

    def if_tuned(self) -> "Contest":
        """Untested, if it tells against an arm whose best value may lie beyond its grid."""
        behind = self.syllabus if self.result == "worse" else self.baseline
        if (self.panel.group, behind) not in self.panel.curves.untuned:
            return self
        doubt = self.doubt if self.result == "undecided" else "edge"
        return replace(self.untested(), readings=((), ()), doubt=doubt)

    def capped(self) -> Capped | None:
        """Which side has runs that were unsolved at the horizon, and so a mean that is too low."""
        if not self.timed:
            return None
        ours, theirs = (
            self.panel.times[label].solved_by(self.ours.horizon).all()
            for label in (self.syllabus, self.baseline)
        )
        if ours:
            return "neither" if theirs else "baseline"
        return "syllabus" if theirs else "both"

    def prob_improvement(self) -> float:
        """The share of all pairs of runs in which ours did better. A tie counts a half."""
        if self.timed:
            times = self.panel.times
            ours, theirs = self.regridded or (times[self.syllabus], times[self.baseline])
            extent = self.panel.extent
            wins, losses = ours.beats(theirs, extent), theirs.beats(ours, extent)
        else:
            gaps = self.ours.values[:, None] - self.theirs.values
            gaps = gaps if self.panel.scoring.better == "higher" else -gaps
            wins, losses = gaps > 0, gaps < 0
        return float(1 + wins.mean() - losses.mean()) / 2


def match(
    panel: Panel,
    label: str,
    baseline: str,
    alpha: float,
    look: int | None = None,
    *,
    on_scores: bool = False,
) -> Contest | None:
    """The contest of `label` with `baseline` at the error rate `alpha`, if both have results."""
    both = label, baseline
    timed = not on_scores and _times_tell(panel, both)
    measures: Mapping[str, SolveTimes | Scores] = panel.times if timed else panel.scores
    pair = measures[label], measures[baseline]
    if not all(measure.reach > 0 for measure in pair):
        return None
    horizon = panel.horizon(pair) if timed else panel.score_horizon
    ours, theirs = (measure.at(horizon) for measure in pair)
    if not ours.seeds or not theirs.seeds:
        return None
    decision = Decision(
        ours.mean(), theirs.mean(), "lower" if timed else panel.scoring.better, timed, alpha
    )
    plain = (
        ours.by_seed(without=panel.copies[label]),
        theirs.by_seed(without=panel.copies[baseline]),
    )
    runs = min(map(len, plain))
    contest = Contest(
        panel, label, baseline, ours, theirs, decision, decision.ahead, runs, look=look
    )
    if runs > 1 and not panel.solved_from_the_start:
        contest = _tested(contest, *plain, _test(contest, measures))
    if not timed:
        return contest
    # All solved against none can be too little among many comparisons. How they ended says more.
    shares = {panel.times[x].solved.mean() for x in both}
    if shares == {0, 1} and contest.result == "undecided":
        scored = match(panel, label, baseline, alpha, look, on_scores=True)
        if scored and scored.result == ("better" if contest.led else "worse"):
            return scored
    return _regridded(contest)


def _times_tell(panel: Panel, labels: Sequence[str]) -> bool:
    """Where neither arm mostly solves it in time, capped times tie, and scores say more."""
    medians = (panel.times[label].median() for label in labels)
    return panel.judges_time and any(x is not None and x < panel.extent for x in medians)


def _test(
    contest: Contest, measures: Mapping[str, SolveTimes | Scores]
) -> Callable[[Values, Values, bool], Gap]:
    """`compare`, with what the rest of the panel tells of these runs."""
    racing, horizon = (contest.look or 0) >= FIRST_LOOK, contest.ours.horizon
    others = [x for x in measures if x not in (contest.syllabus, contest.baseline) and not racing]
    peers = [
        measures[x].at(horizon).by_seed(without=contest.panel.copies[x])
        for x in others[:MOST_PEERS]
    ]
    grain = max(contest.ours.grain, contest.theirs.grain)

    made: dict[object, Gap] = {}  # most readings are alike

    def test(ours: Values, theirs: Values, swept: bool) -> Gap:
        key = (*ours.items(),), (*theirs.items(),)
        gap = made.get(key) or compare(ours, theirs, peers, grain=grain, paired_only=racing)
        made[key] = gap
        return replace(gap, sweep=contest.runs * swept)

    return test


def _tested(
    contest: Contest, ours: Values, theirs: Values, test: Callable[[Values, Values, bool], Gap]
) -> Contest:
    """The contest with its interval, and with the doubt that overturned its lead, if one did."""
    if only_repeat(ours, theirs) and not contest.timed:
        return replace(contest, doubt="copies")
    panel, horizon, decision = contest.panel, contest.ours.horizon, contest.decision
    read = _read_times if contest.timed else _read_scores
    up = read(panel, contest.syllabus, contest.baseline, horizon)
    down = read(panel, contest.baseline, contest.syllabus, horizon)
    highest = {doubt: test(x.raised, x.lowered, x.swept) for doubt, x in up.items()}
    lowest = {doubt: test(x.lowered, x.raised, x.swept) for doubt, x in down.items()}
    contest = replace(contest, readings=([*lowest.values()], [*highest.values()]))
    if contest.runs < FEWEST_RUNS:
        return contest

    def decides(gap: Gap) -> bool:
        return replace(decision, lowest=[gap], highest=[gap]).result != "undecided"

    tested = replace(decision, lowest=contest.readings[0], highest=contest.readings[1])
    doubt = None
    if tested.result == "undecided" and decides(test(ours, theirs, False)):
        against = lowest if decision.ours > decision.theirs else highest
        doubt = next((doubt for doubt, gap in against.items() if not decides(gap)), None)
    return replace(contest, decision=tested, doubt=doubt)


def _read_times(panel: Panel, slowed: str, hastened: str, horizon: float) -> dict[Doubt, _Reading]:
    def read(lasting: bool) -> _Reading:
        one, other = panel.times[slowed], panel.times[hastened]
        slow = one.as_seen_by(other, lasting=lasting, kindly=False)
        fast = other.as_seen_by(one, lasting=lasting, kindly=True)
        lowered = fast.at(horizon).by_seed("low", panel.copies[hastened])
        none = not fast.solved_by(horizon).any() and min(lowered.values()) >= horizon
        raised = slow.at(horizon).by_seed("high", panel.copies[slowed])
        return _Reading(raised, lowered, swept=none and bool(slow.solved_by(horizon).all()))

    return {"grids": read(lasting=False), "lapses": read(lasting=True)}


def _read_scores(panel: Panel, raised: str, lowered: str, horizon: float) -> dict[Doubt, _Reading]:
    def with_absent(values: Values, label: str, score: float) -> Values:
        """A run that did not get so far might have had any score."""
        seeds = (run.seed for run in panel.runs[label] if run.seed not in panel.copies[label])
        return {seed: values.get(seed, score) for seed in seeds}

    high = panel.scores[raised].bounded(horizon).by_seed("high", panel.copies[raised])
    low = panel.scores[lowered].bounded(horizon).by_seed("low", panel.copies[lowered])
    least, most = panel.range
    return {
        "grids": _Reading(high, low),
        "endings": _Reading(with_absent(high, raised, most), with_absent(low, lowered, least)),
    }


def _regridded(contest: Contest) -> Contest:
    """If the two were evaluated at different steps, the lead as the slower one's grid shows it."""
    panel, order = contest.panel, 1 if contest.led else -1
    leader, other = (panel.times[x] for x in (contest.syllabus, contest.baseline)[::order])
    pairs = zip(leader.runs, leader.rivals_in(other), strict=True)
    if all(same_grid(*(_regular_steps(run, panel.setting) for run in pair)) for pair in pairs):
        return contest
    pair = (leader.as_seen_by(other, lasting=False, kindly=False), other)[::order]
    ours, theirs = (times.at(contest.ours.horizon) for times in pair)
    if abs(ours.mean() - theirs.mean()) >= abs(contest.ours.mean() - contest.theirs.mean()):
        return contest
    decision = replace(contest.decision, ours=ours.mean(), theirs=theirs.mean())
    return replace(
        contest, ours=ours, theirs=theirs, decision=decision, regridded=(pair[0], pair[1])
    )


def _regular_steps(run: Run, setting: Setting) -> np.ndarray:
    """The steps of a run's evaluations, but for the last, which falls where the budget ran out."""
    steps = run.curve(setting, "step")[0]
    return steps[: max(2, len(steps) - 1)]
