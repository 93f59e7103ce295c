"""What the charts share: colours, type and scales.

Charts key on an arm's position, never on its label, so a label is only ever shown as text.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from syllabi.core.scoring import Scoring
from syllabi.curves.phrases import printable
from syllabi.report.text.wording import number

Spec = dict[str, Any]

PANEL_WIDTH = 340
MOST_CHARTS = 12  # in one figure
ON_SCREEN = "on_screen"  # a parameter that the page sets, for marks that files have no use for
INK, FAINT = "#1f2328", "#656d76"

# Okabe and Ito's colours, less their yellow, and then some of Paul Tol's.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#332288", "#882255")
_BASELINE_COLOURS = ("#222222", "#8c8c8c")
_DASHES = ([1, 0], [7, 3], [2, 2], [7, 3, 2, 3])
_FONT = "Arial, Liberation Sans, Helvetica, sans-serif"
_CONFIG = {
    "font": _FONT,
    "background": "white",
    "padding": 8,
    "view": {"stroke": None, "strokeForeground": True, "strokeWidth": 0.7},
    "concat": {"spacing": 28},
    "title": {"fontSize": 13, "color": INK, "anchor": "start", "frame": "group", "limit": 700},
    "axis": {
        "labelFontSize": 11,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titlePadding": 8,
        "titleLimit": 300,
        "labelColor": INK,
        "titleColor": INK,
        "gridColor": "#ececec",
        "domainColor": "#999999",
        "tickColor": "#999999",
        "labelLimit": 220,
    },
    "legend": {"labelFontSize": 12, "labelLimit": 240, "labelColor": INK, "orient": "bottom"},
}


@dataclass(frozen=True)
class Figure:
    """A chart, the stem of its files' names, and the words that go under it."""

    name: str
    caption: str
    chart: Spec
    arm: str | None = None  # if it shows just one

    @property
    def spec(self) -> Spec:
        """The chart in the common style."""
        return {**self.chart, "config": _CONFIG, "description": self.caption}


