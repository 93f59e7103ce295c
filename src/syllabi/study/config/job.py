"""One run, as the driver sends it to a worker."""

from dataclasses import dataclass

from syllabi.benchmarks.benchmark import Benchmark
from syllabi.core.curriculum import Curriculum
from syllabi.core.scoring import Scoring, Setting
from syllabi.core.selection import Selection, Selector
from syllabi.core.syllabus import Syllabus
from syllabi.core.tasks import Tasks
from syllabi.runlog.journal import Journal
from syllabi.runlog.log import Event
from syllabi.study.config.tables import Training
from syllabi.study.sources.command import Command
from syllabi.study.sources.user_student import UserStudent
from syllabi.syllabuses import Uniform


@dataclass(frozen=True)
class Job:
    """Everything that determines one run."""

    label: str
    seed: int
    syllabus: Syllabus | Selector
    source: Benchmark | UserStudent
    tasks: Tasks
    training: Training
    scoring: Scoring
    settings: tuple[Setting, ...]
    rows: int = 0  # for a selector to choose among

    def new_journal(self) -> Journal:
        """The journal of this run at step 0, with its curriculum."""
        rule = self.syllabus
        curriculum = (
            Selection(self.rows, rule, self.training.steps, self.seed)
            if isinstance(rule, Selector)
            else Curriculum(self.tasks, rule, self.seed, warn_after=None)
        )
        return Journal(curriculum, self.label, self.scoring)

    def start_event(self) -> Event:
        """The first line of this run's log."""
        return self.new_journal().take()[0]


@dataclass(frozen=True)
class CommandJob:
    """One run of a command."""

    label: str
    seed: int
    source: Command
    training: Training
    scoring: Scoring

    def start_event(self) -> Event:
        """The first line of this run's log. What the command trains on counts as one task."""
        curriculum = Curriculum(Tasks.ordered([self.scoring.metric]), Uniform(), self.seed)
        event = Journal(curriculum, self.label, self.scoring).take()[0]
        # The versions of our packages say nothing about the command's.
        return event | {"options": self.source.describe_arm(self.label), "versions": {}}
