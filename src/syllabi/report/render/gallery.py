"""Chooses which figures a report has, and which runs they show."""

from collections.abc import Iterator

import numpy as np

from syllabi.curves.table import Run, passes
from syllabi.report.render.charts import budgets, example, learning, maps, ranges, strips
from syllabi.report.render.charts.style import Figure, Palette
from syllabi.report.weighing import Evidence
from syllabi.runlog.records import read_run

MOST_MAPS = 30


def draw(evidence: Evidence) -> dict[str, Figure]:
    """Every figure that `evidence` supports, by name."""
    return {figure.name: figure for figure in _figures(evidence, palette_of(evidence)) if figure}


def palette_of(evidence: Evidence) -> Palette:
    """The colours of the arms, in figures and tables alike."""
    return Palette(evidence.curves.labels, list(evidence.baselines.values()))


def _figures(evidence: Evidence, palette: Palette) -> Iterator[Figure | None]:
    if panels := evidence.panels[evidence.axis]:
        yield strips.outcomes(panels, palette)
    if panels and not evidence.curves.only_final_scores:
        yield from (learning.learning_curves(each, palette) for each in evidence.panels.values())
        yield learning.task_curves(panels, palette)
    if unit := evidence.budget_unit:
        yield budgets.against_budget(evidence.analysis.budgets, unit, evidence.scoring, palette)
    if any(search.grid for search in evidence.searches):
        yield budgets.against_values(evidence.searches, palette)
    if not (folder := evidence.folder):
        return
    records = list(folder.records.values())
    yield strips.generalisation(records, evidence.scoring, palette)
    yield ranges.ranges(records, evidence.axis, palette)
    ranked = sorted(evidence.curves.runs, key=lambda run: _standing(evidence, run))
    trained = [r for r in ranked if r.last("step") > 0 and (r.syllabus, r.seed) in folder.records]
    examples = (example.example(folder.records[run.syllabus, run.seed]) for run in trained)
    yield next(filter(None, examples), None)
    typical = []
    for label in evidence.curves.labels[:MOST_MAPS]:
        own = [run for run in trained if run.syllabus == label]
        if own := [run for run in own if run.state not in ("unfinished", "failed")] or own:
            typical.append(read_run(folder.logs[label, own[(len(own) - 1) // 2].seed]))
    yield from maps.task_maps([record for record in typical if record], evidence.scoring)


def _standing(evidence: Evidence, run: Run) -> tuple[float, float]:
    """Sorts runs from best to worst in the first setting: by time to solve, then by best score."""
    for setting in evidence.curves.settings[:1]:
        times, scores = run.curve(setting, evidence.axis)
        losses = scores if evidence.scoring.better == "lower" else -scores
        solved_at = times[passes(scores, evidence.scoring)]
        return solved_at.min(initial=np.inf), losses.min(initial=np.inf)
    return np.inf, np.inf
