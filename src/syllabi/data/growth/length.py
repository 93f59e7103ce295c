"""Folds each row of text into several shorter ones, so that a step keeps all of its tokens."""

from typing import Any

import torch
from torch import Tensor

from syllabi.data.growth.parts import Cut, name_of, parts_of, with_parts
from syllabi.data.growth.text import POSITIONS, Text

SHORTEST = 16

_NO_LABEL = -100


def fold(batch: Any, size: float, keeps_flat: bool = True) -> Cut:
    """`batch` in pieces of about `size` tokens or, if that is below 1, that share of its length.

    Packed sequences that come as one row stay so if `keeps_flat`, as FlashAttention needs.
    """
    text = Text(parts := parts_of(batch))
    rows, length = text.tokens.shape
    full = length if text.positions is None else min(int(text.positions.max()) + 1, length)
    wanted = max(size * full, SHORTEST) if size < 1 else size
    if wanted * 1.5 > full:
        return Cut(batch)
    columns = _tiles(length, wanted, text.is_bare).to(text.tokens.device)
    firsts = torch.arange(0, rows * length, length, device=columns.device)
    places = (firsts.view(-1, 1, 1) + columns).flatten(0, 1)
    cut = {path: parts[path].flatten(0, 1)[places] for path in text.by_token}
    if (kept := text.worth_training_on(cut)) is not None:
        places, cut = places[kept], {path: part[kept] for path, part in cut.items()}
    owners = places[:, 0] // length
    for path in text.by_row:
        part = parts[path]
        is_list = not isinstance(part, Tensor)
        cut[path] = type(part)(part[at] for at in owners.tolist()) if is_list else part[owners]
    share = places.shape[1] / full
    if text.positions is not None:
        _restart_sequences(cut, parts, text)
        if keeps_flat and text.is_flat:
            cut |= {path: cut[path].flatten(0, 1)[None] for path in text.by_token}
            places, owners = places.view(1, -1), owners[:1]
    return Cut(with_parts(batch, cut), share, places, owners, batch)


def _tiles(length: int, wanted: float, is_bare: bool) -> Tensor:
    """The columns of each piece. If no count of them fits, they overlap by a token."""
    count = round(length / wanted)
    # A loop that shifts bare rows of 2**n + 1 tokens keeps each target if the pieces share one.
    if not (is_bare and (length - 1) % count == 0):
        near = (each for each in range(count * 2 // 3 + 1, count * 3 // 2 + 1) if not length % each)
        count = min(near, key=lambda each: abs(each - count), default=count)
    size = -(-length // count)
    starts = torch.arange(count) * (length - size) // (count - 1)
    return starts[:, None] + torch.arange(size)


def _restart_sequences(cut: dict[Any, Any], parts: dict[Any, Any], text: Text) -> None:
    """Make each piece begin a sequence, in all the ways that a collator marks their bounds."""
    path = next(path for path in cut if name_of(path) == POSITIONS)
    first = cut[path] == 0
    first[:, 0] = True
    columns = torch.arange(first.shape[1], device=first.device)
    cut[path] = (columns - (columns * first).cummax(1).values).to(cut[path].dtype)
    for path in text.unshifted:  # or a flat row would predict each piece from the one before
        cut[path] = cut[path].masked_fill(first, _NO_LABEL)
    starts = first.flatten().nonzero().flatten()
    bounds = torch.cat([starts, starts.new_tensor([first.numel()])])
    for path, part in parts.items():
        if (name := name_of(path)).startswith("cu_seq"):
            cut[path] = bounds.to(part)
        elif name.startswith("max_length_"):
            cut[path] = int(bounds.diff().max())
        elif name == "seq_idx":
            cut[path] = (first.flatten().cumsum(0) - 1).view_as(first).to(part)
