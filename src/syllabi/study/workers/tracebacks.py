"""Exceptions as text, since they travel between processes and into logs."""

import traceback
from pathlib import Path

from syllabi.core.errors import InputError

_PACKAGE = str(Path(__file__).parents[2])


def explain_exception(error: BaseException) -> str:
    """The traceback from the user's first frame on, or all of it if the fault is ours."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        frames = frames.tb_next
    if isinstance(error, InputError) and not frames:
        return str(error)
    return "".join(traceback.format_exception(type(error), error, frames or error.__traceback__))
