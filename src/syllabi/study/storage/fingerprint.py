"""Notices that code or data from a script or notebook has changed, so old runs are not reused.

A digest starts with the way in which it was made, and is compared only in that way:

- `source-`: from source code and data, the same under every Python.
- `3.11-`: some function had no source, as after `exec`, so that Python's bytecode stood in.
- No prefix: by release 0.1, always from bytecode.
"""

import ast
import dis
import enum
import hashlib
import inspect
import json
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from syllabi.core.encoding import describe
from syllabi.core.options import declared
from syllabi.core.tasks import Tasks
from syllabi.study.storage.code_text import nested, source_of, spelled

_MOST_SHOWN = 200
_NAMED = (type, types.FunctionType, types.ModuleType)
_PYTHON = "{}.{}".format(*sys.version_info)

# Given the Python that made it: release 0.1's digest, and whether it would have come out so then.
_Remake = Callable[[str], tuple[str, bool]]


class Digest(str):
    """Text that changes when its subject does. It is stored, and pickled, as plain text."""

    _remake: _Remake

    def __new__(cls, text: str, remake: _Remake) -> Self:
        digest = super().__new__(cls, text)
        digest._remake = remake
        return digest

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)

    def agrees_with(self, stored: str, python: str) -> bool | None:
        """Whether `stored`, made under `python`, has the same subject. None if none can tell."""
        if way := stored.rpartition(" ")[2].rpartition("-")[0]:
            return stored == self if way in ("source", _PYTHON) else None
        again, repeatable = self._remake(python)
        return stored == again or (False if repeatable else None)


def fingerprint(value: object, home: str | None = None, title: str = "") -> Digest:
    """A digest of `value` and all that it uses.

    Code is read if it is from the running script or the module `home`, or has no name to be
    imported by. Other code counts by its name alone, so a library's upgrade changes nothing.
    """

    def remake(python: str) -> tuple[str, bool]:
        walk = _FirstWalk(home)
        digest = title + walk.digest(value)
        return digest, not (walk.grown or (walk.read_bytecode and not _is_running(python)))

    walk = _Walk(home)
    digest = walk.digest(value)
    return Digest(f"{title}{_PYTHON if walk.read_bytecode else 'source'}-{digest}", remake)


def fingerprint_file(tree: ast.AST) -> Digest:
    """A digest of a whole file of Python."""

    def remake(python: str) -> tuple[str, bool]:
        # Pythons unparse f-strings with different quotes.
        plain = not any(isinstance(node, ast.JoinedStr) for node in ast.walk(tree))
        return hashed(ast.unparse(tree).encode()), plain or _is_running(python)

    return Digest(f"source-{hashed(spelled(tree).encode())}", remake)


def summarise(value: Any) -> Any:
    """A small option as it is, and a large or opaque one by its type and digest."""
    try:
        if len(json.dumps(value)) <= _MOST_SHOWN:
            return describe(value)
    except (TypeError, ValueError):
        pass
    return fingerprint(value, title=f"{type(value).__name__} ")


def hashed(content: bytes) -> str:
    """A short digest of bytes."""
    return hashlib.sha256(content).hexdigest()[:16]


def _is_running(python: str) -> bool:
    return python.startswith(f"{_PYTHON}.")


