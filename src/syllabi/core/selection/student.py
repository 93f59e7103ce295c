"""What a study of selectors trains."""

from abc import abstractmethod
from typing import Any

from syllabi.core.selection.selection import ALL_ROWS
from syllabi.core.student import Metrics, Student
from syllabi.core.tasks import Tasks


class RowStudent(Student):
    """A `Student` with one data set, of which a selector picks `batch_size` rows at each step.

    Set `rows`, `batch_size` and `scoring`. `train` and `measure` are given a `Pick`, and their
    `loss` has one value for each of its rows. `evaluate` is given the one task, "all rows".
    """

    tasks = Tasks.named([ALL_ROWS])
    rows: int
    batch_size: int

    @abstractmethod
    def train(self, draw: Any) -> Metrics:
        """Take one optimiser step on the pick's `rows`, with each loss times its `weights`.

        Return each row's `loss` before the weights, and the batch's `cost` (1 if left out).
        """
