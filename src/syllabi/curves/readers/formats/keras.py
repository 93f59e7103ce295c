"""Keras's CSVLogger: a row for each epoch, under any name."""

from collections.abc import Iterator, Sequence

import numpy as np

from syllabi.curves.readers.formats import reads
from syllabi.curves.readers.metrics import steps_among
from syllabi.curves.readers.tables.sheet import Sheet

_COUNTED = "Steps are epochs completed, so Keras's epoch 0 is step 1"
_CONTINUED = ". Where they start again while the loss carries on, they are counted on"


@reads(Sheet, lambda s: s.find("loss") and steps_among(s.header) == [s.find("epoch")])
def read(sheets: Sequence[Sheet]) -> Iterator[Sheet]:
    """`epoch`, `loss` and other metrics, with no step. A file that counts from 1 is not Keras's."""
    for sheet in sheets:
        epoch = sheet.find("epoch")
        epochs, losses = sheet.numbers(epoch, steps=True), sheet.numbers(sheet.find("loss"))
        steps, note = epochs + 1, _COUNTED
        for row in np.flatnonzero((epochs[1:] == 0) & (epochs[:-1] > 0)) + 1:
            # A second `fit` takes up where the first ended. A new model starts over.
            carries_on = abs(losses[row] - losses[row - 1]) < abs(losses[row] - losses[0])
            steps[row:] += 1 - steps[row] + steps[row - 1] * carries_on
            note = _COUNTED + _CONTINUED if carries_on else note
        yield sheet.holding(sheet.rows.assign(**{epoch: steps}), note) if 0 in epochs else sheet
