"""Where and how a study runs. None of this is part of the study itself."""

from dataclasses import dataclass
from typing import Any

from syllabi.core.errors import check_number
from syllabi.study.workers.machine import check_device_name


@dataclass(frozen=True)
class Resources:
    """The options of `syllabi run` and `compare` that cannot change a run's result."""

    workers: int | None = None
    device: str = "auto"
    scheduler: Any = None
    checkpoint_every: float = 60.0
    max_silence: float | None = None

    def __post_init__(self) -> None:
        if (workers := self.workers) is not None:
            check_number("The study", "workers", workers, whole=True, at_least=1, at_most=4_096)
        if self.max_silence is not None:
            check_number("The study", "max_silence", self.max_silence, at_least=2)
        check_number("The study", "checkpoint_every", self.checkpoint_every, at_least=0.01)
        object.__setattr__(self, "device", check_device_name(str(self.device)))
