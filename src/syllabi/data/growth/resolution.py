"""Shrinks a batch's images, and the masks that go with them."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from syllabi.data.growth.parts import Cut, name_of, parts_of, refusal, shown, with_parts

# Small images have little to spare, and a pretrained network is upset by a much smaller one.
SMALLEST = 96  # pixels a side
_MILD = 0.85  # the share that any image may be shrunk to

_UNITS = (32, 16, 14, 8, 4, 2, 1)  # the usual patches and strides
_FEWEST_UNITS = 7
_COORDINATES = ("box", "point", "landmark", "coord")


def shrink(batch: Any, size: float) -> Cut:
    """`batch` with a shorter side of `size` pixels or, if that is below 1, that share of it."""
    tensors = {path: x for path, x in parts_of(batch).items() if isinstance(x, Tensor)}
    own = next((path for path, x in tensors.items() if x.ndim == 4), None)
    if own is None or tensors[own].shape[1] > min(tensors[own].shape[2:]):
        raise refusal("resolution", "it has no images of shape (rows, channels, height, width)")
    full = tensors[own].shape[2:]
    pictures = {path: x for path, x in tensors.items() if x.ndim > 2 and x.shape[-2:] == full}
    for path, part in tensors.items():
        if path not in pictures and _has_coordinates(path, part):
            why = f"{shown(path, part)} may hold places in the image, which would not follow it"
            raise refusal("resolution", why)
    share = max(size, min(SMALLEST / min(full), _MILD)) if size < 1 else size / min(full)
    sides = [_rounded(side, share) if size < 1 else round(side * share) for side in full]
    if sides[0] >= full[0] or sides[1] >= full[1]:
        return Cut(batch)
    cut = {
        path: _resized(part, sides, path == own or (part.is_floating_point() and part.ndim > 3))
        for path, part in pictures.items()
    }
    return Cut(with_parts(batch, cut), sides[0] / full[0])


def _has_coordinates(path: Any, part: Tensor) -> bool:
    if part.ndim > 2 or any(word in name_of(path).lower() for word in _COORDINATES):
        return True
    return part.shape[1:] == (4,) and bool(part.max() > 1)  # or else four classes' soft labels


def _rounded(side: int, share: float) -> int:
    """A multiple of whatever patch or stride the full side suits."""
    unit = next((n for n in _UNITS if side % n == 0 and side >= n * _FEWEST_UNITS), 1)
    return round(side * share / unit) * unit


def _resized(part: Tensor, sides: list[int], is_smooth: bool) -> Tensor:
    planes = part if part.ndim == 4 else part.reshape(len(part), -1, *part.shape[-2:])
    planes = planes.to(torch.promote_types(part.dtype, torch.float32))
    if is_smooth:
        small = interpolate(planes, sides, mode="bilinear", antialias=True)
    else:  # a mask's classes cannot be averaged
        small = interpolate(planes, sides, mode="nearest-exact")
    small = small if part.is_floating_point() else small.round()
    return small.to(part.dtype).reshape(*part.shape[:-2], *sides)
