"""A curriculum inside Hugging Face's `Trainer`."""

import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, cast

import torch

from syllabi.adapters._shared.batches import Batches
from syllabi.adapters._shared.epochs import Epochs
from syllabi.adapters._shared.hosts import require_needs
from syllabi.adapters._watching.extra_passes import (
    DROPOUTS,
    SUPPLIED,
    Dropout,
    ExtraPasses,
)
from syllabi.adapters._watching.row_losses import RowLosses
from syllabi.adapters._watching.terms import Terms
from syllabi.adapters.huggingface.base import TrainerBase
from syllabi.adapters.huggingface.growing import GrowingTrainer
from syllabi.adapters.huggingface.row_losses import CURE, watching
from syllabi.adapters.huggingface.unseen import unseen
from syllabi.adapters.recording import Recorder
from syllabi.core.curriculum import Curriculum
from syllabi.core.measuring import FROM_LOSS, FROM_WEIGHTS
from syllabi.core.options import match
from syllabi.core.selection import Selection, Selector
from syllabi.data.adopting import Loading
from syllabi.data.feeds import Feed
from syllabi.data.growth.grow import Grow
from syllabi.data.growth.parts import Cut
from syllabi.data.mixing.mixture import Mixture
from syllabi.data.rows import PerRow, is_hugging_face
from syllabi.data.undisturbed import replaced

_BARS = ("training_bar", "training_tracker")  # of progress, in a terminal and in a notebook


