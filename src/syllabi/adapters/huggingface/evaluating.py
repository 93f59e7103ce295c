"""A `Trainer` whose evaluations also score each task, for the curriculum and its record."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from transformers import Trainer

from syllabi.adapters._shared.ledger import Ledger
from syllabi.adapters.huggingface.unseen import unseen
from syllabi.adapters.huggingface.validation import Validation
from syllabi.core.errors import InputError
from syllabi.data.rows import PerRow, row_tasks
from syllabi.data.undisturbed import replaced, undisturbed


class EvaluatingTrainer(Trainer):
    """Reports a round of validation to the ledger at each evaluation, while it is `_following`."""

    _ledger: Ledger

    def __init__(
        self, *args: Any, task_of: PerRow | None, eval_task_of: PerRow | None, **kwargs: Any
    ) -> None:
        self._task_of: Any = task_of
        self._eval_task_of = eval_task_of
        self._given = [id(value) for value in (*args, *kwargs.values())]
        self._validation: Validation | None = None
        self._following = False
        self._evaluating = "eval"  # the prefix of the evaluation under way
        self._eval_costs: defaultdict[str, float] = defaultdict(float)
        self._task_metrics: dict[str, float] = {}  # ours, for the log of that evaluation
        self._reported_at: int | None = None
        self._metrics_unchecked = False
        super().__init__(*args, **kwargs)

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
        """Log as the host does, with each task's scores beside an evaluation's."""
        if f"{self._evaluating}_runtime" in logs:
            logs.update(self._task_metrics | logs)
            # TRL's trainers give their own figures the same names in every evaluation.
            if self._evaluating.startswith("eval_") and hasattr(self, "_metrics"):
                name, own = self._evaluating.removeprefix("eval_"), self._metrics.get("eval", {})
                own.update({f"{name}_{key}": list(values) for key, values in own.items()})
        super().log(logs, start_time)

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
        if len(self._ledger.chooser.tasks) == 1 and not isinstance(self.eval_dataset, dict):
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

    def _evaluate_task(self, task: Any, ignore_keys: Any = None, **kwargs: Any) -> dict[str, float]:
        # By name, because with persistent workers the host reuses one loader for all unnamed data.
        assert self._validation is not None
        name, prefix = self._validation.names[task], self._validation.prefix(task)
        model: Any = self.model_wrapped
        parts = replaced(self, eval_dataset=self._validation.datasets, _following=False)
        with parts, unseen(self), undisturbed(model):
            metrics = self.evaluate(name, ignore_keys, prefix, **kwargs)
        return {key: value for key, value in metrics.items() if key.startswith(f"{prefix}_")}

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
