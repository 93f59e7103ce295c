"""The rule of automatic domain randomisation: test each edge of each range, and move it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np

from syllabi.core.draws import chance
from syllabi.core.errors import BadValueError, InputError, check_number, listing
from syllabi.core.options import Option, Options
from syllabi.core.rule import Needs, Rule

State = dict[str, Any]

_MOST_EXPLAINED = 8


class Edge(NamedTuple):
    """One end of a range, with room to move. `side` is 0 for the low end and 1 for the high."""

    name: str
    side: int
    start: float
    limit: float

    @property
    def key(self) -> str:
        """Its place in the state."""
        return f"{('low', 'high')[self.side]} {self.name}"


def _checked_limits(owner: str, option: str, given: Any) -> dict[str, tuple[float, ...]]:
    """Each name's (least, low, high, most), in the order of the names, which JSON may sort."""
    if not (isinstance(given, Mapping) and given and all(isinstance(x, str) for x in given)):
        raise InputError(
            f"Ranges takes a dict of names, as in {{'length': (0.1, 0.5, 2.0)}}; got {given!r:.60}."
        )
    limits = {}
    for name, each in sorted(given.items()):
        numbers = list(each) if isinstance(each, tuple | list | np.ndarray) else []
        for number in numbers:
            check_number("Ranges", name, number)
        if not 2 <= len(numbers) <= 4 or numbers != sorted(numbers):
            raise InputError(
                f"Ranges: {name} must be (least, start, most), (least, low, high, most) or a fixed "
                f"(low, high), in rising order; got {each!r:.60}."
            )
        places = {2: (0, 0, 1, 1), 3: (0, 1, 1, 2), 4: (0, 1, 2, 3)}[len(numbers)]
        limits[name] = tuple(float(numbers[place]) for place in places)
    return limits


@dataclass(frozen=True)
class Widening(Rule, Options):
    """The rule of a `Ranges`, which describes these options."""

    limits: Annotated[Mapping[str, tuple[float, ...]], Option(check=_checked_limits)]
    notches: Annotated[int, Option(at_least=1)]
    window: Annotated[int, Option(at_least=1)]
    widen_at: Annotated[float, Option(above=0, at_most=1)]
    narrow_at: Annotated[float, Option(at_least=0, at_most=1)]
    edge_share: Annotated[float, Option(above=0, at_most=1)]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.narrow_at >= self.widen_at:
            raise InputError(
                f"Ranges: narrow_at={self.narrow_at} must be below widen_at={self.widen_at}."
            )

    @property
    def needs(self) -> Needs:
        return Needs(training=("success",) if self._edges else ())

    def start(self, seed: int) -> State:
        """The first state."""
        state: State = {"salt": int(np.random.Generator(np.random.PCG64(seed)).integers(2**31))}
        # By name and value, so that an edge keeps its place if limits or notches are changed.
        for edge in self._edges:
            state[edge.key] = {"at": edge.start, "moved_at": 0, "results": 0, "successes": 0.0}
        return state

    def bounds(self, state: State) -> dict[str, list[float]]:
        """Each range's present low and high."""
        bounds = {name: [low, high] for name, (_, low, high, _) in self.limits.items()}
        for edge in self._edges:
            bounds[edge.name][edge.side] = self._moved(edge, state[edge.key]["at"], 0)
        return bounds

    def point(self, state: State, seed: int, draw_id: int) -> dict[str, float]:
        """A draw's values: each from its range, except perhaps one that is at an edge."""
        bounds = self.bounds(state)
        values = {name: within(x[0], x[1], seed, draw_id, name) for name, x in bounds.items()}
        if edge := self._tested(state, draw_id):
            values[edge.name] = bounds[edge.name][edge.side]
        return values

    def observe(self, state: State, draw_id: int, success: float, step: int) -> None:
        """Count a draw's result, once `step` draws have been made."""
        if not 0 <= success <= 1:
            raise BadValueError(f"Ranges: success must be from 0 to 1; got {success}.")
        edge = self._tested(state, draw_id)
        if edge is None or draw_id < state[edge.key]["moved_at"]:
            return
        own = state[edge.key]
        own["results"] += 1
        own["successes"] += success
        if own["results"] >= self.window:
            rate = round(own["successes"] / own["results"], 9)
            at = self._moved(edge, own["at"], (rate >= self.widen_at) - (rate <= self.narrow_at))
            if at != own["at"]:
                own.update(at=at, moved_at=step)
            own.update(results=0, successes=0.0)

    def explain(self, state: State) -> str:
        ranges, all_full = [], True
        for name, (low, high) in self.bounds(state).items():
            least, *_, most = self.limits[name]
            all_full &= (full := (low, high) == (least, most))
            limits = "" if full else f" (limits {least:.4g} to {most:.4g})"
            ranges.append(f"{name} from {low:.4g} to {high:.4g}{limits}")
        waiting = (
            f"An edge moves out once {self.widen_at:.0%} of {self.window} tries at it succeed."
        )
        ending = "Every range is at its limits." if all_full else waiting
        return f"It draws {listing(ranges, _MOST_EXPLAINED)}. {ending}"

    def _moved(self, edge: Edge, at: float, notches: int) -> float:
        """The value that is so many notches out from `at`, between the edge's start and limit."""
        room = edge.limit - edge.start
        notch = max(0, round((at - edge.start) / room * self.notches) + notches)
        return edge.limit if notch >= self.notches else edge.start + room * notch / self.notches

    @cached_property
    def _edges(self) -> list[Edge]:
        ends = [
            edge
            for name, (least, low, high, most) in self.limits.items()
            for edge in (Edge(name, 0, low, least), Edge(name, 1, high, most))
        ]
        return [edge for edge in ends if edge.start != edge.limit]

    def _tested(self, state: State, draw_id: int) -> Edge | None:
        """The edge that a draw tests. Its id settles that, so draws in flight need no record."""
        place = chance("edge", state["salt"], draw_id)[0] / self.edge_share
        edges = self._edges
        return edges[int(place * len(edges))] if edges and place < 1 else None


def within(low: float, high: float, *key: int | str) -> float:
    """A uniform number, fixed by `key`."""
    return min(high, low + (high - low) * chance("range", *key)[0])
