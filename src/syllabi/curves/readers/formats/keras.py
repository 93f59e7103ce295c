"""Keras's CSVLogger: a row for each epoch, under any name."""

from collections.abc import Iterator, Sequence

import numpy as np

from syllabi.curves.readers.formats import reads
from syllabi.curves.readers.formats.table import read_table
from syllabi.curves.readers.log import Log, Request
from syllabi.curves.readers.metrics import steps_among
from syllabi.curves.readers.tables.sheet import Sheet

_COUNTED = "Steps are epochs completed, so Keras's epoch 0 is step 1"
_CONTINUED = ". Where they start again while the loss carries on, they are counted on"


@reads(
    Sheet, lambda sheet: sheet.find("loss") and steps_among(sheet.header) == [sheet.find("epoch")]
)
def read(sheets: Sequence[Sheet], request: Request) -> Iterator[Log]:
    """`epoch`, `loss` and other metrics, with no step."""
    for sheet in sheets:
        epoch, loss = str(sheet.find("epoch")), str(sheet.find("loss"))
        epochs, losses = sheet.numbers(epoch, steps=True), sheet.numbers(loss)
        if 0 in epochs:  # a file that counts from 1 is not Keras's
            steps, note = epochs + 1, _COUNTED
            for row in np.flatnonzero((epochs[1:] == 0) & (epochs[:-1] > 0)) + 1:
                # A second `fit` takes up where the first ended. A new model starts over.
                carries_on = abs(losses[row] - losses[row - 1]) < abs(losses[row] - losses[0])
                steps[row:] += 1 - steps[row] + steps[row - 1] * carries_on
                note = _COUNTED + _CONTINUED if carries_on else note
            sheet = sheet.changed({epoch: steps}, {"": note})
        yield from read_table(sheet, request)
