"""Weights & Biases: the export of a chart, and one run's history."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from syllabi.curves.readers import metrics
from syllabi.curves.readers.formats import reads
from syllabi.curves.readers.formats.table import read_table
from syllabi.curves.readers.log import Log, Request
from syllabi.curves.readers.tables.sheet import Sheet

_AVERAGED = (
    "W&B exported means over grouped runs or nearby steps, not single values. To compare seeds, "
    "turn grouping off and export again"
)
_BOUND = re.compile(r" - .*__(MIN|MAX)$", re.IGNORECASE)


def _x_axis(sheet: Sheet) -> str | None:
    """The heading of a chart's x axis, if this is a chart."""
    rest = [h for h in sheet.header if h and " - " not in h and not h.startswith("Unnamed: ")]
    drawn = any(map(_BOUND.search if len(rest) > 1 else re.compile(" - ").search, sheet.header))
    return (sheet.find("Step") or rest[0]) if rest and drawn else None


@reads(Sheet, _x_axis)
def read_charts(sheets: Sequence[Sheet], request: Request) -> Iterator[Log]:
    """The x axis, and then `RUN - METRIC` with its `__MIN` and `__MAX` for each run and metric."""
    for sheet in sheets:
        axis, places = str(_x_axis(sheet)), defaultdict[str, list[int]](list)
        runs: dict[tuple[str, int], dict[str, int]] = defaultdict(dict)
        for position, heading in enumerate(sheet.header):
            if " - " in heading and not _BOUND.search(heading):
                name, _, metric = heading.rpartition(" - ")
                runs[name, len(places[heading])][metric] = position  # runs may share a name
            places[heading].append(position)
        for (name, namesakes), own in runs.items():
            lows = {m: places[f"{name} - {m}__MIN"][namesakes : namesakes + 1] for m in own}
            notes = {
                metric: _AVERAGED
                for metric, position in own.items()
                for low in lows[metric]
                if not sheet.rows[low].equals(sheet.rows[position])
            }
            # The chart's Step is a history's _step. Any other x axis is the user's own choice.
            own = own | {"_step" if axis.lower() == "step" else "step": places[axis][0]}
            rows = partial(sheet.rows.take, list(own.values()), axis=1)
            history = replace(sheet, header=list(own), parse=rows, notes={**sheet.notes, **notes})
            yield from (replace(log, name=name) for log in read_histories([history], request))


@reads(Sheet, lambda sheet: "_step" in map(str.lower, sheet.header))
def read_histories(sheets: Sequence[Sheet], request: Request) -> Iterator[Log]:
    """One run, with a sparse row for each `_step`, which gives way to any step of training."""
    for sheet in sheets:
        steps = metrics.steps_among(sheet.header)
        order = np.argsort(sheet.numbers(steps[-1], steps=True), kind="stable")
        sheet = replace(sheet, parse=partial(sheet.rows.take, order))
        # A row without the training step belongs to the last one that was logged.
        held = {h: sheet.column(h).ffill().bfill() for h in steps if sheet.column(h).count()}
        yield from read_table(sheet.changed(held, {}), request)
