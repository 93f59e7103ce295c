"""Learning curves: the median over runs, and their spread."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from syllabi.core.scoring import Scoring
from syllabi.curves.phrases import printable
from syllabi.curves.stats.measures import Panel, Scores
from syllabi.report.render.charts import style
from syllabi.report.render.charts.style import MOST_CHARTS, Figure, Palette, Spec
from syllabi.report.text.wording import UNITS, panel_title

MOST_POINTS = 300
FEW_RUNS = 5  # up to which quartiles would say less than the range


def learning_curves(panels: Sequence[Panel], palette: Palette) -> Figure:
    """A chart for each setting and group, on one axis."""
    titled = [(panel_title(panel), panel) for panel in panels]
    return _figure(f"curves-{panels[0].axis}", titled, palette)


def task_curves(panels: Sequence[Panel], palette: Palette) -> Figure | None:
    """A chart for each metric that stands as a task, in each group."""
    titled = []
    for panel in {panel.group: panel for panel in panels}.values():
        runs = panel.curves.runs
        for name in list(dict.fromkeys(name for run in runs for name in run.tasks))[:MOST_CHARTS]:
            had = (run for run in runs if name in run.tasks)
            own = [replace(r, columns={**r.columns, "target": r.tasks[name]}) for r in had]
            if any(run.measures("target") for run in own):
                scoring = Scoring(name, panel.scoring.better)
                part = Panel(replace(panel.curves, runs=own), scoring, "target", panel.axis)
                title = name if panel.group is None else f"{panel.group}: {name}"
                titled.append((printable(title), part))
    return _figure("tasks", titled, palette) if titled else None


def _figure(name: str, titled: Sequence[tuple[str, Panel]], palette: Palette) -> Figure:
    panels = [panel for _, panel in titled[:MOST_CHARTS]]
    unit, scoring = panels[0].unit, panels[0].scoring
    arms = [runs for panel in panels for runs in panel.runs.values()]
    states, few = {run.state for runs in arms for run in runs}, max(map(len, arms)) <= FEW_RUNS
    trimmed = any(map(_untrained_dominates, panels))
    remarks = {
        "The score before training is far off the scale, and is left out.": trimmed,
        "The dotted line counts as solved.": scoring.solved is not None,
        "A run that stopped once solved keeps its last score.": "stopped" in states,
        "A run that diverged takes the worst score seen.": "diverged" in states,
        f"The first {MOST_CHARTS} of {len(titled)} charts are shown.": len(titled) > MOST_CHARTS,
    }
    spread = "every run" if few else "the middle half of the runs"
    caption = f"Lines are medians over runs, and bands hold {spread}."
    if max(map(len, arms)) <= 1:
        caption = "Each line is one run."
    charts = [
        _chart(panel, palette, 0 if few else 0.25, index, len(panels), trimmed) | {"title": title}
        for index, (title, panel) in enumerate(titled[:MOST_CHARTS])
    ]
    notes = (remark for remark, applies in remarks.items() if applies)
    return Figure(
        name,
        " ".join([f"Score against {UNITS[unit]}.", caption, *notes]),
        style.in_pairs(charts) | {"params": [{"name": style.ON_SCREEN, "value": False}]},
    )


def _untrained_dominates(panel: Panel) -> bool:
    """Whether the scores before any training would take up most of the scale."""
    curves = (run.curve(panel.setting, panel.axis) for runs in panel.runs.values() for run in runs)
    trained = [scores[np.searchsorted(times, 0, side="right") :] for times, scores in curves]
    # With only one evaluation a run after training, there would be no line left to draw.
    if sum(map(len, trained)) < 2 * len(trained):
        return False
    spread = np.ptp([end for x in trained if len(x) for end in (x.min(), x.max())])
    return bool(0 < 2 * spread < np.ptp(panel.range))


def _chart(
    panel: Panel, palette: Palette, tail: float, position: int, panels: int, trimmed: bool
) -> Spec:
    end = max(scores.last for scores in panel.scores.values())
    points = max(30, min(MOST_POINTS, 8_000 // max(2, panels) // len(panel.scores)))
    rows = [
        {"id": palette.labels.index(label), "arm": printable(label), **point}
        for label, scores in panel.scores.items()
        if any(run.measures(panel.setting) for run in scores.runs)
        for point in _points(scores, scores.start * trimmed, end, points, tail)
    ]
    points_of = Counter(row["id"] for row in rows)
    alone = [row for row in rows if points_of[row["id"]] == 1]  # which a line would not show
    shown = np.array([row[key] for row in rows for key in ("low", "high")])
    x = style.time_axis("time", panel.unit, end)
    y = style.score_axis("median", shown, panel.scoring, 8)
    legend, picked = palette.legend(), f"picked_{position}"
    line = {"x": x, "y": y, "color": palette.colour(legend)}
    dashed = line | {"strokeDash": palette.dash(legend)}
    band = line | {"y": {**y, "field": "low"}, "y2": {"field": "high"}}
    tips = [{"field": "arm"}, {"field": "time", "title": panel.unit, "format": ",~f"}]
    tips += [{"field": name, "format": ".4~g"} for name in ("median", "low", "high")]

    def opacity(part: str, full: float, faded: float) -> Spec:
        # Plain opacity would have each mark composited apart, which is far slower to rasterise.
        return {f"{part}Opacity": {"condition": {"param": picked, "value": full}, "value": faded}}

    stroke = {"type": "line", "strokeWidth": 1.8, "strokeJoin": "round"}
    pick = {"name": picked, "select": {"type": "point", "fields": ["id"]}, "bind": "legend"}
    target = {"type": "circle", "size": 120, "opacity": 0}  # for the pointer to find a tip on
    layers = [
        style.layer(None, {"type": "area", "opacity": 1}, **band, **opacity("fill", 0.1, 0.02)),
        *style.threshold_rule(panel.scoring, "y", y),
        style.layer(None, stroke, **dashed, **opacity("stroke", 1, 0.12)) | {"params": [pick]},
        style.layer(alone, {"type": "circle", "size": 50, "opacity": 1}, **line),
        style.layer(None, target, x=x, y=y, tooltip=tips)
        | {"transform": [{"filter": f"{style.ON_SCREEN} && datum.tip"}]},
    ]
    width = style.PANEL_WIDTH if panels > 1 else 2 * style.PANEL_WIDTH
    return {"width": width, "height": 260, "data": {"values": rows}, "layer": layers}


def _points(scores: Scores, start: float, end: float, most: int, tail: float) -> Iterator[Spec]:
    """Quantiles over runs, as far as the first run to spend its budget, so that none drops out."""
    end = min(end, scores.reach)
    grid = np.array([end])
    for run in scores.runs:
        times = run.curve(scores.line.setting, scores.line.axis)[0]
        within = times[(start <= times) & (times < end)]
        grid = np.union1d(grid, within[: most + 1])[: most + 1]
    if len(grid) > most:
        grid = np.linspace(grid[0], end, most)
    values = scores.on(grid)
    quantile = np.nanquantile if np.isnan(values).any() else np.quantile  # the first is far slower
    quantiles = quantile(values, [tail, 0.5, 1 - tail], axis=0)
    for index, point in enumerate(zip(grid, *quantiles, strict=True)):
        row = zip(("time", "low", "median", "high"), map(style.rounded, point), strict=True)
        yield {**dict(row), "tip": index % (len(grid) // 40 + 1) == 0}
