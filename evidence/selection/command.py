"""What the benchmarks' commands share: their folder's lock, and their exit status."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from syllabi.core.errors import InputError
from syllabi.runlog.files import make_writable_folder


@contextmanager
def writing_to(out: Path) -> Iterator[None]:
    """Make the folder, and keep other benchmarks out of it."""
    make_writable_folder(out)
    try:
        with FileLock(out / ".lock", timeout=0):
            yield
    except Timeout:
        raise InputError(f"Another benchmark is writing to {out}. Choose another --out.") from None


def status_of(run: Callable[[], str]) -> int:
    """Print what `run` returns. The status is 0 done, 2 bad input, 130 interrupted."""
    try:
        print(run(), end="")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted. The same command carries on from here.", file=sys.stderr)
        return 130
    return 0
