"""The warnings that a curriculum gives, each of them once."""

import warnings

import numpy as np

from syllabi.core.errors import listing
from syllabi.core.syllabus import State

_MOST_NAMED = 20


class Alerts:
    """Remembers which tasks have been named. `rule` is the name of the syllabus."""

    def __init__(self, rule: str) -> None:
        self._rule = rule
        self._repeated: set[int] = set()
        self._silent: set[int] = set()

    def of_repetition(self, state: State, verb: str, epochs: np.ndarray) -> None:
        """Name the sources that so many `epochs` repeat heavily."""
        new = set(state.supply.heavily_repeated(epochs)) - self._repeated
        if new and len(self._repeated) < _MOST_NAMED:
            self._repeated |= new
            each = (f"{state.tasks[index]!r} {epochs[index]:,.1f} times" for index in sorted(new))
            warnings.warn(
                f"{self._rule} {verb} {listing(each)}. A model memorises what it sees so often. "
                "Set max_epochs to cap the repeats, or to say how many you intend.",
                stacklevel=4,
            )

    def of_silent_tasks(self, state: State) -> None:
        """Name the tasks that have stopped reporting while others go on."""
        new = set(state.silence.silent) - self._silent
        if new and state.silence.answers and len(self._silent) < _MOST_NAMED:
            self._silent |= new
            warnings.warn(
                f"{self._rule} is getting no feedback on the task "
                f"{listing(repr(state.tasks[index]) for index in sorted(new))}, so it cannot tell "
                "what that is worth. Give its metrics too, or remove the task.",
                stacklevel=4,
            )

    def of_no_feedback(self, state: State, lacking: dict[str, tuple[str, ...]]) -> None:
        """Name the metrics that have never come, under "training" or "validation"."""
        calls = {"training": "observe(draw, ...)", "validation": "report({task: {...}})"}
        cures = [f"{calls[kind]} with {listing(names)}" for kind, names in lacking.items()]
        warnings.warn(
            f"{self._rule} has had no feedback in {state.step:,} draws, so it cannot adapt. "
            f"Call {' and '.join(cures)}.",
            stacklevel=4,
        )
