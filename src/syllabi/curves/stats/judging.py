"""Every comparison on one axis, judged as one family."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from syllabi.core.scoring import Scoring, Setting
from syllabi.curves.stats.comparisons import Contest, match
from syllabi.curves.stats.inference import ALPHA
from syllabi.curves.stats.measures import Panel
from syllabi.curves.stats.overall import OverallRow, compare_overall
from syllabi.curves.stats.racing import race
from syllabi.curves.stats.summary import SummaryRow, summarise
from syllabi.curves.table import Axis, Curves


@dataclass(frozen=True)
class Judgement:
    """A panel for each group and setting, and results that allow for all the `comparisons`."""

    panels: list[Panel]
    contests: list[Contest]
    overall: list[OverallRow]
    comparisons: int
    baselines: Mapping[Setting, str]

    def contests_in(self, panel: Panel) -> list[Contest]:
        """The contests in the group and setting of `panel`, which may be on another axis."""
        place = panel.group, panel.setting
        return [c for c in self.contests if (c.panel.group, c.panel.setting) == place]

    @cached_property
    def rows(self) -> dict[Panel, list[SummaryRow]]:
        """Each panel's rows of summary.csv."""
        return {
            p: summarise(p, self.baselines[p.setting], self.contests_in(p)) for p in self.panels
        }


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
    pairs = [  # whether or not their runs have begun
        (panel, label, baseline)
        for panel in panels
        if (baseline := baselines[panel.setting]) in panel.runs
        for label in panel.runs
        if label != baseline
    ]
    arms = Counter((panel.setting, label) for panel, label, _ in pairs)
    size = arms.total() + sum(groups > 1 for groups in arms.values())
    alpha = ALPHA / max(1, size) / curves.chosen_among
    contests = [contest for pair in pairs if (contest := match(*pair, alpha))]
    if curves.max_seeds and not curves.grouped_by:
        looked, _ = race(curves, scoring, baselines, axis, solved_for)
        # Before its first look, a comparison has figures but can have no result.
        contests = [looked.get((c.panel.setting, c.syllabus), c.untested()) for c in contests]
    contests = [contest.if_tuned() for contest in contests]
    return Judgement(panels, contests, compare_overall(contests), size, baselines)
