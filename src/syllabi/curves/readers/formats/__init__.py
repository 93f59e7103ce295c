"""One log format a file. Every module here is imported, and registers itself with a decorator.

A reader gets all the files that it claimed at once, and gives a `Log` for each run. No two may
claim the same file. A CSV file that none claims is a plain table, and other text goes to `lines`.
"""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from syllabi.curves.readers.log import Log, Request
from syllabi.curves.readers.tables.sheet import Sheet

Reader = Callable[[Sequence[Any], Request], Iterable[Log]]

_claims: dict[type, dict[Reader, Callable[[Any], object]]] = {Path: {}, Sheet: {}}


def reads(kind: type, claims: Callable[[Any], object]) -> Callable[[Reader], Reader]:
    """Register a reader of each `Path`, or of each CSV file's `Sheet`, that `claims` accepts."""

    def register(reader: Reader) -> Reader:
        _claims[kind][reader] = claims
        return reader

    return register


def reader_of(source: Path | Sheet) -> Reader | None:
    """The reader that claims `source`."""
    readers = _claims[Sheet if isinstance(source, Sheet) else Path]
    return next((reader for reader, claims in readers.items() if claims(source)), None)


for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
