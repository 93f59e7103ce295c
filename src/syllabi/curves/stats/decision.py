"""An estimate, its interval, and what that interval decides."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from syllabi.core.scoring import Better
from syllabi.curves.stats.inference import ALPHA, Gap

Result = Literal["better", "worse", "undecided"]
Requirement = Literal["better", "no-worse"]
Estimate = tuple[float | None, float | None, float | None]


@dataclass(frozen=True)
class Decision:
    """Our mean against theirs, where the runs can be read in several ways.

    The interval reaches down as far as any of the readings in `lowest`, and up as far as any in
    `highest`. With no readings there is no interval, and nothing is decided.
    """

    ours: float
    theirs: float
    better: Better
    timed: bool
    alpha: float
    lowest: Sequence[Gap] = ()
    highest: Sequence[Gap] = ()

    @property
    def ahead(self) -> bool:
        """Whether our mean is the better."""
        return self.ours < self.theirs if self.better == "lower" else self.ours > self.theirs

    @property
    def result(self) -> Result:
        """A difference is decided when its interval excludes zero."""
        _, low, high = self.difference()
        if low is None or high is None or not (low > 0 or high < 0):
            return "undecided"
        return "better" if self.ahead else "worse"

    def difference(self) -> Estimate:
        """Our mean less theirs, and its interval."""
        value = self.ours - self.theirs
        if not self.lowest:
            return value, None, None
        low = min(gap.difference(self.alpha)[0] for gap in self.lowest)
        high = max(gap.difference(self.alpha)[1] for gap in self.highest)
        return value, min(low, value), max(high, value)

    def speedup(self) -> Estimate:
        """Their mean time over ours, and its interval."""
        if not self.timed or min(self.ours, self.theirs) <= 0:
            return None, None, None
        value = self.theirs / self.ours
        if not self.lowest:
            return value, None, None
        low = min(gap.ratio(self.alpha)[0] for gap in self.highest)
        high = max(gap.ratio(self.alpha)[1] for gap in self.lowest)
        return value, min(low, value), max(high, value)

    def p(self) -> float:
        """The least error rate at which the interval would exclude zero."""
        lead = self.ours - self.theirs
        gaps = self.lowest if lead > 0 else self.highest
        return max((x.p() if (x.ours - x.theirs) * lead > 0 else 1.0 for x in gaps), default=1.0)

    def columns(self) -> dict[str, Any]:
        """The cells of a summary's row. The p-value is put on a scale where 0.05 decides."""
        return {
            **with_interval("speedup", self.speedup()),
            **with_interval("difference", self.difference()),
            "p_adjusted": min(1.0, self.p() * ALPHA / self.alpha),
            "result": self.result,
        }

    def meets(self, require: Requirement, margin: float) -> bool:
        """Whether the whole interval is better by over `margin`, or worse by no more than it.

        For times, the margin is a share of the baseline's.
        """
        (_, low, high), slowest = self.difference(), self.speedup()[1]
        if low is None or high is None:
            return False
        loss = high if self.better == "lower" else -low
        if self.timed:
            loss = 1 / slowest - 1 if slowest else loss / (self.theirs or 1)
        return loss < -margin if require == "better" else loss <= margin


def with_interval(name: str, estimate: Estimate) -> dict[str, Any]:
    """The three columns of an estimate."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))
