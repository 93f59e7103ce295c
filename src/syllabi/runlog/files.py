"""Safe file names, text in any usual encoding, and writes that are never left half done."""

import contextlib
import hashlib
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from syllabi.core.errors import InputError

_NARROW, _WIDE = ["utf_8", "cp1252"], ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|(com|lpt)\d")


def file_name(label: str) -> str:
    """A portable name for `label`. Different labels get different names, even without case."""
    slug = "-".join(re.findall(r"[a-z0-9]+", label.lower()))[:60]
    if slug == label and not _RESERVED_ON_WINDOWS.fullmatch(slug):
        return slug
    return f"{slug}_{hashlib.sha256(label.encode()).hexdigest()[:8]}"


def as_text(content: bytes) -> str:
    """A file's text, whether it is in UTF-8, UTF-16, UTF-32 or Windows-1252. Else none."""
    from charset_normalizer import from_bytes

    # Among all encodings, short files are misread, and a log's progress bars pass for UTF-16.
    usual = _WIDE if b"\0" in content else _NARROW
    found = from_bytes(content, cp_isolation=usual, threshold=100, preemptive_behaviour=False)
    return str(found.best() or "")


def write_atomically(path: Path, content: bytes | Iterable[bytes]) -> None:
    """Replace `path`, so that a crash or a full disk leaves the old content whole."""
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    try:
        with partial.open("xb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
            file.flush()
            os.fsync(file.fileno())
        patiently(partial.replace, path)
    finally:
        partial.unlink(missing_ok=True)


def patiently(change: Callable[..., object], *args: object) -> None:
    """Replace or delete a file. Windows refuses both for as long as a reader has it open."""
    for pause in (0.01, 0.05, 0.2, 0.5, 2) if sys.platform == "win32" else ():
        with contextlib.suppress(PermissionError):
            change(*args)
            return
        time.sleep(pause)
    change(*args)


def make_writable_folder(folder: Path) -> None:
    """Create `folder` if need be, and prove that it takes files."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        cause = "a file has that name" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(
            f"Cannot write to the folder {folder}: {cause}. Choose another folder."
        ) from None
