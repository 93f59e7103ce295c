"""Feeds Lightning's training and validation back to the curriculum, and checkpoints it."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.model_helpers import is_overridden

from syllabi.adapters._shared.epochs import Epochs
from syllabi.adapters._watching.extra_passes import DROPOUTS, Dropout, ExtraPasses
from syllabi.adapters._watching.row_losses import RowLosses
from syllabi.adapters.lightning.checks import check_trainer
from syllabi.adapters.lightning.epochs import Resizer, steps_planned
from syllabi.adapters.lightning.feedback import StepFeedback
from syllabi.adapters.lightning.growing import Growing, log_figures
from syllabi.adapters.lightning.loader import LightningLoader
from syllabi.adapters.lightning.validation import Validation, as_metrics
from syllabi.core.errors import InputError
from syllabi.core.migrations.checkpoints import LIGHTNING
from syllabi.core.options import match
from syllabi.data import generators
from syllabi.data.growth.grow import Grow, as_grow
from syllabi.data.growth.parts import Cut
from syllabi.data.mixing.mixture import Mixture
from syllabi.data.undisturbed import replaced

_NO_MORE = object()
_CURE = (
    "Return one loss a row in place of their mean, as from reduction='none'. With manual "
    "optimisation, take the loss with PyTorch's own functions, such as cross_entropy. Tasks can "
    "also be trained one to a step, with mixed=False."
)


class CurriculumCallback(Callback):
    """Feeds training and validation back to the `LightningLoader`, and checkpoints it.

    Training metrics are what `training_step` returns. Validation metrics are what
    `validation_step` returns, on validation loaders given as `{task: loader}`.

    `loss_of(module, batch)` is for syllabuses that need extra forward passes. With
    `dropout="matched"` these replay the training pass's dropout, so it must give the loss that
    `training_step` does; with "off" they run in eval mode, at the cost of one more pass.

    With a `Selection` or mixed batches, each row's loss is found in `training_step`, or that may
    return one loss a row, and so may `loss_of`. Selectors that look at candidates need `loss_of`.
    Any other metric that a mixture's rule needs must be returned with one value a row.

    `grow` is "length", "resolution" or a `Grow`, and works with any training loader.

    With `strict=False`, a run resumes although its tasks, data or options have changed. What still
    applies is kept, and a warning says what was done.
    """

    def __init__(
        self,
        loss_of: Callable[[Any, Any], torch.Tensor] | None = None,
        *,
        grow: Grow | str | None = None,
        dropout: Dropout = "matched",
        strict: bool = True,
    ) -> None:
        self.strict, self.grow = strict, as_grow(grow)
        self._growing: Growing | None = None
        self._epochs: Epochs | None = None
        self.loss_of = loss_of
        self.dropout = match("dropout setting", dropout, DROPOUTS)
        self._loader: LightningLoader | None = None
        self._validation = Validation()
        self._loaded: dict[str, Any] = {}
        self._generators: list[dict[str, Any]] = []
        self._batches: Iterator[Any] | None = None
        self._global_step = 0
        self._validation_due = False
        self._reported = False
        self._watch: ExitStack | None = None
        self._row_losses: RowLosses

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        loader, self._trainer = trainer.train_dataloader, trainer
        self._stop_watching()
        grow = self.grow or getattr(loader, "grow", None)
        if isinstance(loader, LightningLoader):
            loader.source.cut = grow.cut if grow else Cut
            self._follow(trainer, pl_module, loader)
        elif not grow:
            raise InputError(
                "CurriculumCallback needs grow=, or a LightningLoader as the only training loader; "
                f"got {type(loader).__name__}."
            )
        loaded, self._loaded = self._loaded, {}
        self._growing = Growing(grow, trainer, self._epochs, loaded, self.strict) if grow else None
        if grow or self._by_row:
            # A callback cannot change the batch, and sees the loss only once it is one number.
            step = partial(self._step, trainer.strategy.training_step)
            self._watch = ExitStack()
            self._watch.enter_context(replaced(trainer.strategy, training_step=step))

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if epochs := self._epochs:
            epochs.begin(self._ledger.steps_done, trainer.current_epoch >= epochs.number)
            self._resizer.resize(epochs.length)

    def on_exception(self, trainer: Trainer, *_: Any) -> None:
        self._stop_watching()

    def on_before_optimizer_step(
        self, trainer: Trainer, pl_module: LightningModule, optimizer: Any
    ) -> None:
        if self._loader is not None:
            self._feedback.before_update(optimizer)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        if self._growing:
            self._growing.after_batch(outputs, index)
        if self._loader is None:
            return
        self._feedback.add(outputs)
        if (index + 1) % self._source.micro_batches == 0:
            self._feedback.give({"loss": self._row_losses.of_step()} if self._by_row else {})
            if self._epochs:
                self._epochs.keep_pace(self._ledger.steps_done)
            trainer.should_stop |= self._source.finished
            every = trainer.log_every_n_steps  # type: ignore[attr-defined]
            if every and self._ledger.steps_done % every == 0:
                log_figures(trainer, self._ledger.figures())
        loop = trainer.fit_loop
        assert loop._data_fetcher is not None
        self._validation_due = loop.epoch_loop._should_check_val_fx(loop._data_fetcher)
        self._global_step = trainer.global_step
        self._training_on_batch = self._reported = False

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._validation.start()

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if trainer.sanity_checking:
            self._validation.preview(dataloader_idx, outputs)
        elif self._is_fitting(trainer):
            self._validation.add(dataloader_idx, outputs, batch)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # After a resume, Lightning may repeat a validation that has been reported.
        if not self._is_fitting(trainer) or self._reported:
            return
        if self._validation.is_wanted:
            self._ledger.report(self._validation.scores())
            log_figures(trainer, self._ledger.figures())
        self._validation_due, self._reported = False, True

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._loader is not None:
            self._ledger.finish()
        if self._epochs:
            self._epochs.finish(self._ledger.steps_done)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._batches = None  # ends the workers
        self._stop_watching()
        if self._loader is not None:
            self._loader.epoch = self._loader.resized = None

    def state_dict(self) -> dict[str, Any]:
        # Kept here, as Lightning drops a loader's state when it resumes at the end of an epoch.
        if self._loaded or (self._loader is None and not self._growing):
            return self._loaded
        grown = self._growing.grow.state_dict() if self._growing else None
        state = {"format": LIGHTNING.number, "grow": grown}
        if self._loader is None:
            return state
        module = self._trainer.lightning_module
        return state | {
            "feed": self._ledger.state_dict(),
            "global_step": self._global_step,
            "validation_due": self._validation_due,
            "reported": self._reported,
            # Lightning saves none, and other dropout would give other losses, and so other draws.
            "generators": self._generators
            or self._ledger.ranks.gather(lambda: generators.snapshot(module)),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._loaded = LIGHTNING.read("This checkpoint's curriculum", state_dict)

    def _follow(self, trainer: Trainer, module: LightningModule, loader: LightningLoader) -> None:
        self._source, self._ledger = loader.source, loader.source.ledger
        self._resizer = Resizer(trainer, loader)
        check_trainer(trainer, self._ledger.chooser, self.loss_of, self.dropout)
        self._validation.prepare(trainer, self._source)
        self._source.micro_batches = trainer.accumulate_grad_batches
        self._epochs = self._ledger.epochs = self._resizer.epochs()
        self._resume(trainer)
        if (planned := steps_planned(trainer)) is not None:
            cure = "Ask the Trainer for fewer, or give it max_epochs=-1 to train to the data's end."
            self._source.check_plan(planned, cure)
            self._ledger.chooser.expect(self._ledger.steps_done + planned)
        self._passes = ExtraPasses(self._source, module, self._loss, dropout=self.dropout)
        self._feedback = StepFeedback(trainer, self._source, self._passes)
        self._batches, self._training_on_batch = None, False
        self._loader, loader.epoch = loader, self._epoch
        self._ledger.chooser.warn_after = None
        if self._source.by_row:
            self._row_losses = RowLosses(self._source, module, self._loss_of_batch, _CURE)
        self.on_train_epoch_start(trainer, module)  # which a resuming host may leave out

    def _reach_size(self) -> None:
        if self._growing:
            self._growing.reach()

    def _resume(self, trainer: Trainer) -> None:
        state = self._loaded
        if "feed" not in state:
            if trainer.global_step and not self._ledger.steps_done:
                self._take_over(trainer)
            return
        if state["global_step"] != trainer.global_step:
            raise InputError(
                f"This checkpoint is from step {trainer.global_step:,}, but its curriculum is from "
                f"step {state['global_step']:,}. Put CurriculumCallback before whatever saved it."
            )
        self._ledger.load_state_dict(state["feed"], self.strict, "CurriculumCallback")
        self._global_step, self._generators = state["global_step"], state["generators"]
        self._validation_due, self._reported = state["validation_due"], state["reported"]

    def _take_over(self, trainer: Trainer) -> None:
        """Carry on from the last fit, since `train_dataloader` builds a new loader for each."""
        last = self._loader
        loader: Any = trainer.train_dataloader
        same_mixture = (
            isinstance(loader.dataset, Mixture) and last and last.dataset is loader.dataset
        )
        if last is None or not (same_mixture or last.curriculum is loader.curriculum):
            raise InputError(
                f"Training resumes at step {trainer.global_step:,} with no saved curriculum. "
                "Use a checkpoint saved with CurriculumCallback, or load only the weights."
            )
        self._ledger.load_state_dict(last.source.ledger.state_dict())

    def _epoch(self) -> Iterator[Any]:
        trainer, source = self._trainer, self._source
        progress = trainer.fit_loop.epoch_loop.batch_progress.current
        while progress.ready < trainer.num_training_batches:
            if self._training_on_batch:
                raise InputError(
                    "Lightning fetched a batch and did not train on it, so feedback would go to "
                    "the wrong draw. Do not return -1 from on_train_batch_start."
                )
            place = progress.ready % source.micro_batches
            if self._batches is None:
                self._catch_up()
                # One stream serves all epochs. A checkpoint may fall within a step.
                self._batches = itertools.islice(source.stream(), place, None)
            if (batch := next(self._batches, _NO_MORE)) is _NO_MORE:
                trainer.should_stop = True
                return
            if place == 0:
                self._reach_size()
                self._passes.before_step()
            self._training_on_batch, self._place, self._collated = True, place, batch
            yield batch

    def _catch_up(self) -> None:
        """Do what a run that never stopped would have done between the checkpoint and this draw."""
        trainer, ranks = self._trainer, self._ledger.ranks
        saved, self._generators = self._generators, []
        if len(saved) == ranks.size:
            generators.restore(saved[ranks.rank], trainer.lightning_module)
        if self._validation_due:
            # A checkpoint by steps comes before that step's validation, and Lightning skips it.
            trainer.validating = True
            trainer.fit_loop.epoch_loop.val_loop.run()
            trainer.training = True

    def _step(self, training_step: Any, batch: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._reach_size()
        grow = self._growing.grow if self._growing else None
        cut = grow.cut(batch) if grow else Cut(batch)
        step = partial(training_step, cut.batch, *args, **kwargs)
        with grow.blaming() if grow else nullcontext():
            if not self._by_row:
                return step()
            return self._step_by_row(step, Cut(self._collated) if cut.rows is None else cut)

    def _step_by_row(self, training_step: Callable[[], Any], cut: Cut) -> Any:
        outputs: Any = None

        def forward(terms: Any) -> Any:
            nonlocal outputs
            outputs = training_step()
            return as_metrics(outputs).get("loss") if automatic else None

        automatic = self._trainer.lightning_module.automatic_optimization
        loss = self._row_losses.train(self._place, cut, forward)
        if loss is None:
            return outputs
        return {**outputs, "loss": loss} if isinstance(outputs, Mapping) else loss

    @property
    def _by_row(self) -> bool:
        return self._loader is not None and self._source.by_row

    def _loss(self, batches: list[Any]) -> torch.Tensor:
        if self._source.by_row:
            return self._row_losses.of_batches(batches)
        cuts = map(self._source.cut, batches)
        return torch.as_tensor(sum(self._loss_of_batch(cut.batch) / len(batches) for cut in cuts))

    def _loss_of_batch(self, batch: Any, terms: Any = None) -> Any:
        assert self.loss_of is not None
        trainer, module = self._trainer, self._trainer.lightning_module
        data: Any = trainer.datamodule  # type: ignore[attr-defined]
        hooks = data if is_overridden("on_before_batch_transfer", data) else module
        batch = hooks.on_before_batch_transfer(trainer.precision_plugin.convert_input(batch), 0)
        batch = trainer.strategy.batch_to_device(batch)
        # `loss_of` may share code with training_step, and so log, and return a dict.
        with trainer.precision_plugin.train_step_context(), replaced(module, log=_no_log):
            return as_metrics(self.loss_of(module, batch)).get("loss", math.nan)

    def _stop_watching(self) -> None:
        if self._watch:
            self._watch.close()
        self._watch = None

    def _is_fitting(self, trainer: Trainer) -> bool:
        started = self._loader is not None and self._loader.epoch == self._epoch
        return started and trainer.state.fn == "fit" and not trainer.sanity_checking


def _no_log(*args: Any, **kwargs: Any) -> None:
    pass
