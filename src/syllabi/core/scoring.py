"""How runs are judged: the metric, its direction, and what counts as solved."""

from dataclasses import dataclass
from typing import Literal

from syllabi.core.errors import InputError, check_number

Better = Literal["lower", "higher"]
Setting = Literal["target", "multi"]

SETTINGS: tuple[Setting, ...] = ("target", "multi")


@dataclass(frozen=True)
class Scoring:
    """A validation metric and which way is `better`.

    A score strictly better than `solved` counts as solved. `gate` is the score that promotes a
    gated syllabus in a study, where that syllabus names no gate of its own.
    """

    metric: str
    better: Better
    solved: float | None = None
    gate: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.metric, str) or not self.metric:
            raise InputError(f"Scoring: metric must be a name; got {self.metric!r}.")
        if self.better not in ("lower", "higher"):
            raise InputError(f"Scoring: better must be 'lower' or 'higher'; got {self.better!r}.")
        for name in ("solved", "gate"):
            if getattr(self, name) is not None:
                check_number("Scoring", name, getattr(self, name))

    def beats(self, score: float, other: float) -> bool:
        """Whether `score` is strictly better than `other`."""
        return score < other if self.better == "lower" else score > other

    def is_solved(self, score: float) -> bool:
        """Whether `score` passes the threshold. Without one, nothing does."""
        return self.solved is not None and self.beats(score, self.solved)
