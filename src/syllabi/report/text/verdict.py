"""The findings in plain sentences: the decision, what was observed, and what to run next."""

import math
from collections.abc import Iterator, Sequence

from syllabi.curves.phrases import count, printable, quoted, series
from syllabi.curves.stats import inference
from syllabi.curves.stats.comparisons import Contest, contests_in
from syllabi.curves.stats.judging import Judgement
from syllabi.curves.stats.measures import Panel
from syllabi.curves.stats.overall import OverallRow
from syllabi.curves.table import Curves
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
    place,
    ratio,
    subject,
)

MOST_SEEDS_ADVISED = 100
MOST_PARAGRAPHS = 12
SHORT_HORIZON = 0.5  # of the study's extent, for scores; for times, see _hides_most_solves


def is_provisional(curves: Curves) -> bool:
    """Whether some planned run has not had its full chance."""
    return bool(curves.not_begun) or any(r.state in ("failed", "unfinished") for r in curves.runs)


def word_verdict(curves: Curves, judgement: Judgement) -> list[str]:
    """The verdict on the headline axis. The first sentence decides.

    A paragraph follows for each setting or group, then the advice, then the runs that went wrong.
    """
    panels = [panel for panel in judgement.panels if not panel.solved_from_the_start]
    sentences = ["Provisional. " * is_provisional(curves) + headline(curves, judgement)]
    sentences += [_overall(row, curves) for row in judgement.overall[:MOST_PARAGRAPHS] if panels]
    for panel in judgement.panels[:MOST_PARAGRAPHS] if panels else ():
        own = contests_in(panel, judgement.contests)
        facts = [*_observed(panel), *_effects(own), *_short_horizon(panel, own)]
        if panel.solved_from_the_start:
            facts = ["every run was solved from the start, so the line tells nothing."]
        if facts:
            first, *rest = facts
            opening = f"{capitalised(_where(panel))}, {first}"
            sentences.append(" ".join([opening, *map(capitalised, rest)]))
    if len(judgement.panels) > MOST_PARAGRAPHS:
        sentences.append("The tables give the result in each of the other groups.")
    if panels:
        sentences += _advice(curves, judgement)
    return [*sentences, *account_for_runs(curves, judgement.panels)]


def _where(panel: Panel) -> str:
    if panel.group is None:
        return place(panel)
    return f"in {quoted(panel.group)}" + f", {place(panel)}" * (len(panel.curves.settings) > 1)


def _overall(row: OverallRow, curves: Curves) -> str:
    ours, theirs = quoted(row.syllabus), quoted(row.baseline)
    if row.speedup is not None:
        claim = f"{ours} was {ratio(row.speedup)} times as fast as {theirs}"
        low, high, write = row.speedup_low, row.speedup_high, ratio
    else:
        claim = (
            f"{ours} stood at {row.iqm:.2f} and {theirs} at {row.baseline_iqm:.2f}, where a "
            f"group's worst run is 0 and its best is 1: a difference of {row.difference:.2f}"
        )
        low, high, write = row.difference_low, row.difference_high, "{:.2f}".format
    if low is not None and high is not None and low < high:
        claim += f" (95% interval {write(low)} to {write(high)})"
    setting = f", {SETTING_PHRASES[row.setting]}" * (len(curves.settings) > 1)
    chance = " That could be chance." * (row.result == "undecided")
    return (
        f"{capitalised(over_all(row.groups))}{setting}, by the interquartile mean, {claim}.{chance}"
    )


def _hides_most_solves(panel: Panel, horizon: float, labels: Sequence[str]) -> bool:
    """Whether most of these syllabuses' solved runs were solved only after `horizon`."""
    times = [t for label in labels for t in panel.times[label].times[panel.times[label].solved]]
    return sum(time > horizon for time in times) > len(times) / 2


def _observed(panel: Panel) -> Iterator[str]:
    """Who solved how often, which needs no test."""
    scoring = panel.scoring
    if scoring.solved is None:
        return
    aim = goal(scoring, panel.line.solved_for)
    if not panel.judges_time:
        yield f"no run reached {aim}, so final scores are compared instead."
        return
    tallies: dict[tuple[int, int], list[str]] = {}
    for label, times in panel.times.items():
        if times.seeds:
            solved = int(times.solved.sum())
            tallies.setdefault((solved, len(times.seeds) if solved else 1), []).append(label)
    clauses: list[str] = []
    for (solved, runs), labels in sorted(tallies.items(), key=lambda t: -t[0][0] / t[0][1]):
        who = (
            "every syllabus" if len(labels) == len(panel.runs) > 2 else series(map(quoted, labels))
        )
        share = f"in {solved} of {count(runs, 'run')}" if solved else "did not"
        clauses.append(f"{who} {'' if clauses else f'reached {aim} '}{share}")
    yield f"{'; '.join(clauses)}."


