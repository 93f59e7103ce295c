"""Checks and conversions for the options of frozen syllabuses and gates."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from syllabi.core.errors import InputError, canonical, check_number, unknown
from syllabi.core.tasks import FrozenMapping


def number(owner: object, name: str, **bounds: Any) -> None:
    """Check an option with `check_number`, and store it as a Python number."""
    value = getattr(owner, name)
    check_number(type(owner).__name__, name, value, **bounds)
    # A NumPy float32 would otherwise lower the precision of the state that it touches.
    store(owner, name, value.item() if isinstance(value, np.generic) else value)


def choice(owner: object, name: str, choices: Iterable[str]) -> None:
    """Check that an option is among `choices`, and store it as they spell it."""
    store(owner, name, match(f"{type(owner).__name__} {name}", getattr(owner, name), choices))


def metric_name(owner: object) -> None:
    """Check the option `metric`."""
    metric = getattr(owner, "metric")  # noqa: B009
    if not isinstance(metric, str) or not metric:
        raise InputError(
            f"{type(owner).__name__}: metric must be a name, such as 'loss'; got {metric!r}."
        )


def match(kind: str, name: object, choices: Iterable[str]) -> str:
    """The one of `choices` that `name` means, whatever its case and separators."""
    spellings = {canonical(option): option for option in choices}
    if isinstance(name, str) and canonical(name) in spellings:
        return spellings[canonical(name)]
    raise unknown(kind, name, spellings.values())


def frozen(value: Any) -> Any:
    """A hashable copy of nested lists, arrays and dicts."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, FrozenMapping):
        return value
    if isinstance(value, Mapping):
        return FrozenMapping({key: frozen(item) for key, item in value.items()})
    if isinstance(value, list | tuple | range):
        return tuple(frozen(item) for item in value)
    return value


def store(owner: object, name: str, value: Any) -> None:
    """Replace an option during `__post_init__`."""
    object.__setattr__(owner, name, value)
