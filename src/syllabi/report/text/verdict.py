"""The findings in plain sentences: the decision, what was observed, and what to run next."""

import math
from collections.abc import Callable, Iterator, Sequence

from syllabi.curves.phrases import count, printable, quoted, series
from syllabi.curves.stats import inference
from syllabi.curves.stats.comparisons import Contest
from syllabi.curves.stats.decision import Estimate
from syllabi.curves.stats.judging import Judgement
from syllabi.curves.stats.measures import Panel
from syllabi.curves.stats.overall import OverallRow
from syllabi.curves.table import Curves
from syllabi.report.text import axes
from syllabi.report.text.accounting import account_for_runs
from syllabi.report.text.headline import doubted, headline, too_few_seeds
from syllabi.report.text.wording import (
    SETTING_PHRASES,
    UNITS,
    amount,
    capitalised,
    goal,
    number,
    over_all,
    ratio,
    signed,
    subject,
    where,
)

MOST_SEEDS_ADVISED = 100
MOST_PARAGRAPHS = 4
SHORT_HORIZON = 0.5  # of the study's extent, for scores; for times, see _hides_most_solves


def is_provisional(curves: Curves) -> bool:
    """Whether some planned run has not had its full chance."""
    return bool(curves.not_begun) or any(r.state in ("failed", "unfinished") for r in curves.runs)


def word_verdict(curves: Curves, judgement: Judgement, others: Sequence[Judgement]) -> list[str]:
    """The verdict on one axis, beside the `others`. The first sentence decides.

    A paragraph follows for each setting or group, then the advice, then the runs that went wrong.
    """
    first = headline(curves, judgement, axes.unconfirmed(judgement, others))
    sentences = ["Provisional. " * is_provisional(curves) + first]
    if not all(panel.solved_from_the_start for panel in judgement.panels):
        sentences += axes.disagreements(judgement, others)
        best_first = sorted(judgement.overall, key=lambda row: row.result != "better")
        sentences += [_overall(row, curves) for row in best_first[:MOST_PARAGRAPHS]]
        for panel in judgement.panels[:MOST_PARAGRAPHS]:
            sentences += _paragraph(panel, judgement.contests_in(panel))
        if len(judgement.panels) > MOST_PARAGRAPHS:
            sentences.append("The tables give the result in each of the other groups.")
        sentences += _advice(curves, judgement)
    return [*sentences, *account_for_runs(curves, judgement.panels)]


def _paragraph(panel: Panel, contests: Sequence[Contest]) -> Iterator[str]:
    facts = [*_observed(panel), *_effects(contests), *_short_horizon(panel, contests)]
    if panel.solved_from_the_start:
        facts = ["every run was solved from the start, so the line tells nothing."]
    if facts:
        yield " ".join([f"{capitalised(where(panel))}, {facts[0]}", *map(capitalised, facts[1:])])


def _overall(row: OverallRow, curves: Curves) -> str:
    ours, theirs = quoted(row.syllabus), quoted(row.baseline)
    if row.speedup is not None:
        claim = f"{ours} was {ratio(row.speedup)} times as fast as {theirs}"
        remarks = _interval((row.speedup, row.speedup_low, row.speedup_high), ratio)
    else:
        claim = f"{ours} had a mean of {_against(row.mean, row.baseline_mean, theirs)}"
        remarks = _interval((row.difference, row.difference_low, row.difference_high), signed)
    setting = f", {SETTING_PHRASES[row.setting]}" * (len(curves.settings) > 1)
    doubt = " That could be chance, or rest on one group." * (row.result == "undecided")
    return f"{capitalised(over_all(row.groups))}{setting}, {claim}{_aside(remarks)}.{doubt}"


def _against(ours: float, theirs: float, baseline: str, when: str = "") -> str:
    return (
        f"{number(ours, 4)}{when}, against {number(theirs, 4)} for {baseline}: a difference of "
        f"{signed(ours - theirs)}"
    )


def _interval(estimate: Estimate, write: Callable[[float], str]) -> list[str]:
    ends = [write(end) for end in estimate[1:] if end is not None]
    return [f"95% interval {' to '.join(ends)}"] * bool(ends)


def _aside(remarks: Sequence[str]) -> str:
    return f" ({'; '.join(remarks)})" * bool(remarks)


