"""The syllabuses, one family a file."""

from syllabi.syllabuses.baselines import TargetOnly, Uniform

__all__ = ["TargetOnly", "Uniform"]
