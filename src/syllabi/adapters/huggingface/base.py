"""What the adapters for `Trainer` and `GRPOTrainer` share: refusals, checkpoints and logging."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any, cast

import transformers.trainer
from transformers import Trainer

from syllabi.adapters._shared.ledger import Ledger
from syllabi.adapters._shared.ranks import Ranks
from syllabi.adapters.huggingface.callback import CurriculumCallback, HostLoader
from syllabi.adapters.huggingface.sources import check_sources, completions_only, is_sft
from syllabi.adapters.huggingface.unseen import unseen
from syllabi.adapters.huggingface.validation import Validation
from syllabi.adapters.recording import Recorder
from syllabi.core.chooser import Chooser
from syllabi.core.curriculum import Curriculum
from syllabi.core.errors import InputError
from syllabi.core.selection import Selection, Selector
from syllabi.data.feeds import Feed, check_pairing, chooser_for, feed_for
from syllabi.data.mixing.mixture import Mixture, refuse_beside_a_mixture
from syllabi.data.mixing.sources import Joined, has_streams
from syllabi.data.rows import PerRow, count_rows, is_hugging_face, row_tasks
from syllabi.data.undisturbed import replaced, undisturbed

# Arguments under which the host would choose, reorder or resize the batches itself.
_REQUIRED_ARGUMENTS = {
    "auto_find_batch_size": False,
    "dataloader_in_order": True,
}


class TrainerBase(Trainer):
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
        self._task_of: Any = task_of
        self._eval_task_of = eval_task_of
        self._mixture = mixture
        self._given = [id(value) for value in (*args, *kwargs.values())]
        self._source: Any = None  # of batches
        self._validation: Validation | None = None
        self._following = False
        self._evaluating = "eval"  # the prefix of the evaluation under way
        self._eval_costs: defaultdict[str, float] = defaultdict(float)
        self._task_metrics: dict[str, float] = {}  # ours, for the log of that evaluation
        self._reported_at: int | None = None
        super().__init__(*args, **kwargs)
        if not self._chooses:
            return
        if isinstance(self.eval_dataset, dict):  # perhaps by task, and the host takes only text
            self.eval_dataset = {str(name): rows for name, rows in self.eval_dataset.items()}
        self._refuse_arguments()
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

    def evaluate(
        self,
        eval_dataset: Any = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
        **kwargs: Any,
    ) -> dict[str, float]:
        """Evaluate as the host does. During training, tasks are also scored for the curriculum."""
        is_a_round = eval_dataset is None and metric_key_prefix == "eval" and self._following
        step = self.state.global_step
        validation = self._validation if is_a_round and self._reported_at != step else None
        # Ours come first, so that loggers and callbacks hear of one evaluation that has them all.
        ours: dict[str, float] = {}
        for task in validation.unscored() if validation else ():
            ours |= self._evaluate_task(task, ignore_keys, **kwargs)
        self._eval_costs[metric_key_prefix] = 0.0
        evaluate = partial(super().evaluate, eval_dataset, ignore_keys, metric_key_prefix, **kwargs)
        has_entries = is_a_round and isinstance(self.eval_dataset, dict)
        with replaced(self, _evaluating=metric_key_prefix, _task_metrics=ours):
            watched = has_entries and self.args.metric_for_best_model
            metrics = self._as_one(evaluate, watched) if watched else evaluate()
        if validation:
            self._reported_at = step
            self._ledger.report(validation.scores(metrics | ours, self._eval_costs))
        return ours | metrics

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        """Log as the host does, with the curriculum's figures and each task's scores beside it."""
        if "loss" in logs and self._chooses:
            logs.update(self._ledger.figures())
        if f"{self._evaluating}_runtime" in logs:
            logs.update(self._task_metrics | logs)
            # TRL's trainers give their own figures the same names in every evaluation.
            if self._evaluating.startswith("eval_") and hasattr(self, "_metrics"):
                name, own = self._evaluating.removeprefix("eval_"), self._metrics.get("eval", {})
                own.update({f"{name}_{key}": list(values) for key, values in own.items()})
        super().log(logs, start_time)

    def _end_step(self) -> bool:
        self._on_optimiser_step()
        return self._source.finished

    def _as_one(self, evaluate: Callable[[], Any], watched: str) -> dict[str, float]:
        """Tell callbacks of all the entries at once, with the mean of the `watched` metric."""
        handler, entries = self.callback_handler, cast(dict, self.eval_dataset)
        with replaced(handler, on_evaluate=lambda args, state, control, metrics: control):
            metrics = evaluate()
        name = watched.removeprefix("eval_")
        scores = [metrics.get(f"eval_{entry}_{name}") for entry in entries]
        if None not in scores:
            metrics[f"eval_{name}"] = sum(scores) / len(scores)
            self.log({f"eval_{name}": metrics[f"eval_{name}"]})
        self.control = handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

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

    def _refuse_arguments(self) -> None:
        for name, required in _REQUIRED_ARGUMENTS.items():
            if (value := getattr(self.args, name)) != required:
                raise InputError(
                    f"With {name}={value!r} the Trainer would change the batches that the "
                    f"curriculum chooses. Leave it at {required!r}."
                )
        if (strategy := self.args.train_sampling_strategy) not in self._SAMPLING:
            raise InputError(
                f"With train_sampling_strategy={strategy!r} the Trainer would change the batches "
                "that the curriculum chooses. Leave it at 'random'."
            )
        if getattr(self.args, "packing", False) and not self._mixture:  # an option of SFTTrainer
            raise InputError(
                "Packing would join rows that are chosen apart. Set packing=False, or give the "
                "sources as a Mixture, where each is packed by itself."
            )
        if self.accelerator.split_batches:
            raise InputError(
                "A curriculum gives each process a batch of per_device_train_batch_size rows. "
                "Remove split_batches from accelerator_config, and lower that size instead."
            )
        shared = self.get_tp_size() * self.get_cp_size() * self.get_sp_size()
        if shared > 1 or Ranks().size != self.args.world_size:
            raise InputError(
                "A curriculum supports data parallelism through torch.distributed only. Turn off "
                "tensor, context and sequence parallelism, and launch with torchrun."
            )

    def _tasks_of(self, dataset: Any, task_of: PerRow | None) -> Any:
        if dataset is None:
            raise InputError("A curriculum needs a train_dataset to choose rows from.")
        if task_of is None:
            return None
        if id(dataset) not in self._given and not (isinstance(task_of, str) or callable(task_of)):
            raise InputError(
                "The trainer has replaced the dataset that it was given, so a list of tasks may no "
                "longer match the rows. Keep each row's task in a column, and give that name."
            )
        return row_tasks(self._ledger.chooser.tasks, dataset, task_of)

    def _plan_validation(self) -> Validation | None:
        scoring = self._ledger.record.scoring if self._ledger.record else None
        if not (self._ledger.chooser.needs.validation or scoring):
            return None
        validation = Validation(self._ledger.chooser, scoring)
        if self.eval_dataset is None or self.args.eval_strategy == "no":
            raise InputError(
                f"{validation.demand}, and the trainer never evaluates. Give it an eval_dataset, "
                "and set eval_strategy='steps' and eval_steps."
            )
        if len(self.curriculum.tasks) == 1 and not isinstance(self.eval_dataset, dict):
            validation.use_whole(self.eval_dataset)
            return validation
        if isinstance(self.eval_dataset, dict):
            validation.use_entries(self.eval_dataset)
            return validation
        task_of = self._eval_task_of
        if task_of is None:
            task_of = self._task_of
            if not (isinstance(task_of, str) or callable(task_of)):
                raise InputError(
                    f"{validation.demand}, and task_of covers only the training rows. "
                    "Give the task of each row of eval_dataset as eval_task_of=."
                )
        validation.split(self.eval_dataset, self._tasks_of(self.eval_dataset, task_of))
        return validation

    def _evaluate_task(self, task: Any, ignore_keys: Any = None, **kwargs: Any) -> dict[str, float]:
        # By name, because with persistent workers the host reuses one loader for all unnamed data.
        assert self._validation is not None
        name, prefix = self._validation.names[task], self._validation.prefix(task)
        model: Any = self.model_wrapped
        parts = replaced(self, eval_dataset=self._validation.datasets, _following=False)
        with parts, unseen(self), undisturbed(model):
            metrics = self.evaluate(name, ignore_keys, prefix, **kwargs)
        return {key: value for key, value in metrics.items() if key.startswith(f"{prefix}_")}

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

    def _on_epoch_begin(self) -> None:
        """Before the first step, try one evaluation if only that can show which metrics come."""
        validation = self._validation
        if validation and self._metrics_unchecked:
            self._metrics_unchecked = False
            if not set(validation.metrics) <= self._certain_metrics():
                task = self._ledger.chooser.tasks[0]
                validation.score(task, self._evaluate_task(task))

    def _certain_metrics(self) -> set[str]:
        """The metrics that every evaluation is known to give."""
        raise NotImplementedError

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
