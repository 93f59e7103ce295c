"""Charts with a row for each arm and a dot for each run."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress

import numpy as np

from syllabi.core.scoring import SETTINGS, Scoring, Setting
from syllabi.curves.phrases import printable
from syllabi.curves.stats.inference import Values
from syllabi.curves.stats.measures import Panel
from syllabi.curves.table import Seed
from syllabi.report.render.charts import style
from syllabi.report.render.charts.style import Figure, Palette, Spec
from syllabi.report.text.wording import UNITS, amount, panel_title
from syllabi.runlog.records import RunRecord

MOST_TESTS = 12

_WIDTH = 300
_DOT = {"type": "circle", "size": 36, "opacity": 1, "stroke": "white", "strokeWidth": 0.6}
_TIPS = [{"field": "seed"}, {"field": "value", "type": "quantitative", "format": ",.6~g"}]


def outcomes(panels: Sequence[Panel], palette: Palette) -> Figure:
    """Each run's time to solve, or its final score: the values behind the verdict."""
    captions = {
        True: f"Each run's {UNITS[panels[0].unit]} to solve. A hollow arrow is a run that had not "
        "been solved by the point where it ended.",
        False: "Each run's final score. A box spans the quartiles, and its bar is the median.",
    }
    charts = [
        (_solve_times if panel.judges_time else _finals)(panel, palette, labelled=index % 2 == 0)
        for index, panel in enumerate(panels[: style.MOST_CHARTS])
    ]
    if len(charts) == 1:
        charts[0]["width"] = 2 * _WIDTH
    caption = " ".join(dict.fromkeys(captions[panel.judges_time] for panel in panels))
    return Figure("runs", caption, style.in_pairs(charts))


def generalisation(
    records: Sequence[RunRecord], scoring: Scoring, palette: Palette
) -> Figure | None:
    """Box plots of the tests beyond the training range: a row per test, a column per setting."""
    tests: dict[str, dict[str, dict[str, dict[Seed, float]]]] = {}
    lost = 0
    for record in records:
        for setting, scores in (record.ending.generalisation if record.ending else {}).items():
            for test, score in scores.items():
                lost += score is None
                if score is not None and setting in SETTINGS:
                    runs = tests.setdefault(test, {}).setdefault(setting, {})
                    runs.setdefault(record.syllabus, {})[record.seed] = score
    rows = []
    for test, by_setting in list(tests.items())[:MOST_TESTS]:
        every = [runs for arms in by_setting.values() for runs in arms.values()]
        x, shown = _score_axis(every, scoring, 7)
        charts = [
            _boxes(by_setting[setting], x, palette, shown, labelled=index == 0)
            | {"title": _test_title(test, setting)}
            for index, setting in enumerate(s for s in SETTINGS if s in by_setting)
        ]
        rows.append({"hconcat": charts})
    caption = (
        "Scores on tests that no run trained on, using each run's best weights for the setting. "
        "A dot is a run, a box spans the quartiles, and its bar is the median."
    )
    caption += f" Scores that were not finite, and have no dot: {lost}." * bool(lost)
    untested = sum(not (record.ending and record.ending.generalisation) for record in records)
    caption += f" Runs that were never tested, and have no dot: {untested}." * bool(untested)
    caption += f" The first {MOST_TESTS} tests are shown." * (len(tests) > MOST_TESTS)
    return Figure("generalisation", caption, {"vconcat": rows}) if rows else None


def _score_axis(arms: Iterable[Values], scoring: Scoring, room: int) -> tuple[Spec, Scoring]:
    """An axis, and the scoring that it shows: a far threshold would squash the runs together."""
    scores, solved = np.array([x for runs in arms for x in runs.values()]), scoring.solved
    if solved is not None and np.abs(scores - solved).min() > 2 * np.ptp(scores) > 0:
        scoring = Scoring(f"{scoring.metric} (solved is far off, at {solved:g})", scoring.better)
    return style.score_axis("value", scores, scoring, room), scoring


