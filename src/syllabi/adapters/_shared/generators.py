"""Borrows the global random generators, and gives them back as they were."""

import random
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

T = TypeVar("T")

WATCHED_ROWS = 256
WATCH_EVERY = 64


class _Global(NamedTuple):
    get_state: Callable[[], Any]
    set_state: Callable[[Any], Any]
    seed: Callable[[int], Any]
    draw: Callable[[], Any]


def _numpy_state() -> dict[str, Any]:
    # NumPy sets its state sooner from a list than from an array, and `torch.load` takes lists.
    return _without_arrays(np.random.get_state(legacy=False))


_TORCH = torch.default_generator
_GLOBALS = {
    "Python": _Global(random.getstate, random.setstate, random.seed, random.random),
    "NumPy": _Global(_numpy_state, np.random.set_state, np.random.seed, np.random.random),
    "PyTorch": _Global(
        _TORCH.get_state,
        _TORCH.set_state,
        _TORCH.manual_seed,
        lambda: torch.randint(2**62, (), device="cpu").item(),
    ),
}


def seeded(seed: int, work: Callable[..., T], *arguments: Any, only: Iterable[str] = _GLOBALS) -> T:
    """Call `work` with Python's, NumPy's and PyTorch's global CPU generators set by `seed`."""
    saved = [(_GLOBALS[name], _GLOBALS[name].get_state()) for name in only]
    try:
        for generator, _ in saved:
            generator.seed(seed)
        return work(*arguments)
    finally:
        for generator, state in saved:
            generator.set_state(state)


def seed_all(seed: int) -> None:
    """Seed the same generators for good, in a process whose own state does not matter."""
    for generator in _GLOBALS.values():
        generator.seed(seed)


class Seeder:
    """Does as `seeded`, but leaves Python's and NumPy's generators alone until loading uses them.

    Borrowing those two takes as long as loading a small batch. So they are borrowed, and watched,
    only for a task's first `WATCHED_ROWS` rows and for one batch in `WATCH_EVERY`. A dataset that
    draws from them for very few rows can slip through; workers seed every batch in full.
    """

    def __init__(self) -> None:
        self._used = ["PyTorch"]
        self._rows: dict[int, int] = {}
        self._batches = 0

    def load(self, seed: int, task: int, rows: list[int], load: Callable[[list[int]], T]) -> T:
        """`load(rows)`, with its random numbers set by `seed`."""
        earlier = self._rows.get(task, 0)
        self._rows[task] = earlier + len(rows)
        self._batches += 1
        if earlier < WATCHED_ROWS or self._batches % WATCH_EVERY == 0:
            return seeded(seed, self._watch, seed, load, rows, earlier >= WATCHED_ROWS)
        if len(self._used) > 1:
            return seeded(seed, load, rows, only=self._used)
        state = _TORCH.get_state()  # as above, in half the time
        try:
            _TORCH.manual_seed(seed)
            return load(rows)
        finally:
            _TORCH.set_state(state)

    def _watch(self, seed: int, load: Callable[[list[int]], T], rows: list[int], late: bool) -> T:
        batch = load(rows)
        for name, generator in _GLOBALS.items():
            if name in self._used:
                continue
            following = generator.draw()
            generator.seed(seed)
            if following != generator.draw():
                self._used.append(name)
                if late:
                    warnings.warn(
                        f"The dataset has only now been seen to use {name}'s global generator. "
                        "It is seeded for every batch from here on, but may not have been before. "
                        "With num_workers above 0 it always is.",
                        stacklevel=2,
                    )
        return batch


def snapshot(model: torch.nn.Module) -> dict[str, Any]:
    """The global generators and those of the model's devices, in types that `torch.load` takes."""
    devices = {weights.device for weights in model.parameters()}
    return {
        "python": random.getstate(),
        "numpy": _numpy_state(),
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


def _without_arrays(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_arrays(item) for key, item in value.items()}
    return value.tolist() if isinstance(value, np.ndarray) else value
