"""How runs are judged: the metric, its direction, and what counts as solved."""

from dataclasses import dataclass
from typing import Annotated, Literal

from syllabi.core.options import Option, Options

Better = Literal["lower", "higher"]
Setting = Literal["target", "multi"]
Metric = Annotated[str, Option("the metric to follow", unset="the study's metric")]
Direction = Annotated[Better, Option("which way is better", unset="the study's direction")]

SETTINGS: tuple[Setting, ...] = ("target", "multi")


@dataclass(frozen=True)
class Scoring(Options):
    """A validation metric and which way is `better`.

    A score strictly better than `solved` counts as solved. `gate` is the score that promotes a
    gated syllabus in a study, where that syllabus names no gate of its own.
    """

    metric: Metric
    better: Direction
    solved: Annotated[float | None, Option()] = None
    gate: Annotated[float | None, Option()] = None

    def beats(self, score: float, other: float) -> bool:
        """Whether `score` is strictly better than `other`."""
        return score < other if self.better == "lower" else score > other

    def is_solved(self, score: float) -> bool:
        """Whether `score` passes the threshold. Without one, nothing does."""
        return self.solved is not None and self.beats(score, self.solved)
