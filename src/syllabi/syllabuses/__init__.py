"""The syllabuses, one family a file."""

from syllabi.syllabuses.bandit import Exp3S, PredictionGain
from syllabi.syllabuses.baselines import TargetOnly, Uniform
from syllabi.syllabuses.gated import BabySteps, Gated, LookBack, LookBackAndForward, Naive
from syllabi.syllabuses.gates import AfterSteps, AtLeast, AtMost, Plateau, Running
from syllabi.syllabuses.learnability import Learnability

__all__ = [
    "AfterSteps",
    "AtLeast",
    "AtMost",
    "BabySteps",
    "Exp3S",
    "Gated",
    "Learnability",
    "LookBack",
    "LookBackAndForward",
    "Naive",
    "Plateau",
    "PredictionGain",
    "Running",
    "TargetOnly",
    "Uniform",
]
