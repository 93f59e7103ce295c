"""One run, as the driver sends it to a worker."""

from dataclasses import dataclass

from syllabi.benchmarks.benchmark import Benchmark
from syllabi.core.curriculum import Curriculum
from syllabi.core.scoring import Scoring, Setting
from syllabi.core.syllabus import Syllabus
from syllabi.core.tasks import Tasks
from syllabi.runlog.journal import Journal
from syllabi.study.config.tables import Training
from syllabi.study.sources.user_student import UserStudent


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
