"""Finds each row's loss in a module's `training_step`, for a `Selection` or mixed batches."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import torch
from lightning.pytorch import Trainer

from syllabi.adapters._shared.batches import Batches
from syllabi.adapters._watching.row_losses import RowLosses
from syllabi.adapters._watching.terms import Terms
from syllabi.adapters.lightning.validation import as_metrics
from syllabi.core.errors import InputError
from syllabi.data.undisturbed import replaced

_CURE = (
    "Return one loss a row in place of their mean, as from reduction='none'. With manual "
    "optimisation, take the loss with one of PyTorch's own functions, such as cross_entropy."
)


class ByRow:
    """Stands between the trainer and `training_step` until `stop`.

    `place` is that of the next micro-batch in its step. `loss_of(batch)` makes extra passes.
    """

    def __init__(
        self, trainer: Trainer, source: Batches, loss_of: Callable[[Any], Any] | None
    ) -> None:
        rule, module = source.ledger.chooser.rule, trainer.lightning_module
        if source.ledger.chooser.looks_first and loss_of is None:
            raise InputError(
                f"{type(rule).__name__} looks at candidates before it picks. Pass "
                "CurriculumCallback(loss_of=...), a function of the module and a batch that takes "
                "the loss as training_step does."
            )
        self.place = 0
        self._automatic = module.automatic_optimization
        self._row_losses = RowLosses(source, module, _CURE)
        self.of_step = self._row_losses.of_step
        self._source = source
        self._loss_of: Any = loss_of
        if loss_of:
            source.score = lambda batch, rows: self._row_losses.score(rows, self._forward(batch))
        # A callback is shown the loss only once it has had to be one number.
        self._training_step = trainer.strategy.training_step
        stack = ExitStack()
        stack.enter_context(replaced(trainer.strategy, training_step=self._step))
        self.stop = stack.close

    def losses_of(self, batches: list[Any]) -> torch.Tensor:
        """Each row's loss in another pass over the current draw's micro-batches."""
        sized = zip(self._source.widths, map(self._forward, batches), strict=True)
        return torch.cat([self._row_losses.measure(rows, forward) for rows, forward in sized])

    def _forward(self, batch: Any) -> Callable[[Terms], Any]:
        return lambda terms: _reduced(self._loss_of(batch), terms)

    def _step(self, *args: Any, **kwargs: Any) -> Any:
        with self._row_losses.training(self.place) as terms:
            outputs = self._training_step(*args, **kwargs)
            if not self._automatic:
                return outputs
            terms.was_skipped = outputs is None
            loss = _reduced(as_metrics(outputs).get("loss"), terms)
        return {**outputs, "loss": loss} if isinstance(outputs, Mapping) else loss


def _reduced(loss: Any, terms: Terms) -> Any:
    """One number to train on. If `loss` has one for each row, `terms` is given them."""
    if not torch.is_tensor(loss) or not loss.ndim or len(loss) != terms.rows:
        return loss
    terms.give(loss, through=loss)
    return loss.mean()
