"""One held-out example: what went in, what should have come out, and what did."""

import numpy as np

from syllabi.curves.phrases import printable, quoted
from syllabi.report.render.charts import raster, style
from syllabi.report.render.charts.style import Figure
from syllabi.runlog.records import RunRecord

MOST_CELLS = 1_000_000

_WIDTH = 680


def example(record: RunRecord) -> Figure | None:
    """The example in a run's ending, if it has one that can be drawn."""
    given = (record.ending and record.ending.example) or {}
    try:
        arrays = {name: np.array(given[name], float) for name in ("input", "answer", "output")}
    except (KeyError, TypeError, ValueError):
        return None
    if not all(array.ndim == 2 and 0 < array.size <= MOST_CELLS for array in arrays.values()):
        return None
    if arrays["answer"].shape == arrays["output"].shape:
        arrays["error"] = np.abs(arrays["answer"] - arrays["output"])
    steps = max(map(len, arrays.values()))
    cell = min(16, _WIDTH / steps)
    charts = []
    for name, array in arrays.items():
        # The answer is due over the last steps of the input, so the rows end together.
        padded = np.pad(array, ((steps - len(array), 0), (0, 0)), constant_values=np.nan)
        ticks = {"title": "Time step", "grid": False, "tickMinStep": 1, "format": "d"}
        side = {"title": name.capitalize(), "titleAngle": 0, "titleAlign": "right", "values": []}
        x = style.position("time", 0, steps, ticks if name == list(arrays)[-1] else None)
        y = style.position("channel", 0, array.shape[1], side | {"domain": False})
        colours = raster.REDS if name == "error" else raster.BLUES
        charts.append(
            raster.heat_map(padded.T[::-1], colours, x, y)
            | {"width": cell * steps, "height": min(160, max(cell, 6) * array.shape[1])}
            | {"view": raster.BORDER}
        )
    title = printable(given.get("title", "An example"))
    caption = (
        f"A held-out example, answered by the best run: {quoted(record.syllabus)}, seed "
        f"{record.seed}. Each row is a channel, from 0 (light) to 1 (dark). No answer is due in "
        "the grey steps."
    )
    return Figure("example", caption, {"title": title, "vconcat": charts, "spacing": 10})
