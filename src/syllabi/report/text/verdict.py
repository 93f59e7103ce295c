"""The findings in plain sentences: the decision, what was observed, and what to run next."""

import math
from collections.abc import Iterator, Sequence

from syllabi.curves.phrases import count, printable, quoted, run_list, series
from syllabi.curves.stats import inference
from syllabi.curves.stats.comparisons import Contest, family_size
from syllabi.curves.stats.measures import Panel
from syllabi.curves.table import Curves
from syllabi.report.text.wording import SETTING_PHRASES, UNITS, amount, capitalised, number, ratio

MOST_SEEDS_ADVISED = 100
SHORT_HORIZON = 0.5  # of the study's extent, for scores; for times, see _hides_most_solves

_UNSOLVED = "counts as unsolved, unless it was solved first"
_NO_FINAL = "has no final score if it ended before the horizon"
_FATES = {  # what happened, and what that means for times and for scores
    "diverged": ("diverged", _UNSOLVED, "takes the worst score seen, from then on"),
    "failed": ("failed", _UNSOLVED, _NO_FINAL),
    "unfinished": ("did not reach the end", "counts only as far as it got", _NO_FINAL),
}


def is_provisional(curves: Curves) -> bool:
    """Whether some planned run has not had its full chance."""
    return bool(curves.not_begun) or any(r.state in ("failed", "unfinished") for r in curves.runs)


def word_verdict(curves: Curves, panels: Sequence[Panel], contests: Sequence[Contest]) -> list[str]:
    """The verdict on the panels and contests of the headline axis. The first sentence decides.

    A paragraph follows for each setting, then the advice, then the runs that went wrong.
    """
    headline = _headline(curves, panels, contests)
    if is_provisional(curves):
        headline = f"Provisional. {headline}"
    sentences = [headline]
    for panel in panels:
        own = [contest for contest in contests if contest.panel is panel]
        if facts := [*_observed(panel), *_effects(own), *_short_horizon(panel, own)]:
            first, *rest = facts
            opening = f"{capitalised(SETTING_PHRASES[panel.setting])}, {first}"
            sentences.append(" ".join([opening, *map(capitalised, rest)]))
    return [*sentences, *_advice(curves, panels, contests), *_accounting(curves, panels)]


def _hides_most_solves(panel: Panel, horizon: float, labels: Sequence[str]) -> bool:
    """Whether most of these syllabuses' solved runs were solved only after `horizon`."""
    times = [t for label in labels for t in panel.times[label].times[panel.times[label].solved]]
    return sum(time > horizon for time in times) > len(times) / 2


def _headline(curves: Curves, panels: Sequence[Panel], contests: Sequence[Contest]) -> str:
    if not panels:
        return "No verdict, as no run has a validation score."
    if len(curves.labels) == 1:
        return f"No verdict, as {quoted(curves.labels[0])} is the only syllabus."
    if not contests:
        return "No verdict, as there are not yet scores for both a baseline and another syllabus."
    basis = f"at equal {UNITS[panels[0].axis]}"
    for result, verb in ("better", "beat"), ("worse", "lost to"):
        claims: dict[str, list[str]] = {}
        for panel in panels:
            if decided := [c for c in contests if c.panel is panel and c.result == result]:
                who = series(quoted(contest.syllabus) for contest in decided)
                claim = f"{who} {verb} the baseline {quoted(decided[0].baseline)}"
                claims.setdefault(claim, []).append(SETTING_PHRASES[panel.setting])
        if clauses := [f"{claim} {' and '.join(where)}" for claim, where in claims.items()]:
            opening = capitalised(basis) + "," if result == "better" else f"No winner {basis}:"
            return f"{opening} {'; '.join(clauses)}."
    comparisons = family_size(panels)
    if _too_few_seeds(contests, comparisons):
        seeds = max(min(len(c.ours.seeds), len(c.theirs.seeds)) for c in contests)
        return (
            f"Too few seeds to name a winner: with {count(seeds, 'seed')} and "
            f"{count(comparisons, 'comparison')}, even a clean sweep could be chance."
        )
    return f"No detectable difference between any syllabus and its baseline {basis}."


def _too_few_seeds(contests: Sequence[Contest], comparisons: int) -> bool:
    return all(contest.smallest_p() * comparisons > inference.ALPHA for contest in contests)


