"""Refuses the Lightning set-ups under which a curriculum would go wrong without an error."""

import inspect
from typing import Any

from lightning.pytorch.callbacks import GradientAccumulationScheduler
from lightning.pytorch.strategies import DDPStrategy, DeepSpeedStrategy, SingleDeviceStrategy

from syllabi.core.chooser import Chooser
from syllabi.core.errors import InputError, listing
from syllabi.core.measuring import FROM_LOSS


# Lightning sets most of a Trainer's options from outside the class, unseen by type checkers.
def check_trainer(trainer: Any, curriculum: Chooser, loss_of: Any, dropout: str) -> None:
    """Raise `InputError`, with the cure, unless `trainer` can follow `curriculum`."""
    if trainer.strategy.__module__.startswith("pytorch_lightning."):
        raise InputError("Import your Trainer and module from lightning, not pytorch_lightning.")
    strategy, accumulated = trainer.strategy, trainer.accumulate_grad_batches
    passes = sorted(FROM_LOSS.intersection(curriculum.needs.training))
    if isinstance(strategy, DeepSpeedStrategy) or not isinstance(
        strategy, SingleDeviceStrategy | DDPStrategy
    ):
        raise InputError(f"{type(strategy).__name__} is not supported. Use one device, or DDP.")
    if trainer.reload_dataloaders_every_n_epochs:
        raise InputError(
            "Reloading the loader would start its rows again. "
            "Remove reload_dataloaders_every_n_epochs from the Trainer."
        )
    if trainer.overfit_batches:
        raise InputError("A curriculum does not repeat batches. Remove overfit_batches.")
    if any(isinstance(each, GradientAccumulationScheduler) for each in trainer.callbacks):
        raise InputError(
            "Every draw has the same number of batches. Replace GradientAccumulationScheduler "
            "with Trainer(accumulate_grad_batches=...)."
        )
    if "dataloader_iter" in inspect.signature(trainer.lightning_module.training_step).parameters:
        raise InputError(
            "With dataloader_iter, the batch being trained is unknown. "
            "Write training_step(self, batch, batch_idx)."
        )
    if trainer.num_training_batches % accumulated and not trainer.fast_dev_run:
        raise InputError(
            f"An epoch of {trainer.num_training_batches:,} batches would end within a draw. Make "
            "batches_per_epoch and limit_train_batches multiples of accumulate_grad_batches, "
            f"{accumulated}."
        )
    if passes and loss_of is None:
        raise InputError(
            f"{type(curriculum.rule).__name__} needs {listing(map(repr, passes))}, from extra "
            "forward passes. Pass CurriculumCallback(loss_of=...), a function of the module and a "
            "batch that returns the loss."
        )
    if curriculum.looks_first and loss_of is None:
        raise InputError(
            f"{type(curriculum.rule).__name__} looks at candidates before it picks. Pass "
            "CurriculumCallback(loss_of=...), a function of the module and a batch that takes the "
            "loss as training_step does."
        )
    interval = trainer.val_check_batch or 1  # None when validation goes by the clock
    if passes and dropout == "matched" and trainer.enable_validation and interval % accumulated:
        raise InputError(
            "Validation within an optimiser step would unmatch the dropout of the extra passes. "
            f"Make val_check_interval a multiple of {accumulated} batches, or pass dropout='off'."
        )