def _hides_most_solves(contest: Contest) -> bool:
    """Whether most of the two arms' solved runs were solved only after the horizon."""
    both = (contest.panel.times[label] for label in (contest.syllabus, contest.baseline))
    times = [time for arm in both for time in arm.times[arm.solved]]
    return sum(time > contest.ours.horizon for time in times) > len(times) / 2


def _observed(panel: Panel) -> Iterator[str]:
    """Who solved how often, which needs no test."""
    scoring = panel.scoring
    if scoring.solved is None:
        return
    aim = goal(scoring, panel.line.solved_for)
    if not any(times.solved.any() for times in panel.times.values()):
        yield f"no run reached {aim}, so final scores are compared instead."
        return
    tallies: dict[tuple[int, int], list[str]] = {}
    for label, times in panel.times.items():
        if times.seeds:
            solved = int(times.solved.sum())
            tallies.setdefault((solved, len(times.seeds) if solved else 1), []).append(label)
    clauses: list[str] = []
    for (solved, runs), labels in sorted(tallies.items(), key=lambda t: -t[0][0] / t[0][1]):
        who = "every arm" if len(labels) == len(panel.runs) > 2 else series(map(quoted, labels))
        share = f"in {solved} of {count(runs, 'run')}" if solved else "did not"
        clauses.append(f"{who} {'' if clauses else f'reached {aim} '}{share}")
    yield f"{'; '.join(clauses)}."


def _effects(contests: Sequence[Contest]) -> Iterator[str]:
    """The size of the largest established gain, else loss, else of the largest apparent gain."""
    ranked = sorted(contests, key=_gain, reverse=True)
    better = [contest for contest in ranked if contest.result == "better"]
    worse = [contest for contest in ranked if contest.result == "worse"]
    if better:
        others = series(quoted(contest.syllabus) for contest in better[1:])
        rivals = f" {others} also won. The winners were not tested against each other."
        yield f"{_effect(better[0])}." + rivals * bool(others)
    elif ranked and ranked[0].doubt:
        yield f"{doubted(ranked[0])}."
    elif ranked and ranked[0].decision.ahead and ranked[0].result == "undecided":
        yield f"the best result could be chance: {_effect(ranked[0])}."
    elif len(ranked) == 1 and not worse and _gain(ranked[0])[1]:
        yield f"the baseline's lead could be chance: {_effect(ranked[0])}."
    elif ranked and not worse:
        yield f"no arm was ahead of the baseline {quoted(ranked[0].baseline)}."
    if worse and better:
        yield f"{series(quoted(contest.syllabus) for contest in worse)} lost to the baseline."
    elif worse:
        others = series(quoted(contest.syllabus) for contest in worse[:-1])
        yield f"{_effect(worse[-1])}." + f" {others} also did worse." * bool(others)


def _gain(contest: Contest) -> tuple[int, float]:
    """Sorts by the lead. One in time counts for more than any in score among unsolved runs."""
    ours, theirs = contest.ours.mean(), contest.theirs.mean()
    gap = abs(ours - theirs) / (max(ours, theirs) or 1 if contest.timed else 1)
    sign = 1 if contest.decision.ahead else -1
    return sign * (1 + contest.timed) * bool(gap), sign * gap


def _effect(contest: Contest) -> str:
    panel, decision = contest.panel, contest.decision
    baseline, horizon = quoted(contest.baseline), amount(contest.ours.horizon, panel.unit)
    if (speedup := decision.speedup()[0]) is not None:
        claim = f"was {ratio(speedup)} times as fast as {baseline} in {UNITS[panel.unit]}"
        remarks = _interval(decision.speedup(), ratio)
        if (capped := contest.capped()) != "neither":
            flattered = {"baseline": baseline, "syllabus": "it"}.get(capped or "", "both")
            remarks.append(f"unsolved runs count as {horizon}, which flatters {flattered}")
    else:
        named = panel.group is None and subject(panel.curves, panel.scoring)  # by the opening
        measure = " time to solve" if contest.timed else f" {printable(panel.scoring.metric)}"
        when = f" after {horizon}" * (not contest.timed and not panel.curves.only_final_scores)
        claim = f"had a mean{measure * (contest.timed or not named)} of "
        claim += _against(decision.ours, decision.theirs, baseline, when)
        remarks = _interval(decision.difference(), signed)
    if contest.regridded:
        remarks.append("read at the slower one's evaluations")
    if contest.look:
        remarks.append(f"on {count(contest.look, 'seed')}")
    return f"{quoted(contest.syllabus)} {claim}{_aside(remarks)}"