def _effects(contests: Sequence[Contest]) -> Iterator[str]:
    """The size of the largest established gain, else loss, else of the largest apparent gain."""
    ranked = sorted(contests, key=_gain, reverse=True)
    better = [contest for contest in ranked if contest.result == "better"]
    worse = [contest for contest in ranked if contest.result == "worse"]
    if better:
        rivals = " The winners were not tested against each other." * (len(better) > 1)
        yield f"{_effect(better[0])}.{rivals}"
    elif ranked and ranked[0].doubt:
        yield f"{doubted(ranked[0])}."
    elif ranked and ranked[0].ahead:
        yield f"the best result could be chance: {_effect(ranked[0])}."
    elif len(ranked) == 1 and not worse and _gain(ranked[0]):
        yield f"the baseline's lead could be chance: {_effect(ranked[0])}."
    elif ranked and not worse:
        yield f"no syllabus was ahead of the baseline {quoted(ranked[0].baseline)}."
    if worse and better:
        yield f"{series(quoted(contest.syllabus) for contest in worse)} lost to the baseline."
    elif worse:
        others = series(quoted(contest.syllabus) for contest in worse[:-1])
        yield f"{_effect(worse[-1])}." + f" {others} also did worse." * bool(others)


def _gain(contest: Contest) -> float:
    ours, theirs = contest.ours.mean(), contest.theirs.mean()
    gap = abs(ours - theirs) / (max(ours, theirs) or 1 if contest.panel.judges_time else 1)
    return gap if contest.ahead else -gap


def _effect(contest: Contest) -> str:
    panel, (value, low, high) = contest.panel, contest.speedup()
    baseline, horizon = quoted(contest.baseline), amount(contest.ours.horizon, panel.axis)
    remarks, write = [], ratio if value is not None else number
    if value is not None:
        claim = f"was {ratio(value)} times as fast as {baseline} in {UNITS[panel.axis]}"
        if (capped := contest.capped()) != "neither":
            flattered = {"baseline": baseline, "syllabus": "it"}.get(capped or "", "both")
            remarks.append(f"unsolved runs count as {horizon}, which flatters {flattered}")
    else:
        value, low, high = contest.difference()
        ours, theirs = number(contest.ours.mean(), 4), number(contest.theirs.mean(), 4)
        named = panel.group is None and subject(panel.curves, panel.scoring)  # by the opening
        mean = "mean" if named else f"mean {printable(panel.scoring.metric)}"
        what = f"a {mean} of {ours} after {horizon}"
        what = f"a mean time to solve of {ours}" if panel.judges_time else what
        claim = f"had {what}, against {theirs} for {baseline}: a difference of {number(value or 0)}"
    if low is not None and high is not None and low < high:
        remarks.insert(0, f"95% interval {write(low)} to {write(high)}")
    if contest.regridded:
        remarks.append("read at the slower one's evaluations")
    if contest.look:
        remarks.append(f"on {count(contest.look, 'seed')}")
    return f"{quoted(contest.syllabus)} {claim}" + f" ({'; '.join(remarks)})" * bool(remarks)


def _short_horizon(panel: Panel, contests: Sequence[Contest]) -> Iterator[str]:
    cure = f"Give every run the same budget in {UNITS[panel.axis]}."
    if not panel.judges_time:
        if contests and panel.score_horizon < SHORT_HORIZON * panel.extent:
            limit = amount(panel.score_horizon, panel.axis)
            yield f"scores are compared early, at {limit}, where the shortest run ended. {cure}"
        return
    cut = [
        contest
        for contest in contests
        if contest.result == "undecided"
        and _hides_most_solves(panel, contest.ours.horizon, (contest.syllabus, contest.baseline))
    ]
    if cut:
        limit = amount(min(contest.ours.horizon for contest in cut), panel.axis)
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
            f"These findings allow for {count(comparisons, 'comparison')}: among syllabuses that "
            f"do not differ, at most {inference.ALPHA:.0%} of studies would name a winner or loser."
        )
        return
    if any(c.doubt or c.panel.copies[c.syllabus] or c.panel.copies[c.baseline] for c in contests):
        if any(contest.doubt == "grids" for contest in contests):
            yield "To decide, evaluate every run at the same times, or more often."
        return  # more seeds of the same would settle nothing
    # Only the leads that the verdict has quoted, one for each setting.
    leaders = (max(contests_in(p, contests), key=_gain, default=None) for p in judgement.panels)
    hopes = [
        (inference.seeds_to_detect(leader.ours, leader.theirs, comparisons), leader)
        for leader in leaders
        if leader and leader.ahead
    ]
    seeds, best = min(hopes, key=lambda hope: hope[0], default=(math.inf, None))
    lead = best and f"the lead of {quoted(best.syllabus)} {_where(best.panel)}"
    settle = f"should settle {lead}, if it is as large as it looks"
    if curves.seeds_option and is_provisional(curves):
        yield "Finish the study first. Running it again carries on from where it stopped."
    elif curves.max_seeds:
        return
    elif too_few_seeds(judgement):
        fewest = inference.fewest_seeds(comparisons)
        more = fewest < seeds <= MOST_SEEDS_ADVISED
        advice = f"To decide, run at least {fewest} seeds" + f"; about {seeds} {settle}" * more
        yield f"{advice}.{_how(curves, seeds if more else fewest)}"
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
