"""Scores for the difficulty of a row: given by the user, its length, or a model's loss."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from syllabi.core.errors import InputError, check_number, listing
from syllabi.data import rows
from syllabi.data.generators import seeded
from syllabi.data.rows import PerRow
from syllabi.data.undisturbed import undisturbed


@dataclass(frozen=True)
class Score:
    """A way to score all the rows of a dataset at once."""

    of: Callable[[Any], np.ndarray]


def length(column: str | int | None = None) -> Score:
    """Scores a row by the length of its `column` (a name, or a place in a tuple), or its own."""

    def measure(row: Any) -> int:
        if column is None and isinstance(row, Mapping):
            raise InputError(f"length() needs one of the columns: {listing(map(repr, row), 20)}.")
        if column is not None:
            row = rows.field(row, column) if isinstance(column, str) else row[column]
        try:
            return len(row)
        except TypeError:
            raise InputError(
                f"length() met {row!r:.60}, which has none. Choose a column of texts or lists."
            ) from None

    def of(dataset: Any) -> np.ndarray:
        if isinstance(column, str) and rows.is_hugging_face(dataset):
            found = [_arrow_lengths(part, column) for part in rows.arrow_column(dataset, column)]
            return np.concatenate(found)
        return read_scores(dataset, measure)

    return Score(of)


def model_loss(
    model: torch.nn.Module,
    loss_of: Callable[[Any, Any], torch.Tensor] | None = None,
    *,
    batch_size: int = 32,
    collate_fn: Callable[[Any], Any] | None = None,
) -> Score:
    """Scores a row by `model`'s loss on it, in eval mode and on the model's device.

    `loss_of(model, batch)` returns one loss per row. Without it the loss is `model(**batch).loss`,
    as in Hugging Face models; that is a batch's mean, so rows go through one at a time.
    """
    check_number("model_loss", "batch_size", batch_size, whole=True, at_least=1)
    width, collate = batch_size if loss_of else 1, collate_fn or default_collate

    def losses(dataset: Any, numbers: range) -> np.ndarray:
        device = next(model.parameters(), torch.empty(0)).device
        batch = _moved(collate([dataset[row] for row in numbers]), device)
        found = torch.as_tensor(loss_of(model, batch) if loss_of else _own_loss(model, batch))
        if found.numel() != len(numbers):
            raise InputError(
                f"model_loss: loss_of must return one loss for each of {len(numbers)} rows; got "
                f"shape {tuple(found.shape)}. Use reduction='none', and average within each row."
            )
        return found.reshape(-1).cpu().double().numpy()

    def of(dataset: Any) -> np.ndarray:
        everything = range(rows.count_rows(dataset))
        with undisturbed(model), torch.no_grad():
            model.eval()
            # Seeded, so that augmentation gives every rank and every resume the same scores.
            parts = [everything[start : start + width] for start in everything[::width]]
            return np.concatenate([seeded(part.start, losses, dataset, part) for part in parts])

    return Score(of)


def read_scores(dataset: Any, score: PerRow | Score) -> np.ndarray:
    """Each row's score, checked to be one finite number."""
    if score is length:
        raise InputError("Call length with the column to measure, as in length('text').")
    values = score.of(dataset) if isinstance(score, Score) else score
    parts = []
    for chunk in rows.chunks(dataset, values, "score"):
        try:
            parts.append(np.asarray(chunk, dtype=np.float64).reshape(len(chunk)))
        except (TypeError, ValueError):
            raise InputError(
                f"A score is one number a row; got {chunk[0]!r:.60} among them. For texts or "
                "lists use length(column), and for labels by_label."
            ) from None
    scores = np.concatenate(parts)
    if (bad := np.flatnonzero(~np.isfinite(scores))).size:
        raise InputError(
            f"Row {bad[0]:,} has the score {scores[bad[0]]}, one of {bad.size:,} that are not "
            "finite. Filter out those rows, or give them a score."
        )
    return scores


def _arrow_lengths(part: Any, column: str) -> np.ndarray:
    from pyarrow import compute

    for measure in (compute.list_value_length, compute.utf8_length, compute.binary_length):
        with suppress(NotImplementedError):
            return measure(part).to_numpy()
    raise InputError(f"The column {column!r} holds {part.type}. Choose one of texts or lists.")


def _own_loss(model: torch.nn.Module, batch: Any) -> torch.Tensor:
    if not isinstance(batch, Mapping) or (loss := getattr(model(**batch), "loss", None)) is None:
        raise InputError(
            "model_loss found no model(**batch).loss. Put labels in the batch, or pass "
            "loss_of(model, batch), returning one loss per row."
        )
    return loss


def _moved(batch: Any, device: torch.device) -> Any:
    if hasattr(batch, "to"):
        return batch.to(device)
    if isinstance(batch, Mapping):
        return {key: _moved(value, device) for key, value in batch.items()}
    if type(batch) in (list, tuple):
        return type(batch)(_moved(value, device) for value in batch)
    return batch
