"""Lightning's CSVLogger: `version_N/metrics.csv`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from syllabi.curves.readers.formats import reads
from syllabi.curves.readers.formats.table import read_table
from syllabi.curves.readers.log import Log, Request
from syllabi.curves.readers.tables.sheet import Sheet

_AFTER_FIT = "A last row, from validating or testing after training, is not on the curve"


@reads(Sheet, lambda s: s.path.name == "metrics.csv" and s.find("step") and s.find("epoch"))
def read(sheets: Sequence[Sheet], request: Request) -> Iterator[Log]:
    """Sparse rows, less the one that `validate` or `test` adds after `fit`."""
    for sheet in sheets:
        keys = str(sheet.find("step")), str(sheet.find("epoch"))
        steps, epochs = (sheet.numbers(heading, steps=True) for heading in keys)
        after, columns, notes = _after_fit(steps, epochs), {}, {}
        for name in sheet.numeric if after.any() else ():
            cells = sheet.column(name)
            if name not in keys and cells[~after].count() and cells[after].count():
                columns[name], last = cells.mask(after), cells[after].dropna().iloc[-1]
                notes[name] = f"{_AFTER_FIT}: {name} {last!s:.8} at step {steps[after][0]:,.0f}"
        yield from read_table(sheet.changed(columns, notes), request)


@reads(Path, lambda path: path.name == "hparams.yaml" and len([*path.parent.iterdir()]) == 1)
def read_failed_launches(paths: Sequence[Path], _: Request) -> list[Log]:
    """Launches that logged nothing, so that the report can name them."""
    return [Log(path, path.parent, {}) for path in paths]


def _after_fit(steps: np.ndarray, epochs: np.ndarray) -> np.ndarray:
    """The rows that are one step and one epoch on, where an epoch takes more steps than that."""
    known = np.isfinite(steps) & np.isfinite(epochs)
    end, last = steps[known].max(initial=0), epochs[known].max(initial=0)
    before = known & (steps < end)
    if not before.any() or steps[before].max() != end - 1 or epochs[before].max() >= last:
        return np.zeros(len(steps), bool)
    return (steps == end) & (end > last)
