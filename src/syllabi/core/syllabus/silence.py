"""Finds the tasks that have stopped reporting."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

_SILENT_DRAWS = 20  # of one task in a row, beyond those whose feedback may just be late
_SILENT_ROUNDS = 5  # whole rounds of validation
_UNKNOWN_LAG = 256  # how late feedback may be, until some has come


@dataclass
class Silence:
    """Finds the tasks that have stopped reporting, as against feedback that is late or sparse.

    It holds JSON types only, so tasks are keyed by their index as text.
    """

    missed: dict[str, float] = field(default_factory=dict)  # draws since each was last heard
    shares: dict[str, float] = field(default_factory=dict)  # its probability at that time
    silent: list[int] = field(default_factory=list)
    lag: int | None = None  # the most draws that have come between a draw and its feedback
    answers: int = 0
    answered_for: float = 0  # draws that an answer has followed, for the usual gap between answers

    def drawn(self, task: int, prob: float) -> None:
        """Count a draw that is to have feedback."""
        if (missed := self._miss(task, prob, 1)) > _SILENT_DRAWS and task not in self.silent:
            gap = max(1.0, self.answered_for / max(self.answers, 1))
            if missed > _SILENT_DRAWS * gap + (_UNKNOWN_LAG if self.lag is None else self.lag):
                self.silent.append(task)

    def waited(self, draws: int) -> None:
        """Note that feedback can be this many draws late."""
        self.lag = max(self.lag or 0, draws)

    def heard(self, task: int) -> None:
        """Count feedback on `task`, which is then no longer silent."""
        missed = self.missed.pop(str(task), 0)
        self.shares.pop(str(task), None)
        self.answers += 1
        if task in self.silent:
            self.silent.remove(task)
        else:
            self.answered_for += missed

    def validated(self, given: Collection[int], asked: Collection[int], probs: np.ndarray) -> None:
        """Count a round of validation, which may be a part of one."""
        worth = len(given) / len(asked) * _SILENT_DRAWS / _SILENT_ROUNDS
        for task in asked:
            if task in given:
                self.heard(task)
            elif self._miss(task, probs.item(task), worth) > _SILENT_DRAWS:
                self.silent += [task] * (task not in self.silent)

    def capped(self, weights: np.ndarray) -> np.ndarray:
        """Hold each silent task to half an even share, and to its share when it was last heard."""
        probs, count = weights / weights.sum(), len(weights)
        if len(self.silent) == count:
            return np.ones(count)
        caps = [min(0.5 / count, self.shares[str(task)]) for task in self.silent]
        held = np.minimum(probs[self.silent], caps)
        others = probs if np.delete(probs, self.silent).any() else np.ones(count)
        others[self.silent] = 0
        others = others / others.sum() * (1 - held.sum())
        others[self.silent] = held
        return others

    def _miss(self, task: int, prob: float, worth: float) -> float:
        key = str(task)
        self.shares.setdefault(key, prob)
        missed = self.missed[key] = self.missed.get(key, 0) + worth
        return missed
