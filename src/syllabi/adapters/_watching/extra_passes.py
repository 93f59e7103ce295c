"""The extra forward passes and norms that some syllabuses need around an optimiser step."""

import inspect
import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, get_args

import torch
from torch.overrides import TorchFunctionMode

from syllabi.adapters._shared.batches import Batches
from syllabi.adapters._watching.terms import LOSSES, arguments
from syllabi.core.draws import Draw
from syllabi.core.errors import InputError
from syllabi.core.measuring import FROM_LOSS, FROM_WEIGHTS, ExtraMeasures
from syllabi.core.values import on_host
from syllabi.data import generators
from syllabi.data.undisturbed import undisturbed

Dropout = Literal["matched", "off"]
DROPOUTS = get_args(Dropout)

SUPPLIED = FROM_LOSS | FROM_WEIGHTS

_HALVES = (torch.float16, torch.bfloat16)
_REDUCTIONS = ("mean", "sum", "nanmean", "nansum")


class ExtraPasses:
    """Measures those of `SUPPLIED` that the curriculum needs. Training is not disturbed.

        passes.before_step()             # just before the step's first forward pass
        passes.end_step({"loss": loss})  # after the optimiser: this observes the step

    `loss_of(micro_batches)` is the step's loss on this rank, from a list of batches on the CPU;
    it runs without gradients, and for a mixed draw it gives each row's loss.
    `cost_of(micro_batches)` prices a pass, if passes differ in cost.

    With `dropout="matched"` each pass replays the training pass's random numbers, so `loss_after`
    takes one pass; the first step checks that `loss_of` does reproduce the training loss. With
    "off" the model is in eval mode, and `loss` is measured by a pass of its own. So it is if the
    loss comes in half precision, which cannot show one step's gain: then it is taken in single.
    """

    def __init__(
        self,
        source: Batches,
        model: torch.nn.Module,
        loss_of: Callable[[list[Any]], Any],
        *,
        dropout: str = "matched",
        cost_of: Callable[[list[Any]], float] | None = None,
    ) -> None:
        self._source, self._ranks = source, source.ledger.ranks
        curriculum: Any = source.ledger.chooser
        self._model = model
        self._loss_of = loss_of
        self._cost_of = cost_of
        self._matched = dropout == "matched"
        self._measures = ExtraMeasures(curriculum, self._loss, lambda: weight_norm(model))
        needed = curriculum.needs.training
        self._any_pass = not FROM_LOSS.isdisjoint(needed)
        self._paired = "loss_after" in needed
        self._unchecked = self._paired and self._matched
        self._widens: bool | None = None

    def before_step(self) -> None:
        """Measure the current draw at the present weights."""
        draw = self._source.current
        self._chance = generators.snapshot(self._model) if self._any_pass else {}
        self._costs: list[float] = []
        # A pass that checks the set-up is no need of the syllabus, and is not charged.
        if self._unchecked or (self._any_pass and self._widens is None):
            self._replayed = self._pass(self._source.rebuild(draw))
            if self._widens is None:
                self._widens = self._is_narrow()
        self._before = self._measures.before_step(draw)
        if self._paired and (self._widens or not self._matched):
            self._before["loss"] = self._loss(draw)

    def end_step(self, metrics: dict[str, Any], overflowed: Any = False) -> None:
        """Observe the step's own `metrics` and the extra ones, unless its gradient `overflowed`."""
        source, ledger = self._source, self._source.ledger
        needed = set(ledger.chooser.needs.training)
        if needed - {"loss"}:
            if self._unchecked:
                self._unchecked = not all(self._ranks.gather(lambda: self._check_replay(metrics)))
            metrics = metrics | self._before | self._measures.after_step(source.current)
            # forward_cost is summed over the ranks, and so is cost where it is given.
            each = 1 if self._cost_of else metrics.get("cost", 1 / self._ranks.size)
            metrics["forward_cost"] = sum(self._costs) * each
        if needed - ({"loss"} if source.by_row else set()):
            metrics = dict(on_host(metrics | {"overflowed": overflowed}))
            if metrics.pop("overflowed"):
                cost = {"cost": metrics["cost"]} if "cost" in metrics else {}
                reason = "the gradient overflowed in float16"
                return ledger.observe_nothing(source.advance(), reason, **cost)
        return ledger.observe(source.advance(), **metrics)

    def _loss(self, draw: Draw) -> torch.Tensor:
        batches = self._source.rebuild(draw)
        self._costs.append(self._cost_of(batches) if self._cost_of else 1.0)
        return self._pass(batches, _SinglePrecisionLoss() if self._widens else None)

    def _pass(self, batches: list[Any], mode: TorchFunctionMode | None = None) -> torch.Tensor:
        with undisturbed(self._model), torch.no_grad():
            generators.restore(self._chance, self._model)
            if not self._matched:
                self._model.eval()
            if mode is None:
                return torch.as_tensor(self._loss_of(batches))
            with torch.compiler.set_stance("force_eager"), mode:
                return torch.as_tensor(self._loss_of(batches))

    def _is_narrow(self) -> bool:
        """Whether the loss, or a term of it, is worked out in half precision on any rank."""
        tensors = [self._replayed, *self._model.parameters()]
        if not any(tensor.dtype in _HALVES for tensor in tensors):
            return False
        mode = _SinglePrecisionLoss()
        self._pass(self._source.rebuild(self._source.current), mode)
        return any(self._ranks.gather(lambda: mode.was_needed))

    def _check_replay(self, metrics: dict[str, Any]) -> bool:
        """Whether the two losses could be compared. They must then agree."""
        losses = metrics.get("loss", math.nan), self._replayed
        trained, replayed = (float(torch.as_tensor(each).float().nanmean()) for each in losses)
        if not math.isfinite(trained + replayed):
            return False
        if not math.isclose(
            trained, replayed, rel_tol=0.03 if self._widens else 1e-3, abs_tol=1e-6
        ):
            raise InputError(
                f"The training step's loss was {trained:.6g}, but a second pass on the same batch "
                f"and weights gave {replayed:.6g}, so their difference would not measure "
                "learning. Compute the same loss in both, or pass dropout='off'."
            )
        return True


