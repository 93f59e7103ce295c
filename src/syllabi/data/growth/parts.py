"""Takes a batch apart by name, and puts it together again in the form that it had."""

import copy
from collections.abc import Mapping, MutableMapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from syllabi.core.errors import InputError

OWN_FUNCTION = "give Grow a function of your own, as in Grow(shrink, steps, sizes=[...])"


class Cut(NamedTuple):
    """A batch at some size, and the `share` of its full length or side that it has.

    If its rows were cut into pieces, `places` has the place that each token came from, counting
    through the `whole` batch, and `rows` has each piece's row.
    """

    batch: Any
    share: float = 1.0
    places: Tensor | None = None
    rows: Tensor | None = None
    whole: Any = None

    def by_row(self, values: Any, rows: int) -> Any:
        """Each row's mean, if there is one of `values` for each piece. Gradients pass through."""
        if self.rows is None or getattr(values, "shape", None) != self.rows.shape:
            return values
        values = torch.as_tensor(values)
        owners, none = self.rows.to(values.device), values.new_zeros(rows, dtype=torch.float32)
        return none.scatter_reduce(0, owners, values.float(), "mean", include_self=False)


def parts_of(batch: Any) -> dict[Any, Any]:
    """Each value in a batch, under the keys that lead to it. A list of plain values is one."""
    if isinstance(batch, Mapping):
        inner = batch.items()
    elif isinstance(batch, tuple | list) and any(map(_has_tensors, batch)):
        inner = enumerate(batch)  # type: ignore[assignment]
    else:
        return {(): batch}
    return {(key, *path): x for key, part in inner for path, x in parts_of(part).items()}


def with_parts(batch: Any, parts: Mapping[Any, Any], path: tuple[Any, ...] = ()) -> Any:
    """A copy of `batch` that has these `parts` in place of its own."""
    if path in parts:
        return parts[path]
    if isinstance(batch, Mapping):
        inner = {key: with_parts(part, parts, (*path, key)) for key, part in batch.items()}
        if not isinstance(batch, MutableMapping):
            return type(batch)(inner)  # type: ignore[call-arg]
        (same := copy.copy(batch)).update(inner)
        return same
    if isinstance(batch, tuple | list) and any(map(_has_tensors, batch)):
        items = [with_parts(part, parts, (*path, at)) for at, part in enumerate(batch)]
        return getattr(type(batch), "_make", type(batch))(items)
    return batch


def name_of(path: tuple[Any, ...]) -> str:
    """A part's own key, if that is a word."""
    return path[-1] if path and isinstance(path[-1], str) else ""


def shown(path: tuple[Any, ...], part: Any) -> str:
    """A part as a message names it."""
    where = "batch" + "".join(f"[{key!r}]" for key in path)
    return f"{where}, of shape {tuple(part.shape)}," if isinstance(part, Tensor) else where


def refusal(what: str, why: str, instead: str = "") -> InputError:
    """The error for a batch that cannot be cut without harm."""
    cure = f"{instead}, or {OWN_FUNCTION}" if instead else OWN_FUNCTION
    return InputError(f'Grow("{what}") cannot cut this batch: {why}. Instead, {cure}.')


def _has_tensors(part: Any) -> bool:
    return isinstance(part, Tensor | Mapping) or (
        isinstance(part, tuple | list) and any(map(_has_tensors, part))
    )
