"""The first sentence of a verdict: the decision, and whatever must not be read without it."""

from collections.abc import Iterator, Sequence

from syllabi.curves.phrases import count, printable, quoted, series
from syllabi.curves.readers.metrics import direction
from syllabi.curves.stats import inference
from syllabi.curves.stats.comparisons import Contest, contests_in
from syllabi.curves.stats.judging import Judgement
from syllabi.curves.stats.measures import Panel
from syllabi.curves.table import Curves
from syllabi.report.text.wording import UNITS, amount, capitalised, goal, over_all, place

VERBS = {"better": "beat", "worse": "lost to"}

_DOUBTS = {
    "grids": "the lead of {} over {} could come from their being evaluated at different times",
    "lapses": "{} passed the line sooner than {}, but did not stay past it",
    "endings": "the lead of {} over {} rests on leaving out runs that did not reach the end",
}


def headline(curves: Curves, judgement: Judgement) -> str:
    """One sentence."""
    panels = judgement.panels
    if not panels:
        return "No verdict, as no run has a validation score."
    if all(panel.solved_from_the_start for panel in panels):
        untrained = not any(run.columns["step"][:1].any() for run in curves.runs)
        when = "before training" if untrained else "by its first evaluation"
        return (
            f"No verdict, as every run was already solved {when} ({goal(panels[0].scoring)}), "
            "so the direction or the line is wrong."
        )
    decision = _decision(curves, judgement)
    caveats = " and ".join(_caveats(curves, panels))
    if decision.endswith(":"):
        return f"{decision} {caveats}."
    return decision + f"; note that {caveats}" * bool(caveats) + "."


def too_few_seeds(judgement: Judgement) -> bool:
    """Whether even the clearest result could not have named a winner."""
    least = min((contest.smallest_p() for contest in judgement.contests), default=1)
    return least * judgement.comparisons > inference.ALPHA


def doubted(contest: Contest) -> str:
    """Why a lead that looks clear does not count."""
    leader, other = (contest.syllabus, contest.baseline)[:: 1 if contest.led else -1]
    return _DOUBTS[contest.doubt or "grids"].format(quoted(leader), quoted(other))


def _decision(curves: Curves, judgement: Judgement) -> str:
    contests = judgement.contests
    if len(curves.labels) == len(curves.runs) == 1 and not curves.not_begun:
        return "No verdict, as there is only one run"
    if len(curves.labels) == 1:
        return f"No verdict, as {quoted(curves.labels[0])} is the only syllabus"
    if not contests:
        return "No verdict, as there are not yet scores for both a baseline and another syllabus"
    basis = _basis(judgement.panels)
    if curves.grouped_by and (clauses := list(_by_group(judgement))):
        return f"{capitalised(basis)}, {'; '.join(clauses)}"
    for result in VERBS:
        if clauses := list(_by_setting(judgement, result)):
            opening = capitalised(basis) + "," if result == "better" else f"No winner {basis}:"
            return f"{opening} {'; '.join(clauses)}"
    return _undecided(curves, judgement, basis)


def _basis(panels: Sequence[Panel]) -> str:
    """What was held equal, and the point of reading if some run's end set it."""
    first, *others = panels
    basis = f"at equal {UNITS[first.axis]}"
    if first.judges_time or any(panel.group != first.group for panel in others):
        return basis
    if first.score_horizon < 0.9 * first.extent:
        return f"after {amount(first.score_horizon, first.axis)}, where the shortest run ended"
    return basis


def _by_setting(judgement: Judgement, result: str) -> Iterator[str]:
    claims: dict[str, list[str]] = {}
    for panel in judgement.panels:
        if decided := [c for c in contests_in(panel, judgement.contests) if c.result == result]:
            who = series(quoted(contest.syllabus) for contest in decided)
            claim = f"{who} {VERBS[result]} the baseline {quoted(decided[0].baseline)}"
            claims.setdefault(claim, []).append(place(panel))
    return (f"{claim} {' and '.join(where)}" for claim, where in claims.items())


