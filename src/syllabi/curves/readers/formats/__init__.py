"""One log format a file. Every module here is imported, and registers itself with a decorator.

A reader gets all the files that it claimed at once. For each run it gives a `Log`, or a `Sheet` to
be read as any table is. A table that no reader claims is read as it stands.
"""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from syllabi.curves.readers.log import Log
from syllabi.curves.readers.tables.sheet import Sheet

Reader = Callable[[Sequence[Any]], Iterable[Log | Sheet]]

_claims: list[tuple[type, Callable[[Any], object], Reader]] = []


def reads(kind: type, claims: Callable[[Any], object]) -> Callable[[Reader], None]:
    """Register a reader of each `Path`, or of each CSV file's `Sheet`, that `claims` accepts."""
    return lambda reader: _claims.append((kind, claims, reader))


def reader_of(source: object) -> Reader | None:
    """The reader that claims `source`."""
    fitting = (
        read for kind, claims, read in _claims if isinstance(source, kind) and claims(source)
    )
    return next(fitting, None)


for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
