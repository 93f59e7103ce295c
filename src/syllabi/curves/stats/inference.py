"""The one test: two samples give a `Gap`, from which the interval and the p-value both come.

docs/reference/statistics.md gives the reasons.
"""

import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from scipy.special import ndtri, stdtr, stdtrit  # scipy.stats takes a second to import

from syllabi.curves.table import Seed

ALPHA = 0.05
FEWEST_RUNS = 3  # two runs that either learn or do not agree too often by chance

Values = Mapping[Seed, float]
Interval = tuple[float, float]


@dataclass(frozen=True)
class Noise:
    """One estimate of the variances of two means, and the share of the error rate that it gets."""

    ours: float
    theirs: float
    covariance: float
    freedom: float
    share: float

    @property
    def error(self) -> float:
        """The standard error of the difference."""
        return math.sqrt(max(0, self.ours + self.theirs - 2 * self.covariance))

    def critical(self, alpha: float) -> float:
        """How many standard errors an interval reaches to each side."""
        return -float(stdtrit(self.freedom, alpha * self.share / 2))


@dataclass(frozen=True)
class Gap:
    """Two means. Both intervals exclude "no effect" exactly when `p` is below their `alpha`.

    `sweep` is the number of runs a side, if one side solved them all and the other none.
    """

    ours: float
    theirs: float
    noises: Sequence[Noise]
    sweep: int = 0

    def p(self) -> float:
        """The two-sided p-value of there being no difference."""
        size = abs(self.ours - self.theirs)
        tails = (
            2 * float(stdtr(x.freedom, -size / x.error)) / x.share if x.error else 0.0
            for x in self.noises
        )
        return min(1.0, 2 / 4**self.sweep, *tails) if size else 1.0

    def difference(self, alpha: float = ALPHA) -> Interval:
        """The interval of our mean less theirs."""
        value = self.ours - self.theirs
        reach = min(noise.critical(alpha) * noise.error for noise in self.noises)
        return _beyond((value - reach, value + reach), 0, value * self._sure_share(alpha))

    def ratio(self, alpha: float = ALPHA) -> Interval:
        """The interval of their mean over ours, for positive means. It may reach infinity."""
        lows, highs = zip(*(self._fieller(noise, alpha) for noise in self.noises), strict=True)
        saved = self._sure_share(alpha) * (self.theirs - self.ours)
        saved /= max(self.ours, self.theirs) or 1
        return _beyond((max(lows), min(highs)), 1, 1 / (1 - saved) if saved > 0 else 1 + saved)

    def _fieller(self, noise: Noise, alpha: float) -> Interval:
        """The ratios r for which `theirs - r * ours` cannot be told from zero."""
        t2 = noise.critical(alpha) ** 2
        a, c = self.ours**2 - t2 * noise.ours, self.theirs**2 - t2 * noise.theirs
        b = self.ours * self.theirs - t2 * noise.covariance
        root = math.sqrt(max(0, b * b - a * c))
        if a > 0:
            return max(0.0, (b - root) / a), (b + root) / a
        if c > 0:  # our mean cannot be told from zero
            return c / (b + root), math.inf
        if a - 2 * b + c <= 0:  # nor can theirs, nor can the difference
            return 0.0, math.inf
        return ((b - root) / a, math.inf) if self.theirs > self.ours else (0.0, (b + root) / a)

    def _sure_share(self, alpha: float) -> float:
        """The least gap in the share of runs solved that a sweep shows, by Barnard's test."""
        return max(0.0, 2 * (alpha / 2) ** (0.5 / self.sweep) - 1) if self.sweep else 0.0


def compare(
    ours: Values,
    theirs: Values,
    others: Iterable[Values] = (),
    *,
    grain: float = 0.0,
    paired_only: bool = False,
) -> Gap:
    """Welch's test, and the paired one where seeds are shared. Each side needs two values.

    `others` are the study's other arms, which show how much runs can vary where these happen to
    agree. `grain` is the step to which the values were rounded, if that is known.
    """
    n, m, both = len(ours), len(theirs), [*ours.values(), *theirs.values()]
    grain = grain or _grain(both)
    rounding = grain * grain / 12
    mine, base = (max(variance(x.values()), rounding) for x in (ours, theirs))
    peers = [x for x in others if _is_peer(x, both, max(mine, base))]
    gaps = _paired(ours, theirs)
    share = 1.0 if paired_only else 0.5
    noises = []
    if len(gaps) < FEWEST_RUNS or not paired_only:
        floor = _floor(x.values() for x in peers)
        a, b = max(mine, floor), max(base, floor)
        # A variance that the peers bear out is better known than its own runs could make it.
        parts = [(v / k, k - 1 + len(peers) / 2 * floor / (v or 1)) for v, k in ((a, n), (b, m))]
        noises.append(Noise(a / n, b / m, 0, _freedom(parts), share))
    if len(gaps) >= FEWEST_RUNS:
        spread = max(variance(gaps), 2 * rounding, _floor(_paired(x, theirs) for x in peers))
        covariance = (mine + base - spread) / 2 * len(gaps) / (n * m)
        covariance = min(covariance, math.sqrt(mine / n) * math.sqrt(base / m))
        noises.append(Noise(mine / n, base / m, covariance, len(gaps) - 1, share))
    return Gap(mean(ours.values()), mean(theirs.values()), noises)


