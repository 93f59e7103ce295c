"""Gathers the losses of a step's rows over its micro-batches, for a host that runs the step."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from syllabi.adapters._shared.batches import Batches
from syllabi.adapters._watching.reading import Reader
from syllabi.adapters._watching.terms import Terms
from syllabi.data.generators import seed_all
from syllabi.data.growth.parts import Cut
from syllabi.data.undisturbed import undisturbed


class RowLosses:
    """Watches the passes over a pick or a mixed draw, and scores a selection's candidates.

        loss = row_losses.train(place, cut, forward)      # for each micro-batch
        ledger.observe(source.advance(), loss=row_losses.of_step())

    `forward(terms)` makes the pass and returns its loss: one number, one for each row, or None if
    it has called `backward` itself or skips the batch. `loss_of(batch, terms)` does so for a pass
    of ours. `cure` says what to change if a loss cannot be followed.
    """

    def __init__(
        self, source: Batches, model: Any, loss_of: Callable[[Any, Terms], Any], cure: str
    ) -> None:
        self._source, self._model, self._loss_of = source, model, loss_of
        chooser = source.ledger.chooser
        self._wanted = not {"loss", "loss_after"}.isdisjoint(chooser.needs.training)
        self._reader = Reader(chooser.rule, cure, source.one_row)
        self._step: dict[int, Tensor] = {}
        self._given = False  # and then watching would only take time
        source.score = self._score

    def train(self, place: int, cut: Cut, forward: Callable[[Terms | None], Any]) -> Any:
        """The loss to train on, for the micro-batch at `place` in its step."""
        weights, lengths = self._about(place)
        width = len(weights if cut.rows is None else cut.rows)
        if self._wanted or (weights != 1).any():
            terms = self._reader.terms(weights, cut, lengths)
            with nullcontext() if self._given else terms:
                loss = forward(terms)
            self._given = _is_by_row(loss, width) and terms.give(loss)
            if terms.trained or loss is not None:
                self._step[place] = self._reader.read(terms, terms.trained or [loss])
        else:
            loss = forward(None)
        return loss.mean() if _is_by_row(loss, width) else loss

    def of_step(self) -> Tensor:
        """The loss of each of this rank's rows in the step just made, or NaN where it had none."""
        step, self._step = self._step, {}
        some = next(iter(step.values()), torch.zeros(()))
        sized = enumerate(self._source.widths)
        return torch.cat(
            [step[at] if at in step else some.new_full([n], math.nan) for at, n in sized]
        )

    def of_batches(self, batches: list[Any]) -> Tensor:
        """Each row's loss in another pass over the current choice. Call it without gradients."""
        cuts = map(self._source.cut, batches)
        return torch.cat([self._measure(cut, *self._about(at)) for at, cut in enumerate(cuts)])

    def _score(self, batch: Any, rows: int) -> Tensor:
        with undisturbed(self._model), torch.no_grad():
            seed_all(self._source.ledger.chooser.step % 2**32)
            self._model.eval()
            return self._measure(Cut(batch), np.ones(rows), None)

    def _measure(self, cut: Cut, weights: np.ndarray, lengths: Any) -> Tensor:
        terms = self._reader.terms(np.ones_like(weights), cut, lengths)
        with terms:
            loss = torch.as_tensor(self._loss_of(cut.batch, terms))
        if _is_by_row(loss, terms.owners.width):
            terms.give(loss)
        return self._reader.read(terms, [loss])

    def _about(self, place: int) -> tuple[np.ndarray, Any]:
        """The weights and the lengths of the rows of one micro-batch."""
        widths, known = self._source.widths, self._source.current.by_row()
        own = {name: each[sum(widths[:place]) :][: widths[place]] for name, each in known.items()}
        return own.get("weights", np.ones(widths[place])), own.get("amounts")


def _is_by_row(loss: Any, width: int) -> bool:
    return isinstance(loss, Tensor) and loss.shape[:1] == (width,)
