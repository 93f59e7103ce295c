"""The workloads: a data set, a small model, a measure and a ladder of budgets each."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from evidence.selection import data
from evidence.selection.networks import Network


class Workload(NamedTuple):
    """`longest` is the top of shuffling's ladder: one doubling past where its validation score
    stops rising, or 8,000 steps. Workloads of one `family` count once together in a mean.
    """

    family: str
    load: Callable[[], data.Data]
    network: Network
    longest: int = 8_000
    measure: Literal["accuracy", "balanced accuracy", "bits per byte"] = "accuracy"
    batch: int = 128
    held_out: bool = False  # it played no part in AutoSelect's design

    @property
    def ladder(self) -> list[int]:
        """The budgets at which shuffling is tuned and run."""
        return [self.longest // part for part in (16, 8, 4, 2, 1)]

    @property
    def budgets(self) -> list[int]:
        """Those at which other selectors are run. The ladder spans ratios from 1/2 to 4 of each."""
        return self.ladder[1:3]


_IMAGES = Network((196, 256, 10))

WORKLOADS = {
    "fashion": Workload("fashion", data.fashion, _IMAGES),
    "fashion-noisy": Workload("fashion", data.fashion_noisy, _IMAGES),
    "fashion-tail": Workload("fashion", data.fashion_tail, _IMAGES, longest=4_000),
    "letter": Workload("letter", data.letter, Network((16, 128, 128, 26))),
    "shuttle": Workload(
        "shuttle", data.shuttle, Network((9, 128, 128, 7)), measure="balanced accuracy"
    ),
    "wordnet": Workload(
        "wordnet", data.wordnet, Network((32, 45), (data.WORDS, 32), averaged=True), longest=4_000
    ),
    "stress": Workload(
        "stress", data.stress, Network((16 * 12, 128, data.PATTERNS), (27, 12)), held_out=True
    ),
    "fortunes": Workload(
        "fortunes",
        data.fortunes,
        Network((data.CONTEXT * 16, 128, 128), (128, 16)),
        measure="bits per byte",
        longest=4_000,
        batch=16,
        held_out=True,
    ),
}
