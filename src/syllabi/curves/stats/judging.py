"""Every comparison on one axis, judged as one family."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from syllabi.core.scoring import Scoring, Setting
from syllabi.curves.stats.comparisons import Contest, match
from syllabi.curves.stats.inference import ALPHA
from syllabi.curves.stats.measures import Panel
from syllabi.curves.stats.overall import OverallRow, compare_overall
from syllabi.curves.stats.racing import race
from syllabi.curves.table import Axis, Curves


@dataclass(frozen=True)
class Judgement:
    """A panel for each group and setting, and results that allow for all the `comparisons`."""

    panels: list[Panel]
    contests: list[Contest]
    overall: list[OverallRow]
    comparisons: int
    planned: int  # the contests that there will be once every arm has runs


def judge(
    curves: Curves,
    scoring: Scoring,
    baselines: Mapping[Setting, str],
    axis: Axis,
    solved_for: int = 1,
) -> Judgement:
    """Compare each arm with its baseline: in each group, and over all of them."""
    panels = [
        Panel(group, scoring, setting, axis, solved_for)
        for group in curves.by_group().values()
        for setting in group.settings
    ]
    arms = Counter(
        (panel.setting, label) for panel in panels for label in _rivals(panel, baselines)
    )
    size = arms.total() + sum(groups > 1 for groups in arms.values())
    alpha = ALPHA / max(1, size) / curves.chosen_among
    contests = [
        contest
        for panel in panels
        for label in _rivals(panel, baselines)
        if (contest := match(panel, label, baselines[panel.setting], alpha))
    ]
    if curves.max_seeds and not curves.grouped_by:
        raced = race(curves, scoring, baselines, axis, solved_for).contests
        looked = {(contest.panel.setting, contest.syllabus): contest for contest in raced}
        # Before its first look, a comparison has figures but can have no result.
        contests = [looked.get((c.panel.setting, c.syllabus), c.untested()) for c in contests]
    contests = [contest.if_tuned() for contest in contests]
    planned = sum(len(panel.runs.keys() - {baselines[panel.setting]}) for panel in panels)
    return Judgement(panels, contests, compare_overall(contests), size, planned)


def _rivals(panel: Panel, baselines: Mapping[Setting, str]) -> list[str]:
    """The arms that are to be compared here, whether or not their runs have begun."""
    baseline = baselines[panel.setting]
    return [label for label in panel.runs if label != baseline and baseline in panel.runs]
