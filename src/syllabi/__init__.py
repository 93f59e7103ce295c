"""Curriculum learning: choose what a model trains on next, and find out whether that helped."""

import importlib
from typing import TYPE_CHECKING, Any

from syllabi import _early_interrupt, selectors, syllabuses  # noqa: F401
from syllabi.core.curriculum import Curriculum
from syllabi.core.draws import Draw
from syllabi.core.errors import InputError
from syllabi.core.rule import Needs
from syllabi.core.scoring import Scoring
from syllabi.core.selection import Pick, Rows, Selection, Selector
from syllabi.core.selection.student import RowStudent
from syllabi.core.student import Student
from syllabi.core.syllabus import Feedback, Stage, State, Syllabus
from syllabi.core.tasks import Tasks
from syllabi.selectors import *  # noqa: F403
from syllabi.syllabuses import *  # noqa: F403
from syllabi.syllabuses.ranges import Ranges

if TYPE_CHECKING:
    from syllabi.benchmarks.networks.variational import Variational
    from syllabi.comparison import compare
    from syllabi.data.growth.grow import Grow
    from syllabi.data.mixing.mixture import Mixture
    from syllabi.report import analyse, write_report
    from syllabi.study.sources.check import check_student

__version__ = "0.2.0"

__all__ = [
    "Curriculum",
    "Draw",
    "Feedback",
    "Grow",
    "InputError",
    "Mixture",
    "Needs",
    "Pick",
    "Ranges",
    "RowStudent",
    "Rows",
    "Scoring",
    "Selection",
    "Selector",
    "Stage",
    "State",
    "Student",
    "Syllabus",
    "Tasks",
    "Variational",
    "analyse",
    "check_student",
    "compare",
    "write_report",
]
__all__ += syllabuses.__all__
__all__ += selectors.__all__

# Loaded on first use, so that `import syllabi` needs NumPy alone.
_LAZY = {
    "Variational": "syllabi.benchmarks.networks.variational",
    "Grow": "syllabi.data.growth.grow",
    "Mixture": "syllabi.data.mixing.mixture",
    "analyse": "syllabi.report",
    "check_student": "syllabi.study.sources.check",
    "compare": "syllabi.comparison",
    "write_report": "syllabi.report",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'syllabi' has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY[name]), name)