def _observed(panel: Panel) -> Iterator[str]:
    """Who solved how often, which needs no test."""
    scoring = panel.scoring
    if scoring.solved is None:
        return
    side = "below" if scoring.better == "lower" else "above"
    goal = f"{printable(scoring.metric)} {side} {scoring.solved:g}"
    if not panel.judges_time:
        yield f"no run reached {goal}, so final scores are compared instead."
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
        clauses.append(f"{who} {'' if clauses else f'reached {goal} '}{share}")
    yield f"{'; '.join(clauses)}."


def _effects(contests: Sequence[Contest]) -> Iterator[str]:
    """The size of the largest established gain, else loss, else of the largest apparent gain."""
    ranked = sorted(contests, key=_gain, reverse=True)
    better = [contest for contest in ranked if contest.result == "better"]
    worse = [contest for contest in ranked if contest.result == "worse"]
    if better:
        rivals = " The winners were not tested against each other." * (len(better) > 1)
        yield f"{_effect(better[0])}.{rivals}"
    elif ranked and ranked[0].ahead:
        yield f"the best result could be chance: {_effect(ranked[0])}."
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
        what = f"a mean {printable(panel.scoring.metric)} of {ours} after {horizon}"
        what = f"a mean time to solve of {ours}" if panel.judges_time else what
        claim = f"had {what}, against {theirs} for {baseline}: a difference of {number(value or 0)}"
    if low is not None and high is not None and low < high:
        remarks.insert(0, f"95% interval {write(low)} to {write(high)}")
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


def _advice(curves: Curves, panels: Sequence[Panel], contests: Sequence[Contest]) -> Iterator[str]:
    if not contests:
        return
    comparisons = family_size(panels)
    if any(contest.result == "better" for contest in contests):
        yield (
            f"These findings allow for {count(comparisons, 'comparison')}: among syllabuses that "
            f"do not differ, at most {inference.ALPHA:.0%} of studies would name a winner or loser."
        )
        return
    # Only the leads that the verdict has quoted, one for each setting.
    leaders = (max((c for c in contests if c.panel is p), key=_gain, default=None) for p in panels)
    hopes = [
        (inference.seeds_to_detect(leader.ours, leader.theirs, comparisons), leader)
        for leader in leaders
        if leader and leader.ahead
    ]
    seeds, best = min(hopes, key=lambda hope: hope[0], default=(math.inf, None))
    lead = best and f"the lead of {quoted(best.syllabus)} {SETTING_PHRASES[best.panel.setting]}"
    settle = f"should settle {lead}, if it is as large as it looks"
    if curves.seeds_option and is_provisional(curves):
        yield "Finish the study first. Running it again carries on from where it stopped."
    elif _too_few_seeds(contests, comparisons):
        fewest = inference.fewest_seeds(comparisons)
        more = fewest < seeds <= MOST_SEEDS_ADVISED
        advice = f"To decide, run at least {fewest} seeds" + f"; about {seeds} {settle}" * more
        yield f"{advice}.{_how(curves, seeds if more else fewest)}"
    elif best and seeds <= MOST_SEEDS_ADVISED:
        seeds = max(seeds, len(best.ours.seeds) + 2)
        yield f"About {seeds} seeds {settle}.{_how(curves, seeds)}"
    elif best:
        yield f"Any gain is too small for {MOST_SEEDS_ADVISED} seeds to be likely to show it."


def _how(curves: Curves, seeds: float) -> str:
    """How to get so many seeds, where a count of them would take in those already run."""
    if curves.seeds_option and all(run.seed in range(int(seeds)) for run in curves.runs):
        return f" Run the study again with {curves.seeds_option}={seeds}, which keeps these runs."
    return ""


def _accounting(curves: Curves, panels: Sequence[Panel]) -> Iterator[str]:
    """Every run that did not end as planned."""
    for state, (verb, on_time, on_score) in _FATES.items():
        if keys := [(run.syllabus, run.seed) for run in curves.runs if run.state == state]:
            treatments = dict.fromkeys(on_time if p.judges_time else on_score for p in panels)
            subject = "It" if len(keys) == 1 else "Each"
            fact = f"{count(len(keys), 'run')} {verb} ({run_list(keys)})."
            yield " ".join([fact, *(f"{subject} {treatment}." for treatment in treatments)])
    if waiting := curves.not_begun:
        yield f"Not yet begun: {count(len(waiting), 'run')} ({run_list(waiting)})."
    for setting in curves.settings:
        counted = {run for label in curves.labels for run in curves.runs_of(label, setting)}
        if keys := [(run.syllabus, run.seed) for run in curves.runs if run not in counted]:
            yield (
                f"Left out {SETTING_PHRASES[setting]}, having no score there: "
                f"{count(len(keys), 'run')} ({run_list(keys)})."
            )
