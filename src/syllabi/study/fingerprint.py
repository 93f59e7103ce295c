"""Notices that a class from a script or notebook has changed, so that old runs are not reused."""

import hashlib
import inspect
import json
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from syllabi.plain import describe

_MOST_SHOWN = 200


def fingerprint(value: object) -> str:
    """A digest of data, or of a class with the code and constants that it uses from its module."""
    digest = hashlib.sha256()
    for piece in _pieces(value, getattr(value, "__module__", None), {}):
        digest.update(piece if isinstance(piece, bytes) else piece.encode(errors="replace"))
        digest.update(b"\0")
    return digest.hexdigest()[:16]


def summarise(value: Any) -> Any:
    """A small option as it is, and a large or opaque one by its type and digest."""
    try:
        if len(json.dumps(value)) <= _MOST_SHOWN:
            return describe(value)
    except (TypeError, ValueError):
        pass
    return f"{type(value).__name__} {fingerprint(value)}"


def _pieces(value: Any, home: str | None, seen: dict[int, Any]) -> Iterator[str | bytes]:
    if value is None or isinstance(value, bool | int | float | str | bytes | range | np.generic):
        yield repr(value)
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield from (str(value.shape), value.tobytes())
    elif isinstance(value, set | frozenset):
        yield from sorted(map(fingerprint, value))
    elif id(value) not in seen:
        seen[id(value)] = value  # held, so that its id is not reused
        named = isinstance(value, type | types.FunctionType | types.ModuleType)
        yield value.__name__ if named else type(value).__name__
        if not named or getattr(value, "__module__", "") == home:
            for part in _parts(value):
                yield from _pieces(part, home, seen)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Mapping):
        return [part for item in value.items() for part in item]
    if isinstance(value, types.CodeType):
        return [value.co_code, *value.co_names, *value.co_consts]
    if isinstance(value, types.FunctionType):
        scope = value.__globals__
        used = [scope[name] for name in _names(value.__code__) if name in scope]
        closed = inspect.getclosurevars(value).nonlocals
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *used, *closed.values()]
    if isinstance(value, type):
        members = (v for k, v in vars(value).items() if callable(v) or not k.startswith("__"))
        return [*value.__bases__, *members]
    if hasattr(value, "__array__"):
        array = np.asarray(value.detach().cpu().double() if hasattr(value, "detach") else value)
        return [array.tolist() if array.dtype == object else array]
    for wrapped in ("__wrapped__", "fget", "func", "__fspath__"):
        if hasattr(value, wrapped):
            return [str(value) if wrapped == "__fspath__" else getattr(value, wrapped)]
    return [v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")]


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)
