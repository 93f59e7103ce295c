"""Gathers what `training_step` returns over the micro-batches of one optimiser step."""

from collections.abc import Mapping
from typing import Any

import torch

from syllabi.adapters._shared.batches import Batches
from syllabi.adapters._watching.extra_passes import ExtraPasses, grad_norm
from syllabi.adapters.lightning.validation import as_metrics, summand
from syllabi.core.values import check_per_row


class StepFeedback:
    """Takes each micro-batch's outputs and each optimiser's gradient, and gives them as one."""

    def __init__(self, trainer: Any, source: Batches, passes: ExtraPasses) -> None:
        self._trainer, self._source, self._passes = trainer, source, passes
        self._needed = source.ledger.chooser.needs.training
        self._scaler: Any = (
            trainer.scaler if trainer.scaler and trainer.scaler.is_enabled() else None
        )
        self._outputs: list[Mapping[str, Any]] = []
        self._norms: dict[int, torch.Tensor] = {}  # by optimiser
        self._scales: list[torch.Tensor] = []

    def add(self, outputs: Any) -> None:
        """Take note of a micro-batch, unless `training_step` skipped it."""
        metrics = as_metrics(outputs)
        if metrics or not self._trainer.lightning_module.automatic_optimization:
            self._outputs.append(metrics)

    def before_update(self, optimizer: Any) -> None:
        """Take note of a gradient that is about to be applied."""
        if self._needed and self._scaler:
            self._scales.append(self._scale())
        if "grad_norm" in self._needed:
            self._norms[id(optimizer)] = grad_norm(optimizer, self._scaler)

    def give(self, metrics: dict[str, Any]) -> None:
        """End the step. `metrics` has the rows' losses, if feedback goes by row."""
        source, outputs, norms, scales = self._source, self._outputs, self._norms, self._scales
        self._outputs, self._norms, self._scales = [], {}, []
        needed = {*self._needed, "loss", "cost"}
        if len(outputs) < source.micro_batches and needed != {*metrics, "cost"}:
            reason = "training_step returned None, or a resume cut the step in two"
            return source.ledger.skip(source.advance(), reason)
        if norms:
            metrics["grad_norm"] = torch.stack(list(norms.values())).norm()
        for name in needed - ({"loss"} if source.by_row else set()):
            if outputs and all(name in output for output in outputs):
                metrics[name] = self._over_step(name, [output[name] for output in outputs])
        if not source.by_row:  # the other names are not read, but an error may list them
            metrics = {name: None for name in outputs[0] if name not in needed} | metrics
        overflowed = bool(scales) and self._scale() < torch.stack(scales).max()
        return self._passes.end_step(metrics, overflowed)

    def _over_step(self, name: str, values: list[Any]) -> Any:
        if self._source.by_row and name != "cost":
            parts = [torch.as_tensor(value).detach() for value in values]
            for part, rows in zip(parts, self._source.widths, strict=True):
                check_per_row(name, tuple(part.shape), rows, "training_step gave")
            return torch.cat([part.reshape(-1) for part in parts])
        total = sum(summand(name, value) for value in values)
        # Lightning has already divided the loss by the number of micro-batches.
        return total if name in ("loss", "cost") else total / len(values)

    def _scale(self) -> torch.Tensor:
        """The scaler's factor, without the wait for the device that `get_scale` makes."""
        return self._scaler.scale(torch.ones((), device=self._trainer.strategy.root_device))
