"""Every comparison on one axis, judged as one family."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from syllabi.core.scoring import Scoring, Setting
from syllabi.curves.stats import inference
from syllabi.curves.stats.comparisons import Contest, family_size, plan_contests, tested
from syllabi.curves.stats.measures import Panel
from syllabi.curves.stats.overall import OverallRow, compare_overall
from syllabi.curves.stats.racing import race
from syllabi.curves.table import Axis, Curves


@dataclass(frozen=True)
class Judgement:
    """A panel for each group and setting, and p-values that allow for all the `comparisons`."""

    panels: list[Panel]
    contests: list[Contest]
    overall: list[OverallRow]
    comparisons: int


def judge(
    curves: Curves,
    scoring: Scoring,
    baselines: Mapping[Setting, str],
    axis: Axis,
    solved_for: int = 1,
) -> Judgement:
    """Compare each syllabus with its baseline: in each group, and over all of them."""
    panels = [
        Panel(group, scoring, setting, axis, solved_for)
        for group in curves.by_group().values()
        for setting in group.settings
    ]
    contests = plan_contests(panels, baselines)
    if curves.max_seeds and not curves.grouped_by:
        raced = race(curves, scoring, baselines, axis, solved_for).contests
        looked = {(contest.panel.setting, contest.syllabus): contest for contest in raced}
        # Before its first look, a comparison has figures but can have no result.
        contests = [looked.get((c.panel.setting, c.syllabus), c) for c in contests]
        return Judgement(panels, contests, [], family_size(panels))
    contests = [tested(contest) for contest in contests]
    overall = compare_overall(contests)
    size = family_size(panels) + len(overall)
    p = iter(inference.holm([*(c.p for c in contests), *(r.p_adjusted for r in overall)], size))
    return Judgement(
        panels,
        [replace(contest, p=next(p)) for contest in contests],
        [row.adjusted(next(p)) for row in overall],
        size,
    )
