"""Keras's CSVLogger: a row for each epoch, under any name."""

from collections.abc import Sequence

import numpy as np

from syllabi.curves.readers.formats.long_table import STEPS
from syllabi.curves.readers.log import Log, Series, in_order
from syllabi.curves.readers.spreadsheet import Sheet

_COUNTED = "Steps are epochs completed, so Keras's epoch 0 is step 1"
_CONTINUED = "Epochs start again from 0 while the loss carries on, so they are counted on"


def read(sheet: Sheet) -> list[Log] | None:
    """`epoch`, `loss` and other metrics, with no step."""
    epoch, loss = sheet.find("epoch"), sheet.find("loss")
    if not (epoch and loss) or sheet.find(*STEPS) != epoch:
        return None

    def load(names: Sequence[str]) -> dict[str, Series]:
        numbers = sheet.numbers(epoch, [loss, *names])
        rows = np.flatnonzero(np.isfinite(numbers[epoch]))
        epochs, losses, notes = numbers[epoch][rows], numbers[loss][rows], list[str]()
        steps = epochs.copy()
        if 0 in epochs:  # a file that counts from 1 is not Keras's
            steps, notes = epochs + 1, [_COUNTED]
        for row in np.flatnonzero(epochs == 0)[1:]:
            # A second `fit` of one model takes up where the first ended. A new model starts over.
            if abs(losses[row] - losses[row - 1]) < abs(losses[row] - losses[0]):
                steps[row:] += steps[row - 1] + 1 - steps[row]
                notes.append(_CONTINUED)
            else:
                steps[row:] += 1 - steps[row]
        series = {name: in_order(steps, numbers[name][rows]) for name in names}
        return {name: one._replace(notes=(*one.notes, *notes)) for name, one in series.items()}

    return [Log(sheet.path, sheet.path.with_suffix(""), sheet.numeric, load)]
