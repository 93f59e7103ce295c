"""What the driver needs of the places where runs execute."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

Result = TypeVar("Result")


class WorkerLostError(Exception):
    """A worker died or forgot its run, which can go on elsewhere from its last checkpoint."""


class Worker(Protocol):
    """One process at a time. `place` is its position among the workers on its machine."""

    place: int

    @property
    def gone(self) -> bool:
        """Whether it can take no call now."""

    @property
    def scratch(self) -> str | None:
        """A folder that lasts as long as the process, or None if it has the driver's disk."""

    def call(self, function: Callable[..., Result], *args: Any) -> Result:
        """Call `function` there, and wait. Raises `WorkerLostError` if the process dies."""

    def renew(self) -> None:
        """End the process and all that it started. The next call gets a fresh one."""


class Pool(Protocol):
    """Workers, which may come and go."""

    def workers(self, most: int) -> Sequence[Worker]:
        """Up to `most` of those that there are now."""

    def close(self) -> None:
        """Make every call under way raise `WorkerLostError`, and release the workers."""
