"""Task-by-time maps of one run: what was drawn, beside how each task scored."""

from collections.abc import Iterable, Sequence

import numpy as np

from syllabi.core.scoring import Scoring
from syllabi.curves.phrases import printable, quoted
from syllabi.report.render.charts import raster, style, task_axis
from syllabi.report.render.charts.raster import Shading
from syllabi.report.render.charts.style import Figure, Spec
from syllabi.report.text.wording import number
from syllabi.runlog.files import file_name
from syllabi.runlog.records import RunRecord

MOST_PERIODS = 100
MOST_ROWS = 400
MOST_PROMOTIONS = 200
SNAPSHOTS = 4

_COLUMNS = 680
_SHARES = {share**0.5: f"{share:.0%}" for share in (0, 0.01, 0.1, 0.25, 0.5, 1)}

Snapshots = Iterable[tuple[str, np.ndarray]]  # titles, and a value for each task


def task_maps(records: Sequence[RunRecord], scoring: Scoring) -> list[Figure]:
    """A figure for each record that has trained, with one scale of scores for them all."""
    scores = np.concatenate([[], *(r.scores[r.curves["step"] > 0].ravel() for r in records)])
    scores = scores[np.isfinite(scores)]
    scale = _score_scale(scores, scoring) if len(scores) else None
    return [_figure(r, scale) for r in records if r.draws.any() and len(r.tasks) > 1]


