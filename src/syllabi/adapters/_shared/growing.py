"""What the hosts that run the loop themselves share, to follow a `Grow`."""

import math
import statistics
from collections.abc import Iterable
from typing import Any

from syllabi.adapters._shared.hosts import require_needs
from syllabi.adapters._shared.ranks import Ranks
from syllabi.data.growth.grow import Grow


def check_needs(grow: Grow, host: str) -> None:
    """Refuse a syllabus of sizes that needs more than the training loss."""
    cure = "Use one that does not, such as Auto('loss', 'lower'), or call Grow in your own loop."
    require_needs(grow.curriculum, host, training=["loss"], validation=[], cure=cure)


def tell_loss(grow: Grow, losses: Iterable[Any]) -> None:
    """Give the step's loss, as the sum of its parts, if the syllabus reads it. Every rank must."""
    if grow.curriculum.needs.training:
        loss = statistics.fmean(Ranks().gather(lambda: float(sum(losses))))
        if math.isfinite(loss):
            grow.observe(loss=loss)


def put_off_stopping(grow: Grow, callbacks: Iterable[Any], counter: str) -> None:
    """Full-size scores may stall while the steps are small, and that is no reason to stop."""
    for callback in callbacks if grow.is_growing else ():
        if hasattr(callback, counter):
            setattr(callback, counter, -1)
