"""Lightning's CSVLogger: `version_N/metrics.csv`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from syllabi.curves.readers.formats import reads
from syllabi.curves.readers.log import Log
from syllabi.curves.readers.tables.sheet import Sheet

_AFTER_FIT = "A last row, from validating or testing after training, is not on the curve"


@reads(Sheet, lambda s: s.path.name == "metrics.csv" and s.find("step") and s.find("epoch"))
def read(sheets: Sequence[Sheet]) -> Iterator[Sheet]:
    """Sparse rows, less the one that `validate` or `test` adds after `fit`."""
    for sheet in sheets:
        keys = sheet.find("step"), sheet.find("epoch")
        steps, epochs = (sheet.numbers(heading, steps=True) for heading in keys)
        after = _after_fit(steps, epochs)
        # A metric that only that row has, such as test_acc, is a curve of one point.
        names = map(sheet.find, sheet.numeric if after.any() else ())
        columns = {name: sheet.column(name) for name in names if name not in keys}
        late = {h: c for h, c in columns.items() if c[after].count() and c[~after].count()}
        said = ", ".join(f"{h} {cells[after].dropna().iloc[-1]}" for h, cells in late.items())
        note = f"{_AFTER_FIT}: {said} at step {steps[after][0]:,.0f}" if late else ""
        yield sheet.holding(sheet.rows.assign(**{h: c.mask(after) for h, c in late.items()}), note)


@reads(Path, lambda path: path.name == "hparams.yaml" and len([*path.parent.iterdir()]) == 1)
def read_failed_launches(paths: Sequence[Path]) -> list[Log]:
    """Launches that logged nothing, so that the report can name them."""
    return [Log(path, path.parent, {}) for path in paths]


def _after_fit(steps: np.ndarray, epochs: np.ndarray) -> np.ndarray:
    """The rows that are one step and one epoch on, where an epoch takes more steps than that."""
    end, last = (np.nanmax(counts, initial=0) for counts in (steps, epochs))
    follows = (steps == end - 1).any() and not (epochs[steps < end] >= last).any()
    return (steps == end) & follows & (end > last > 0)
