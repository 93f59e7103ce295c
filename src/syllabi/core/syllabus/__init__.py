"""The base of the rules that choose among tasks, and the state that they work on."""

from syllabi.core.syllabus.syllabus import Feedback, Stage, State, Syllabus

__all__ = ["Feedback", "Stage", "State", "Syllabus"]
