"""The first sentence of a verdict: the decision, and whatever must not be read without it."""

from collections.abc import Iterator, Sequence

from syllabi.curves.phrases import count, printable, quoted, series
from syllabi.curves.readers.metrics import direction
from syllabi.curves.stats.comparisons import Contest
from syllabi.curves.stats.inference import FEWEST_RUNS
from syllabi.curves.stats.judging import Judgement
from syllabi.curves.stats.measures import Panel
from syllabi.curves.table import Curves
from syllabi.report.text.wording import UNITS, amount, capitalised, goal, over_all, place

VERBS = {"better": "beat", "worse": "lost to"}

_DOUBTS = {
    "grids": "the lead of {} over {} could come from their being evaluated at different times",
    "lapses": "{} passed the line sooner than {}, but did not stay past it",
    "endings": "the lead of {} over {} rests on leaving out runs that did not reach the end",
    "copies": "the runs of {} are copies, as are those of {}, so their seeds add no evidence",
    "edge": "{} led, but {} is not tuned, as its best value lies at the edge of its grid",
}


def headline(curves: Curves, judgement: Judgement, unconfirmed: Sequence[str] = ()) -> str:
    """One sentence. `unconfirmed` has the other units in which none of the wins holds."""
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
    but = "but no win holds" if VERBS["worse"] in decision else "but not"
    decision += f", {but} at equal {' or '.join(unconfirmed)}" * bool(unconfirmed)
    caveats = " and ".join(_caveats(curves, panels))
    if decision.endswith(":"):
        return f"{decision} {caveats}."
    return decision + f"; note that {caveats}" * bool(caveats) + "."


def too_few_seeds(judgement: Judgement) -> bool:
    """Whether no comparison has the runs that a decision needs."""
    return all(contest.runs < FEWEST_RUNS for contest in judgement.contests)


def doubted(contest: Contest) -> str:
    """Why a lead that looks clear does not count."""
    leader, other = (contest.syllabus, contest.baseline)[:: 1 if contest.led else -1]
    return _DOUBTS[contest.doubt or "grids"].format(quoted(leader), quoted(other))


def _decision(curves: Curves, judgement: Judgement) -> str:
    if len(curves.labels) == len(curves.runs) == 1 and not curves.not_begun:
        return "No verdict, as there is only one run"
    if len(curves.labels) == 1:
        return f"No verdict, as {quoted(curves.labels[0])} is the only arm"
    if not judgement.contests:
        return "No verdict, as there are not yet scores for both a baseline and another arm"
    basis = _basis(curves, judgement.panels)
    opening = f"{basis.strip()}, " * bool(basis)
    if curves.grouped_by and (claim := _by_group(curves, judgement)):
        return capitalised(opening + claim)
    if claim := _by_setting(curves, judgement, "better"):
        return capitalised(opening + claim)
    if claim := _by_setting(curves, judgement, "worse"):
        return f"No winner{basis}: {claim}"
    return _undecided(curves, judgement, basis)


def _basis(curves: Curves, panels: Sequence[Panel]) -> str:
    """What was held equal, and the point of reading if some run's end set it, after a space."""
    first, *others = panels
    if curves.only_final_scores:
        return ""
    alone = all(panel.group == first.group for panel in others)
    if alone and not first.judges_time and first.score_horizon < 0.9 * first.extent:
        return f" after {amount(first.score_horizon, first.unit)}, where the shortest run ended"
    return f" at equal {UNITS[first.unit]}"


def _who(labels: Sequence[str], curves: Curves, most: int) -> str:
    """The arms by name, or past `most` of them by number."""
    if len(labels) <= most:
        return series(map(quoted, labels))
    return f"{len(labels)} of {len(curves.labels) - 1} arms"


def _by_setting(curves: Curves, judgement: Judgement, result: str) -> str:
    claims: dict[tuple[str, ...], list[str]] = {}
    for panel in judgement.panels:
        if decided := [c for c in judgement.contests_in(panel) if c.result == result]:
            labels = decided[0].baseline, *(contest.syllabus for contest in decided)
            claims.setdefault(labels, []).append(place(panel))
    whom = "the baseline " * (len(claims) == 1)
    return "; ".join(
        f"{_who(labels, curves, 3 - len(claims))} {VERBS[result]} {whom}{quoted(baseline)} "
        + " and ".join(where)
        for (baseline, *labels), where in claims.items()
    )


