"""Lays tasks out along one axis, or over two."""

import math
from collections.abc import Sequence
from typing import Any

from syllabi.core.tasks import Tasks
from syllabi.curves.phrases import printable
from syllabi.report.render.charts import style
from syllabi.report.render.charts.style import Spec

MOST_BANDS = 20


def task_axis(tasks: Tasks, labelled: bool) -> Spec:
    """Tasks with the hardest at the top, in a band for each value of the first axis."""
    names = list(tasks.axes)
    first = tasks.axes[names[0]]
    band = len(tasks) // len(first)
    title = "Task" if tasks.kind != "grid" else names[0]
    if band > 1:
        title += f" ({', '.join(names[1:])} rising within each band)"
    ticks = {(i + 0.5) * band: first[i] for i in _labelled(tasks)}
    look: Spec = {"title": printable(title) if labelled else None, "labels": labelled}
    look |= {"ticks": band == 1, "labelPadding": 4, "labelLimit": 140, "domain": False}
    look |= {"grid": False} | style.named_ticks(ticks)
    return style.position("task", 0, len(tasks), look)


def band_edges(tasks: Tasks) -> list[Spec]:
    """Where one value of the first axis gives way to the next."""
    bands = tasks.shape[0]
    band = len(tasks) // bands
    return [{"task": i * band} for i in range(1, bands)] if band > 1 and bands <= MOST_BANDS else []


def cell_axis(field: str, title: str | None, values: Sequence[Any], labelled: bool = True) -> Spec:
    """One side of a small grid of cells, with its first and last values marked."""
    padding = -6 if field == "column" else 0  # between the two labels, where there is room
    look = {"title": title and printable(title), "titleFontSize": 10, "titlePadding": padding}
    look |= {"labels": labelled, "labelFontSize": 10, "labelLimit": 34, "labelFlush": False}
    look |= {"grid": False, "ticks": False, "domain": False, "titleLimit": 48}
    ticks = style.named_ticks({0.5: values[0], len(values) - 0.5: values[-1]})
    return style.position(field, 0, len(values), look | ticks)


def height(tasks: Tasks) -> int:
    """Pixels enough for the labels of `task_axis`."""
    return max(150 if len(tasks) <= 8 else 260, 13 * len(_labelled(tasks)))


def _labelled(tasks: Tasks) -> range:
    """The values of the first axis that have room for a label. Names get more than numbers."""
    stride = math.ceil(tasks.shape[0] / (40 if tasks.kind == "named" else 20))
    return range(tasks.shape[0] - 1, -1, -stride)[::-1]
