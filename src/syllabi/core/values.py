"""Reads the numbers that a user gives as feedback: one for a batch, or one for each row."""

import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from syllabi.core.errors import InputError, NotFiniteError

LARGEST = 1e100  # beyond it, a rule's own arithmetic could overflow


def on_host(metrics: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """`metrics`, with their tensors fetched in one copy, since each copy waits for the device."""
    torch: Any = sys.modules.get("torch")
    tensors = {name: x for name, x in metrics.items() if torch and type(x) is torch.Tensor}
    tensors = {name: x for name, x in tensors.items() if not x.is_cpu} or tensors
    if len(tensors) < 2:
        return metrics
    first = next(iter(tensors.values()))
    exact = torch.float32 if first.is_mps else torch.float64
    flat = torch.cat([x.detach().reshape(-1).to(first.device, exact) for x in tensors.values()])
    parts = np.split(flat.numpy(force=True), np.cumsum([x.numel() for x in tensors.values()])[:-1])
    fetched = zip(tensors.items(), parts, strict=True)
    return {**metrics, **{name: part.reshape(x.shape) for (name, x), part in fetched}}


def beside(values: np.ndarray, other: Any) -> Any:
    """`values` on the device of `other`, if that is a tensor. Nothing waits for the copy."""
    if not hasattr(other, "detach"):
        return values
    return sys.modules["torch"].from_numpy(values).to(other.device, non_blocking=True)


def unusable(metrics: Mapping[str, float], names: Any) -> str:
    """The first of `names` whose value is not finite, or nearly so, as in `loss=nan`."""
    bad = (name for name in names if name in metrics and not abs(metrics[name]) <= LARGEST)
    return next((f"{name}={metrics[name]}" for name in bad), "")


def read_number(name: str, value: Any, call: str) -> float:
    """A metric as a float, which may not be finite. `call` names what was given it."""
    try:
        # item() also reads a tensor that still carries its gradient.
        return float(value.item() if hasattr(value, "item") else value + 0)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        raise InputError(
            f"{call} got {name}={value!r:.60}. Give one number, such as the batch's mean."
        ) from None


def finite(name: str, value: Any, call: str) -> float:
    """A metric as a finite float."""
    if not math.isfinite(number := read_number(name, value, call)):
        raise NotFiniteError(
            f"{call} got {name}={number}. Metrics must be finite; has training diverged?"
        )
    return number


def per_row(name: str, given: Any, count: int, call: str) -> np.ndarray:
    """An array, tensor or list of `count` numbers, as float32. They may not be finite."""
    try:
        plain = given.detach().float().numpy(force=True) if hasattr(given, "detach") else given
        values = np.asarray(plain, np.float32)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            f"{call} {name}={given!r:.60}. Give an array or a tensor with one number a row."
        ) from None
    check_per_row(name, values.shape, count, call)
    return values.reshape(count)


def check_per_row(name: str, shape: tuple[int, ...], count: int, call: str) -> None:
    """Refuse values of this `shape`, unless they are one number for each of `count` rows."""
    if shape in ((count,), (count, 1)) or math.prod(shape) == count == 1:
        return
    if math.prod(shape) == 1:
        raise InputError(
            f"{call} one number for {name}, where each of the {count:,} rows needs its own. "
            'Do not average over the batch: in PyTorch, pass reduction="none" to the loss.'
        )
    if shape[0] == count:
        raise InputError(
            f"{call} {name} of shape {shape}. Give one number a row: average over each "
            "row's tokens or outputs first."
        )
    raise InputError(
        f"{call} {shape[0]:,} values of {name} for {count:,} rows. Give one number for each "
        "row, in the order of the rows."
    )


def require_finite(name: str, values: np.ndarray, rows: np.ndarray, call: str) -> None:
    """Refuse NaN and infinity, and name the first row that has one."""
    finite = np.isfinite(values)
    if not finite.all():
        at = finite.argmin()
        raise NotFiniteError(
            f"{call} {name}={values[at]} for row {rows[at]}. Values must be finite; has training "
            "diverged? To leave rows out of feedback, give observe() a mask as `where`."
        )