class CurriculumTrainer(TrainerBase, GrowingTrainer):
    """A `Trainer` that takes all the rows of each optimiser step from one draw of `curriculum`.

    `task_of` gives each training row's task: a column's name, a function of the row, or a list.
    `eval_task_of` does so for `eval_dataset`; a name or function given as `task_of` serves both.
    With `mixed`, the default for classes and unordered tasks, a step's rows are spread over them.
    `dropout` is "matched" or "off" in the extra forward passes that some syllabuses need. All other
    arguments are the host's.

    `curriculum` may be a `Selection` or a bare selector, which takes no `task_of`. It is told each
    row's loss, and its weights are applied to the gradient. Unless `max_steps` or the selection's
    `steps` is set, later epochs may be shorter.

    `grow` is "length", "resolution" or a `Grow`. It needs no `curriculum`, and without one the rows
    come from the host's own loader.

    `train_dataset` may be a `Mixture`, in the place of `curriculum`, `task_of` and `mixed`. Under
    `SFTTrainer`, each of its sources is prepared as it would be alone. In mixed steps each
    row's loss is found, or `compute_loss` may return one loss a row.

    With `strict=False`, a run resumes although its tasks, data or options have changed. What still
    applies is kept, and a warning says what was done.

    To use another kind of trainer, inherit from both, this one first:

        class CurriculumSeq2SeqTrainer(CurriculumTrainer, Seq2SeqTrainer): ...
    """

    _source: Batches
    _SAMPLING = ("random", "group_by_length")

    def __init__(
        self,
        *args: Any,
        curriculum: Curriculum | Selection | Selector | None = None,
        task_of: PerRow | None = None,
        eval_task_of: PerRow | None = None,
        mixed: bool | None = None,
        grow: Grow | str | None = None,
        dropout: Dropout = "matched",
        record: Recorder | None = None,
        strict: bool = True,
        **kwargs: Any,
    ) -> None:
        self._mixed, self._dropout = mixed, match("dropout setting", dropout, DROPOUTS)
        self._losses: list[torch.Tensor] = []
        self._step_cost = 0.0
        self._grad_norm: Any = None
        self._row_losses: RowLosses | None = None
        self._whole_epochs = ExitStack()
        mixes = any(isinstance(each, Mixture) for each in (*args, *kwargs.values()))
        self._chooses = grow is None or mixes or any(x is not None for x in (curriculum, record))
        super().__init__(
            *args,
            curriculum=curriculum,
            task_of=task_of,
            eval_task_of=eval_task_of,
            record=record,
            strict=strict,
            grow=grow,
            **kwargs,
        )
        if not self._chooses:
            return
        sharded = self.is_fsdp_enabled or self.is_deepspeed_enabled
        require_needs(
            self._ledger.chooser,
            "a Trainer with sharded weights" if sharded else "the Trainer",
            training={"loss", "cost", "grad_norm"}
            | SUPPLIED - (FROM_WEIGHTS if sharded else set()),
            validation=None,
            cure="Use a syllabus that needs only those, such as PredictionGain().",
        )

    def train(self, *args: Any, **kwargs: Any) -> Any:
        """Train as the host does, on the batches that are chosen."""
        with self._whole_epochs:
            if self._shortens:  # or a resuming host would go by whole epochs to find its place
                self._whole_epochs.enter_context(replaced(self.args, ignore_data_skip=True))
            return super().train(*args, **kwargs)

    def training_step(
        self, model: Any, inputs: Any, num_items_in_batch: Any = None
    ) -> torch.Tensor:
        """Train on one micro-batch, and add it to its draw's loss and cost."""
        if not self._chooses:
            return super().training_step(model, inputs, num_items_in_batch)
        if not self._losses:
            model.train()  # evaluation leaves dropout off, and the extra passes must match
            if callable(resume := getattr(self.optimizer, "train", None)):
                resume()  # a schedule-free optimiser evaluates at other weights
            self._passes.before_step()
        self._step_cost += _cost([inputs])
        compute = self.compute_loss
        if self._row_losses:
            cut = self._cuts[len(self._losses)] if self.grow else Cut(inputs)
            compute = partial(self._compute_by_row, compute, cut, num_items_in_batch)
        with replaced(self, compute_loss=compute):
            loss = super().training_step(model, inputs, num_items_in_batch)
        self._losses.append(_unless_unlabelled(loss, num_items_in_batch))
        return loss

    def prediction_step(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Evaluate one batch, and count its cost."""
        self._eval_costs[self._evaluating] += _cost([inputs])
        return super().prediction_step(model, inputs, *args, **kwargs)

    def _get_grad_norm(self, *args: Any, **kwargs: Any) -> Any:
        # Callbacks see the gradient only after clipping.
        self._grad_norm = super()._get_grad_norm(*args, **kwargs)
        return self._grad_norm

    def _certain_metrics(self) -> set[str]:
        return {"loss"}

    def _collator_to_measure(self) -> Any:
        return self._get_collator_with_removed_columns(self.data_collator, description="Training")

    def _rows_per_step(self) -> int:
        return self.get_total_train_batch_size(self.args)

    def _new_source(self, feed: Feed) -> Batches:
        trimmed = is_hugging_face(feed.dataset)
        collate = self.data_collator if trimmed else self._collator_to_measure()
        args = self.args
        names = ("pin_memory", "persistent_workers", "prefetch_factor", "multiprocessing_context")
        options = {name: getattr(args, f"dataloader_{name}") for name in names}
        size, workers = args.train_batch_size, args.dataloader_num_workers
        grouped: Any = args.train_sampling_strategy == "group_by_length"
        if grouped and args.length_column_name in getattr(self.train_dataset, "column_names", ()):
            grouped = list(cast(Any, self.train_dataset)[args.length_column_name])
        loading = Loading(feed.dataset, size, workers, collate, options, grouped)
        source = Batches(self._ledger, feed, loading)
        source.cut = self.grow.cut if self.grow else Cut
        source.micro_batches = args.gradient_accumulation_steps
        return source

    def _steps_per_epoch(self) -> int:
        return math.ceil(self._rows_per_epoch() / self._rows_per_step())

    def _on_train_begin(self, saved: Any) -> None:
        self._whole_epochs.close()
        self._ledger.epochs = self._plan_epochs() if self._shortens else None
        self._whole_run = self.state.max_steps
        super()._on_train_begin(saved)
        # The host rounds each epoch up to whole steps, which a cap on repeats need not fill.
        source, planned = self._source, self._rows_planned(self._rows_per_epoch())
        steps = math.ceil(planned / self._rows_per_step()) - self.state.global_step
        source.check_plan(steps, "Lower max_steps or num_train_epochs, or raise max_epochs.")
        model: Any = self.model_wrapped
        self._row_losses = RowLosses(source, model, self._forward, CURE) if source.by_row else None
        loss_of = self._row_losses.of_batches if self._row_losses else self._loss_of
        self._passes = ExtraPasses(source, model, loss_of, dropout=self._dropout, cost_of=_cost)
        self.curriculum.expect(self.state.max_steps)

    @property
    def _shortens(self) -> bool:
        return self._chooses and self.curriculum.shortens and self.args.max_steps <= 0

    def _plan_epochs(self) -> Epochs:
        schedulers = [] if hasattr(self.lr_scheduler, "patience") else [self.lr_scheduler]
        count, cure = self.args.num_train_epochs, "Use another scheduler, or set max_steps."
        return Epochs(self.curriculum, count, self._steps_per_epoch(), schedulers, cure)

    def _steps_of_whole_run(self) -> int:
        return self._whole_run if self._chooses else self.state.max_steps

    def _on_epoch_begin(self) -> None:
        super()._on_epoch_begin()
        if epochs := self._ledger.epochs:
            epochs.begin(self.state.global_step)
            self.state.max_steps = epochs.planned
            for callback, name in itertools.product(self.callback_handler.callbacks, _BARS):
                if (bar := getattr(callback, name, None)) is not None:
                    bar.total = epochs.planned

    def _batches(self) -> Iterator[Any]:
        self._losses, self._step_cost = [], 0.0
        epochs = self._ledger.epochs
        return self._source.stream(max(0, epochs.end - self.state.global_step) if epochs else None)

    def _on_optimiser_step(self) -> None:
        losses, cost = torch.stack(self._losses), self._step_cost
        self._losses, self._step_cost = [], 0.0
        if self.is_fsdp_enabled and not FROM_LOSS.isdisjoint(self.curriculum.needs.training):
            self.model_wrapped.zero_grad()  # FSDP 1 hides the shards' gradients after a pass
        # Each micro-batch's loss is already scaled by its share of the step.
        loss = losses.sum(dtype=torch.promote_types(losses.dtype, torch.float32))
        loss = self._row_losses.of_step() if self._row_losses else loss
        overflowed = self.accelerator.optimizer_step_was_skipped
        if self.accelerator.scaler is not None:  # a fused optimiser does not tell the host
            overflowed = ~torch.as_tensor(self._grad_norm).isfinite()
        self._passes.end_step(
            {"loss": loss, "grad_norm": self._grad_norm, "cost": cost}, overflowed
        )

    def _compute_by_row(
        self, compute: Any, cut: Cut, items: Any, /, model: Any, *args: Any, **kwargs: Any
    ) -> Any:
        def forward(terms: Terms | None) -> Any:
            if terms is None:
                return compute(model, *args, **kwargs)
            terms.is_a_share = items is not None
            with watching(self, model, terms):
                return compute(model, *args, **kwargs)

        assert self._row_losses is not None
        return self._row_losses.train(len(self._losses), cut, forward)

    def _forward(self, inputs: Any, terms: Terms) -> Any:
        model: Any = self.model_wrapped
        with unseen(self), watching(self, model, terms), self.compute_loss_context_manager():
            return self.compute_loss(model, self._prepare_inputs(inputs))

    def _loss_of(self, batches: list[Any]) -> torch.Tensor:
        """The loss of these micro-batches, scaled as `training_step` scales it."""
        batches, items = self.get_batch_samples(iter(batches), len(batches), self.args.device)
        scaled = getattr(self, "loss_is_scaled_for_ga", None)
        if scaled is None:
            by_model = self.model_accepts_loss_kwargs and items is not None
            scaled = by_model or self.compute_loss_func is not None
        model: Any = self.model_wrapped
        with unseen(self), self.compute_loss_context_manager():
            losses: list[Any] = [
                self.compute_loss(model, self._prepare_inputs(batch), num_items_in_batch=items)
                for batch in batches
            ]
        total = torch.stack([loss.mean() for loss in losses]).sum() / (1 if scaled else len(losses))
        return _unless_unlabelled(total, items)


def _unless_unlabelled(loss: torch.Tensor, labels: Any) -> torch.Tensor:
    """NaN for a step with no label, where `SFTTrainer`'s loss of 0 would pass for mastery."""
    return loss if labels is None else loss.where(torch.as_tensor(labels).any(), math.nan)


def _cost(batches: list[Mapping[str, Any]]) -> float:
    """Input tokens, padding included. A batch without `input_ids` costs its number of rows."""
    total = 0
    for batch in batches:
        if torch.is_tensor(batch.get("input_ids")):
            total += batch["input_ids"].numel()
        else:
            tensors = (value for value in batch.values() if torch.is_tensor(value) and value.ndim)
            total += next(map(len, tensors), 1)
    return float(total)
