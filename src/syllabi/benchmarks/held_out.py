"""The study file's [held_out] table."""

from typing import Annotated

from pydantic import Field

from syllabi.core.options import Options

_Examples = Annotated[int, Field(ge=1, le=1_000_000)]


class HeldOut(Options):
    """The sizes of the fixed held-out sets."""

    target: _Examples = Field(512, description="examples of the target task")
    multi: _Examples = Field(1_024, description="examples spread evenly over all tasks")
    gate: _Examples = Field(128, description="examples of each rung, for the gate")
    generalisation: _Examples = Field(384, description="examples of each generalisation test")
