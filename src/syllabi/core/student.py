"""What a study trains: a model, its data and its optimiser behind a few methods."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from syllabi.core.draws import Draw
from syllabi.core.scoring import Scoring
from syllabi.core.tasks import Tasks

Metrics = Mapping[str, Any]
Purpose = Literal["target", "multi", "gate"]


class Student(ABC):
    """Subclass this, set `tasks` and `scoring`, and write `train` and `evaluate`.

    A study builds it as `YourStudent(seed, **options)`, adding `device` if the constructor takes
    it. Python's, NumPy's and PyTorch's global generators are seeded before every call. If the
    network is kept as `model`, the best weights are saved without the optimiser, and syllabuses
    may use the weights' norm.
    """

    tasks: Tasks
    scoring: Scoring

    @abstractmethod
    def train(self, draw: Draw) -> Metrics:
        """Take one optimiser step on the batch that `draw.task` and `draw.seed` determine.

        Return `loss`, the batch's `cost` (1 if left out), and any other metrics.
        """

    @abstractmethod
    def evaluate(self, task: Any) -> Metrics:
        """Score `task` on fixed held-out data. `cost` is what training on that data would cost."""

    def evaluate_many(self, tasks: Sequence[Any], purpose: Purpose) -> Sequence[Metrics]:
        """Score several tasks. Override to batch them, or to keep a held-out set per purpose."""
        return [self.evaluate(task) for task in tasks]

    def measure(self, draw: Draw) -> Metrics:
        """Like `train`, but without learning. Only bandits on a change in loss need it."""
        raise NotImplementedError(f"{type(self).__name__} has no measure(draw) method.")

    def generalisation(self) -> Mapping[str, float]:
        """The score on each test beyond the tasks. Called with each setting's best weights."""
        return {}

    def example(self) -> Mapping[str, Any] | None:
        """One sequence for the report: a `title`, and `input`, `answer` and `output` as lists."""
        return None

    def state_dict(self) -> dict[str, Any]:
        """All that training changes. By default, that of each attribute with a `state_dict`."""
        return {name: part.state_dict() for name, part in self._stateful_parts().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Undo `state_dict`."""
        for name, part in self._stateful_parts().items():
            part.load_state_dict(state[name])

    def _stateful_parts(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if hasattr(part, "state_dict")}
