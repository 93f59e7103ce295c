"""The user's files that a run executes: those that a command names, and all that they import."""

import ast
import contextlib
import functools
import importlib.util
import os
import re
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from syllabi.core.errors import InputError
from syllabi.study.storage.fingerprint import fingerprint_file

MAX_BYTES = 10 * 2**20

_PROGRAMS = (".py", ".sh", ".jl", ".r")
_CONFIGURATIONS = (".toml", ".yaml", ".yml", ".json", ".gin", ".cfg")
_IMPORTERS = ("import_module", "__import__", "run_module")
_SHELL_WORD = re.compile(r"[^\s\"';()&|]+")


class EditedError(InputError):
    """The code is not what the study began with. That says nothing about the run that met it."""


@dataclass(frozen=True)
class CodeFiles:
    """Files as they were when the study began, by their paths from `home`."""

    home: Path
    contents: dict[str, bytes]

    @functools.cached_property
    def digests(self) -> dict[str, str]:
        """A digest of each."""
        return {name: fingerprint_file(name, content) for name, content in self.contents.items()}

    @property
    def missing(self) -> list[str]:
        """Those that this machine lacks."""
        return [name for name in self.contents if not (self.home / name).is_file()]

    def check(self, may_be_missing: bool = False) -> None:
        """Raise `EditedError` if one of them has changed on this machine."""
        missing = self.missing
        for name, content in self.contents.items():
            if name in missing and may_be_missing:
                continue
            now = b"" if name in missing else (self.home / name).read_bytes()
            if now != content and fingerprint_file(name, now) != self.digests[name]:
                raise EditedError(
                    f"{self.home / name} is not as it was when the study started, so this run was "
                    "not made. Put it back, or run the study again with --allow-student-change."
                )

    def copy_to(self, folder: Path) -> Path:
        """Write those that lie within `home` into `folder`."""
        folder.mkdir(exist_ok=True)
        for name, content in self.contents.items():
            if (copy := (folder / name).resolve()).is_relative_to(folder.resolve()):
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
                copy.chmod(0o700)
        return folder


def gather(home: Path, words: Sequence[str] = (), modules: Iterable[str] = ()) -> CodeFiles:
    """The files behind a command's `words`, or some `modules`. No code is run to find them."""
    search = _Search(home.resolve())
    search.follow_words(words, _PROGRAMS + _CONFIGURATIONS)
    search.follow_modules(modules)
    return CodeFiles(search.home, search.contents)


def imported_by(source: str | bytes) -> Iterator[str]:
    """Whatever may be a module that Python code imports. A relative name keeps its dots."""
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Import(names=names):
                    yield from (alias.name for alias in names)
                case ast.ImportFrom(module=module, names=names, level=level):
                    package = "." * level + (f"{module}." if module else "")
                    yield from (package + alias.name for alias in names)
                case ast.Call(func=called, args=[ast.Constant(value=str(name)), *_]):
                    yield from [name] if ast.unparse(called).endswith(_IMPORTERS) else []


class _Search:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.contents: dict[str, bytes] = {}
        self._roots = [home, home / "src"]
        self._seen: set[Path] = set()

    def follow_words(self, words: Sequence[str], suffixes: tuple[str, ...] = _PROGRAMS) -> None:
        for before, word in pairwise(["", *words]):
            key, _, name = word.rpartition("=")
            if key == "PYTHONPATH":
                self._roots += [self.home / part for part in name.split(os.pathsep)]
            elif before in ("-m", "--module"):
                self.follow_modules([f"{word}.__main__"])
            elif name.lower().endswith(suffixes) and os.path.isfile(self.home / name):
                self._roots.append((self.home / name).parent)
                self._add(name)
            elif re.fullmatch(r"-\w*c", before):  # a program for Python or for a shell
                self.follow_modules(imported_by(word))
                self.follow_words(_SHELL_WORD.findall(word))

    def follow_modules(self, modules: Iterable[str], folder: Path | None = None) -> None:
        for module in dict.fromkeys(modules):
            parts, level = module.lstrip(".").split("."), len(module) - len(module.lstrip("."))
            roots = [*self._roots, *_own_roots(parts[0])] if not level else []
            if folder and level:
                roots = [folder.joinpath(*[".."] * (level - 1))]
            for root in dict.fromkeys(roots if parts[0] != "syllabi" else ()):
                for depth in range(not level, len(parts) + 1):
                    stem = root.joinpath(*parts[:depth])
                    for path in filter(os.path.isfile, [f"{stem}.py", f"{stem}/__init__.py"]):
                        full = Path(os.path.normpath(path))
                        within = full.is_relative_to(self.home)
                        self._add((full.relative_to(self.home) if within else full).as_posix())

    def _add(self, name: str) -> None:
        path = (self.home / name).resolve()
        if path in self._seen or path.stat().st_size > MAX_BYTES:
            return
        self._seen.add(path)
        content = self.contents[name] = path.read_bytes()
        if path.suffix == ".py":
            self.follow_modules(imported_by(content), path.parent)
        elif path.suffix == ".sh":
            self.follow_words(_SHELL_WORD.findall(content.decode(errors="replace")))


def _own_roots(package: str) -> list[Path]:
    """Where Python finds `package`, unless among the installed ones, which have versions."""
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return []
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return [
        path.parent
        for path in map(Path, places)
        if path.is_absolute()
        and not path.is_relative_to(sysconfig.get_path("stdlib"))
        and not {"site-packages", "dist-packages"}.intersection(path.parts)
    ]
