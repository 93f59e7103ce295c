"""Keeps values that cannot be used away from the curriculum, so that they never end a run."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from syllabi.core.errors import InputError

LARGEST = 1e100  # beyond it, a rule's own arithmetic could overflow

# How many skips show that nothing else will come. Mixed precision may skip its first 20 steps.
_HOPELESS = {"training": 100, "validation": 10}
_HOPELESS_AT_THE_END = 5
_WINDOW, _MOSTLY = 20, 15  # steps, and how many of them with no change are too many


def unusable(metrics: Mapping[str, float], names: Iterable[str]) -> str | None:
    """The first of `names` whose value is not finite, or nearly so, as in `loss=nan`."""
    for name in names:
        if name in metrics and not abs(metrics[name]) <= LARGEST:
            return f"{name}={metrics[name]}"
    return None


class Screen:
    """Counts the feedback that was used and skipped. It sees only what all ranks have agreed on."""

    def __init__(self, state: Mapping[str, Any] | None = None) -> None:
        zeros = dict.fromkeys(_HOPELESS, 0)
        self.used, self.skipped = (
            {**zeros, **(state or {}).get(k, {})} for k in ("used", "skipped")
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

    def watch_gain(self, metrics: Mapping[str, float], needed: Iterable[str]) -> None:
        """Warn if what is measured before and after a step keeps coming out the same."""
        for after in needed:
            if after.endswith("_after") and metrics.get(before := after.removesuffix("_after")):
                self._unmoved = [*self._unmoved[1 - _WINDOW :], metrics[before] == metrics[after]]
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
