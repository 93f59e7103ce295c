"""Curriculum learning: choose what a model trains on next, and find out whether that helped."""

from syllabi import syllabuses
from syllabi.curriculum import Curriculum
from syllabi.draws import Draw
from syllabi.errors import InputError
from syllabi.scoring import Scoring
from syllabi.syllabus import Feedback, Needs, Stage, State, Syllabus
from syllabi.syllabuses import *  # noqa: F403
from syllabi.tasks import Tasks

__version__ = "0.1.0"

__all__ = [
    "Curriculum",
    "Draw",
    "Feedback",
    "InputError",
    "Needs",
    "Scoring",
    "Stage",
    "State",
    "Syllabus",
    "Tasks",
]
__all__ += syllabuses.__all__
