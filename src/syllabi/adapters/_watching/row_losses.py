"""Gathers the losses of a step's rows over its micro-batches."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

from syllabi.adapters._shared.batches import Batches
from syllabi.adapters._watching.terms import Terms, no_row_losses
from syllabi.data.generators import seed_all
from syllabi.data.undisturbed import undisturbed


class RowLosses:
    """Gathers the losses of a pick's or a mixed draw's rows over the micro-batches of its step.

        with row_losses.training(place) as terms:    # around each micro-batch
            ...
        ledger.observe(source.advance(), loss=row_losses.of_step())

    `cure` says what to change if no loss by row can be found.
    """

    def __init__(self, source: Batches, model: torch.nn.Module, cure: str) -> None:
        self._source, self._model, self._cure = source, model, cure
        self._chooser = source.ledger.chooser
        needed = self._chooser.needs.training
        self._wanted = "loss" in needed or "loss_after" in needed or self._chooser.looks_first
        self._step: dict[int, torch.Tensor] = {}
        self._ever_found = self._given = False

    @contextmanager
    def training(self, place: int, owners: torch.Tensor | None = None) -> Iterator[Terms]:
        """Watch the micro-batch at `place` in its step."""
        source = self._source
        start, size = sum(source.widths[:place]), source.widths[place]
        weights = source.current.by_row().get("weights", np.ones(start + size))[start:][:size]
        terms = Terms(weights, owners)
        if not (self._wanted or (weights != 1).any()):
            yield terms
            return
        with nullcontext() if self._given else terms:
            yield terms
        self._given |= terms.was_given  # and then watching would only take time
        self._step[place] = self._read(terms)

    def of_step(self) -> torch.Tensor:
        """The loss of each of this rank's rows in the step just made, or NaN where it had none."""
        step, self._step = self._step, {}
        missing = (torch.full([size], math.nan) for size in self._source.widths)
        return torch.cat([step.get(at, nans).cpu() for at, nans in enumerate(missing)])

    def measure(
        self, rows: int, forward: Callable[[Terms], Any], owners: torch.Tensor | None = None
    ) -> torch.Tensor:
        """The loss of each of the rows that `forward` takes. Call it without gradients."""
        terms = Terms(np.ones(rows), owners)
        with terms:
            forward(terms)
        return self._read(terms)

    def score(
        self, rows: int, forward: Callable[[Terms], Any], owners: torch.Tensor | None = None
    ) -> torch.Tensor:
        """As `measure`, for a selection's candidates, in eval mode."""
        with undisturbed(self._model), torch.no_grad():
            seed_all(self._chooser.step % 2**32)
            self._model.eval()
            return self.measure(rows, forward, owners)

    def _read(self, terms: Terms) -> torch.Tensor:
        if (losses := terms.total()) is not None:
            self._ever_found = True
            return losses
        if not (self._ever_found or terms.was_skipped):
            raise no_row_losses(self._chooser.rule, terms, self._cure)
        return torch.full([terms.rows], math.nan)