def _by_group(judgement: Judgement) -> Iterator[str]:
    """For each syllabus with any result: where it won, where it lost, and how it did over all."""
    families: dict[tuple[str, str], list[Contest]] = {}
    for contest in judgement.contests:
        families.setdefault((contest.panel.setting, contest.syllabus), []).append(contest)
    overall = {(str(row.setting), row.syllabus): row.result for row in judgement.overall}
    for key, contests in families.items():
        first, everywhere = contests[0], over_all(len(contests))
        parts: list[str] = []
        for result, verb in VERBS.items():
            groups = [quoted(str(c.panel.group)) for c in contests if c.result == result]
            where = [everywhere] * (overall.get(key) == result)
            where += [f"in {series(groups, 3)}"] * bool(groups)
            if where:
                whom = "it" if parts else f"the baseline {quoted(first.baseline)}"
                parts.append(f"{verb} {whom} {' and '.join(where)}")
        if parts:
            setting = f"{place(first.panel)}, " * (len(first.panel.curves.settings) > 1)
            rest = f", with no winner {everywhere}" * (overall.get(key) == "undecided")
            yield f"{setting}{quoted(first.syllabus)} {' but '.join(parts)}{rest}"


def _undecided(curves: Curves, judgement: Judgement, basis: str) -> str:
    contests = judgement.contests
    copied = dict.fromkeys(
        label
        for contest in contests
        for label in (contest.baseline, contest.syllabus)
        if len(contest.panel.copies[label]) >= max(2, len(contest.panel.runs[label]) / 2)
    )
    if copied and not curves.pooled_over:  # one seed may look alike in two environments
        return (
            f"No winner {basis}: the runs of {series(map(quoted, copied))} are copies, so their "
            "seeds add no evidence"
        )
    if contest := next((contest for contest in contests if contest.doubt), None):
        leader = contest.syllabus if contest.led else contest.baseline
        if any(run.state == "diverged" for run in contest.panel.runs[leader]):
            return f"No winner {basis}:"  # and the caveats say why
        return f"No winner {basis}: {doubted(contest)}"
    if too_few_seeds(judgement):
        seeds = max(min(len(c.ours.seeds), len(c.theirs.seeds)) for c in contests)
        if len(curves.runs) == len(curves.labels):
            return "Too few seeds to name a winner, as each syllabus has only one run"
        return (
            f"Too few seeds to name a winner: with {count(seeds, 'seed')} and "
            f"{count(judgement.comparisons, 'comparison')}, even a clean sweep could be chance"
        )
    if len(curves.labels) == 2:
        ours, theirs = quoted(contests[0].syllabus), quoted(contests[0].baseline)
        return f"No detectable difference between {ours} and {theirs} {basis}"
    return f"No detectable difference between any syllabus and its baseline {basis}"


def _caveats(curves: Curves, panels: Sequence[Panel]) -> Iterator[str]:
    if by := printable(curves.pooled_over or ""):
        yield f"runs that differ in {by} are pooled, so give --by {by}"
    diverged = []
    for label in curves.labels:
        states = [run.state for run in curves.runs if run.syllabus == label]
        if lost := states.count("diverged"):
            diverged.append(f"{quoted(label)} diverged in {lost} of {count(len(states), 'run')}")
    if diverged:
        yield series(diverged, 2)
    scoring = panels[0].scoring
    scores = (run.curve(s, "step")[1] for run in curves.runs for s in curves.settings)
    worse = [scoring.beats(each[0], each[-1]) for each in scores if len(each) > 1]
    if sum(worse) > 0.75 * len(worse):
        share = "every run ends" if all(worse) else "most runs end"
        doubt = f", so {scoring.better} may be the wrong direction"
        yield f"{share} worse than at first" + doubt * (
            direction([scoring.metric]) != {scoring.better}
        )
