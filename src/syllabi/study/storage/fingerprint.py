"""Notices that code or data from a script or notebook has changed, so old runs are not reused."""

import dis
import hashlib
import inspect
import json
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from syllabi.core.encoding import describe

_MOST_SHOWN = 200
_NAMED = (type, types.FunctionType, types.ModuleType)


def fingerprint(value: object, home: str | None = None) -> str:
    """A digest of `value` and all that it uses.

    Code is read if it is from the running script or the module `home`, or has no name to be
    imported by. Other code counts by its name alone, so a library's upgrade changes nothing.
    """
    digest = hashlib.sha256()
    seen: dict[int, tuple[int, Any]] = {}  # each object is held, so that its id is not reused
    stack = [value]
    while stack:
        item = stack.pop()
        if (piece := _atom(item, home)) is None:
            if id(item) in seen:
                piece = f"again {seen[id(item)][0]}"
            else:
                seen[id(item)] = len(seen), item
                parts = _parts(item, home)
                stack += parts
                name = item.__name__ if isinstance(item, _NAMED) else type(item).__name__
                piece = f"{name} of {len(parts)}"
        digest.update(piece.encode(errors="replace") + b"\0")
    return digest.hexdigest()[:16]


def summarise(value: Any) -> Any:
    """A small option as it is, and a large or opaque one by its type and digest."""
    try:
        if len(json.dumps(value)) <= _MOST_SHOWN:
            return describe(value)
    except (TypeError, ValueError):
        pass
    return f"{type(value).__name__} {fingerprint(value)}"


def _atom(value: Any, home: str | None) -> str | None:
    if value is None or isinstance(value, bool | int | float | str | bytes | range | np.generic):
        return repr(value)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    if isinstance(value, set | frozenset):
        return str(sorted(fingerprint(member, home) for member in value))
    return None


def _parts(value: Any, home: str | None) -> list[Any]:
    if isinstance(value, _NAMED):
        return _code_parts(value, home)
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Mapping):
        return [part for item in value.items() for part in item]
    if isinstance(value, types.CodeType):
        return [value.co_code, *value.co_names, *value.co_consts]
    if hasattr(type(value), "__array__"):
        array = np.asarray(value.detach().cpu().double() if hasattr(value, "detach") else value)
        return [array.tolist() if array.dtype == object else array]
    if hasattr(type(value), "__fspath__"):
        return [str(value)]
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    try:
        recipe = value.__reduce_ex__(4)  # what pickle would store
    except Exception:
        return [type(value), getattr(value, "fget", None), getattr(value, "func", None)]
    if isinstance(recipe, str):
        return [recipe]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _code_parts(value: Any, home: str | None) -> list[Any]:
    if isinstance(value, types.ModuleType):
        return []
    # A decorator's function takes the module's name from the one that it wraps.
    module = value.__module__ if isinstance(value, type) else value.__globals__.get("__name__")
    if module not in (home, "__main__") and "<" not in value.__qualname__:
        return [value.__wrapped__] if "__wrapped__" in vars(value) else []
    if isinstance(value, type):
        members = {k: v for k, v in vars(value).items() if callable(v) or not k.startswith("__")}
        return [*value.__bases__, members]
    scope = value.__globals__
    used = [scope[name] for name in _global_names(value.__code__) if name in scope]
    closed = inspect.getclosurevars(value).nonlocals
    return [value.__code__, value.__defaults__, value.__kwdefaults__, *used, *closed.values()]


def _global_names(code: types.CodeType) -> Iterator[str]:
    # Not co_names, which has attributes too: optimiser.step would follow a loop's `step`.
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)