def _by_group(curves: Curves, judgement: Judgement) -> str:
    """Where one arm won and lost, and how it did over all. For several, who won over all."""
    decided = [contest for contest in judgement.contests if contest.result != "undecided"]
    overall = [row for row in judgement.overall if row.result != "undecided"]
    arms = {(c.panel.setting, c.syllabus, c.baseline) for c in decided}
    arms |= {(row.setting, row.syllabus, row.baseline) for row in overall}
    everywhere = over_all(len(curves.by_group()))
    if len(arms) > 1:
        won, lost = (
            _who(list(dict.fromkeys(x.syllabus for x in overall if x.result == result)), curves, 2)
            for result in VERBS
        )
        claim = f"{won or 'no arm'} beat the baseline {everywhere}"
        if not won and (wins := sum(contest.result == "better" for contest in decided)):
            claim += f", despite {count(wins, 'win')} in single groups"
        return claim + f", and {lost} lost to it" * bool(lost)
    if not arms:
        return ""
    setting, label, baseline = arms.pop()
    own = [c for c in judgement.contests if (c.panel.setting, c.syllabus) == (setting, label)]
    parts: list[str] = []
    for result, verb in VERBS.items():
        groups = [quoted(str(c.panel.group)) for c in decided if c.result == result]
        where = f"in {series(groups)}" if len(groups) < 3 else f"in {len(groups)} groups"
        if whole := any(row.result == result for row in overall):
            where = over_all(len(own))
        if groups or whole:
            parts.append(f"{verb} {'it' if parts else f'the baseline {quoted(baseline)}'} {where}")
    opening = f"{place(own[0].panel)}, " * (len(curves.settings) > 1)
    rest = f", with no winner {over_all(len(own))}" * (len(own) > 1 and not overall)
    return f"{opening}{quoted(label)} {' but '.join(parts)}{rest}"


def _undecided(curves: Curves, judgement: Judgement, basis: str) -> str:
    contests = judgement.contests
    copied = dict.fromkeys(
        quoted(label)
        for contest in contests
        for label in (contest.baseline, contest.syllabus)
        if len(contest.panel.copies[label]) >= max(2, len(contest.panel.runs[label]) / 2)
    )
    if copied and not curves.pooled_over:  # one seed may look alike in two environments
        whose = series(copied) if len(copied) < 3 else count(len(copied), "arm")
        return f"No winner{basis}: the runs of {whose} are copies, so their seeds add no evidence"
    if contest := next((contest for contest in contests if contest.doubt), None):
        leader = contest.syllabus if contest.led else contest.baseline
        if any(run.state == "diverged" for run in contest.panel.runs[leader]):
            return f"No winner{basis}:"  # and the caveats say why
        return f"No winner{basis}: {doubted(contest)}"
    if too_few_seeds(judgement):
        return f"Too few seeds to name a winner, as that takes {FEWEST_RUNS} runs of each arm"
    if len(curves.labels) == 2:
        ours, theirs = quoted(contests[0].syllabus), quoted(contests[0].baseline)
        return f"No detectable difference between {ours} and {theirs}{basis}"
    return f"No detectable difference between any arm and its baseline{basis}"


def _caveats(curves: Curves, panels: Sequence[Panel]) -> Iterator[str]:
    if curves.chosen_among > 1:
        yield "this is a sweep, so each arm is taken at its best"
    if by := printable(curves.pooled_over or ""):
        yield f"runs that differ in {by} are pooled, so give --by {by}"
    diverged = [run.syllabus for run in curves.runs if run.state == "diverged"]
    if len(set(diverged)) == 1:
        runs = sum(run.syllabus == diverged[0] for run in curves.runs)
        yield f"{quoted(diverged[0])} diverged in {len(diverged)} of {count(runs, 'run')}"
    elif diverged:
        yield f"{len(diverged)} runs of {len(set(diverged))} arms diverged"
    scoring = panels[0].scoring
    scores = (run.curve(s, "step")[1] for run in curves.runs for s in curves.settings)
    worse = [scoring.beats(each[0], each[-1]) for each in scores if len(each) > 1]
    if sum(worse) > 0.75 * len(worse):
        share = "every run ends" if all(worse) else "most runs end"
        doubt = f", so {scoring.better} may be the wrong direction"
        yield f"{share} worse than at first" + doubt * (
            direction([scoring.metric]) != {scoring.better}
        )
