"""Tells which row of a batch each label belongs to, however the labels are cut and turned."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from syllabi.core.errors import InputError

# These only move elements, so the same call on a tensor of row numbers says where each has gone.
MOVES = {
    "T", "cat", "chunk", "concat", "concatenate", "expand", "expand_as", "flatten", "flip",
    "gather", "getitem", "index_select", "mT", "masked_select", "movedim", "narrow",
    "pack_padded_sequence", "pad", "permute", "ravel", "repeat", "repeat_interleave", "reshape",
    "reshape_as", "roll", "select", "split", "squeeze", "stack", "swapaxes", "t", "take_along_dim",
    "tensor_split", "transpose", "unbind", "unflatten", "unsqueeze", "view", "view_as",
}  # fmt: skip

Lazy = Callable[[], Tensor | None]


class Layout:
    """What the first step has shown of a run's labels, so that later steps need not look.

    `one_row()` makes a batch of a single row, whose shapes show where the collator puts the rows.
    """

    def __init__(self, one_row: Callable[[], Any]) -> None:
        self.one_row = one_row
        self.answers: dict[Any, Any] = {}


class Owners:
    """Follows the tensors of one forward pass over `batch`, and finds their rows when asked.

    If the rows lie end to end in one sequence, `tokens` has the row of each token. If they were
    cut up, `pieces` has the row of each piece, or of each token of each, and `width` counts those.
    """

    def __init__(
        self,
        rows: int,
        batch: Any,
        layout: Layout,
        tokens: Tensor | None = None,
        pieces: Tensor | None = None,
    ) -> None:
        self.rows, self.width = rows, rows if pieces is None else len(pieces)
        self._origins = _Origins(self.width, batch, layout, tokens, pieces)
        self._made = WeakTensorKeyDictionary()

    def of(self, tensor: Tensor) -> Tensor | None:
        """The row of each element, or the number of rows for padding. None if that is not known."""
        whole = self._lazy(tensor) if self.rows > 1 else lambda: torch.tensor(0)
        try:
            return _part(whole, 0, tensor.shape, tensor.device)
        except (RuntimeError, IndexError):  # its shape was changed in place
            return None

    def in_order(self, tensor: Tensor) -> Tensor | None:
        """As `of`, for a tensor that is known to run row by row."""
        return self._origins.along(0, tensor.shape, tensor.device)

    def note(self, name: str, func: Any, args: Any, kwargs: Any, result: Any) -> None:
        """Remember how `result` was made, and keep no activation alive."""
        if name in MOVES and args and isinstance(result, Tensor | tuple | list):
            joins = not isinstance(args[0], Tensor)
            sources = [self._lazy(each) for each in (args[0] if joins else args[:1])]
            if name == "pad":
                func, kwargs = partial(func, value=self.rows), {}
                args = args[:2]
            moved = cache(partial(_move, func, sources, joins, args[1:], kwargs))
            if name == "getitem" and isinstance(args[1], Tensor) and args[1].dtype == torch.long:
                moved = cache(partial(self._origins.look_up, args[1], self._lazy(args[1]), moved))
            for at, part in enumerate([result] if isinstance(result, Tensor) else result):
                self._made[part] = partial(_part, moved, at, part.shape, part.device)
        elif isinstance(result, Tensor) and not result.requires_grad and result not in self._made:
            # A cast, a sum with noise, one_hot, argmax: the leading dimensions mean what they did.
            alike = [each for each in args if _begin_alike(each, result) and each is not result]
            if alike:
                source = self._lazy(next((each for each in alike if each in self._made), alike[0]))
                self._made[result] = partial(_part, source, 0, result.shape, result.device)

    def _lazy(self, tensor: Tensor) -> Lazy:
        origin = partial(self._origins.of, weakref.ref(tensor), tensor.shape, tensor.device)
        return self._made.get(tensor) or self._made.setdefault(tensor, cache(origin))


class _Origins:
    """Finds the rows of tensors whose making was not seen, by their shapes and by the batch."""

    def __init__(
        self, rows: int, batch: Any, layout: Layout, tokens: Tensor | None, pieces: Tensor | None
    ) -> None:
        self.rows, self._batch, self._layout, self._tokens = rows, batch, layout, tokens
        self._pieces, self._asked = pieces, 0

    def of(self, alive: Callable[[], Any], shape: torch.Size, device: Any) -> Tensor | None:
        if self.rows not in shape[:2] or (self._tokens is not None and shape[0] == 1):
            return self.along(0, shape, device)
        axis = self._once(len(shape), lambda: self._axis(alive(), shape))
        return None if axis is None else self.along(axis, shape, device)

    def along(self, axis: int, shape: torch.Size, device: Any) -> Tensor | None:
        if self._tokens is not None and shape and shape[axis] != self.rows:
            axis = int(len(shape) > 1 and shape[0] == 1)
            # A language model may leave out the last token, which predicts nothing.
            owners = self._tokens[: max(shape[axis], len(self._tokens) - 1)]
        elif self._pieces is None:
            owners = torch.arange(self.rows, device=device)
        elif (owners := self._pieces).ndim == 2:
            fits = shape[:1] == owners.shape[:1] and len(shape) > 1 and not axis
            return _spread(owners[:, : shape[1]], shape, device) if fits else None
        fits = shape[axis : axis + 1] == owners.shape
        return _spread(owners.view(*[1] * axis, -1), shape, device) if fits else None

    def look_up(self, index: Tensor, looked_up: Lazy, moved: Lazy) -> Tensor | None:
        """`labels[order]` moves with the labels, and `table[labels]` belongs to their rows."""
        if moved() is None:
            return looked_up()
        # A table may have as many entries as the batch has rows, and then it cannot be told.
        repeats = self._once("index", lambda: index.unique().numel() < index.numel())
        return None if repeats else moved()

    def _once(self, kind: Any, ask: Callable[[], Any]) -> Any:
        self._asked += 1
        if (key := (self._asked, kind)) not in self._layout.answers:
            self._layout.answers[key] = ask()
        return self._layout.answers[key]

    def _tensors(self) -> list[Tensor]:
        return list(_tensors_in(self._batch))

    def _axis(self, tensor: Tensor | None, shape: torch.Size) -> int | None:
        if shape[1:2] != (self.rows,):
            alike = [each for each in self._tensors() if tensor is not None and each.shape == shape]
            if tensor is None or any(_same(tensor, each) for each in alike):
                return 0
            reordered = (_same(tensor.double().msort(), each.double().msort()) for each in alike)
            return None if any(reordered) else 0
        for each, alone in zip(self._tensors(), _tensors_in(self._layout.one_row()), strict=False):
            if tensor is not None and each.ndim > 1:
                time_major = alone.ndim > 1 and len(alone) > 1 and alone.shape[1] == 1
                if _same(tensor, each) or _same(tensor, each.transpose(0, 1)):
                    return int(time_major == _same(tensor, each))
        return None


def _move(func: Any, sources: list[Lazy], joins: bool, args: Any, kwargs: Any) -> Any:
    known = [source() for source in sources]
    if any(owners is None for owners in known):
        return None
    return func(known if joins else known[0].contiguous(), *args, **kwargs)  # type: ignore[union-attr]


def _part(whole: Callable[[], Any], at: int, shape: torch.Size, device: Any) -> Tensor | None:
    if (owners := whole()) is None:
        return None
    return _spread(owners if isinstance(owners, Tensor) else owners[at], shape, device)


def _spread(owners: Tensor, shape: torch.Size, device: Any) -> Tensor:
    """`owners`, with dimensions added or dropped at the end to fit `shape`."""
    extra = owners.ndim - len(shape)
    owners = owners[(..., *[0] * extra, *[None] * -extra)]
    return owners.to(device, torch.int32, non_blocking=device.type != "cpu").expand(shape)


def _begin_alike(source: Any, result: Tensor) -> bool:
    if not isinstance(source, Tensor) or source.is_nested or (result.ndim and not source.ndim):
        return False
    return all(a == b for a, b in zip(source.shape, result.shape, strict=False))


def _same(tensor: Tensor, other: Tensor) -> bool:
    return tensor.shape == other.shape and torch.equal(tensor, other.to(tensor))


def _tensors_in(batch: Any) -> Iterator[Tensor]:
    if isinstance(batch, Tensor):
        yield batch
    elif isinstance(batch, Mapping | list | tuple):
        for part in batch.values() if isinstance(batch, Mapping) else batch:
            yield from _tensors_in(part)


def owners_of_tokens(inputs: Any, rows: int, lengths: Any = None) -> Tensor | None:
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
