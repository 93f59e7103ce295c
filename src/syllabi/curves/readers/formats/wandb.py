"""Weights & Biases: the export of a chart, and one run's history."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from syllabi.curves.readers.log import Log, Series, by_columns, in_order
from syllabi.curves.readers.spreadsheet import Sheet

RUNS_TABLE = (
    "{} is W&B's table of runs, which has no curves. Export a chart's data instead, or save each "
    "run's scan_history() as CSV."
)
_AVERAGED = (
    "W&B exported means over grouped runs or nearby steps, not single values. To compare seeds, "
    "turn grouping off and export again"
)


def is_runs_table(sheet: Sheet) -> bool:
    """Whether this is the export that has a row for each run."""
    return {"Name", "State"} <= set(sheet.header)


def read_chart(sheet: Sheet) -> list[Log] | None:
    """The x axis, and then `RUN - METRIC` with its `__MIN` and `__MAX` for each run and metric."""
    bounds = [h for h in sheet.header if re.search(r" - .*__(MIN|MAX)$", h, re.IGNORECASE)]
    drawn = {h for h in sheet.header if " - " in h and h not in bounds}
    rest = [h for h in sheet.header if h and " - " not in h and not h.startswith("Unnamed: ")]
    if not (drawn and rest) or (len(rest) > 1 and not bounds):
        return None
    step = sheet.find("Step") or rest[0]
    runs: dict[tuple[str, int], dict[str, int]] = defaultdict(dict)
    for position, heading in enumerate(sheet.header):
        if heading in drawn:
            name, _, metric = heading.rpartition(" - ")
            namesakes = sheet.header[:position].count(heading)  # runs may share a name
            runs[name, namesakes][metric] = position
    numbered = replace(sheet, header=_unique(sheet.header))

    def minimum(position: int) -> int | None:
        name = f"{sheet.header[position]}__MIN"
        places = [p for p, heading in enumerate(sheet.header) if heading == name]
        return min(places, key=lambda p: abs(p - position - 1), default=None)

    @cache
    def numbers(metrics: tuple[str, ...]) -> tuple[dict[str, np.ndarray], set[int]]:
        """Those metrics of all runs in one pass, and which of their columns hold means."""
        wanted = [own[m] for own in runs.values() for m in metrics if m in own]
        lows = {p: low for p in wanted if (low := minimum(p)) is not None}
        _, top = next(sheet.blocks([*lows, *lows.values()]), ((), [[]] * 2 * len(lows)))
        means = {p for i, p in enumerate(lows) if top[i] != top[len(lows) + i]}
        return numbered.numbers(step, [numbered.header[p] for p in wanted]), means

    def load(own: dict[str, int], names: Sequence[str]) -> dict[str, Series]:
        columns, means = numbers(tuple(names))
        series = {n: in_order(columns[step], columns[numbered.header[own[n]]]) for n in names}
        return {
            n: s._replace(notes=(_AVERAGED,)) if own[n] in means else s for n, s in series.items()
        }

    home = sheet.path.with_suffix("")
    return [
        Log(sheet.path, home, list(own), partial(load, own), name=name)
        for (name, _), own in runs.items()
    ]


def read_history(sheet: Sheet) -> list[Log] | None:
    """One run, with a sparse row for each `_step`."""
    step = next((heading for heading in sheet.header if heading.lower() == "_step"), None)
    return [by_columns(sheet, sheet.path.with_suffix(""), step)] if step else None


def _unique(header: list[str]) -> list[str]:
    return [h if header.index(h) == p else f"{h} (column {p + 1})" for p, h in enumerate(header)]
