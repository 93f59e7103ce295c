"""Gives Lightning's epochs the lengths that a chooser needs."""

import math
from typing import Any

from syllabi.adapters._shared.epochs import Epochs
from syllabi.adapters.lightning.loader import LightningLoader

EPOCHS_IF_UNSET = 1_000


class Resizer:
    """Keeps the loader, the count of batches and the times of validation in step."""

    def __init__(self, trainer: Any, loader: LightningLoader) -> None:
        self._trainer, self._loader = trainer, loader
        self._whole, self._every = trainer.num_training_batches, trainer.val_check_batch
        self._steps = math.ceil(self._whole / trainer.accumulate_grad_batches)
        if loader.batches_per_epoch is None and not trainer.fast_dev_run:
            self.resize(self._steps)  # so that the last step has all its micro-batches

    def epochs(self) -> Epochs | None:
        """The run's epochs, if they may get shorter."""
        trainer, chooser = self._trainer, self._loader.curriculum
        is_by_epochs = trainer.max_steps <= 0 and epochs_asked_for(trainer)
        if not (chooser.shortens and is_by_epochs) or trainer.fast_dev_run:
            return None
        is_manual = not trainer.lightning_module.automatic_optimization  # and has no `interval`
        configs = (x for x in trainer.lr_scheduler_configs if is_manual or x.interval == "step")
        by_step = [each.scheduler for each in configs if not hasattr(each.scheduler, "patience")]
        cure = "Use one of torch.optim.lr_scheduler's, or give the Trainer max_steps."
        return Epochs(chooser, trainer.max_epochs, self._steps, by_step, cure)

    def resize(self, steps: int) -> None:
        """Make the present epoch so long, with as many validations as a whole one has."""
        trainer, each = self._trainer, self._trainer.accumulate_grad_batches
        if (batches := steps * each) == trainer.num_training_batches:
            return
        trainer.fit_loop.max_batches = self._loader.resized = batches
        if self._every and trainer.check_val_every_n_epoch is not None:
            trainer.val_check_batch = each * max(1, steps * self._every // self._whole)


def epochs_asked_for(trainer: Any) -> bool:
    """Whether the user has set `max_epochs` to a number."""
    return trainer.max_epochs not in (None, -1, EPOCHS_IF_UNSET)


def steps_planned(trainer: Any) -> int | None:
    """The steps that the user has asked for and that are still to come."""
    limits = [trainer.max_steps] * (trainer.max_steps > 0)
    if epochs_asked_for(trainer):
        batches = (trainer.max_epochs or 0) * int(trainer.num_training_batches)
        limits.append(batches // trainer.accumulate_grad_batches)
    return min(limits) - trainer.global_step if limits else None
