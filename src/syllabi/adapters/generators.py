"""Borrows the global random generators, and gives them back as they were."""

import random
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

T = TypeVar("T")

WATCHED_ROWS = 256
WATCH_EVERY = 64

_LENT_BITS = np.random.MT19937(0)
_SMALL_BITS = np.random.SFC64(0)


class _Global(NamedTuple):
    set_aside: Callable[[], Any]
    put_back: Callable[[Any], Any]
    seed: Callable[[int], Any]
    draw: Callable[[], Any]


def _set_numpy_aside() -> tuple[np.random.BitGenerator, float | None]:
    """Swap the bit generator, keeping the spare normal that a swap discards.

    `get_state` copies the Mersenne Twister word by word, which takes as long as loading a small
    batch, so a generator with a small state stands in while it is called.
    """
    bits = np.random.get_bit_generator()
    with suppress(AttributeError):
        np.random.get_state.__self__._bit_generator = _SMALL_BITS  # type: ignore[attr-defined]
    state = np.random.get_state(legacy=False)
    np.random.set_bit_generator(_LENT_BITS)
    return bits, state["gauss"] if state["has_gauss"] else None


def _put_numpy_back(saved: tuple[np.random.BitGenerator, float | None]) -> None:
    bits, spare = saved
    np.random.set_bit_generator(bits)
    if spare is not None:
        np.random.set_state(np.random.get_state(legacy=False) | {"has_gauss": 1, "gauss": spare})


_TORCH = torch.default_generator
_GLOBALS = {
    "Python": _Global(random.getstate, random.setstate, random.seed, random.random),
    "NumPy": _Global(_set_numpy_aside, _put_numpy_back, np.random.seed, np.random.random),
    "PyTorch": _Global(
        _TORCH.get_state,
        _TORCH.set_state,
        _TORCH.manual_seed,
        lambda: torch.randint(2**62, (), device="cpu").item(),
    ),
}


def seeded(seed: int, work: Callable[..., T], *arguments: Any, only: Iterable[str] = _GLOBALS) -> T:
    """Call `work` with Python's, NumPy's and PyTorch's global CPU generators set by `seed`."""
    saved = [(_GLOBALS[name], _GLOBALS[name].set_aside()) for name in only]
    try:
        for generator, _ in saved:
            generator.seed(seed)
        return work(*arguments)
    finally:
        for generator, state in saved:
            generator.put_back(state)


def seed_all(seed: int) -> None:
    """Seed the same generators for good, in a process whose own state does not matter."""
    np.random.set_bit_generator(_LENT_BITS)
    for generator in _GLOBALS.values():
        generator.seed(seed)


class Seeder:
    """Does as `seeded`, but leaves alone the generators that loading has never drawn from.

    Borrowing all three takes half as long as loading a small batch. So all are borrowed, and
    watched, only for a task's first `WATCHED_ROWS` rows and for one batch in `WATCH_EVERY`.
    """

    def __init__(self) -> None:
        self._used: list[str] = []
        self._rows: Counter[int] = Counter()
        self._batches = 0

    def load(self, seed: int, task: int, rows: list[int], load: Callable[[list[int]], T]) -> T:
        """`load(rows)`, with its random numbers set by `seed`."""
        earlier = self._rows[task]
        self._rows[task] = earlier + len(rows)
        self._batches += 1
        if earlier < WATCHED_ROWS or self._batches % WATCH_EVERY == 0:
            return seeded(seed, self._watch, seed, load, rows, earlier >= WATCHED_ROWS)
        return seeded(seed, load, rows, only=self._used) if self._used else load(rows)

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


def _without_arrays(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_arrays(item) for key, item in value.items()}
    return value.tolist() if isinstance(value, np.ndarray) else value