class Palette:
    """One colour for each arm. Baselines are black and grey; past eight, lines are dashed."""

    def __init__(self, labels: Sequence[str], baselines: Sequence[str]) -> None:
        neutral = dict(zip(dict.fromkeys(baselines), _BASELINE_COLOURS, strict=False))
        others = {label: n for n, label in enumerate(x for x in labels if x not in neutral)}
        self.labels = list(labels)
        self.colours = [neutral.get(x) or _COLOURS[others[x] % len(_COLOURS)] for x in labels]
        self.dashes = [_DASHES[others.get(x, 0) // len(_COLOURS) % len(_DASHES)] for x in labels]

    def colour(self, legend: Spec | None = None) -> Spec:
        """The encoding of the field `id` as colour."""
        return self._by_id(self.colours, legend)

    def dash(self, legend: Spec | None = None) -> Spec:
        """The encoding of the field `id` as a pattern of dashes."""
        return self._by_id(self.dashes, legend)

    def legend(self) -> Spec:
        """A legend of lines that names every arm."""
        longest = max(map(len, self.labels))
        one_row = sum(len(label) + 7 for label in self.labels) < 120
        return {
            "title": None,
            "columns": 0 if one_row else max(3, 120 // (longest + 7)),
            "symbolType": "stroke",
            "symbolStrokeWidth": 2.5,
            "symbolSize": 400,
            "symbolOpacity": 1,
            "symbolLimit": 0,
            **named_ticks(dict(enumerate(self.labels))),
        }

    def _by_id(self, looks: Sequence[Any], legend: Spec | None) -> Spec:
        scale = {"domain": list(range(len(looks))), "range": looks}
        return {"field": "id", "type": "nominal", "scale": scale, "legend": legend}


def in_pairs(charts: Sequence[Spec]) -> Spec:
    """Charts side by side, two to a row."""
    # Not `concat` with `columns`, which comes out blank on the page.
    rows = [{"hconcat": list(charts[start : start + 2])} for start in range(0, len(charts), 2)]
    return rows[0] if len(rows) == 1 else {"vconcat": rows}


def layer(rows: Sequence[Spec] | None, mark: Spec, **encoding: Any) -> Spec:
    """One kind of mark, drawn once for each row. With None, the rows are the whole chart's."""
    data = {} if rows is None else {"data": {"values": list(rows)}}
    return data | {"mark": {"aria": False, **mark}, "encoding": encoding}


def named_ticks(names: Mapping[float, str]) -> Spec:
    """Settings that give an axis or a legend exactly these ticks and labels."""
    values = [float(value) for value in names]
    # One string and not a list, since Vega blanks a string that is just `constructor` or the like.
    texts = json.dumps("".join(f"{printable(name)}\n" for name in names.values()))
    return {"values": values, "labelExpr": f"split({texts}, '\\n')[indexof({values}, datum.value)]"}


def position(field: str, low: float, high: float, axis: Spec | None, **scale: Any) -> Spec:
    """The encoding of a number as a position, on a scale from exactly `low` to `high`."""
    scale |= {"domain": [low, high], "nice": False}
    return {"field": field, "type": "quantitative", "scale": scale, "axis": axis}


def time_axis(field: str, unit: str, end: float) -> Spec:
    """A position in steps, compute or seconds, from 0 to `end`."""
    title = "Training steps" if unit == "step" else unit.capitalize()
    look = {"title": title, "tickCount": 5, "format": "~s" if end >= 1e4 else ",~f"}
    look |= {"labelExpr": "datum.value ? datum.label : '0'", "grid": False}
    return position(field, 0, end or 1, look)


def knee(scores: np.ndarray, scoring: Scoring) -> float | None:
    """Where a scale turns from linear to logarithmic, if errors span too much for a linear one."""
    if scoring.better == "higher" or scores.min() < 0:
        return None
    small = scoring.solved if (scoring.solved or 0) > 0 else float(np.quantile(scores, 0.1))
    return small if small and scores.max() > 20 * small else None


def score_axis(field: str, scores: np.ndarray, scoring: Scoring, room: int) -> Spec:
    """A position for these scores and the threshold, on an axis with `room` for so many ticks."""
    title = printable(scoring.metric)
    scores = np.append(scores, [] if scoring.solved is None else [scoring.solved])
    bend, least, top = knee(scores, scoring), float(scores.min()), float(scores.max())
    if bend is None:
        margin = 0.04 * (top - least or abs(top) or 1.0)
        low = max(least - margin, 0) if least >= 0 else least - margin
        return position(field, low, top + margin, {"title": title, "tickCount": room})
    top *= 1.15
    low, ticks, scale = 0.0, log_ticks(bend, top, room), {"type": "symlog", "constant": bend}
    if scoring.solved is None and least > bend / 20:  # as a perplexity, it never nears zero
        low, ticks, scale = least / 1.15, log_ticks(least, top, room + 3)[1:], {"type": "log"}
    look = {"title": f"{title} (log scale)", **named_ticks({x: number(x, 1) for x in ticks})}
    return position(field, low, top, look, **scale)


def log_ticks(bend: float, top: float, room: int) -> list[float]:
    """Zero, and round numbers from about `bend` to `top`."""
    powers = range(math.floor(math.log10(bend)), math.ceil(math.log10(top)) + 1)
    for digits in (1, 3), (1,):
        ticks = [t for p in powers for d in digits if bend * 0.9 <= (t := float(f"{d}e{p}")) <= top]
        if len(ticks) < room:
            break
    return [0.0, *ticks[:: math.ceil(len(ticks) / room) or 1]]


def threshold_rule(scoring: Scoring, channel: str, encoding: Spec) -> list[Spec]:
    """A labelled line at the score that counts as solved, if there is one."""
    if scoring.solved is None:
        return []
    mark = {"type": "rule", "color": FAINT, "strokeDash": [2, 3]}
    label = {"type": "text", "text": "solved", "color": FAINT, "fontSize": 10}
    # Curves start at their worst, so the left end of the line is the likeliest to be clear.
    label |= {"x": 4, "align": "left", "dy": 8} if channel == "y" else {"y": 0, "dy": -5}
    rows = [{encoding["field"]: scoring.solved}]
    return [layer(rows, look, **{channel: encoding}) for look in (mark, label)]


def rounded(value: float) -> float:
    """A number with no more digits than a chart can show."""
    return float(f"{value:.6g}")
