"""Turns a trainer's evaluation data into one set per task, and its metrics into task scores."""

import math
from collections.abc import Mapping
from typing import Any

from syllabi.core.chooser import Chooser
from syllabi.core.errors import InputError, listing
from syllabi.core.scoring import Scoring
from syllabi.core.tasks import metric_names
from syllabi.data.rows import RowTasks


class Validation:
    """Knows each task's evaluation set by name. The host reports it as `eval_<name>_<metric>`.

    The syllabus's tasks are scored, or all tasks if a recorder has a `scoring` for its curves.
    """

    def __init__(self, chooser: Chooser, scoring: Scoring | None) -> None:
        self._chooser = chooser
        self._scores_all = scoring is not None
        self._host_scores_tasks = False
        needed = chooser.needs.validation
        self.metrics = list(dict.fromkeys([*needed, *([scoring.metric] if scoring else [])]))
        askers = [type(chooser.rule).__name__] * bool(needed)
        askers += ["the Recorder's scoring"] * self._scores_all
        self.demand = (
            f"Each task's validation {listing(map(repr, self.metrics))} is needed by "
            f"{' and '.join(askers)}"
        )
        self.names: Mapping[Any, str | None] = {}
        self.datasets: Any = {}

    def prefix(self, task: Any) -> str:
        """What the names of a task's metrics begin with."""
        return "eval" if self.names[task] is None else f"eval_{self.names[task]}"

    def use_whole(self, dataset: Any) -> None:
        """Use the host's own evaluation, where there is one task."""
        self.names = dict.fromkeys(self._chooser.tasks)
        self.datasets, self._host_scores_tasks = dataset, True

    def use_entries(self, datasets: Mapping[str, Any]) -> None:
        """Use a dict of datasets, all of which the host evaluates anyway."""
        self.names = {task: str(task) for task in self._chooser.tasks}
        if missing := [repr(name) for name in self.names.values() if name not in datasets]:
            raise InputError(
                f"{self.demand}, and eval_dataset has no entry {listing(missing)}. Give it one "
                "under str(task) for each task, or give a single dataset and eval_task_of=."
            )
        self.datasets, self._host_scores_tasks = datasets, True

    def split(self, dataset: Any, task_of: RowTasks) -> None:
        """Use one dataset. The host evaluates it whole, so a task's score takes its own pass."""
        tasks = self._chooser.tasks
        if empty := task_of.empty_tasks():
            raise InputError(
                f"{self.demand}, and no row of eval_dataset has the task {listing(empty)}. "
                "Hold out some rows of every task."
            )
        self.names = dict(zip(tasks, metric_names(tasks), strict=True))
        self.datasets = {self.names[task]: part for task, part in task_of.divide(dataset).items()}

    def unscored(self) -> list[Any]:
        """The tasks wanted now that the host's own evaluation leaves out."""
        return [] if self._host_scores_tasks else self._wanted()

    def scores(
        self, metrics: Mapping[str, float], costs: Mapping[str, float]
    ) -> dict[Any, dict[str, float]]:
        """A round for `report`, from the host's metrics and each evaluation's cost by prefix."""
        return {
            task: self.score(task, metrics) | {"cost": costs[self.prefix(task)]}
            for task in self._wanted()
        }

    def score(self, task: Any, metrics: Mapping[str, float]) -> dict[str, float]:
        """The needed metrics of one task."""
        prefix = f"{self.prefix(task)}_"
        given = {
            key.removeprefix(prefix): math.nan if value is None else value
            for key, value in metrics.items()
            if key.startswith(prefix)
        }
        if missing := [repr(name) for name in self.metrics if name not in given]:
            raise InputError(
                f"{self.demand}, and evaluating {task} gave no {listing(missing)}, only "
                f"{listing(map(repr, given), 12)}. Name one of those, without 'eval_', or add "
                "yours: from compute_metrics, or in GRPO with success= or log_metric."
            )
        return {name: given[name] for name in self.metrics}

    def _wanted(self) -> list[Any]:
        return list(self._chooser.tasks) if self._scores_all else self._chooser.to_evaluate()
