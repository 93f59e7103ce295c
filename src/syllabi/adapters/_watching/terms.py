"""Finds each row's loss inside a training step, and applies a pick's weights to its gradient."""

import inspect
import itertools
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from syllabi.adapters._watching.owners import MOVES, Owners
from syllabi.core.errors import InputError

_OVER_CLASSES = {"cross_entropy", "linear_cross_entropy", "nll_loss"}
LOSSES = _OVER_CLASSES | {
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "huber_loss", "kl_div", "l1_loss",
    "mse_loss", "smooth_l1_loss",
}  # fmt: skip
_FUNCTIONS = {getattr(functional, name) for name in LOSSES if hasattr(functional, name)}
_TURNS = {Tensor.flatten, Tensor.permute, Tensor.t, Tensor.transpose}
_SUMS = {"sum", "nansum", "dot", "matmul"}
_AVERAGES = {"mean", "batchmean", "nanmean", "div", "divide", "idiv", "itruediv", "truediv"}
_PRODUCTS = {"div", "divide", "dot", "imul", "matmul", "mul", "multiply", "rmul", "truediv"}
_LINEAR = _SUMS | _AVERAGES | MOVES
_LINEAR |= {
    "add", "bfloat16", "clone", "contiguous", "cpu", "cuda", "double", "float", "half", "iadd",
    "imul", "isub", "masked_fill", "mul", "multiply", "nan_to_num", "neg", "radd", "rmul", "rsub",
    "setitem", "sub", "to", "type_as", "where",
}  # fmt: skip
_signature = cache(inspect.signature)


class Reading(NamedTuple):
    """Each row's loss, the whole loss, and the part of that which belongs to no row."""

    rows: Tensor
    loss: Tensor
    rest: Tensor
    operations: frozenset[str]


class _StandIn(NamedTuple):
    value: Tensor  # in our own graph
    operations: frozenset[str] = frozenset()  # that led to it from the labels' losses


class _Term(NamedTuple):
    leaf: Tensor  # stands for the loss function's result
    losses: Tensor  # of each label, without class weights
    shares: Tensor  # of each label in that result
    owners: Tensor
    is_weighted: bool


