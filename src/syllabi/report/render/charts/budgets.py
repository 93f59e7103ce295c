"""Score against budget, and against each tuned value."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from syllabi.core.scoring import Scoring
from syllabi.curves.phrases import printable
from syllabi.curves.tuning.rows import BudgetRow
from syllabi.curves.tuning.searches import Search
from syllabi.report.render.charts import style
from syllabi.report.render.charts.style import Figure, Palette, Spec
from syllabi.report.text.wording import time


def against_budget(
    rows: Sequence[BudgetRow], unit: str, scoring: Scoring, palette: Palette
) -> Figure:
    """Each arm's final score against what its runs spent, in the verdict's unit and in seconds."""
    charts = []
    for title, field in ({unit: "cost"} | {"seconds": "seconds"}).items():
        points = [
            {"id": palette.labels.index(row.syllabus), "x": getattr(row, field), "score": row.final}
            | {"low": row.final_low or row.final, "high": row.final_high or row.final}
            for row in rows
            if row.runs
        ]
        spent = [getattr(row, field) for row in rows if row.runs] or [1]
        ticks = [getattr(x, field) for x in rows if x.runs and x.syllabus == x.baseline]
        look = {"title": f"{title.capitalize()} (log scale)", "labelOverlap": "greedy"}
        look |= style.named_ticks({tick: time(round(tick, 3), title) for tick in sorted(ticks)})
        x = style.position("x", min(spent) / 1.15, max(spent) * 1.15, look, type="log")
        charts.append(_chart(points, x, scoring, palette))
    caption = (
        "Each dot is the mean final score of an arm's whole runs at one budget, and its bar is a "
        "95% interval. A speed-up is the distance across to the baseline's line."
    )
    return Figure("budgets", caption, style.in_pairs(charts))


def against_values(searches: Sequence[Search], palette: Palette) -> Figure:
    """A chart for each tuned name, at each budget or in each group."""
    tuned: dict[tuple[str, str], list[Search]] = defaultdict(list)
    for search in searches:
        for name in search.grid:
            tuned[f"Budget {search.budget:,}" if search.budget else search.group or "", name] += [
                search
            ]
    charts = []
    for (title, name), some in list(tuned.items())[-style.MOST_CHARTS :]:
        values = list(dict.fromkeys(value for search in some for value in search.grid[name]))
        values = values if any(isinstance(value, str) for value in values) else sorted(values)
        points = [
            {"id": palette.labels.index(search.label), "x": values.index(value), "score": score}
            | {"chosen": value == (search.chosen or {}).get(name)}
            for search in some
            for value, score in _profile(search, name).items()
        ]
        look = {"title": printable(name), "labelOverlap": "greedy"}
        look |= style.named_ticks({n: f"{value}" for n, value in enumerate(values)})
        x = style.position("x", -0.3, len(values) - 0.7, look)
        charts.append(_chart(points, x, some[0].scoring, palette) | {"title": printable(title)})
    caption = (
        "The mean last score of each arm's trials at each value, with any other tuned names at "
        "their best. A ring marks what was chosen, and a value whose trials were lost has no dot."
    )
    return Figure("tuning", caption, style.in_pairs(charts))


def _profile(search: Search, name: str) -> dict[Any, float]:
    settings, best = defaultdict(list), defaultdict(list)
    for values, score in search.trials:
        settings[values[name], *values.items()].append(score)
    for (value, *_), scores in settings.items():
        if math.isfinite(mean := float(np.mean(scores))):
            best[value].append(mean)
    pick = min if search.scoring.better == "lower" else max
    return {value: pick(means) for value, means in best.items()}


def _chart(points: Sequence[Spec], x: Spec, scoring: Scoring, palette: Palette) -> Spec:
    scores = [point[key] for point in points for key in ("score", "low", "high") if key in point]
    y = style.score_axis(
        "score", np.array(scores or [0]), Scoring(scoring.metric, scoring.better), 7
    )
    legend = palette.legend()
    place: Spec = {"x": x, "y": y, "color": palette.colour(legend)}
    bar = place | {"y": {**y, "field": "low"}, "y2": {"field": "high"}}
    ring = {"type": "point", "size": 170, "opacity": 1, "strokeWidth": 1.3}
    layers = [
        style.layer(points, {"type": "line"}, **place, strokeDash=palette.dash(legend)),
        style.layer([point for point in points if "low" in point], {"type": "rule"}, **bar),
        style.layer(points, {"type": "circle", "size": 40, "opacity": 1}, **place),
        style.layer([point for point in points if point.get("chosen")], ring, **place),
    ]
    return {"width": style.PANEL_WIDTH, "height": 230, "layer": layers}
