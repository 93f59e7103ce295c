"""Weights & Biases: the export of a chart, and one run's history."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from syllabi.curves.readers.formats import reads
from syllabi.curves.readers.metrics import steps_among
from syllabi.curves.readers.tables.sheet import Sheet

_AVERAGED = (
    "W&B exported means over grouped runs or nearby steps, not single values. To compare seeds, "
    "turn grouping off and export again"
)
_BOUND = re.compile(r"__(MIN|MAX)$", re.IGNORECASE)


def _x_axis(sheet: Sheet) -> str | None:
    """The heading of a chart's x axis, if this is a chart."""
    rest = [h for h in sheet.header if h and " - " not in h and not h.startswith("Unnamed: ")]
    drawn = any(" - " in h and (len(rest) == 1 or _BOUND.search(h)) for h in sheet.header)
    return (sheet.find("Step") or rest[0]) if rest and drawn else None


@reads(Sheet, _x_axis)
def read_charts(sheets: Sequence[Sheet]) -> Iterator[Sheet]:
    """The x axis, and then `RUN - METRIC` with its `__MIN` and `__MAX` for each run and metric."""
    import pandas as pd

    for sheet in sheets:
        axis, namesakes = str(_x_axis(sheet)), Counter[str]()
        runs: dict[tuple[str, int], dict[str, Any]] = defaultdict(dict)
        x = sheet.column(axis)
        for heading, cells in sheet.rows.items():
            name, _, metric = heading.rpartition(" - ")
            namesakes[heading] += 1  # runs may share a name
            if name:
                runs[name, namesakes[heading]][metric] = cells
        for (name, _), columns in runs.items():
            own = {metric: cells for metric, cells in columns.items() if not _BOUND.search(metric)}
            scores = own.keys() - steps_among(list(own))
            single = all(own[m].equals(columns.get(f"{m}__MIN", own[m])) for m in scores)
            # The chart's Step is a history's _step. Any other x axis is the user's own choice.
            own["_step" if axis.lower() == "step" else "step"] = x
            run = sheet.holding(pd.DataFrame(own, copy=False), "" if single else _AVERAGED)
            yield _history(run, name=name)


@reads(Sheet, lambda sheet: "_step" in map(str.lower, sheet.header))
def read_histories(sheets: Sequence[Sheet]) -> Iterator[Sheet]:
    """One run, with a sparse row for each `_step`, which gives way to any step of training."""
    return map(_history, sheets)


def _history(sheet: Sheet, **facts: str) -> Sheet:
    """The rows in order. One without the training step belongs to the last that was logged."""
    steps = [sheet.find(heading) for heading in steps_among(sheet.header)]
    rows = sheet.rows.take(sheet.numbers(steps[-1], steps=True).argsort(kind="stable"))
    held = {step: rows[step].ffill().bfill() for step in steps if rows[step].hasnans}
    return sheet.holding(rows.assign(**held), **facts)