class Terms(TorchFunctionMode):
    """The terms of one batch's loss, by row.

    Every call runs as it would unwatched. On the side, each loss function is run again unreduced,
    and the arithmetic on its result is repeated on a stand-in. That small graph of ours gives each
    label's coefficient in the final loss, with or without gradients, and inside checkpoints.
    """

    def __init__(self, weights: np.ndarray, owners: Owners) -> None:
        super().__init__()
        self.rows, self.owners = len(weights), owners
        self.trained: list[Tensor] = []  # what `backward` was called on
        self.lost = 0  # the loss functions whose labels could not be traced to rows
        self.auxiliary: Any = 0.0  # how much of the loss a model has declared to be no row's
        self.is_a_share = False  # of a step's loss: a sum over all of that step's count of labels
        self._weights = None if (weights == 1).all() else torch.tensor([*weights, 1.0])
        self._training = torch.is_grad_enabled()
        self._terms: list[_Term] = []
        self._stand_ins = WeakTensorKeyDictionary()
        self._beyond = WeakTensorKeyDictionary()  # made from those, in ways that we cannot follow
        self._scaled: tuple[Any, Any] = None, None
        self._hooks: list[Any] = []
        self._see = _uncompiled() if "torch._dynamo" in sys.modules else Terms.see

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_compiling() and not self._breaks_graph(func, args):
            return func(*args, **(kwargs or {}))
        return self._see(self, func, args, kwargs or {})

    def see(self, func: Any, args: Any, kwargs: Any) -> Any:
        """Make a call, and take note of it."""
        name = getattr(func, "__name__", "")
        name = (getattr(func.__self__, "__name__", "") if name == "__get__" else name).strip("_")
        if func in _FUNCTIONS:
            return self._loss(func, arguments(func, args, kwargs))
        if name == "backward":
            losses = args[0] if isinstance(args[0], Sequence) else args[:1]
            scaled, unscaled = self._scaled
            self.trained += [unscaled if loss is scaled else loss for loss in losses]
        stand_in = self._repeat(name, func, args, kwargs) if self._terms else None
        result = func(*args, **kwargs)
        with suppress(RuntimeError):  # nested tensors and lazy weights have no shape
            self.owners.note(name, func, args, kwargs, result)
        if stand_in:
            self._follow(args[0] if result is None else result, stand_in)
            # A gradient scaler's factor is a tensor, and is no part of the loss.
            factor = args[-1] if name == "mul" and result is not args[0] else None
            if isinstance(factor, Tensor) and not (factor.ndim or factor.requires_grad):
                self._scaled = result, args[0]
        elif self._terms and isinstance(result, Tensor) and result.requires_grad:
            given = (each for each in args if isinstance(each, Tensor))
            if any(each in self._stand_ins or each in self._beyond for each in given):
                self._beyond[result] = True
        return result

    def add(
        self, result: Tensor, losses: Tensor, shares: Tensor, owners: Tensor | None, how: str
    ) -> None:
        """Take `result` for a term: `losses` times their `shares`, reduced as `how` says."""
        if owners is None:
            self.lost += 1
            return
        with _aside():
            leaf = result.detach().to(torch.float32, copy=True).requires_grad_()
        self._follow(result, _StandIn(leaf, frozenset([how])))
        weighted = self._weights is None or torch.is_grad_enabled() or not self._training
        self._terms.append(_Term(leaf, losses.detach().float(), shares, owners, weighted))

    def weigh(self, tensor: Tensor, owners: Tensor | None) -> None:
        """Multiply the gradient that reaches `tensor` by the weights of the rows that own it."""
        if self._weights is not None and owners is not None and tensor.requires_grad:
            weights = self._weights.to(tensor.device, tensor.dtype, non_blocking=True)
            self._hooks.append(tensor.register_hook(lambda gradient: gradient * weights[owners]))

    def give(self, losses: Tensor) -> bool:
        """Use these, which run row by row, in place of any terms. Say whether they were used."""
        if losses.shape[1:2] == (self.owners.width,) and losses in self._stand_ins:
            return False  # time may come first, and the terms know better
        for hook in self._hooks:
            hook.remove()
        owners = self.owners.in_order(losses)
        self.add(losses, losses, torch.ones_like(losses, dtype=torch.float32), owners, "none")
        self.weigh(losses, owners)
        return True

    def followed(self) -> list[Tensor]:
        """The terms and the results made from them that are still in use, oldest first."""
        return list(self._stand_ins)

    def derived(self) -> list[Tensor]:
        """Those, and whatever else has been made from them."""
        return [*self._stand_ins, *self._beyond]

    def by_row(self, losses: Sequence[Tensor]) -> Reading | None:
        """Each row's loss in the sum of `losses`, or None if no term of theirs was followed.

        A row's loss is the mean over its labels, weighted as the loss weighs them, and on the
        loss's scale. It is per label if the loss is a bare sum, or a sum that `is_a_share`.
        """
        stand_ins = [self._stand_in(loss) for loss in losses]
        operations = frozenset().union(*(each.operations for each in stand_ins))
        if not operations:
            return None
        with _aside():
            loss = torch.stack([each.value.mean() for each in stand_ins]).sum()
            leaves = [term.leaf for term in self._terms]
            slopes = torch.autograd.grad(loss, leaves, allow_unused=True, retain_graph=True)
        rest, sums = loss.detach(), loss.new_zeros(2, self.rows + 1)
        for term, slope in zip(self._terms, slopes, strict=True):
            if slope is None:  # it was taken only to be logged
                continue
            if not term.is_weighted:
                raise InputError(
                    "A pick's weights cannot reach a loss inside a reentrant checkpoint. Pass "
                    "use_reentrant=False, or take the loss outside the checkpoint."
                )
            rest = rest - _product(slope, term.leaf.detach()).sum().to(rest.device)
            shares = _product(term.shares, slope).expand_as(term.losses)
            both = torch.stack([_product(shares, term.losses), shares.abs()]).reshape(2, -1)
            sums.index_add_(1, term.owners.reshape(-1).to(sums.device), both.to(sums.device))
        (totals, shares), scale = sums[:, :-1], sums[1, :-1].sum()
        if operations & _SUMS:
            is_mean = operations & _AVERAGES and not self.is_a_share
            scale = scale.clamp(min=1, max=None if is_mean else 1)
        return Reading(scale * totals / shares, loss.detach(), rest + sums[0, -1], operations)

    def _loss(self, func: Any, options: dict[str, Any]) -> Any:
        name, given, target = func.__name__, options["input"], options["target"]
        is_hard = name in _OVER_CLASSES and not target.is_floating_point()
        is_fused = name == "linear_cross_entropy"
        is_old = (options.get("size_average"), options.get("reduce")) != (None, None)
        is_broadcast = name not in _OVER_CLASSES and given.shape != target.shape
        owners = None if is_old or is_broadcast else self.owners.of(target)
        if owners is None:
            self.lost += 1
            return func(**options)
        if self._weights is not None and not is_fused:
            for key in ("input", "target"):  # through views, as other terms may share the tensors
                view = options[key] = options[key].view_as(options[key])
                self.weigh(view, owners.unsqueeze(min(1, owners.ndim)) if is_hard else owners)
        result, weight = func(**options), options.get("weight")
        with torch.no_grad():
            plain = {key: None for key in ("weight", "pos_weight") if key in options}
            losses = func(**options | plain | {"reduction": "none"})
            shares = torch.ones_like(losses, dtype=torch.float32)
            if is_hard:
                shares *= target != (-100 if (skip := options["ignore_index"]) is None else skip)
                shares *= 1 if weight is None else weight[target.long() * shares.long()] != 0
            elif name in _OVER_CLASSES:
                owners = owners.select(min(1, owners.ndim - 1), 0)
            elif weight is not None:
                shares *= weight
            if (reduction := options["reduction"]) in _AVERAGES:
                shares /= shares.sum().clamp(min=1e-30) if reduction == "mean" else len(given)
        if self._weights is not None and is_fused and result.requires_grad:
            result = self._weigh_fused(func, options, result.detach(), owners)
        self.add(result, losses, shares, owners, reduction)
        return result

    def _weigh_fused(self, func: Any, options: Any, value: Tensor, owners: Tensor) -> Tensor:
        """The last layer's gradient is formed inside the call, so it is taken from another."""
        with _aside():
            each = func(**options | {"reduction": "none"})
            self.weigh(each, owners)
            total = each.sum_to_size(value.shape)
            return value + (total - total.detach()) * (value / total.detach()).nan_to_num(1.0)

    def _repeat(self, name: str, func: Any, args: Any, kwargs: Any) -> _StandIn | None:
        """Make the call on stand-ins, if it is linear and takes a result that we follow."""
        if name not in _LINEAR or "out" in kwargs:
            return None
        given = itertools.chain(*(a if type(a) in (list, tuple) else [a] for a in args))
        tensors = [each for each in given if isinstance(each, Tensor)]
        parts = [self._stand_ins.get(each) for each in tensors]
        # A factor for each label that is itself trained, as in a focal loss, is no coefficient.
        trained = sum(each.requires_grad and each.numel() > 1 for each in tensors)
        if not any(parts) or (name in _PRODUCTS and trained > 1):
            return None
        with _aside():
            result = func(*(args := list(map(self._copy, args))), **kwargs)
            if not isinstance(result := args[0] if result is None else result, Tensor):
                return None
            before = (part.operations for part in parts if part)
            return _StandIn(result.float(), frozenset([name]).union(*before))

    def _copy(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._copy, value))
        if isinstance(value, Tensor) and value.is_floating_point():
            return self._stand_in(value).value.to(torch.float32, copy=True)
        return value

    def _stand_in(self, tensor: Tensor) -> _StandIn:
        return self._stand_ins.get(tensor) or _StandIn(tensor.detach().float())

    def _follow(self, tensor: Tensor, stand_in: _StandIn) -> None:
        self._stand_ins.pop(tensor, None)  # so that it comes last
        self._stand_ins[tensor] = stand_in

    def _breaks_graph(self, func: Any, args: Any) -> bool:
        """Compiled code is watched from its first loss on, and where labels are laid out for it."""
        if self._terms or func in _FUNCTIONS:
            return True
        lays_out = func in _TURNS or (func in (Tensor.view, Tensor.reshape) and len(args) == 2)
        return lays_out and args[0].dtype == torch.long


def arguments(func: Callable[..., Any], args: Any, kwargs: Any) -> dict[str, Any]:
    """A loss function's arguments by name, with any that it kept back from a mode."""
    given = _signature(func).bind(*args, **kwargs).arguments
    names = _signature(func).parameters
    if len(given) < len(names):  # l1_loss does not pass on its weight
        frames = itertools.islice(traceback.walk_stack(inspect.currentframe()), 8)
        own = next((frame.f_locals for frame, _ in frames if frame.f_code is func.__code__), {})
        return {key: given.get(key, own.get(key, each.default)) for key, each in names.items()}
    return given


@cache
def _uncompiled() -> Any:
    return torch.compiler.disable(Terms.see)


@contextmanager
def _aside() -> Iterator[None]:
    """Build a graph that a surrounding checkpoint does not count as its own."""
    saving = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda saved: saved)
    with torch.inference_mode(False), torch.enable_grad(), saving:
        yield


def _product(share: Tensor, value: Tensor) -> Tensor:
    """Zero where `share` is, even if `value` is NaN there."""
    return (share * value).where(share != 0, 0.0)
