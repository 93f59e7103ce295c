"""Lets Ctrl-C end the `syllabi` command cleanly from its first moment. A library user is untouched.

Python imports the whole package before it calls the command, and a `KeyboardInterrupt` in an import
comes out as a traceback, or as some other error. Until runs begin there is nothing to save.
"""

import os
import signal
import sys


def _quit(*_: object) -> None:
    os.write(2, b"Interrupted.\n")
    os._exit(130)


def _program() -> str:
    first = sys.argv[0] if sys.argv else ""
    # While `python -m NAME` is still looking for NAME, the first argument is "-m".
    return sys.orig_argv[-len(sys.argv)] if first == "-m" else os.path.basename(first)


if _program() in ("syllabi", "syllabi.exe"):
    signal.signal(signal.SIGINT, _quit)
    signal.signal(signal.SIGTERM, _quit)
