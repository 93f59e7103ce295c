"""A stored thing's format, and the way to it from every earlier one."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

from syllabi.core.errors import InputError

Stored = dict[str, Any]


class Format:
    """The first of `migrations` leads from format 1 to 2, and so on. Each edits in place."""

    def __init__(self, *migrations: Callable[[Stored], None]) -> None:
        self._migrations = migrations
        self.number = len(migrations) + 1

    def read(self, what: str, stored: Any) -> Stored:
        """`stored` in today's format, or an error that names `what`. It is left as it was."""
        number = stored.get("format") if isinstance(stored, Mapping) else None
        if not isinstance(number, int) or number < 1:
            raise InputError(f"{what} has no format version: it is damaged, or not from syllabi.")
        if number > self.number:
            raise InputError(
                f"{what} has format version {number}, and this release of syllabi reads up to "
                f"version {self.number}. Upgrade syllabi to open it."
            )
        today = dict(stored) if number == self.number else copy.deepcopy(dict(stored))
        try:
            for migrate in self._migrations[number - 1 :]:
                migrate(today)
        except InputError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"{what} is damaged, or holds something else ({error!r}). Load an earlier one."
            ) from error
        return today | {"format": self.number}
