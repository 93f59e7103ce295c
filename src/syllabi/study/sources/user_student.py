"""A user's Student class, in a form that can travel to a worker and be built there."""

import ast
import functools
import importlib
import importlib.util
import inspect
import linecache
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from syllabi.core.draws import chance
from syllabi.core.errors import InputError, unknown
from syllabi.core.student import Student
from syllabi.study.storage.fingerprint import fingerprint, fingerprint_file, summarise
from syllabi.study.workers.machine import seed_globals

MAX_BYTES = 10 * 2**20


@dataclass(frozen=True)
class UserStudent:
    """`load` gives the class. `fingerprint` changes when its code does."""

    name: str
    load: Callable[[], Any]
    fingerprint: str
    options: dict[str, Any]

    @classmethod
    def find(cls, given: object, options: dict[str, Any], folder: Path) -> Self:
        """From a class, `file.py:Class` or `package.module:Class`. No user code is run."""
        if isinstance(given, type):
            return cls(given.__name__, lambda: given, fingerprint(given, given.__module__), options)
        where, _, name = given.rpartition(":") if isinstance(given, str) else ("", "", "")
        if not where or not name.isidentifier():
            raise InputError(
                f'student must be a class (not an object), or a name such as "model.py:MyStudent"; '
                f"got {given!r:.60}."
            )
        if not where.endswith(".py") and all(part.isidentifier() for part in where.split(".")):
            return cls(str(given), functools.partial(_from_module, where, name), "", options)
        path = (folder / Path(where.replace("\\", "/")).expanduser()).resolve()
        source, tree = _read_source(path)
        load = functools.partial(_from_source, source, path, name)
        return cls(f"{path.name}:{name}", load, fingerprint_file(tree), options)

    @property
    def described(self) -> dict[str, Any]:
        """The options as JSON types, with a digest in place of anything large."""
        return {name: summarise(value) for name, value in self.options.items()}

    def build(self, seed: int, device: str = "cpu") -> Student:
        """A new Student. Mistakes in how it is called raise `InputError`."""
        # A file runs once in each worker, so what it draws or seeds must not depend on the run.
        seed_globals(0, device)
        kind = self.load()
        if not (isinstance(kind, type) and issubclass(kind, Student)):
            raise InputError(f"{self.name} must be a subclass of syllabi.Student.")
        if inspect.isabstract(kind):
            missing = " and ".join(sorted(kind.__abstractmethods__))
            raise InputError(f"{self.name} must define {missing}.")
        signature = inspect.signature(kind)
        options = dict(self.options)
        if "device" in signature.parameters:
            options.setdefault("device", device)
        try:
            signature.bind(seed, **options)
        except TypeError as error:
            raise InputError(
                f"{self.name} is built from a seed and the options {sorted(options)}, but its "
                f"constructor is {signature}: {error}. Change the one or the other."
            ) from None
        seed_globals(chance(seed, "build")[1], device)
        return kind(seed, **options)  # type: ignore[call-arg]


def _read_source(path: Path) -> tuple[str, ast.AST]:
    if not path.is_file():
        raise unknown("student file", str(path), sorted(path.parent.glob("*.py")))
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB. Move its data to another file.")
    try:
        source = importlib.util.decode_source(path.read_bytes())
        return source, ast.parse(source, path.name)
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"Cannot read {path} as Python: {error}.") from None


@functools.cache
def _execute(source: str, path: Path) -> types.ModuleType:
    # The text comes with the job, so the worker needs no copy of the file.
    name = path.stem if path.stem not in sys.modules else f"_student_{path.stem}"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    linecache.cache[str(path)] = (len(source), None, source.splitlines(True), str(path))
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    exec(compile(source, path, "exec"), vars(module))
    return module


def _from_source(source: str, path: Path, name: str) -> Any:
    return _member(_execute(source, path), name)


def _from_module(module: str, name: str) -> Any:
    if importlib.util.find_spec(module.partition(".")[0]) is None:
        raise InputError(f"There is no module {module}. For a file, write {module}.py:{name}.")
    return _member(importlib.import_module(module), name)


def _member(module: types.ModuleType, name: str) -> Any:
    if not hasattr(module, name):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise unknown(f"class in {module.__name__}:", name, classes)
    return getattr(module, name)
