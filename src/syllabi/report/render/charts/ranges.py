"""How each continuous range widened, in every run that had some."""

from collections.abc import Sequence

import numpy as np

from syllabi.curves.phrases import printable
from syllabi.curves.table import Axis
from syllabi.report.render.charts import style
from syllabi.report.render.charts.style import Figure, Palette, Spec
from syllabi.runlog.records import RunRecord

MOST_POINTS = 6_000  # in one chart


def ranges(records: Sequence[RunRecord], axis: Axis, palette: Palette) -> Figure | None:
    """A chart for each parameter, with a band for each run."""
    names = list(dict.fromkeys(name for record in records for name in record.ranges))
    if not names:
        return None
    charts = [
        _chart(name, [record for record in records if name in record.ranges], axis, palette)
        for name in names[: style.MOST_CHARTS]
    ]
    caption = "Each band is the range that one run drew from. Dotted lines are the limits."
    if len(names) > len(charts):
        caption += f" The first {len(charts)} of {len(names)} parameters are shown."
    return Figure("ranges", caption, style.in_pairs(charts))


def _chart(name: str, records: Sequence[RunRecord], axis: Axis, palette: Palette) -> Spec:
    rows, limits = [], set()
    for run, record in enumerate(records):
        least, *start, most = record.options["limits"][name]
        limits |= {least, most}
        points = np.vstack([[0, *start], np.c_[record.curves[axis], record.ranges[name]]])
        count = min(len(points), max(10, MOST_POINTS // len(records)))
        key = {"id": palette.labels.index(record.syllabus), "run": run}
        rows += [
            key | dict(zip(("time", "low", "high"), map(style.rounded, point), strict=True))
            for point in points[np.linspace(0, len(points) - 1, count).astype(int)]
        ]
    margin = 0.04 * (max(limits) - min(limits)) or 1
    look = {"title": printable(name), "tickCount": 6}
    y = style.position("low", min(limits) - margin, max(limits) + margin, look)
    shown = {float(palette.labels.index(r.syllabus)): r.syllabus for r in records}
    legend = {"title": None, "symbolOpacity": 1, "symbolType": "stroke", **style.named_ticks(shown)}
    shared = {
        "x": style.time_axis("time", axis, max(row["time"] for row in rows)),
        "color": palette.colour(legend),
        "detail": {"field": "run"},
    }
    band = {"type": "area", "opacity": 0.3 / len(records)}
    edge = {"type": "line", "strokeWidth": 1.2}
    dotted = {"type": "rule", "color": style.FAINT, "strokeDash": [2, 3]}
    layers = [
        style.layer(None, band, **shared, y=y, y2={"field": "high"}),
        *(style.layer(None, edge, **shared, y=y | {"field": end}) for end in ("low", "high")),
        style.layer([{"low": limit} for limit in sorted(limits)], dotted, y=y),
    ]
    return {"data": {"values": rows}, "width": style.PANEL_WIDTH, "height": 200, "layer": layers}
