"""A draw, the chance behind it, and the record of which draws still await feedback."""

import bisect
import hashlib
from dataclasses import dataclass
from typing import Any

_MAX_GAPS = 10_000


@dataclass(frozen=True, slots=True)
class Draw:
    """One choice of task: `prob` is its probability when drawn, `seed` is for the batch's data."""

    id: int
    task: Any
    prob: float
    seed: int


def chance(*key: int | str) -> tuple[float, int]:
    """A number in [0, 1) and a 32-bit seed, independent of each other and fixed by `key`.

    Hashing leaves no generator to save, and gives the same draws under every NumPy release.
    """
    text = "/".join(map(str, key))
    bits = int.from_bytes(hashlib.blake2b(text.encode(), digest_size=12).digest())
    return (bits >> 43) / 2**53, bits & 0xFFFF_FFFF


class OpenDraws:
    """The ids still open to feedback, as the edges of half-open ranges.

    Ranges keep the record small both when every draw is answered and when none is.
    """

    def __init__(self, edges: list[int]) -> None:
        self.edges = edges

    def __contains__(self, draw_id: int) -> bool:
        return bisect.bisect_right(self.edges, draw_id) % 2 == 1

    def toggle(self, draw_id: int) -> None:
        """Open a closed id, or close an open one."""
        for edge in (draw_id, draw_id + 1):
            at = bisect.bisect_left(self.edges, edge)
            if at < len(self.edges) and self.edges[at] == edge:
                del self.edges[at]
            else:
                self.edges.insert(at, edge)
        if len(self.edges) > 2 * _MAX_GAPS:
            # Reopening the oldest answered range bounds memory and refuses no honest feedback.
            del self.edges[1:3]
