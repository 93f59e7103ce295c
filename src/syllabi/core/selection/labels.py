"""Each row's group: given by the user, or learned from the batches as they are trained on."""

import zlib
from typing import Any

import numpy as np

from syllabi.core.errors import InputError

_MOST_LEARNED = np.iinfo(np.uint16).max


def label_codes(labels: Any, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The groups, and each row's number among them, in the smallest type that will do."""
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
    return names, codes.astype(np.min_scalar_type(len(names)))


def checksum(codes: np.ndarray | None) -> int | None:
    """What a saved state keeps of labels that were given, to know the same rows by."""
    return None if codes is None else zlib.crc32(codes.tobytes())


def learned(known: np.ndarray | None, size: int, rows: np.ndarray, labels: np.ndarray) -> Any:
    """`known`, where these rows now have their whole-number labels plus 1. The rest have 0."""
    known = np.zeros(size, np.uint16) if known is None else known
    known[rows] = np.where((labels >= 0) & (labels < _MOST_LEARNED), labels + 1, 0)
    return known
