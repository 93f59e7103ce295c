"""Finds each row's loss inside a training step, and applies a pick's weights to its gradient."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from syllabi.core.errors import InputError

_OVER_CLASSES = {functional.cross_entropy, functional.nll_loss}
_LOSSES = _OVER_CLASSES | {
    functional.binary_cross_entropy,
    functional.binary_cross_entropy_with_logits,
    functional.huber_loss,
    functional.l1_loss,
    functional.mse_loss,
    functional.smooth_l1_loss,
}
_FLATTENERS = {"view", "reshape", "flatten", "ravel"}


class Terms(TorchFunctionMode):
    """The terms of one batch's loss, by row.

    While it is entered, each of PyTorch's loss functions is run unreduced and then reduced here, so
    the model computes nothing twice and its loss keeps its value. Only the gradient is weighted.
    If the rows lie end to end in one sequence, `owners` has the row of each token.
    """

    def __init__(self, weights: np.ndarray, owners: torch.Tensor | None) -> None:
        super().__init__()
        self.rows = len(weights)
        self.was_given = self.was_skipped = False
        self._weights = None if (weights == 1).all() else torch.tensor(weights)
        self._owners = owners
        self._scoring = not torch.is_grad_enabled()
        self._lengths = {self.rows}  # of the tensors known to run row by row
        self._found: list[torch.Tensor] = []
        self._hooks: list[Any] = []

    def give(
        self, losses: torch.Tensor, counted: torch.Tensor | None = None, *, through: torch.Tensor
    ) -> None:
        """Use these losses, of rows or of their tokens, in place of any that were found.

        Their gradient passes `through` a tensor that also runs row by row.
        """
        if self._matters(through):
            for hook in self._hooks:
                hook.remove()
            self._found, self._hooks, self.was_given = [], [], True
            self._add(losses, counted)
            self._weigh(through)

    def total(self) -> torch.Tensor | None:
        """Each row's loss: the mean over its labels in each term, summed over the terms."""
        if not self._found:
            return None
        return torch.stack([term.to(self._found[0].device) for term in self._found]).sum(0)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _LOSSES:
            return self._loss(func, *args, **kwargs)
        result = func(*args, **kwargs)
        if getattr(func, "__name__", "") in _FLATTENERS and not torch.compiler.is_compiling():
            labels = args[0] if args else result
            if not labels.requires_grad and labels.shape[:1] == (self.rows,):
                self._lengths.update(result.shape[:1])
        return result

    def _loss(self, func: Any, given: torch.Tensor, target: torch.Tensor, **options: Any) -> Any:
        reduction = options["reduction"]
        deprecated = options.get("size_average"), options.get("reduce")
        if deprecated != (None, None) or not (self._matters(given) and self._fits(target)):
            return func(given, target, **options)
        each = func(given, target, **options | {"reduction": "none"})
        weight, counted, count = options.get("weight"), None, torch.tensor(each.numel())
        if func in _OVER_CLASSES and not target.is_floating_point():
            counted = target != options["ignore_index"]
            count = (counted if weight is None else weight[target * counted] * counted).sum()
        elif weight is not None and func in (functional.mse_loss, functional.l1_loss):
            count = weight.sum()
        self._add(each, counted)
        self._weigh(each)
        if reduction == "none":
            return each
        total = each.sum(dtype=torch.promote_types(each.dtype, torch.float32))
        return (total / count if reduction == "mean" else total).to(each.dtype)

    def _fits(self, target: torch.Tensor) -> bool:
        if self.rows == 1 or self._owners_of(target) is not None:
            return True
        if not target.ndim or self._owners is not None:
            return False
        # A compiled model cannot be watched as it flattens its labels.
        blind = torch.compiler.is_compiling()
        return len(target) % self.rows == 0 and (blind or len(target) in self._lengths)

    def _owners_of(self, values: torch.Tensor) -> torch.Tensor | None:
        if self._owners is None or not values.ndim:
            return None
        tokens = values.shape[values.ndim > 1 and len(values) == 1]
        # A language model may leave out the last token, which predicts nothing.
        fits = 0 <= len(self._owners) - tokens <= 1
        return self._owners[:tokens].to(values.device) if fits else None

    def _add(self, each: torch.Tensor, counted: torch.Tensor | None) -> None:
        values = each.detach().float()
        counts = torch.ones_like(values) if counted is None else counted.float()
        both = torch.stack([values, counts.reshape_as(values)])
        if (owners := self._owners_of(each)) is None:
            sums = both.reshape(2, self.rows, -1).sum(2)
        else:
            by_token = both.reshape(2, len(owners), -1).sum(2)
            sums = both.new_zeros(2, self.rows).index_add(1, owners, by_token)
        self._found.append(sums[0] / sums[1])

    def _weigh(self, tensor: torch.Tensor) -> None:
        if self._weights is None or not tensor.requires_grad:
            return
        weights, owners = self._weights.to(tensor.device, tensor.dtype), self._owners_of(tensor)
        column = (weights if owners is None else weights[owners])[:, None]

        def weighted(gradient: torch.Tensor) -> torch.Tensor:
            return (gradient.reshape(len(column), -1) * column).reshape_as(gradient)

        self._hooks.append(tensor.register_hook(weighted))

    def _matters(self, tensor: torch.Tensor) -> bool:
        """Whether it is trained on, unlike a loss that is taken only to be logged."""
        return tensor.requires_grad or self._scoring


def no_row_losses(rule: object, terms: Terms, cure: str) -> InputError:
    """The error for a training step in which `terms` found nothing."""
    return InputError(
        f"{type(rule).__name__} needs each row's loss, and none could be found for a batch of "
        f"{terms.rows:,} rows. {cure}"
    )


def owners_of_tokens(inputs: Any, rows: int, lengths: Any = None) -> torch.Tensor | None:
    """Each token's row, if the batch has its rows end to end and no padding between them.

    A packed row holds several sequences, and so can be found only by the rows' `lengths`.
    """
    positions = inputs.get("position_ids") if isinstance(inputs, Mapping) else None
    if rows == 1 or positions is None or positions.ndim != 2 or len(positions) != 1:
        return None
    if len(inputs.get("input_ids", positions)) != 1:
        return None
    owners = (positions[0] == positions[0, 0]).cumsum(0) - 1
    if owners[-1] >= rows and lengths is not None and rows < sum(lengths) <= len(owners):
        ends = torch.as_tensor(lengths, device=owners.device).cumsum(0)
        owners = torch.bucketize(torch.arange(len(owners), device=ends.device), ends, right=True)
    labels = inputs.get("shift_labels", inputs.get("labels"))
    by_token = labels is not None and labels.shape == positions.shape
    # Padding at the end looks like more sequences, but has no labels.
    if owners[-1] < rows - 1 or (by_token and (labels[0, owners >= rows] != -100).any()):
        raise InputError(
            f"A batch of {rows:,} rows holds {int(owners[-1]) + 1:,} sequences, so their losses "
            "cannot be told apart. Give each row one sequence, or set padding_free=False."
        )
    return owners.clamp(max=rows - 1)