def _test_title(test: str, setting: Setting) -> Spec:
    tasks = "the target task" if setting == "target" else "all tasks"
    words = {"text": printable(test), "subtitle": f"Weights that were best on {tasks}"}
    return words | {"subtitleColor": style.FAINT, "offset": 12}


def _solve_times(panel: Panel, palette: Palette, labelled: bool) -> Spec:
    solved: list[Spec] = []
    unsolved: list[Spec] = []
    for label, runs in panel.times.items():
        dots = _dots(palette.labels.index(label), dict(zip(runs.seeds, runs.times, strict=True)))
        solved += compress(dots, runs.solved)
        unsolved += compress(dots, ~runs.solved)
    x = style.time_axis("value", panel.unit, max(dot["value"] for dot in solved + unsolved) * 1.04)
    x["axis"]["title"] += " to solve" + " (hollow: unsolved at the end)" * bool(unsolved)
    place = {"x": x, "y": _rows(palette, labelled), "color": palette.colour(), "tooltip": _TIPS}
    arrow = {"type": "point", "shape": "triangle-right", "size": 60, "strokeWidth": 1.3}
    layers = [
        style.layer(solved, _DOT | {"size": 55}, **place),
        style.layer(unsolved, arrow | {"opacity": 1}, **place),
    ]
    return _strip(layers, palette) | {"title": panel_title(panel)}


def _finals(panel: Panel, palette: Palette, labelled: bool) -> Spec:
    horizon = panel.score_horizon
    runs = {label: scores.at(horizon).by_seed() for label, scores in panel.scores.items()}
    x, shown = _score_axis(runs.values(), panel.scoring, 6)
    when = f", after {amount(horizon, panel.unit)}" * (not panel.curves.only_final_scores)
    return _boxes(runs, x, palette, shown, labelled) | {"title": panel_title(panel) + when}


def _boxes(
    runs: Mapping[str, Values], x: Spec, palette: Palette, scoring: Scoring, labelled: bool
) -> Spec:
    boxes, dots = [], []
    for index, label in enumerate(palette.labels):
        if values := runs.get(label):
            five = map(style.rounded, np.quantile(list(values.values()), [0, 0.25, 0.5, 0.75, 1]))
            box = dict(zip(("least", "q1", "value", "q3", "most"), five, strict=True))
            boxes.append(box | {"id": index, "row": index, "top": index - 0.3, "foot": index + 0.3})
            dots += _dots(index, values)
    y, colour = _rows(palette, labelled), palette.colour()
    tall = {"y": {**y, "field": "top"}, "y2": {"field": "foot"}, "color": colour}
    whisker = {"x": {**x, "field": "least"}, "x2": {"field": "most"}, "y": y, "color": colour}
    quartiles = {"x": {**x, "field": "q1"}, "x2": {"field": "q3"}}
    layers = [
        *style.threshold_rule(scoring, "x", x),
        style.layer(boxes, {"type": "rule"}, **whisker),
        style.layer(boxes, {"type": "rect", "fillOpacity": 0.22}, **quartiles, **tall),
        style.layer(boxes, {"type": "rule", "strokeWidth": 2}, x=x, **tall),
        style.layer(dots, _DOT, x=x, y=y, color=colour, tooltip=_TIPS),
    ]
    return _strip(layers, palette)


def _dots(index: int, values: Values) -> list[Spec]:
    """Runs spread evenly across their row, so that equal values do not hide each other."""
    rows = map(style.rounded, index + np.linspace(-0.36, 0.36, len(values) + 2)[1:-1])
    return [
        {"id": index, "row": row, "seed": printable(seed), "value": style.rounded(value)}
        for (seed, value), row in zip(values.items(), rows, strict=True)
    ]


def _rows(palette: Palette, labelled: bool) -> Spec:
    axis = {"title": None, "labels": labelled, "ticks": False, "labelPadding": 8, "domain": False}
    axis |= {"labelOverlap": False} | style.named_ticks(dict(enumerate(palette.labels)))
    return style.position("row", -0.5, len(palette.labels) - 0.5, axis, reverse=True)


def _strip(layers: Sequence[Spec], palette: Palette) -> Spec:
    return {"width": _WIDTH, "height": 30 * len(palette.labels), "layer": layers}
