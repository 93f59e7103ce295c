"""Borrows the global random generators, and gives them back as they were."""

import random
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
import torch

T = TypeVar("T")

WATCHED_ROWS = 256
WATCH_EVERY = 64


_TORCH = torch.default_generator


def seed_all(seed: int) -> None:
    """Seed Python's, NumPy's and PyTorch's global CPU generators."""
    random.seed(seed)
    np.random.seed(seed)
    _TORCH.manual_seed(seed)


def seeded(seed: int, work: Callable[..., T], *arguments: Any) -> T:
    """Call `work` after `seed_all(seed)`, and put the generators back."""
    saved = snapshot()
    try:
        seed_all(seed)
        return work(*arguments)
    finally:
        restore(saved)


class Seeder:
    """Does as `seeded`, but borrows Python's and NumPy's generators only once loading uses them.

    PyTorch seeds those two only in its workers, and borrowing them here halves the rate of small
    batches. So they are watched, for each task's first rows and then for an occasional batch.
    """

    def __init__(self) -> None:
        self._seen_in_use = False
        self._rows: Counter[int] = Counter()
        self._batches = 0

    def load(self, seed: int, task: int, rows: list[int], load: Callable[[list[int]], T]) -> T:
        """`load(rows)`, with its random numbers set by `seed`."""
        if self._seen_in_use:
            return seeded(seed, load, rows)
        late = self._rows[task] >= WATCHED_ROWS
        self._rows[task] += len(rows)
        self._batches += 1
        if late and self._batches % WATCH_EVERY:
            state = _TORCH.get_state()
            try:
                _TORCH.manual_seed(seed)
                return load(rows)
            finally:
                _TORCH.set_state(state)
        batch, following = seeded(seed, lambda: (load(rows), _next_numbers()))
        self._seen_in_use = following != seeded(seed, _next_numbers)
        if self._seen_in_use and late:
            warnings.warn(
                "The dataset has only now been seen to use NumPy's or Python's global generator. "
                "They are seeded for every batch from here on, but may not have been before. "
                "With num_workers above 0 they always are.",
                stacklevel=2,
            )
        return batch


def snapshot(model: torch.nn.Module | None = None) -> dict[str, Any]:
    """The global generators and those of the model's devices, in types that `torch.load` takes."""
    return {
        "python": random.getstate(),
        "numpy": _without_arrays(np.random.get_state(legacy=False)),
        "cpu": _TORCH.get_state(),
        "devices": {str(d): torch.get_device_module(d).get_rng_state(d) for d in _devices(model)},
    }


def restore(state: Mapping[str, Any], model: torch.nn.Module | None = None) -> None:
    """Put the generators back as in `snapshot`, but for devices that the model has left."""
    version, words, spare = state["python"]
    random.setstate((version, tuple(words), spare))
    np.random.set_state(state["numpy"])
    _TORCH.set_state(state["cpu"].cpu())
    for device in _devices(model):
        if (saved := state["devices"].get(str(device))) is not None:
            torch.get_device_module(device).set_rng_state(saved.cpu(), device)


def _devices(model: torch.nn.Module | None) -> set[torch.device]:
    weights = () if model is None else model.parameters()
    return {each.device for each in weights if each.device.type not in ("cpu", "meta")}


def _next_numbers() -> tuple[float, float]:
    return random.random(), np.random.random()


def _without_arrays(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_arrays(item) for key, item in value.items()}
    return value.tolist() if isinstance(value, np.ndarray) else value
