"""States to bytes and back. Loading uses `weights_only`, so a checkpoint can run no code."""

import io
import pickle
import zipfile
from typing import Any

import numpy as np
import torch

from syllabi.core.errors import InputError

_ARRAY = "$numpy"


def to_bytes(state: Any) -> bytes:
    """Serialise tensors, NumPy arrays, plain values and containers of these."""
    buffer = io.BytesIO()
    torch.save(_without_numpy(state), buffer)
    return buffer.getvalue()


def from_bytes(content: bytes) -> Any:
    """Undo `to_bytes`. Damage raises an exception of any kind."""
    # torch.load would not notice a flipped bit.
    if damaged := zipfile.ZipFile(io.BytesIO(content)).testzip():
        raise zipfile.BadZipFile(f"{damaged} fails its checksum")
    return _with_numpy(torch.load(io.BytesIO(content), map_location="cpu", weights_only=True))


def round_trip(state: Any) -> Any:
    """A copy of a Student's state, as a resumed run would get it."""
    try:
        return from_bytes(to_bytes(state))
    except (AttributeError, TypeError, pickle.PickleError) as error:
        raise InputError(
            "state_dict() must hold only tensors, numeric NumPy arrays, numbers, strings, lists "
            f"and dicts, so that loading it runs no code. Saving it gave: {str(error)[-400:]}"
        ) from None


def _without_numpy(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return {_ARRAY: torch.from_numpy(np.array(value)), "scalar": isinstance(value, np.generic)}
    return _map(_without_numpy, value)


def _with_numpy(value: Any) -> Any:
    if isinstance(value, dict) and _ARRAY in value:
        array = value[_ARRAY].numpy()
        return array[()] if value["scalar"] else array
    return _map(_with_numpy, value)


def _map(convert: Any, value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(convert, value))
    if isinstance(value, dict):
        converted = {key: convert(item) for key, item in value.items()}
        # A module's state dict carries version notes as an attribute, which a copy would lose.
        return value if all(converted[key] is value[key] for key in value) else converted
    return value
