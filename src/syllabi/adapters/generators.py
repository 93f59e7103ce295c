"""Borrows the global random generators, and gives them back as they were."""

import random
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
import torch

T = TypeVar("T")

_LENT_BITS = np.random.MT19937(0)
_SMALL_BITS = np.random.SFC64(0)


def seeded(seed: int, work: Callable[..., T], *arguments: Any) -> T:
    """Call `work` with Python's, NumPy's and PyTorch's global CPU generators set by `seed`."""
    python, pytorch = random.getstate(), torch.default_generator.get_state()
    bits = np.random.get_bit_generator()
    spare = _spare_gaussian(bits)
    try:
        random.seed(seed)
        torch.default_generator.manual_seed(seed)
        np.random.set_bit_generator(_LENT_BITS)
        np.random.seed(seed)
        return work(*arguments)
    finally:
        random.setstate(python)
        torch.default_generator.set_state(pytorch)
        np.random.set_bit_generator(bits)
        if spare is not None:
            np.random.set_state(np.random.get_state(legacy=False) | spare)


def snapshot(model: torch.nn.Module) -> dict[str, Any]:
    """The global generators and those of the model's devices, in types that `torch.load` takes."""
    devices = {weights.device for weights in model.parameters()}
    return {
        "python": random.getstate(),
        "numpy": _without_arrays(np.random.get_state(legacy=False)),
        "cpu": torch.get_rng_state(),
        "devices": {
            str(device): torch.get_device_module(device).get_rng_state(device)
            for device in devices
            if device.type not in ("cpu", "meta")
        },
    }


def restore(state: Mapping[str, Any], model: torch.nn.Module) -> None:
    """Put the generators back as in `snapshot`, but for devices that the model has left."""
    version, words, spare = state["python"]
    random.setstate((version, tuple(words), spare))
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["cpu"].cpu())
    for device in {weights.device for weights in model.parameters()}:
        if (saved := state["devices"].get(str(device))) is not None:
            torch.get_device_module(device).set_rng_state(saved.cpu(), device)


def _spare_gaussian(bits: np.random.BitGenerator) -> dict[str, Any] | None:
    """The second of NumPy's last pair of normals, which swapping the bit generator discards.

    `get_state` copies the Mersenne Twister word by word, which takes as long as loading a small
    batch, so a generator with a small state stands in while it is called.
    """
    owner: Any = np.random.get_state.__self__  # type: ignore[attr-defined]
    with suppress(AttributeError):
        owner._bit_generator = _SMALL_BITS
    try:
        state = np.random.get_state(legacy=False)
    finally:
        with suppress(AttributeError):
            owner._bit_generator = bits
    return {"has_gauss": 1, "gauss": state["gauss"]} if state["has_gauss"] else None


def _without_arrays(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_arrays(item) for key, item in value.items()}
    return value.tolist() if isinstance(value, np.ndarray) else value
