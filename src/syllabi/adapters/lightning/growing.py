"""A `Grow` inside Lightning, whatever the batches come from."""

import math
from typing import Any

from syllabi.adapters._shared.epochs import Epochs
from syllabi.adapters._shared.growing import check_needs, put_off_stopping, tell_loss
from syllabi.adapters.lightning.epochs import epochs_asked_for
from syllabi.adapters.lightning.validation import as_metrics
from syllabi.data.growth.grow import Grow


class Growing:
    """Follows `grow` through one fit, from any checkpoint that was `loaded`."""

    def __init__(
        self, grow: Grow, trainer: Any, epochs: Epochs | None, loaded: dict[str, Any], strict: bool
    ) -> None:
        check_needs(grow, "Lightning")
        self.grow, self._trainer, self._epochs = grow, trainer, epochs
        self._losses: list[Any] = []
        if loaded or not (trainer.global_step and grow.step):  # or else it is a further fit
            steps = epochs.full * epochs.count if epochs else trainer.estimated_stepping_batches
            is_known = 0 < steps < math.inf and (trainer.max_steps > 0 or epochs_asked_for(trainer))
            grow.plan(int(steps) if is_known else None)
        if loaded.get("grow"):
            grow.load_state_dict(loaded["grow"], strict)

    def reach(self) -> None:
        """Choose the size of the step that is about to be made."""
        self.grow.reach(self._trainer.global_step, self._epochs.planned if self._epochs else None)

    def after_batch(self, outputs: Any, index: int) -> None:
        """Take note of a micro-batch."""
        trainer = self._trainer
        put_off_stopping(self.grow, trainer.early_stopping_callbacks, "wait_count")
        self._losses.append(as_metrics(outputs).get("loss", math.nan))
        if (index + 1) % trainer.accumulate_grad_batches == 0 or trainer.is_last_batch:
            tell_loss(self.grow, self._losses)
            self._losses = []
            if trainer.log_every_n_steps and trainer.global_step % trainer.log_every_n_steps == 0:
                log_figures(trainer, self.grow.figures())


def log_figures(trainer: Any, figures: dict[str, float]) -> None:
    """Give these to each of the trainer's loggers, at the step that Lightning gives its own."""
    for logger in trainer.loggers:
        logger.log_metrics(figures, step=max(0, trainer.global_step - 1))
