"""What the adapters for `Trainer` and `GRPOTrainer` share: their data, and checkpoints."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import transformers.trainer
from transformers import Trainer

from syllabi.adapters._shared.ledger import Ledger
from syllabi.adapters._shared.ranks import Ranks
from syllabi.adapters.huggingface.callback import CurriculumCallback, HostLoader
from syllabi.adapters.huggingface.evaluating import EvaluatingTrainer
from syllabi.adapters.huggingface.refusals import refuse_settings
from syllabi.adapters.huggingface.sources import check_sources, completions_only, is_sft
from syllabi.adapters.recording import Recorder
from syllabi.core.chooser import Chooser
from syllabi.core.curriculum import Curriculum
from syllabi.core.errors import InputError
from syllabi.core.selection import Selection, Selector
from syllabi.data.feeds import Feed, check_pairing, chooser_for, feed_for
from syllabi.data.mixing.mixture import Mixture, refuse_beside_a_mixture
from syllabi.data.mixing.sources import Joined, has_streams
from syllabi.data.rows import PerRow, count_rows, is_hugging_face
from syllabi.data.undisturbed import replaced


class TrainerBase(EvaluatingTrainer):
    """A `Trainer` whose batches come from a curriculum. Subclasses supply the last methods."""

    _mixed: bool | None = False
    _chooses = True  # or else the rows come from the host's own loader
    _SAMPLING: tuple[str, ...] = ("random",)
    _UNIT = "tokens"  # of a mixture's shares, by default

    def __init__(
        self,
        *args: Any,
        curriculum: Curriculum | Selection | Selector | None = None,
        task_of: PerRow | None = None,
        eval_task_of: PerRow | None = None,
        record: Recorder | None = None,
        strict: bool = True,
        **kwargs: Any,
    ) -> None:
        self._strict = strict
        mixture = next((v for v in (*args, *kwargs.values()) if isinstance(v, Mixture)), None)
        self._unprepared = mixture and mixture.sources
        if mixture:
            refuse_beside_a_mixture(curriculum, task_of)
            # The host checks a real dataset, and may prepare it.
            self._sources = mixture.sources
            check_sources(self, mixture.sources, args, kwargs)
            first = next(iter(mixture.sources.values()))
            args = tuple(first if value is mixture else value for value in args)
            kwargs = {name: first if value is mixture else value for name, value in kwargs.items()}
        elif self._chooses:
            check_pairing(curriculum, eval_task_of if task_of is None else task_of, self._mixed)
        self._mixture = mixture
        self._source: Any = None  # of batches
        super().__init__(*args, task_of=task_of, eval_task_of=eval_task_of, **kwargs)
        if not self._chooses:
            return
        if isinstance(self.eval_dataset, dict):  # perhaps by task, and the host takes only text
            self.eval_dataset = {str(name): rows for name, rows in self.eval_dataset.items()}
        refuse_settings(self, self._SAMPLING, mixes=mixture is not None)
        if mixture:
            self.train_dataset = mixture
            self._served = mixture.serve(
                self._collator_to_measure(), self._rows_planned, self._sources, self._UNIT
            )
        curriculum = self._served.chooser if mixture else curriculum
        self.curriculum: Chooser = chooser_for(self.train_dataset, curriculum)
        self._ledger = Ledger(self.curriculum, record, Ranks())
        self.add_callback(CurriculumCallback())

    def train(self, *args: Any, **kwargs: Any) -> Any:
        """Train as the host does, on the curriculum's draws."""
        # Older hosts skip the batches before a checkpoint with no method to override.
        skipping = replaced(transformers.trainer, skip_first_batches=self.get_resumed_dataloader)
        is_needless = hasattr(Trainer, "get_resumed_dataloader") or not self._chooses
        with replaced(self, _following=self._chooses), nullcontext() if is_needless else skipping:
            return super().train(*args, **kwargs)

    def get_train_dataloader(self) -> Any:
        """This rank's batches. Accelerate would shard them again and read ahead, so is not used."""
        if not self._chooses:
            return super().get_train_dataloader()
        # Not built sooner, since scripts often replace the collator or the data before train().
        if self._source is None:
            self._validation = self._plan_validation()
            if self._mixture and self.train_dataset is self._mixture:
                feed: Feed = self._served
                feed.dataset = Joined(list(map(self._used_columns, feed.dataset.sources)))
            elif self._mixture or isinstance(self.train_dataset, Mixture):
                raise InputError("To change to or from a Mixture, build a new trainer.")
            else:
                task_of = self._tasks_of(self.train_dataset, self._task_of)
                dataset, collate = self._used_columns(self.train_dataset), self._collator_to_measure
                feed = feed_for(dataset, self._ledger.chooser, task_of, self._mixed, collate())
            self._source = self._new_source(feed)
            self._ledger.chooser.warn_after = None
        length = self._steps_per_epoch() * self.args.gradient_accumulation_steps
        events = self._on_train_begin, self._on_epoch_begin, self._end_step
        return HostLoader(self.train_dataset, length, self._batches, self._ledger, *events)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        """Skip nothing: the checkpoint restores the curriculum's place."""
        if self._chooses:
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        """Log as the host does, with the curriculum's figures beside the training loss."""
        if "loss" in logs and self._chooses:
            logs.update(self._ledger.figures())
        super().log(logs, start_time)

    def _prepare_dataset(
        self, dataset: Any, processor: Any, args: Any, *rest: Any, **named: Any
    ) -> Any:
        """Let TRL tokenise, mask, cut and pack each source of a mixture as it would alone."""
        host = super()._prepare_dataset  # type: ignore[misc]

        def prepare(rows: Any, like: Any) -> Any:
            masks = self._mixture and is_sft(self)
            setting = {"completion_only_loss": completions_only(args, like)} if masks else {}
            with replaced(self, **setting):
                return host(rows, processor, args, *rest, **named)

        sources, self._unprepared = self._unprepared, None  # the training data comes first
        if sources and dataset is next(iter(sources.values())):
            self._sources = {name: prepare(each, each) for name, each in sources.items()}
            return next(iter(self._sources.values()))
        # Held-out rows, whose name comes last, are masked as their source is.
        given = self._mixture.sources if self._mixture else {}
        return prepare(dataset, next((given[k] for k in given if str(k) in rest[-1:]), dataset))

    def _end_step(self) -> bool:
        self._on_optimiser_step()
        return self._source.finished

    def _used_columns(self, dataset: Any) -> Any:
        if is_hugging_face(dataset):
            return self._remove_unused_columns(dataset, description="Training")
        return dataset

    def _rows_per_epoch(self) -> int:
        """The rows of the data. With a stream, the whole run is one epoch."""
        if not self._mixture:
            return count_rows(self.train_dataset)
        return self._rows_planned(0) if has_streams(self._mixture) else len(self._served.dataset)

    def _rows_planned(self, rows: int) -> int:
        """How many rows the run will use, if an epoch has so many."""
        if self.args.max_steps > 0:
            return math.ceil(self.args.max_steps * self._rows_per_step())
        if has_streams(self._mixture):
            raise InputError("A stream has no length to count epochs by. Set max_steps.")
        return math.ceil(self.args.num_train_epochs * rows)

    def _on_train_begin(self, saved: Any) -> None:
        step, args = self.state.global_step, self.args
        self._ledger.run_seed = args.seed if args.data_seed is None else args.data_seed
        # A checkpoint already holds its step's validation, which eval_on_start would repeat.
        self._reported_at = step or None
        self._metrics_unchecked = step == 0
        if step:
            if saved is None:
                raise InputError(
                    f"The checkpoint at step {step:,} was saved without a curriculum. To start one "
                    "from those weights, load them with from_pretrained and do not resume."
                )
            self._ledger.load_state_dict(saved, self._strict, "the trainer")
        elif self._ledger.steps_done and self.model_init is not None:
            raise InputError(
                "model_init has made a new model, and the curriculum has moved on with the old "
                "one. Build a new Curriculum and a new trainer for each run or trial."
            )

    def _collator_to_measure(self) -> Any:
        """What turns rows into tokens, if anything does."""
        return None

    def _rows_per_step(self) -> float:
        """How many rows an optimiser step uses, on all ranks."""
        raise NotImplementedError

    def _new_source(self, feed: Feed) -> object:
        """Make the source of batches."""
        raise NotImplementedError

    def _steps_per_epoch(self) -> int:
        """How many optimiser steps use as many rows as the dataset has."""
        raise NotImplementedError

    def _batches(self) -> Iterator[Any]:
        """This rank's micro-batches from the present step on, until the data is used up."""
        raise NotImplementedError

    def _on_optimiser_step(self) -> None:
        """Give the feedback of the step that has just changed the weights."""
        raise NotImplementedError
