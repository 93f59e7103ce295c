"""Reading what the user says about rows: their labels, and a value for each row of a pick."""

from typing import Any

import numpy as np

from syllabi.core.curriculum import NotFiniteError
from syllabi.core.errors import InputError


def per_row(name: str, given: Any, count: int, call: str) -> np.ndarray:
    """An array, tensor or list of `count` numbers, as float32. They may not be finite."""
    try:
        plain = given.detach().cpu().float().numpy() if hasattr(given, "detach") else given
        values = np.asarray(plain, np.float32)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            f"{call} {name}={given!r:.60}. Give an array or a tensor with one number a row."
        ) from None
    if values.shape == (count,):
        return values
    if values.shape == (count, 1) or values.size == count == 1:
        return values.reshape(count)
    if values.size == 1:
        raise InputError(
            f"{call} one number for {name}, where each of the {count:,} rows needs its own. "
            'Do not average over the batch: in PyTorch, pass reduction="none" to the loss.'
        )
    if len(values) == count:
        raise InputError(
            f"{call} {name} of shape {values.shape}. Give one number a row: average over each "
            "row's tokens or outputs first."
        )
    raise InputError(
        f"{call} {len(values):,} values of {name} for {count:,} rows. Give one number for each "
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


def label_codes(labels: Any, size: int) -> np.ndarray:
    """Each row's group, numbered from 0 in the smallest type that will do."""
    try:
        given = np.asarray(labels.cpu() if hasattr(labels, "cpu") else labels)
        names, codes = np.unique(given, return_inverse=True)
    except (TypeError, ValueError):
        raise InputError(
            f"Selection: labels must be all numbers or all strings; got {labels!r:.60}."
        ) from None
    if given.shape != (size,):
        raise InputError(
            f"Selection: labels must have one entry for each of the {size:,} rows; got shape "
            f"{given.shape}."
        )
    return codes.astype(np.min_scalar_type(len(names)))