class _FirstWalk:
    """Release 0.1's way through an object and its parts. Folders hold its digests: never edit."""

    def __init__(self, home: str | None) -> None:
        self.home = home
        self.read_bytecode = False
        self.grown = False  # it met a class with methods generated from options added since

    def digest(self, value: object) -> str:
        digest = hashlib.sha256()
        seen: dict[int, tuple[int, Any]] = {}  # each object is held, so that its id is not reused
        stack = [value]
        while stack:
            item = stack.pop()
            if (piece := self.atom(item)) is None:
                if id(item) in seen:
                    piece = f"again {seen[id(item)][0]}"
                else:
                    if self.has_identity(item):
                        seen[id(item)] = len(seen), item
                    parts = self.parts(item)
                    stack += parts
                    name = item.__name__ if isinstance(item, _NAMED) else type(item).__name__
                    piece = f"{name} of {len(parts)}"
            digest.update(piece.encode(errors="replace") + b"\0")
        return digest.hexdigest()[:16]

    def has_identity(self, value: Any) -> bool:
        return True

    def atom(self, value: Any) -> str | None:
        if value is None or isinstance(value, int | float | str | bytes | range | np.generic):
            return repr(value)
        if isinstance(value, np.ndarray) and value.dtype != object:
            return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
        if isinstance(value, set | frozenset):
            return str(sorted(map(self.digest, value)))
        return None

    def parts(self, value: Any) -> list[Any]:
        if isinstance(value, _NAMED):
            return self.code_parts(value)
        if isinstance(value, list | tuple):
            return list(value)
        if isinstance(value, Mapping):
            return [part for item in value.items() for part in item]
        if isinstance(value, types.CodeType):
            self.read_bytecode = True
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
        if isinstance(value, Tasks):
            recipe = recipe[:2]  # that release's had no sizes
        return [list(part) if isinstance(part, Iterator) else part for part in recipe]

    def code_parts(self, value: Any) -> list[Any]:
        if isinstance(value, types.ModuleType):
            return []
        if _module_of(value) not in (self.home, "__main__") and "<" not in value.__qualname__:
            return [value.__wrapped__] if "__wrapped__" in vars(value) else []
        return self.class_parts(value) if isinstance(value, type) else self.function_parts(value)

    def class_parts(self, kind: type) -> list[Any]:
        if "__dataclass_fields__" in vars(kind):
            self.grown |= any(each.option.added for each in declared(kind).values())
        members = {k: v for k, v in vars(kind).items() if callable(v) or not k.startswith("__")}
        return [*kind.__bases__, members]

    def function_parts(self, function: types.FunctionType) -> list[Any]:
        code, scope = function.__code__, function.__globals__
        used = [scope[name] for name in _global_names(code) if name in scope]
        closed = inspect.getclosurevars(function).nonlocals
        return [code, function.__defaults__, function.__kwdefaults__, *used, *closed.values()]


class _Walk(_FirstWalk):
    """The same, less all that Python or syllabi makes for the user, and may make otherwise."""

    def has_identity(self, value: Any) -> bool:
        return not isinstance(value, tuple)  # the compiler merges equal ones, or does not

    def parts(self, value: Any) -> list[Any]:
        if isinstance(value, Tasks):
            return [json.dumps(value.describe())]
        if isinstance(value, enum.Enum):
            return [type(value), value.name]
        return super().parts(value)

    def class_parts(self, kind: type) -> list[Any]:
        members = {k: v for k, v in sorted(vars(kind).items()) if _is_written(kind, k, v)}
        if isinstance(kind, enum.EnumType):
            members |= {name: kind[name].value for name in kind.__members__}
        fields = vars(kind).get("__dataclass_fields__", {})
        factories = [
            fields[k].default_factory for k in inspect.get_annotations(kind) if k in fields
        ]
        return [*kind.__bases__, members, *filter(callable, factories)]

    def function_parts(self, function: types.FunctionType) -> list[Any]:
        closed = dict(sorted(inspect.getclosurevars(function).nonlocals.items()))
        if str(_module_of(function)).partition(".")[0] in {*sys.stdlib_module_names, "syllabi"}:
            return [closed]
        code, scope = function.__code__, function.__globals__
        used = {name: scope[name] for name in sorted(_global_names(code)) if name in scope}
        defaults = function.__defaults__, function.__kwdefaults__
        return [source_of(function) or code, *defaults, used, closed]


def _module_of(value: Any) -> str | None:
    # A decorator's function takes the module's name from the one that it wraps.
    return value.__module__ if isinstance(value, type) else value.__globals__.get("__name__")


def _is_written(kind: type, name: str, member: Any) -> bool:
    """Whether a class's author gave it this member, rather than `dataclasses` or a metaclass."""
    if not name.startswith("_" if isinstance(kind, enum.EnumType) else "__"):
        return name != "_abc_impl"
    code = getattr(inspect.unwrap(member), "__code__", None) if callable(member) else None
    return code is not None and code.co_qualname.endswith(f"{kind.__name__}.{name}")


def _global_names(code: types.CodeType) -> Iterator[str]:
    # Not co_names, which has attributes too: optimiser.step would follow a loop's `step`.
    for part in nested(code):
        for instruction in dis.get_instructions(part):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                yield instruction.argval
