"""The rules that turn one statement about the runs into a figure and a verdict."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, NamedTuple

from evidence import results
from syllabi.curves.stats import inference
from syllabi.curves.stats.comparisons import Contest
from syllabi.curves.stats.decision import Decision
from syllabi.curves.stats.sample import Sample
from syllabi.report.text.wording import number, ratio, signed

Verdict = Literal["holds", "does not hold", "undecided"]

TOLERANCE = 1.5  # within this factor, a ratio agrees with the paper's
COMPARISONS = 10  # the report's allowance for six syllabuses in two settings
LOOKS = 2  # the claims were judged at ten seeds, and then at twenty
LEVEL = inference.ALPHA / COMPARISONS / LOOKS

_BY_RESULT: dict[str, Verdict] = {
    "better": "holds",
    "worse": "does not hold",
    "undecided": "undecided",
}
_BOUNDS = {"baseline": ">", "syllabus": "<", "both": "~"}


class Finding(NamedTuple):
    figure: str
    verdict: Verdict


def at_least(count: int, verdicts: Iterable[Verdict]) -> Verdict:
    """The verdict on "at least `count` of these statements are true"."""
    verdicts = list(verdicts)
    if verdicts.count("holds") >= count:
        return "holds"
    possible = len(verdicts) - verdicts.count("does not hold")
    return "undecided" if possible >= count else "does not hold"


def every(verdicts: Iterable[Verdict]) -> Verdict:
    verdicts = list(verdicts)
    return at_least(len(verdicts), verdicts)


def within(interval: tuple[float, float], allowed: tuple[float, float]) -> Verdict:
    """Whether a figure known only to lie in `interval` lies in `allowed`."""
    if allowed[0] <= interval[0] and interval[1] <= allowed[1]:
        return "holds"
    overlaps = interval[0] <= allowed[1] and allowed[0] <= interval[1]
    return "undecided" if overlaps else "does not hold"


def faster(study: str, setting: str, one: str, other: str, axis: str) -> Finding:
    """The report's decision, allowing also for the two looks."""
    contest = at_level(results.contest(study, setting, one, other, axis), LEVEL)
    return Finding(effect(contest), _BY_RESULT[contest.result])


def times_as_fast(
    factor: float, study: str, setting: str, one: str, other: str, axis: str
) -> Finding:
    """Whether the speed-up is `factor`, within the tolerance, by an interval that stands alone."""
    contest = at_level(results.contest(study, setting, one, other, axis), inference.ALPHA)
    _, low, high = contest.decision.speedup()
    # An unsolved run might have taken any time, so on its side the interval has no end.
    low = low if contest.capped() in ("neither", "baseline") else 0
    high = high if contest.capped() in ("neither", "syllabus") else math.inf
    least = max(1, factor / TOLERANCE) if factor > 1 else factor / TOLERANCE  # a lead is a lead
    return Finding(effect(contest), within((low, high), (least, factor * TOLERANCE)))


def at_level(contest: Contest, alpha: float) -> Contest:
    return replace(contest, decision=replace(contest.decision, alpha=alpha))


def lower(ours: Sample, theirs: Sample) -> Verdict:
    """Whether our errors are the lower, by the report's test."""
    gap = inference.compare(ours.by_seed(), theirs.by_seed())
    return _BY_RESULT[Decision(gap.ours, gap.theirs, "lower", False, LEVEL, [gap], [gap]).result]


def share(count: int, runs: int, allowed: tuple[float, float]) -> Finding:
    """Whether the true share behind `count` of `runs` is in `allowed`, by Wilson's interval."""
    low, high = inference.wilson(count, runs)
    return Finding(f"{count}/{runs} ({low:.0%} to {high:.0%})", within((low, high), allowed))


def mostly(count: int, runs: int) -> Finding:
    return share(count, runs, (0.5, 1))


def solves(study: str, setting: str, label: str) -> Finding:
    ours = results.row(study, setting, label)
    return mostly(ours.solved, ours.runs)


def fails(study: str, setting: str, label: str, allowed: tuple[float, float] = (0.5, 1)) -> Finding:
    ours = results.row(study, setting, label)
    return share(ours.runs - ours.solved, ours.runs, allowed)


def effect(contest: Contest) -> str:
    """The speed-up and its interval; or the difference in error, where neither mostly solved it."""
    if not contest.timed:
        return "error {} ({} to {})".format(*map(signed, contest.decision.difference()))
    bound = _BOUNDS.get(contest.capped() or "", "")
    return bound + "{} ({} to {})".format(*map(ratio, contest.decision.speedup()))


def mean_error(errors: Sample) -> str:
    return f"{number(errors.mean(), 2)} ± {number(errors.margin(), 2)}"
