"""The ledger of `Ranges`, whose draws carry values that cannot be worked out again."""

from typing import Any

from syllabi.adapters._shared.ledger import Ledger
from syllabi.core.draws import Draw
from syllabi.core.tasks import GridTask, metric_names
from syllabi.syllabuses.ranges import Ranges


class RangeLedger(Ledger):
    """As `Ledger`, with each range's edges for figures."""

    curriculum: Ranges

    def figures(self) -> dict[str, float]:
        bounds = self.curriculum.bounds
        found = {"skipped": float(self._screen.skipped["training"])}
        for name, (low, high) in zip(metric_names(bounds), bounds.values(), strict=True):
            found |= {f"low/{name}": low, f"high/{name}": high}
        return {f"curriculum/{name}": value for name, value in found.items()}

    def _encode(self, draw: Draw) -> tuple[Any, Any, int]:
        return dict(draw.task), draw.prob, draw.seed

    def _decode(self, number: int, values: Any, prob: Any, seed: int, /) -> Draw:
        return Draw(number, GridTask(values), prob, seed)