class _SinglePrecisionLoss(TorchFunctionMode):
    """Redoes in single precision each loss function, and each mean or sum down to one number."""

    was_needed = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (name := getattr(func, "__name__", "")) in LOSSES and inspect.isfunction(func):
            args, kwargs = (), arguments(func, args, kwargs or {})
        result = func(*args, **(kwargs or {}))
        if not (isinstance(result, torch.Tensor) and result.dtype in _HALVES):
            return result
        is_loss = name.endswith("_loss") or "cross_entropy" in name or name == "kl_div"
        if not (is_loss or (name in _REDUCTIONS and result.ndim == 0)):
            return result
        self.was_needed = True
        return func(*map(_widened, args), **{k: _widened(v) for k, v in (kwargs or {}).items()})


def _widened(value: Any) -> Any:
    return value.float() if isinstance(value, torch.Tensor) and value.dtype in _HALVES else value


def weight_norm(model: torch.nn.Module) -> torch.Tensor:
    """The Euclidean norm of the weights that are trained."""
    return _norm(weights for weights in model.parameters() if weights.requires_grad)


def grad_norm(optimiser: torch.optim.Optimizer, scaler: Any = None) -> torch.Tensor:
    """The Euclidean norm of the optimiser's gradient, less any scale that `scaler` has left on."""
    weights = (each for group in optimiser.param_groups for each in group["params"])
    norm = _norm(each.grad for each in weights if each.grad is not None)
    # A fused optimiser unscales within its own step.
    if scaler and optimiser.defaults.get("fused"):
        return norm / scaler.scale(torch.ones_like(norm))
    return norm


def _norm(tensors: Iterable[torch.Tensor]) -> torch.Tensor:
    # One step changes the weights' norm by less than single precision can show.
    norms: list[Any] = [
        torch.linalg.vector_norm(
            (tensor.coalesce().values() if tensor.is_sparse else tensor).detach(),
            dtype=torch.float32 if tensor.is_mps else torch.float64,
        )
        for tensor in tensors
    ]
    if not norms:
        return torch.zeros(())
    norms = [norm.full_tensor() if hasattr(norm, "full_tensor") else norm for norm in norms]
    return torch.linalg.vector_norm(torch.stack([norm.to(norms[0].device) for norm in norms]))