def average(gaps: Sequence[Gap], units: Sequence[float]) -> Gap:
    """The mean of independent gaps, each in its own unit, and without pairing."""
    weighted = [(1 / unit / len(gaps), gap) for unit, gap in zip(units, gaps, strict=True)]
    noises = [(weight * weight, gap.noises[0]) for weight, gap in weighted]
    noise = Noise(
        sum(square * x.ours for square, x in noises),
        sum(square * x.theirs for square, x in noises),
        covariance=0,
        freedom=_freedom([(square * (x.ours + x.theirs), x.freedom) for square, x in noises]),
        share=1,
    )
    ours = math.fsum(weight * gap.ours for weight, gap in weighted)
    return Gap(ours, math.fsum(weight * gap.theirs for weight, gap in weighted), [noise])


def margin(values: Collection[float]) -> float | None:
    """Half the width of Student's 95% interval of a mean. None with only one value."""
    if len(values) < 2:
        return None
    return -float(stdtrit(len(values) - 1, ALPHA / 2)) * math.sqrt(variance(values) / len(values))


def wilson(count: int, runs: int) -> Interval:
    """Wilson's 95% interval of a share."""
    z2 = float(ndtri(ALPHA / 2)) ** 2
    reach = math.sqrt(z2 * (count * (runs - count) / runs + z2 / 4))
    low, high = ((count + z2 / 2 + side * reach) / (runs + z2) for side in (-1, 1))
    return max(0.0, low), min(1.0, high)


def seeds_to_detect(ours: Values, theirs: Values, alpha: float) -> float:
    """Roughly how many seeds would find the observed gap at least four times in five."""
    gap = mean(ours.values()) - mean(theirs.values())
    if gap == 0 or min(len(ours), len(theirs)) < 2:
        return math.inf
    critical = -float(ndtri(alpha / 4))  # two tails, two tests
    spread = math.sqrt(variance(ours.values()) + variance(theirs.values()))
    # The normal formula, plus Guenther's allowance for having to estimate the spread.
    seeds = ((critical + float(ndtri(0.8))) * spread / gap) ** 2 + critical**2 / 4
    return max(FEWEST_RUNS, math.ceil(min(seeds, 1e9)))


def mean(values: Collection[float]) -> float:
    """The mean. Equal values give exactly that value, however many there are."""
    first = next(iter(values), 0.0)
    return first + math.fsum(x - first for x in values) / max(1, len(values))


def variance(values: Collection[float]) -> float:
    """The sample variance, or 0 for fewer than two values."""
    centre = mean(values)
    return sum((x - centre) * (x - centre) for x in values) / max(1, len(values) - 1)


def _paired(ours: Values, theirs: Values) -> list[float]:
    return [value - theirs[seed] for seed, value in ours.items() if seed in theirs]


def _grain(values: Iterable[float]) -> float:
    """The least step between values. Counts of right answers tie far more often than noise does."""
    steps = [b - a for a, b in itertools.pairwise(sorted(set(values)))]
    if len(steps) == 1:  # which is the gap itself, so go by its first digit
        return 10.0 ** math.floor(math.log10(steps[0]) + 1e-9)
    return min(steps, default=0.0)


def _is_peer(arm: Values, both: Sequence[float], larger_variance: float) -> bool:
    """Whether an arm's runs lie among these two's, or vary no more. A wild arm must not count."""
    low, high = min(both), max(both)
    room = (high - low) / 4
    among = all(low - room <= value <= high + room for value in arm.values())
    return len(arm) > 1 and (among or variance(arm.values()) <= larger_variance)


def _floor(peers: Iterable[Collection[float]]) -> float:
    """The peers' mean variance, shrunk so that one alone counts by half."""
    variances = [variance(values) for values in peers]
    return sum(variances) / (len(variances) + 1)


def _freedom(parts: Sequence[tuple[float, float]]) -> float:
    """Satterthwaite's degrees of freedom for a sum of variances, each with its own."""
    total = sum(part for part, _ in parts)
    return 1 / sum((part / total) ** 2 / freedom for part, freedom in parts) if total else 1.0


def _beyond(interval: Interval, none: float, least: float) -> Interval:
    """The interval, less what lies on the side of `least` that faces no effect."""
    low, high = interval
    return max(low, least) if least > none else low, min(high, least) if least < none else high
