"""The chooser of points in continuous ranges."""

import copy
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from syllabi.core import encoding
from syllabi.core.chooser import Chooser, Restored
from syllabi.core.draws import Draw, chance
from syllabi.core.errors import check_number
from syllabi.core.migrations.states import RANGES
from syllabi.core.tasks import GridTask, Tasks, metric_names
from syllabi.core.values import finite
from syllabi.syllabuses.ranges.widening import Widening, within

FULL_RANGES = "full ranges"


class Ranges(Chooser):
    """Draws continuous parameters from ranges that widen as the agent succeeds.

    This is automatic domain randomisation (OpenAI et al., 2019). `limits` gives each parameter as
    `(least, start, most)`, or as `(least, low, high, most)` to start with some width, or as
    `(low, high)` for a range that never moves. A draw's `task` maps each name to a number drawn
    uniformly from its present range. Give its result with `observe(draw, success=...)`.

    A share `edge_share` of the draws put one parameter at an edge of its range. After `window`
    results there, a mean success of at least `widen_at` moves that edge out by one notch, and one
    of at most `narrow_at` moves it back. There are `notches` from its start to its limit. A result
    that comes after its edge has moved is ignored.

    Validation is reported under the one task `"full ranges"`, and `held_out` gives points for it.

    ```pycon
    >>> Ranges({"length": (0.1, 0.5, 2.0)}).sample().task
    {'length': 0.5}
    ```
    """

    rule: Widening
    tasks = Tasks.named([FULL_RANGES])
    _FORMAT = RANGES

    def __init__(
        self,
        limits: Mapping[str, Sequence[float]],
        seed: int | None = None,
        *,
        notches: int = 10,
        window: int = 20,
        widen_at: float = 0.8,
        narrow_at: float = 0.4,
        edge_share: float = 0.5,
    ) -> None:
        given: Any = limits
        self.rule = Widening(given, notches, window, widen_at, narrow_at, edge_share)
        self.needs, self._step = self.rule.needs, 0
        super().__init__(seed)

    @property
    def step(self) -> int:
        """How many draws have been made."""
        return self._step

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """Each parameter's present low and high."""
        return {name: (low, high) for name, (low, high) in self.rule.bounds(self._state).items()}

    def sample(self) -> Draw:
        """Draw the next point."""
        number = self._next_id()
        point = GridTask(self.rule.point(self._state, self.seed, number))
        self._hand_out(draw := Draw(number, point, 1.0, chance(self.seed, number)[1]))
        self._step += 1
        return draw

    def observe(self, draw: Draw, /, **metrics: Any) -> None:
        """Give a draw's `success`, from 0 to 1, once. It may come late or out of order."""
        self._check_open(draw, Draw)
        if self.needs.training:
            success = finite("success", metrics.get("success"), "observe()")
            self.rule.observe(self._state, draw.id, success, self._step)
        self._close(draw)

    def explain(self) -> str:
        """The present ranges, and what would move them."""
        return self.rule.explain(self._state)

    def held_out(self, count: int) -> list[Mapping[str, float]]:
        """Points drawn uniformly between the limits, for evaluation. Every run gets the same."""
        check_number("held_out()", "count", count, whole=True, at_least=1)
        limits = self.rule.limits.items()
        return [
            GridTask({name: within(x[0], x[-1], "held out", place, name) for name, x in limits})
            for place in range(count)
        ]

    def state_dict(self) -> dict[str, Any]:
        """Everything needed to carry on exactly, as JSON types."""
        return {
            "format": RANGES.number,
            "syllabus": encoding.describe(self.rule, versions=False),
            "seed": self.seed,
            "step": self._step,
            "open": list(self._open.edges),
            "state": copy.deepcopy(self._state),
        }

    def __repr__(self) -> str:
        options = dataclasses.asdict(self.rule)
        limits = options.pop("limits")
        shown = ", ".join(f"{name}={value}" for name, value in options.items())
        return f"Ranges({limits}, seed={self.seed}, {shown})"

    # The rest of `Chooser`.

    def sample_one(self) -> Draw:
        return self.sample()

    def test_episodes(self, count: int, only: Iterable[Any] | None) -> dict[Any, list[Any]]:
        return {FULL_RANGES: list(self.held_out(count) if only is None else only)}

    def figures(self) -> dict[str, float]:
        found: dict[str, float] = {}
        for name, (low, high) in zip(metric_names(self.bounds), self.bounds.values(), strict=True):
            found |= {f"low/{name}": low, f"high/{name}": high}
        return found

    def progress(self) -> dict[str, Any]:
        return super().progress() | {"ranges": self.bounds}

    def encode(self, choice: Draw) -> dict[str, Any]:
        return {"id": choice.id, "task": dict(choice.task), "seed": choice.seed}

    def decode(self, saved: Mapping[str, Any], old: list[int | None] | None) -> Draw | None:
        # After a change, the point may lack a parameter or lie outside its limits.
        return None if old else Draw(saved["id"], GridTask(saved["task"]), 1.0, saved["seed"])

    def _start(self, seed: int) -> None:
        self.seed, self._state = seed, self.rule.start(seed)

    def _changes(self, saved: Mapping[str, Any]) -> list[str]:
        return encoding.differences(saved["syllabus"], encoding.describe(self.rule, versions=False))

    def _restored(self, saved: Mapping[str, Any], changed: bool) -> Restored:
        state, step = self.rule.start(0) | copy.deepcopy(saved["state"]), int(saved["step"])
        notes = [f"Carrying on from draw {step:,}, with each edge where it was."] * changed
        return {"_state": state, "_step": step}, notes
