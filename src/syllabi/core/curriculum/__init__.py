"""The chooser of tasks, the checks on its feedback, and its saved state."""

from syllabi.core.curriculum.curriculum import Curriculum

__all__ = ["Curriculum"]
