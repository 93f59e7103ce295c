"""Turns what Lightning's `validation_step` returns into a score for each task."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Trainer
from lightning.pytorch.utilities import CombinedLoader
from lightning.pytorch.utilities.data import extract_batch_size

from syllabi.adapters._shared.batches import Batches
from syllabi.core.errors import InputError, listing
from syllabi.core.values import read_number


def as_metrics(outputs: Any) -> Mapping[str, Any]:
    """A step's result by name. A bare value is its loss."""
    if isinstance(outputs, Mapping):
        return outputs
    return {} if outputs is None else {"loss": outputs}


def summand(name: str, value: Any) -> Any:
    """One number of a step's result, fit to be added up. A tensor stays on its device."""
    if torch.is_tensor(value) and value.numel() == 1:
        return value.detach().reshape(()).to(torch.float32 if value.is_mps else torch.float64)
    return read_number(name, value, "Feedback")


class Validation:
    """Averages the needed metrics over each task's rows on this rank."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._tasks: dict[int, Any] = {}  # by dataloader_idx
        self._previews: dict[int, list[str]] = {}
        self._sums: defaultdict[Any, Any] = defaultdict(Counter)
        self._rows: Counter[Any] = Counter()
        self._has_scored = False

    @property
    def is_wanted(self) -> bool:
        """Whether there are scores that the curriculum or its record can use."""
        return bool(self._tasks)

    def preview(self, loader: int, outputs: Any) -> None:
        """Note the metrics of the sanity check, which runs before the curriculum is known."""
        self._previews[loader] = list(as_metrics(outputs)) or self._previews.get(loader, [])

    def prepare(self, trainer: Trainer, source: Batches) -> None:
        """Pair the validation loaders with tasks, or refuse them, before training."""
        self._source, curriculum, record = source, source.ledger.chooser, source.ledger.record
        self._names, self._tasks = list(curriculum.needs.validation), {}
        self._user = type(curriculum.rule).__name__ if self._names else "The Recorder"
        if record and record.scoring:
            self._names = list(dict.fromkeys([*self._names, record.scoring.metric]))
        if not self._names:
            return
        loaders = _loaders(trainer)
        if len(curriculum.tasks) == 1 and loaders is not None:
            count = len(CombinedLoader(loaders).flattened)
            self._tasks = dict.fromkeys(range(count), curriculum.tasks[0])
        else:
            self._pair(loaders)
        for loader, names in self._previews.items():
            if loader in self._tasks:
                self._require(names)

    def start(self) -> None:
        """Begin a round."""
        self._sums.clear()
        self._rows.clear()

    def add(self, loader: int, outputs: Any, batch: Any) -> None:
        """Count one batch of one validation loader."""
        if loader not in self._tasks or outputs is None:  # validation_step may skip a batch
            return
        metrics, source = as_metrics(outputs), self._source
        self._require(list(metrics))
        try:
            rows = extract_batch_size(batch)
        except MisconfigurationException:  # a batch with no tensor in it
            rows = source.batch_size
        values = {k: summand(k, x) for k, x in metrics.items() if k in (*self._names, "cost")}
        task = self._tasks[loader]
        self._rows[task] += rows
        self._sums[task]["cost"] += values.pop("cost", rows / source.step.rows)
        for name, value in values.items():
            self._sums[task][name] += value * rows

    def scores(self) -> dict[Any, dict[str, float]]:
        """The round's means by task, and each task's whole `cost`."""
        if not (self._sums or self._has_scored):
            self._require([])
        self._has_scored = True
        unscored = dict.fromkeys(self._names, math.nan) | {"cost": 0.0}
        return dict.fromkeys(self._tasks.values(), unscored) | {
            task: {
                name: total if name == "cost" else total / self._rows[task]
                for name, total in sums.items()
            }
            for task, sums in self._sums.items()
        }

    def _pair(self, loaders: Any) -> None:
        curriculum = self._source.ledger.chooser
        if not isinstance(loaders, Mapping) or len(loaders) != len(
            CombinedLoader(loaders).flattened
        ):
            raise InputError(
                f"{self._user} needs {listing(map(repr, self._names))} from validation by task. "
                "Write validation_step, give the validation loaders as {task: loader}, and keep "
                "limit_val_batches above 0."
            )
        self._tasks = {at: task for at, task in enumerate(loaders) if task in curriculum.tasks}
        missing = [repr(task) for task in curriculum.tasks if task not in loaders]
        if missing and (curriculum.needs.validation or not self._tasks):
            raise InputError(
                f"{self._user} needs validation of {listing(missing)}, and the loaders are named "
                f"{listing(map(repr, loaders))}. Give one for each task, as {{task: loader}}."
            )

    def _require(self, returned: list[str]) -> None:
        if missing := [name for name in self._names if name not in returned]:
            needed = missing[0] in self._source.ledger.chooser.needs.validation
            raise InputError(
                f"{self._user if needed else 'The Recorder'} needs {missing[0]!r}, and "
                f"validation_step returned {listing(map(repr, returned), 10) or 'nothing'}. "
                f"Return {{{missing[0]!r}: ...}} from it; self.log alone is not enough."
            )


def _loaders(trainer: Trainer) -> Any:
    if not trainer.enable_validation:
        return None
    if trainer.val_dataloaders is None:  # Lightning waits for the first epoch that validates
        trainer.validating = True
        trainer.fit_loop.epoch_loop.val_loop.setup_data()
        trainer.training = True
    return trainer.val_dataloaders
