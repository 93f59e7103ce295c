"""Finds a user's class by a name such as "model.py:MyStudent" or "package.module:MyStudent"."""

import ast
import functools
import importlib
import importlib.util
import linecache
import sys
import types
from pathlib import Path
from typing import Any, NamedTuple, Self

from syllabi.core.errors import InputError, unknown
from syllabi.study.sources.code_files import MAX_BYTES


class NamedClass(NamedTuple):
    """A file's text comes with it, so that a worker needs no copy of the file."""

    name: str
    module: str
    path: Path | None = None
    text: str = ""

    @classmethod
    def find(cls, kind: str, given: object, folder: Path) -> Self:
        """Look for the file relative to `folder`. No user code is run."""
        where, _, name = given.rpartition(":") if isinstance(given, str) else ("", "", "")
        if not where or not name.isidentifier():
            raise InputError(
                f"{kind} must be a class (not an object), or a name such as "
                f'"model.py:My{kind.title()}"; got {given!r:.60}.'
            )
        if not where.endswith(".py") and all(part.isidentifier() for part in where.split(".")):
            return cls(name, where)
        path = (folder / Path(where.replace("\\", "/")).expanduser()).resolve()
        if not path.is_file():
            raise unknown(f"{kind} file", str(path), sorted(path.parent.glob("*.py")))
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"{path} is over {MAX_BYTES >> 20} MiB. Move its data to another file."
            )
        try:
            ast.parse(text := importlib.util.decode_source(path.read_bytes()), path.name)
        except (OSError, SyntaxError, ValueError) as error:
            raise InputError(f"Cannot read {path} as Python: {error}.") from None
        return cls(name, path.name, path, text)

    def load(self) -> Any:
        """The class. Its module runs once in each process."""
        if not (self.path or importlib.util.find_spec(self.module.partition(".")[0])):
            raise InputError(
                f"There is no module {self.module}. For a file, write {self.module}.py:{self.name}."
            )
        found = (
            _execute(self.text, self.path) if self.path else importlib.import_module(self.module)
        )
        if not hasattr(found, self.name):
            classes = [key for key, value in vars(found).items() if isinstance(value, type)]
            raise unknown(f"class in {self.module}:", self.name, classes)
        return getattr(found, self.name)


@functools.cache
def _execute(text: str, path: Path) -> types.ModuleType:
    import cloudpickle

    name = path.stem if path.stem not in sys.modules else f"_student_{path.stem}"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    linecache.cache[str(path)] = (len(text), None, text.splitlines(True), str(path))
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    exec(compile(text, path, "exec"), vars(module))
    cloudpickle.register_pickle_by_value(module)  # no other process can import it
    return module
