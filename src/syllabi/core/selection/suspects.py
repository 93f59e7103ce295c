"""The rows that look mislabelled, as a table."""

from typing import TYPE_CHECKING, Any

import numpy as np

from syllabi.core.errors import InputError
from syllabi.core.selection.selector import Rows

if TYPE_CHECKING:
    import pandas


def table_of(
    rows: np.ndarray, state: Rows, names: np.ndarray | None, logits: Any
) -> "pandas.DataFrame":
    """`names` are the labels that were given, by their numbers in the state."""
    import pandas

    losses = state.get("loss", np.full(state.size, np.nan))[rows].astype(float)
    table = pandas.DataFrame({"row": rows, "doubt": -np.expm1(-losses)})
    if state.labels is not None:
        codes = state.labels[rows].astype(int)
        table["label"] = codes - 1 if names is None else names[codes]
    if logits is not None:
        table["likelier_label"] = _likeliest(logits, rows, state.size) if len(rows) else []
    return table


def _likeliest(logits: Any, rows: np.ndarray, size: int) -> np.ndarray:
    given, wanted = (logits(rows), len(rows)) if callable(logits) else (logits, size)
    scores = np.asarray(given.detach().float().cpu() if hasattr(given, "detach") else given)
    if scores.ndim not in (1, 2) or len(scores) != wanted:
        raise InputError(
            f"suspect_table() needs logits of shape ({wanted}, classes); got {scores.shape}."
        )
    scores = scores.reshape(wanted, -1)[slice(None) if callable(logits) else rows]
    return scores.argmax(1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(int)
