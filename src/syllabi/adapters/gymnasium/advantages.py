"""Scores each episode by its mean absolute advantage, which is known only after a rollout."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from syllabi.core.errors import InputError

METRIC = "abs_advantage"

_LONGEST_ROLLOUT = 20_000  # steps of each environment, in which advantages must come


@dataclass(slots=True)
class _Span:
    """An episode's steps in its lane, and the sum of the pieces that have been scored."""

    lane: int
    start: int
    end: int | None = None
    outcome: dict[str, float] | None = None
    total: float = 0.0
    count: int = 0


class Advantages:
    """Remembers which steps belong to which draw. A time is a count of the vector's steps."""

    def __init__(self, lanes: int, is_patient: bool) -> None:
        self._lanes, self._is_patient = lanes, is_patient
        self._spans: dict[Any, _Span] = {}
        self._scored_until = 0

    @property
    def waiting(self) -> list[Any]:
        """The draws whose episodes have ended, and have no score yet."""
        return [draw for draw, span in self._spans.items() if span.outcome]

    def begin(self, draw: Any, lane: int, time: int) -> None:
        """Note when the episode of `draw` takes its first step."""
        self._spans[draw] = _Span(lane, time)

    def drop(self, draw: Any) -> None:
        """Forget an episode that was cut short."""
        del self._spans[draw]

    def end(self, draw: Any, time: int, outcome: dict[str, float]) -> None:
        """Hold an outcome until its advantages come."""
        self._spans[draw].end, self._spans[draw].outcome = time, outcome
        if time - self._scored_until > _LONGEST_ROLLOUT and not self._is_patient:
            raise InputError(
                f"The rule has had no advantages for {_LONGEST_ROLLOUT:,} steps, so it cannot "
                "adapt. Call observe_advantages(advantages) after each rollout. If rollouts are "
                "longer still, set the curriculum's warn_after to None."
            )

    def score(self, advantages: Any, time: int) -> Iterator[tuple[Any, dict[str, float] | None]]:
        """Each draw that has ended, with its metrics if any of its steps had an advantage."""
        sizes = np.abs(self._checked(advantages, time - self._scored_until))
        first, self._scored_until = time - len(sizes), time
        for draw, span in list(self._spans.items()):
            end = time if span.end is None else span.end
            piece = sizes[max(span.start - first, 0) : max(end - first, 0), span.lane]
            span.total, span.count = span.total + piece.sum().item(), span.count + len(piece)
            if span.outcome:
                del self._spans[draw]
                yield draw, span.outcome | {METRIC: span.total / span.count} if span.count else None

    def _checked(self, given: Any, steps: int) -> np.ndarray:
        plain: Sequence[Any] = given.detach().cpu().double() if hasattr(given, "detach") else given
        values = np.asarray(plain, np.float64)
        if values.ndim == 1 and self._lanes == 1:
            values = values[:, None]
        if values.ndim != 2 or values.shape[1] != self._lanes or len(values) > steps:
            raise InputError(
                "observe_advantages() takes a row for each step since the last call and a column "
                f"for each environment, here shape {(steps, self._lanes)}; got {values.shape}. "
                "Call it once a rollout, before the advantages are flattened or normalised."
            )
        return values
