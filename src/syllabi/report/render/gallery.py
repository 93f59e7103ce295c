"""Chooses which figures a report has, and which runs they show."""

from dataclasses import dataclass

import numpy as np

from syllabi.curves.table import Axis, Run, passes
from syllabi.report.render.charts import budgets, example, learning, maps, ranges, strips
from syllabi.report.render.charts.style import Figure, Palette
from syllabi.report.weighing import Evidence
from syllabi.runlog.records import read_run

MOST_MAPS = 30


@dataclass(frozen=True)
class Gallery:
    """A report's figures. What the source cannot show is left out."""

    palette: Palette
    curves: dict[Axis, Figure]
    tasks: Figure | None
    runs: Figure | None
    generalisation: Figure | None
    maps: dict[str, Figure]
    example: Figure | None
    ranges: Figure | None
    budgets: Figure | None
    tuning: Figure | None

    @property
    def figures(self) -> list[Figure]:
        """All of them."""
        single = self.tasks, self.runs, self.generalisation, self.example, self.ranges
        tuned = self.budgets, self.tuning
        return [*self.curves.values(), *filter(None, (*single, *tuned)), *self.maps.values()]


def draw(evidence: Evidence) -> Gallery:
    """Every figure that `evidence` supports."""
    curves, folder, scoring = evidence.curves, evidence.folder, evidence.scoring
    palette = Palette(curves.labels, list(evidence.baselines.values()))
    records, logs = (folder.records, folder.logs) if folder else ({}, {})
    ranked = sorted(curves.runs, key=lambda run: _standing(evidence, run))
    trained = [run for run in ranked if run.last("step") > 0 and (run.syllabus, run.seed) in logs]
    typical = []
    for label in curves.labels[:MOST_MAPS]:
        own = [run for run in trained if run.syllabus == label]
        if own := [run for run in own if run.state not in ("unfinished", "failed")] or own:
            typical.append(read_run(logs[label, own[(len(own) - 1) // 2].seed]))
    examples = (example.example(records[run.syllabus, run.seed]) for run in trained)
    axis = evidence.axis
    headline, drawn = evidence.panels[axis], {} if curves.only_final_scores else evidence.panels
    rows, unit, searches = evidence.analysis.budgets, evidence.budget_unit, evidence.searches
    return Gallery(
        palette,
        {a: learning.learning_curves(p, palette) for a, p in drawn.items() if p},
        learning.task_curves(headline, palette) if drawn else None,
        strips.outcomes(headline, palette) if headline else None,
        strips.generalisation(list(records.values()), scoring, palette),
        maps.task_maps([record for record in typical if record], scoring),
        next(filter(None, examples), None),
        ranges.ranges(list(records.values()), axis, palette),
        budgets.against_budget(rows, unit, scoring, palette) if unit else None,
        budgets.against_values(searches, palette) if any(x.grid for x in searches) else None,
    )


def _standing(evidence: Evidence, run: Run) -> tuple[float, float]:
    """Sorts runs from best to worst in the first setting: by time to solve, then by best score."""
    for setting in evidence.curves.settings[:1]:
        times, scores = run.curve(setting, evidence.axis)
        losses = scores if evidence.scoring.better == "lower" else -scores
        solved_at = times[passes(scores, evidence.scoring)]
        return solved_at.min(initial=np.inf), losses.min(initial=np.inf)
    return np.inf, np.inf