def _short_horizon(panel: Panel, contests: Sequence[Contest]) -> Iterator[str]:
    cure = f"Give every run the same budget in {UNITS[panel.unit]}."
    if panel.score_horizon < SHORT_HORIZON * panel.extent and not all(c.timed for c in contests):
        limit = amount(panel.score_horizon, panel.unit)
        yield f"scores are compared early, at {limit}, where the shortest run ended. {cure}"
    undecided = (contest for contest in contests if contest.timed and contest.result == "undecided")
    if cut := list(filter(_hides_most_solves, undecided)):
        limit = amount(min(contest.ours.horizon for contest in cut), panel.unit)
        yield (
            "the comparison says little about "
            f"{series(quoted(contest.syllabus) for contest in cut)}: it stops as early as {limit}, "
            f"where the shortest unsolved run ended. {cure}"
        )


def _advice(curves: Curves, judgement: Judgement) -> Iterator[str]:
    contests, comparisons = judgement.contests, judgement.comparisons
    if not contests:
        return
    if curves.max_seeds:
        yield _race(curves, contests)
    if "better" in (*(c.result for c in contests), *(row.result for row in judgement.overall)):
        yield (
            f"These findings allow for {count(comparisons, 'comparison')}: among arms that do "
            f"not differ, at most {inference.ALPHA:.0%} of studies would name a winner or loser."
        )
        return
    if any(c.doubt or c.panel.copies[c.syllabus] or c.panel.copies[c.baseline] for c in contests):
        if any(contest.doubt == "grids" for contest in contests):
            yield "To decide, evaluate every run at the same times, or more often."
        return  # more seeds of the same would settle nothing
    # Only the leads that the verdict has quoted, one for each setting.
    leaders = (max(judgement.contests_in(p), key=_gain, default=None) for p in judgement.panels)
    hopes = [
        (inference.seeds_to_detect(x.ours.by_seed(), x.theirs.by_seed(), x.decision.alpha), x)
        for x in leaders
        if x and x.decision.ahead
    ]
    seeds, best = min(hopes, key=lambda hope: hope[0], default=(math.inf, None))
    lead = best and f"the lead of {quoted(best.syllabus)} {where(best.panel)}"
    settle = f"should settle {lead}, if it is as large as it looks"
    if curves.seeds_option and is_provisional(curves):
        yield "Finish the study first. Running it again carries on from where it stopped."
    elif curves.max_seeds:
        return
    elif too_few_seeds(judgement):
        more = inference.FEWEST_RUNS < seeds <= MOST_SEEDS_ADVISED
        advice = f"To decide, run at least {inference.FEWEST_RUNS} seeds"
        advice += f"; about {seeds} {settle}" * more
        yield f"{advice}.{_how(curves, seeds if more else inference.FEWEST_RUNS)}"
    elif best and seeds <= MOST_SEEDS_ADVISED:
        seeds = max(seeds, len(best.ours.seeds) + 2)
        yield f"About {seeds} seeds {settle}.{_how(curves, seeds)}"
    elif best:
        yield f"Any gain is too small for {MOST_SEEDS_ADVISED} seeds to be likely to show it."


def _race(curves: Curves, contests: Sequence[Contest]) -> str:
    most = curves.max_seeds or 0
    rule = f"Seeds were added until the verdict was in, up to {most}, and the tests allow for that."
    early = [contest for contest in contests if contest.look and contest.look < most]
    if any(contest.result != "undecided" for contest in early):
        rule += " An estimate from an early stop tends to run high."
    if not is_provisional(curves) and any(contest.result == "undecided" for contest in early):
        rule += " A comparison that showed too little was given up: it is undecided, not a tie."
    return rule


def _how(curves: Curves, seeds: float) -> str:
    """How to get so many seeds, where a count of them would take in those already run."""
    if curves.seeds_option and all(run.seed in range(int(seeds)) for run in curves.runs):
        return f" Run the study again with {curves.seeds_option}={seeds}, which keeps these runs."
    return ""
