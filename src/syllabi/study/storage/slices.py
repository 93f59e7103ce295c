"""What a worker sends back to be stored."""

from dataclasses import dataclass, field

from syllabi.runlog.log import Event


@dataclass(frozen=True)
class Checkpoint:
    """A run's state at a time when its log held `events` events."""

    events: int
    content: bytes


@dataclass
class Slice:
    """What a run has to show for a moment's work. `error` is a traceback, and ends the run."""

    events: list[Event] = field(default_factory=list)
    step: int = 0
    compute: float = 0.0
    checkpoint: Checkpoint | None = None
    best_weights: dict[str, bytes] = field(default_factory=dict)
    error: str | None = None

    @property
    def ended(self) -> bool:
        """Whether the run is over, one way or another."""
        return self.error is not None or any(event["event"] == "end" for event in self.events)