def _figure(record: RunRecord, scale: Shading | None) -> Figure:
    steps = record.curves["step"]
    starts = _periods(steps, MOST_PERIODS)
    ends = steps[np.append(starts[1:], len(steps)) - 1]
    # Evaluations need not be evenly spaced, so each column of pixels looks up its own period.
    period = np.searchsorted(ends, (np.arange(_COLUMNS) + 0.5) / _COLUMNS * steps[-1])
    quarters = _periods(steps, SNAPSHOTS)
    lasts = np.append(quarters[1:], len(steps)) - 1

    def shares(starts: np.ndarray) -> np.ndarray:
        draws = np.add.reduceat(record.taught, starts, dtype=float)
        return draws / np.maximum(1, draws.sum(axis=1, keepdims=True))

    bands = np.arange(0, len(record.tasks), -(-len(record.tasks) // MOST_ROWS))
    drawn = np.add.reduceat(shares(starts), bands, axis=1)[period].T
    by_quarter = zip((f"to step {number(x)}" for x in steps[lasts]), shares(quarters), strict=True)
    unit = "draws" if record.tokens is None else "tokens"
    blues = Shading(raster.BLUES, f"Share of {unit}", _SHARES, np.sqrt)
    sides = [_side(record, "Tasks drawn", drawn, by_quarter, blues)]
    if scale and np.isfinite(record.scores).any():
        scored = _pooled(_pooled(record.scores, starts).T, bands)[:, period]
        snapshots = [(f"step {number(steps[last])}", record.scores[last]) for last in lasts]
        sides.append(_side(record, "Score of each task", scored, snapshots, scale))
    caption = f"{quoted(record.syllabus)}, seed {record.seed}."
    caption += " Circles mark promotions." * bool(record.promotions)
    caption += " The small grids show both axes, by quarter of the run." * _has_grid(record)
    caption += " Grey was not measured." * (len(sides) > 1 and bool(np.isnan(scored).any()))
    caption += " Neighbouring tasks are pooled." * (len(bands) < len(record.tasks))
    spec = {
        "title": {"text": f"{printable(record.syllabus)}, seed {record.seed}", "fontSize": 14},
        "hconcat": sides,
        "resolve": {"scale": {"color": "independent"}},
    }
    return Figure(f"tasks-{file_name(record.syllabus)}", caption, spec, record.syllabus)


def _side(
    record: RunRecord, title: str, values: np.ndarray, snapshots: Snapshots, shading: Shading
) -> Spec:
    tasks, last = record.tasks, float(record.curves["step"][-1])
    x = style.time_axis("step", "step", last)
    y = task_axis.task_axis(tasks, shading.colours is raster.BLUES)
    promotions = [
        {"step": p.step, "task": p.task_index + 0.5, "to": printable(tasks[p.task_index])}
        for p in record.promotions[:: len(record.promotions) // MOST_PROMOTIONS + 1]
        if p.step <= last
    ]
    edge = {"type": "rule", "color": "black", "strokeOpacity": 0.18, "strokeWidth": 0.6}
    circle = {"type": "point", "fill": "white", "stroke": style.INK, "size": 28, "opacity": 1}
    tips = [{"field": "step"}, {"field": "to", "title": "promoted to"}]
    layers = [
        raster.heat_map(shading.shade(values), shading.colours, x, y),
        style.layer(task_axis.band_edges(tasks), edge, y=y),
        style.layer(promotions, circle | {"strokeWidth": 1.2}, x=x, y=y, tooltip=tips),
        shading.legend(style.PANEL_WIDTH),
    ]
    frame = {"width": style.PANEL_WIDTH, "height": task_axis.height(tasks), "view": raster.BORDER}
    heading = {"text": title, "fontWeight": "normal", "fontSize": 12}
    rows = [frame | {"title": heading, "layer": layers}]
    if _has_grid(record):
        rows.append(_snapshots(record, snapshots, shading))
    return {"vconcat": rows, "spacing": 14, "resolve": {"legend": {"color": "shared"}}}


def _has_grid(record: RunRecord) -> bool:
    shape = record.tasks.shape
    return len(shape) == 2 and 1 < min(shape) <= max(shape) <= MOST_ROWS


def _snapshots(record: RunRecord, snapshots: Snapshots, shading: Shading) -> Spec:
    """The grid of tasks itself, at a few moments."""
    (down, rows), (across, columns) = record.tasks.axes.items()
    charts = []
    for index, (title, values) in enumerate(snapshots):
        cells = shading.shade(values).reshape(record.tasks.shape)
        x = task_axis.cell_axis("column", across, columns)
        y = task_axis.cell_axis("row", None if index else down, rows, not index)
        charts.append(
            raster.heat_map(cells, shading.colours, x, y)
            | {"title": {"text": title, "fontSize": 10, "fontWeight": "normal", "offset": 3}}
            | {"width": 76, "height": 76, "view": raster.BORDER}
        )
    return {"hconcat": charts, "spacing": 12, "bounds": "flush"}


def _score_scale(scores: np.ndarray, scoring: Scoring) -> Shading:
    """Light for the best score and dark for the worst."""
    low, high = float(scores.min()), float(scores.max())
    bend = style.knee(scores, scoring)

    def shade(values: np.ndarray) -> np.ndarray:
        if bend:
            return np.log1p(values / bend) / np.log1p(high / bend)
        share = (values - low) / (high - low or 1)
        return share if scoring.better == "lower" else 1 - share

    ticks = np.array(style.log_ticks(bend, high, 7) if bend else np.linspace(low, high, 5))
    labels = {
        float(at): number(t, 1 if bend else 3) for at, t in zip(shade(ticks), ticks, strict=True)
    }
    title = f"{printable(scoring.metric)} (darker is worse)"
    return Shading(raster.REDS, title, dict(sorted(labels.items())), shade)


def _periods(steps: np.ndarray, most: int) -> np.ndarray:
    """The first evaluation of each of at most `most` periods. Step 0 is in none."""
    first = int(np.searchsorted(steps, 0, side="right"))
    return np.unique(np.linspace(first, len(steps), most, endpoint=False).astype(int))


def _pooled(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The mean of what was measured in each group of rows."""
    counts = np.add.reduceat(np.isfinite(values), starts, dtype=float)
    return np.add.reduceat(np.nan_to_num(values), starts) / np.where(counts, counts, np.nan)
