"""Where and how a study runs. None of this is part of the study itself."""

from dataclasses import dataclass
from typing import Annotated, Any

from syllabi.core.options import Option, Options
from syllabi.study.workers.machine import check_device_name

MAX_WORKERS = 4_096


@dataclass(frozen=True)
class Resources(Options):
    """The options of `syllabi run` and `compare` that cannot change a run's result."""

    workers: Annotated[int | None, Option(at_least=1, at_most=MAX_WORKERS)] = None
    device: str = "auto"
    scheduler: Any = None
    checkpoint_every: Annotated[float, Option(at_least=0.01)] = 60.0
    max_silence: Annotated[float | None, Option(at_least=2)] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "device", check_device_name(str(self.device)))
