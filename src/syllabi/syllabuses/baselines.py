"""The two syllabuses that every other has to beat."""

from dataclasses import dataclass

import numpy as np

from syllabi.core.rule import Traits
from syllabi.core.syllabus import State, Syllabus


@dataclass(frozen=True)
class TargetOnly(Syllabus):
    """No curriculum: always the target task."""

    traits = Traits(baseline="none", constant=True)

    def start(self, state: State) -> None:
        state.tasks.require_order("TargetOnly")

    def distribution(self, state: State) -> np.ndarray:
        weights = np.zeros(len(state.tasks))
        weights[-1] = 1
        return weights

    def explain(self, state: State) -> str:
        return f"Every draw is the target, {state.tasks.target}."

    def drawable_tasks(self, state: State) -> np.ndarray:
        return self.distribution(state) > 0


@dataclass(frozen=True)
class Uniform(Syllabus):
    """Every task equally often."""

    traits = Traits(baseline="uniform", constant=True)

    def distribution(self, state: State) -> np.ndarray:
        return np.ones(len(state.tasks))
