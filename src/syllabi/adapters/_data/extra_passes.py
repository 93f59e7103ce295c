"""The extra forward passes and norms that some syllabuses need around an optimiser step."""

import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, get_args

import torch

from syllabi.adapters._data.batches import Batches
from syllabi.adapters._shared import generators
from syllabi.adapters._shared.ranks import numbers
from syllabi.core.draws import Draw
from syllabi.core.errors import InputError
from syllabi.core.measuring import FROM_LOSS, FROM_WEIGHTS, ExtraMeasures

Dropout = Literal["matched", "off"]
DROPOUTS = get_args(Dropout)

SUPPLIED = FROM_LOSS | FROM_WEIGHTS


class ExtraPasses:
    """Measures those of `SUPPLIED` that the curriculum needs. Training is not disturbed.

        passes.before_step()                       # just before the step's first forward pass
        metrics = passes.after_step(loss=loss)     # after the optimiser, before advance()
        ledger.observe(source.advance(), **metrics)

    `loss_of(micro_batches)` is the step's loss on this rank, from a list of batches on the CPU;
    it runs without gradients. `cost_of(micro_batches)` prices a pass, if passes differ in cost.

    With `dropout="matched"` each pass replays the training pass's random numbers, so `loss_after`
    takes one pass; the first step checks that `loss_of` does reproduce the training loss. With
    "off" the model is in eval mode, and `loss` is measured by a pass of its own.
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
        curriculum = source.ledger.curriculum
        self._model = model
        self._loss_of = loss_of
        self._cost_of = cost_of
        self._matched = dropout == "matched"
        self._measures = ExtraMeasures(curriculum, self._loss, lambda: weight_norm(model))
        needed = curriculum.needs.training
        self._any_pass = not FROM_LOSS.isdisjoint(needed)
        self._paired = "loss_after" in needed
        self._checked = False

    def before_step(self) -> None:
        """Measure the current draw at the present weights."""
        draw = self._source.current
        self._chance = generators.snapshot(self._model) if self._any_pass else {}
        self._costs: list[float] = []
        if self._paired and self._matched and not self._checked:
            self._replayed = self._loss(draw)
            self._costs.clear()  # a check of the set-up, not a need of the syllabus
        self._before = self._measures.before_step(draw)
        if self._paired and not self._matched:
            self._before["loss"] = self._loss(draw)

    def after_step(self, **metrics: Any) -> dict[str, Any]:
        """The step's own `metrics`, with the extra ones and their `forward_cost` added."""
        if self._paired and self._matched and not self._checked:
            self._ranks.gather(lambda: self._check_replay(metrics))
            self._checked = True
        found = metrics | self._before | self._measures.after_step(self._source.current)
        if self._cost_of:
            return found | {"forward_cost": sum(self._costs)}
        # forward_cost is summed over the ranks, and so is cost where it is given.
        cost = metrics.get("cost", 1 / self._ranks.size)
        return found | {"forward_cost": len(self._costs) * cost}

    def _loss(self, draw: Draw) -> float:
        batches = self._source.rebuild(draw)
        self._costs.append(self._cost_of(batches) if self._cost_of else 1.0)
        with generators.undisturbed(self._model), torch.no_grad():
            generators.restore(self._chance, self._model)
            if not self._matched:
                self._model.eval()
            return float(self._loss_of(batches))

    def _check_replay(self, metrics: dict[str, Any]) -> None:
        # A loss that is missing or not finite is for observe() to refuse.
        trained = numbers(metrics, ["loss"]).get("loss", math.nan)
        if math.isfinite(trained) and not math.isclose(
            trained, self._replayed, rel_tol=1e-3, abs_tol=1e-6
        ):
            raise InputError(
                f"The training step's loss was {trained:.6g}, but a second pass on the same batch "
                f"and weights gave {self._replayed:.6g}, so their difference would not measure "
                "learning. Compute the same loss in both, or pass dropout='off'."
            )


def weight_norm(model: torch.nn.Module) -> torch.Tensor:
    """The Euclidean norm of the weights that are trained."""
    return _norm(weights for weights in model.parameters() if weights.requires_grad)


def grad_norm(model: torch.nn.Module) -> torch.Tensor:
    """The Euclidean norm of the gradient. Take it after unscaling and before clipping."""
    return _norm(weights.grad for weights in model.parameters() if weights.grad is not None)


def _norm(tensors: Iterable[torch.Tensor]) -> torch.Tensor:
    # One step changes the weights' norm by less than single precision can show.
    norms = [
        torch.linalg.vector_norm(
            (tensor.coalesce().values() if tensor.is_sparse else tensor).detach(),
            dtype=torch.float32 if tensor.is_mps else torch.float64,
        )
        for tensor in tensors
    ]
    if not norms:
        return torch.zeros(())
    return torch.linalg.vector_norm(torch.stack([norm.to(norms[0].device) for norm in norms]))
