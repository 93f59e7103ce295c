"""Notices that code or data has changed, so that runs of old and new are never mixed.

A digest starts with the way in which it was made, and is compared only with others made that way.
A file's is `source-`, and is the same under every Python. An object's rests on bytecode, since it
may have no file, and starts with Python's version.
"""

import ast
import contextlib
import dis
import enum
import hashlib
import inspect
import json
import re
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from syllabi.core.encoding import describe
from syllabi.core.tasks import Tasks

_MOST_SHOWN = 200
_NAMED = (type, types.FunctionType, types.ModuleType)
_DIGEST = re.compile(r"(\S+ )?([\w.]+)-[0-9a-f]{16}")


def fingerprint(value: object, home: str | None = None) -> str:
    """A digest of `value` and all that it uses.

    Code is read if it is from the running script or the module `home`, or has no name to be
    imported by. Other code counts by its name alone, so a library's upgrade changes nothing.
    """
    text = "\0".join(piece for _, piece in _walk(value, home))
    return "{}.{}-".format(*sys.version_info) + hashed(text.encode(errors="replace"))


def modules_used(value: object, home: str | None = None) -> list[str]:
    """The modules that `fingerprint` knows only by name."""
    names: list[Any] = []
    for item, _ in _walk(value, home):
        if isinstance(item, types.ModuleType):
            names += [name for name in sys.modules if f"{name}.".startswith(f"{item.__name__}.")]
        elif isinstance(item, types.CodeType):
            names += [i.argval for i in dis.get_instructions(item) if i.opname == "IMPORT_NAME"]
        elif isinstance(item, _NAMED):
            names.append(item.__module__)
    return [name for name in names if name and name not in (home, "__main__")]


def fingerprint_file(name: str, content: bytes) -> str:
    """A digest of a file. In Python, comments and layout do not count."""
    if name.endswith(".py"):
        with contextlib.suppress(SyntaxError, ValueError):  # it may be for a newer Python
            return f"source-{hashed(_spelled(ast.parse(content)).encode())}"
    return hashed(content)


def comparable(one: object, other: object) -> bool:
    """False only for two digests that were made in different ways."""
    first, second = (_DIGEST.fullmatch(str(text)) for text in (one, other))
    return not (first and second) or first[2] == second[2]


def summarise(value: Any) -> Any:
    """A small option as it is, and a large or opaque one by its type and digest."""
    with contextlib.suppress(TypeError, ValueError):
        if len(json.dumps(value)) <= _MOST_SHOWN:
            return describe(value)
    return f"{type(value).__name__} {fingerprint(value)}"


def hashed(content: bytes) -> str:
    """A short digest of bytes."""
    return hashlib.sha256(content).hexdigest()[:16]


def _spelled(node: Any) -> str:
    """A syntax tree as text. `ast.dump` and `ast.unparse` both differ between Pythons."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):  # some Pythons pad an f-string with empty parts
        return "f" + _spelled([part for part in node.values if getattr(part, "value", "") != ""])
    if isinstance(node, ast.AST):
        # Each Python adds fields, which are empty in code that an earlier one could run.
        fields = sorted(item for item in ast.iter_fields(node) if item[1] not in (None, []))
        return f"{type(node).__name__}({','.join(f'{k}={_spelled(v)}' for k, v in fields)})"
    return f"[{','.join(map(_spelled, node))}]" if isinstance(node, list) else str(node)


def _walk(value: object, home: str | None) -> Iterator[tuple[Any, str]]:
    seen: dict[int, tuple[int, Any]] = {}  # each object is held, so that its id is not reused
    stack = [value]
    while stack:
        item = stack.pop()
        if id(item) in seen:
            yield item, f"again {seen[id(item)][0]}"
        elif (atom := _atom(item, home)) is not None:
            yield item, atom
        else:
            if not isinstance(item, tuple):  # the compiler merges equal ones, or does not
                seen[id(item)] = len(seen), item
            stack += (parts := _parts(item, home))
            named = item if isinstance(item, _NAMED) else type(item)
            yield item, f"{named.__name__} {len(parts)}"


def _atom(value: Any, home: str | None) -> str | None:
    if isinstance(value, int | float | str | bytes | range | np.generic | enum.Enum | None):
        return repr(value)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return f"{value.dtype}{value.shape}{hashed(value.tobytes())}"
    if isinstance(value, set | frozenset):
        return str(sorted(fingerprint(item, home) for item in value))
    if isinstance(value, Tasks):
        return json.dumps(value.describe())
    return str(value) if hasattr(type(value), "__fspath__") else None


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
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    try:
        recipe = value.__reduce_ex__(4)  # what pickle would store
    except Exception:
        return [type(value), getattr(value, "fget", None), getattr(value, "func", None)]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _code_parts(value: Any, home: str | None) -> list[Any]:
    if isinstance(value, types.ModuleType):
        return []
    # A decorator's function takes the module's name from the one that it wraps.
    module = value.__module__ if isinstance(value, type) else value.__globals__.get("__name__")
    if module not in (home, "__main__") and "<" not in value.__qualname__:
        return [value.__wrapped__] if "__wrapped__" in vars(value) else []
    if isinstance(value, type):
        members = {k: v for k, v in sorted(vars(value).items()) if _is_written(value, k, v)}
        fields, own = vars(value).get("__dataclass_fields__", {}), inspect.get_annotations(value)
        factories = [fields[name].default_factory for name in own if name in fields]
        return [*value.__bases__, members, *filter(callable, factories)]
    closed = dict(sorted(inspect.getclosurevars(value).nonlocals.items()))
    if str(module).partition(".")[0] in {*sys.stdlib_module_names, "syllabi"}:
        return [closed]
    code, scope = value.__code__, value.__globals__
    used = {name: scope[name] for name in _global_names(code) if name in scope}
    return [code, value.__defaults__, value.__kwdefaults__, used, closed]


def _is_written(kind: type, name: str, member: Any) -> bool:
    """Whether a class's author gave it this member, rather than `dataclasses` or a metaclass."""
    if not name.startswith("_" if isinstance(kind, enum.EnumType) else "__"):
        return name != "_abc_impl"
    code = getattr(inspect.unwrap(member), "__code__", None) if callable(member) else None
    return code is not None and code.co_qualname.endswith(f"{kind.__name__}.{name}")


def _global_names(code: types.CodeType) -> Iterator[str]:
    # Not co_names, which has attributes too: optimiser.step would follow a loop's `step`.
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
        elif isinstance(instruction.argval, types.CodeType):
            yield from _global_names(instruction.argval)
