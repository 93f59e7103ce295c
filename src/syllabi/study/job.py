"""What the driver and a worker tell each other."""

from dataclasses import dataclass, field

from syllabi.benchmarks.benchmark import Benchmark
from syllabi.curriculum import Curriculum
from syllabi.runlog.journal import Journal
from syllabi.runlog.log import Event
from syllabi.scoring import Scoring, Setting
from syllabi.study.sources import UserStudent
from syllabi.study.tables import Training
from syllabi.syllabus import Syllabus
from syllabi.tasks import Tasks


@dataclass(frozen=True)
class Job:
    """Everything that determines one run."""

    label: str
    seed: int
    syllabus: Syllabus
    source: Benchmark | UserStudent
    tasks: Tasks
    training: Training
    scoring: Scoring
    settings: tuple[Setting, ...]

    def new_journal(self) -> Journal:
        """The journal of this run at step 0, with its curriculum."""
        curriculum = Curriculum(self.tasks, self.syllabus, self.seed, warn_after=None)
        return Journal(curriculum, self.label, self.scoring)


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


class WorkerLostError(Exception):
    """A worker died or forgot its run, which can go on elsewhere from its last checkpoint."""
