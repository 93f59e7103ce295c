"""Where steps, compute and seconds give different results."""

from collections.abc import Iterator, Sequence

from syllabi.curves.phrases import quoted, series
from syllabi.curves.stats.comparisons import Contest
from syllabi.curves.stats.judging import Judgement
from syllabi.report.text.wording import UNITS, ratio, signed, where

MOST_NAMED = 3


def unconfirmed(judgement: Judgement, others: Sequence[Judgement]) -> list[str]:
    """The units of the other axes on which there is none of this one's wins."""
    wins = [contest for contest in judgement.contests if contest.result == "better"]
    return [
        UNITS[other.panels[0].unit]
        for other in others
        if wins and all(twin.result != "better" for win in wins for twin in _twins(win, [other]))
    ]


def disagreements(judgement: Judgement, others: Sequence[Judgement]) -> Iterator[str]:
    """A paragraph on the comparisons whose result depends on the axis, if there are any."""
    alike = ([contest, *_twins(contest, others)] for contest in judgement.contests)
    split = [each for each in alike if len({contest.result for contest in each}) > 1]
    split.sort(key=lambda each: each[0].result != "better")
    sentences = [
        f"{quoted(each[0].syllabus)} {where(each[0].panel)} is {series(map(_outcome, each))}."
        for each in split[:MOST_NAMED]
    ]
    if more := len(split[MOST_NAMED:]):
        sentences.append(f"The page has {more} more.")
    if split:
        yield " ".join(["The axes disagree.", *sentences, "Choose the verdict's with --axis."])


def _twins(contest: Contest, others: Sequence[Judgement]) -> Iterator[Contest]:
    alike = (twin for other in others for twin in other.contests_in(contest.panel))
    return (twin for twin in alike if twin.syllabus == contest.syllabus)


def _outcome(contest: Contest) -> str:
    speedup, decision = contest.decision.speedup()[0], contest.decision
    size = f"{ratio(speedup)}x" if speedup else signed(decision.ours - decision.theirs)
    return f"{contest.result} in {UNITS[contest.panel.unit]} ({size})"
