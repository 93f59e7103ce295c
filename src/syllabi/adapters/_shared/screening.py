"""Keeps values that cannot be used away from the curriculum, so that they never end a run."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from syllabi.core.errors import InputError

# How many skips show that nothing else will come. Mixed precision may skip its first 20 steps.
_HOPELESS = {"training": 100, "validation": 10}
_HOPELESS_AT_THE_END = 5
_WINDOW, _MOSTLY = 20, 15  # steps, and how many of them with no change are too many


class Screen:
    """Counts the feedback that was used and skipped. It sees only what all ranks have agreed on."""

    def __init__(self, state: Mapping[str, Any] | None = None) -> None:
        self.used, self.skipped = (
            dict(state[key]) if state else dict.fromkeys(_HOPELESS, 0)
            for key in ("used", "skipped")
        )
        self._cause = ""
        self._warned: set[str] = set()
        self._unmoved: list[bool] = []

    def skip(self, kind: str, cause: str, allowance: int = 0) -> None:
        """Count a skip. `allowance` is how many draws could not yet react to the earlier ones."""
        self.skipped[kind] += 1
        self._cause = cause
        self._warn_once(
            kind,
            f"The curriculum skipped {kind} feedback that it cannot use ({cause}), and training "
            "goes on. Later skips are only counted, in the figure curriculum/skipped.",
        )
        self._refuse_nothing_else(kind, _HOPELESS[kind] + allowance)

    def finish(self) -> None:
        """Refuse a run that was too short for `skip` to do so."""
        self._refuse_nothing_else("training", _HOPELESS_AT_THE_END)

    def watch_gain(self, metrics: Mapping[str, Any], needed: Iterable[str]) -> None:
        """Warn if what is measured before and after a step keeps coming out the same."""
        for after in needed:
            before = after.removesuffix("_after")
            if before != after and np.any(metrics.get(before, 0)):
                same = np.array_equal(metrics[before], metrics[after])
                self._unmoved = [*self._unmoved[1 - _WINDOW :], same]
                if sum(self._unmoved) >= _MOSTLY:
                    self._warn_once(
                        "gain",
                        f"{after} has been exactly equal to {before} in {_MOSTLY} of the last "
                        f"{len(self._unmoved)} steps, so the syllabus sees a gain of 0. Take both "
                        "in float32, and check that the weights change between them.",
                    )

    def state_dict(self) -> dict[str, Any]:
        """The counts, for the constructor."""
        return {"used": dict(self.used), "skipped": dict(self.skipped)}

    def _refuse_nothing_else(self, kind: str, limit: int) -> None:
        if not self.used[kind] and self.skipped[kind] >= limit:
            raise InputError(
                f"All {self.skipped[kind]:,} pieces of {kind} feedback so far were unusable "
                f"({self._cause or 'not finite'}), so the curriculum cannot steer. Has training "
                "diverged, are all the labels masked, or is the metric not the one you meant?"
            )

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            warnings.warn(message, stacklevel=2)
