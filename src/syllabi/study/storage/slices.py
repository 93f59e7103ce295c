"""What a worker sends back to be stored."""

from dataclasses import dataclass, field

from syllabi.runlog.log import Event

# In the folder of a command's run.
OUT_NAME = "out"
ATTEMPT_PREFIX = "attempt-"  # and a random name: what is to become "out", while the command runs
OUTPUT_NAME = "output.txt"
SUCCESS_NAME = ".succeeded"  # holds a digest of the command, and the seconds that it took


@dataclass(frozen=True)
class Checkpoint:
    """A run's state at a time when its log held `events` events."""

    events: int
    content: bytes


@dataclass
class Slice:
    """What a run has to show for a moment's work.

    `error` is a traceback or a message, and ends the run. `appended` has bytes to add to files,
    by their paths within the run's folder. A slice is `silent` if the run gave no sign of life.
    An error is `blameless` if the run had no part in it, and is then not logged.
    """

    events: list[Event] = field(default_factory=list)
    step: float = 0
    compute: float = 0.0
    checkpoint: Checkpoint | None = None
    best_weights: dict[str, bytes] = field(default_factory=dict)
    error: str | None = None
    appended: dict[str, bytes] = field(default_factory=dict)
    silent: bool = False
    blameless: bool = False

    @property
    def ended(self) -> bool:
        """Whether the run is over, one way or another."""
        return self.error is not None or any(event["event"] == "end" for event in self.events)
