"""Chooses a size for each step from a ladder, and cuts the step's batches to it."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from syllabi.core.curriculum import Curriculum
from syllabi.core.draws import Draw
from syllabi.core.errors import InputError, check_number, listing
from syllabi.core.migrations.states import GROW
from syllabi.core.options import match
from syllabi.core.syllabus import Syllabus
from syllabi.core.tasks import Tasks
from syllabi.data.growth.climb import Climb
from syllabi.data.growth.length import fold
from syllabi.data.growth.parts import Cut
from syllabi.data.growth.resolution import shrink

_LADDERS = {"length": (1 / 16, 1 / 8, 1 / 4, 1.0), "resolution": (0.5, 0.7, 0.85, 1.0)}
_CLIMB = 0.45  # the share of the steps that the default rule spends on small sizes
_LAST_STRETCH = 0.15  # the share of the steps that is at full size under any syllabus


class Grow:
    """Starts training on shorter or coarser views of every batch, and ends it at full size.

        grow = Grow("length", steps=1_000)
        for batch in loader:
            batch = grow(batch)

    `what` is "length", "resolution", or your own `function(batch, size)`, which needs `sizes`.
    `steps` is the number of calls that the whole run will make; an adapter supplies it.

    `sizes` rise, and are the tasks of a ladder. For "length" and "resolution" they are tokens or
    pixels, or else shares of the full size, and the last stands for the batch as it comes. Any
    `syllabus` can climb them in place of the default rule, with `seed` for its draws. Whatever it
    does, the last 15% of the steps are at full size.
    """

    _draw: Draw | None  # of the present step, until it has had its feedback

    def __init__(
        self,
        what: str | Callable[[Any, Any], Any],
        steps: int | None = None,
        *,
        sizes: Sequence[float] | None = None,
        syllabus: Syllabus | None = None,
        seed: int = 0,
    ) -> None:
        self.what = what if callable(what) else match("thing to grow", what, tuple(_LADDERS))
        self.sizes = _checked(_LADDERS.get(self._name) if sizes is None else sizes)
        self.keeps_flat = True  # as `fold` has it; a host that knows the model may say otherwise
        self._most_steps, self._syllabus, self._seed = steps, syllabus, seed
        if steps is not None:
            check_number("Grow", "steps", steps, whole=True, at_least=1)
        self.plan(steps)

    def __call__(self, batch: Any, *rest: Any) -> Any:
        """Take one step, and return `batch` at that step's size, in the form that it came in.

        Several arguments are one batch, as in `x, y = grow(x, y)`.
        """
        self.reach(self.step)
        return self.cut((batch, *rest) if rest else batch).batch

    def observe(self, **metrics: Any) -> None:
        """Give training feedback on the latest step, for a syllabus that needs it."""
        if draw := self._draw:
            self.curriculum.observe(draw, **metrics)
            self._draw = None

    def at(self, size: float, batch: Any) -> Any:
        """`batch` at one of the `sizes`, without taking a step, as to score a rung for a gate."""
        return self._cut(batch, size).batch

    def figures(self) -> dict[str, float]:
        """The latest batch's share of the full size, and the mean of all so far, for a logger."""
        return {"grow/size": self._share, "grow/mean_size": self._shares / max(self._batches, 1)}

    def explain(self) -> str:
        """What size it is at and why, and what that has saved."""
        if not self._batches:
            return f"No step has been taken. The sizes are {listing(f'{x:g}' for x in self.sizes)}."
        now = "full size" if self._share == 1 else f"{self._share:.0%} of full size"
        why = self.curriculum.explain() if self.is_growing else "So are all the steps to come."
        mean = self._shares / self._batches
        saved = {
            "length": f", so attention has done about {1 - mean:.0%} less work on the same tokens",
            "resolution": " a side",
        }.get(self._name, "")
        return (
            f"Step {self.step:,} of {self._end:,} is at {now}. {why} "
            f"On average, batches have had {mean:.0%} of the full size{saved}."
        )

    def state_dict(self) -> dict[str, Any]:
        """Everything needed to carry on exactly, as JSON types."""
        return {
            "format": GROW.number,
            "what": self._name,
            "steps": self.steps,
            "step": self.step,
            "size": self.size,
            "shares": [self._share, self._shares, self._batches],
            "curriculum": self.curriculum.state_dict(),
            "draw": self._draw and self.curriculum.encode(self._draw),
        }

    def load_state_dict(self, saved: Mapping[str, Any], strict: bool = True) -> list[str]:
        """Carry on from `state_dict()`. Other steps or sizes are refused, unless not `strict`."""
        saved = GROW.read("This state of Grow", saved)
        if missing := self.state_dict().keys() - saved.keys():
            raise InputError(f"This is not a state of Grow: it lacks {listing(sorted(missing))}.")
        if self.steps is None:
            self.plan(saved["steps"])
        was = saved["what"], saved["steps"] or self.steps
        if strict and was != (self._name, self.steps):
            raise InputError(
                f"This state grew {saved['what']} over {saved['steps']:,} steps, and this run "
                f"grows {self._name} over {self.steps:,}. Keep those as they were, or load with "
                "strict=False to carry on from the same step."
            )
        notes = self.curriculum.load_state_dict(saved["curriculum"], strict)
        self.step, (self._share, self._shares, self._batches) = saved["step"], saved["shares"]
        self.size = saved["size"] if saved["size"] in self.sizes else self.sizes[-1]
        self._draw = (
            None if notes else saved["draw"] and self.curriculum.decode(saved["draw"], None)
        )
        return notes

    def __repr__(self) -> str:
        return f"Grow({self.what!r}, steps={self.steps}, sizes={self.sizes})"

    # For adapters.

    @property
    def is_growing(self) -> bool:
        return self.step < int(self._end * (1 - _LAST_STRETCH if self._syllabus else _CLIMB))

    def plan(self, steps: int | None) -> None:
        # Start afresh, for a run of so many steps.
        self.steps = min((int(n) for n in (steps, self._most_steps) if n), default=None)
        self._end = self.steps or 1
        rule = self._syllabus or Climb(max(1, int(self._end * _CLIMB)))
        self.curriculum = Curriculum(Tasks.ordered(self.sizes), rule, self._seed)
        self.step, self.size = 0, self.sizes[0]
        self._draw = None
        self._share, self._shares, self._batches = 1.0, 0.0, 0

    def reach(self, step: int, end: int | None = None) -> None:
        # Choose the size of `step`, unless that is done. The run may `end` sooner than was planned.
        if self.steps is None:
            raise InputError(
                "Grow must know how long the run is, so as to end it at full size. Give it steps=."
            )
        self._end = min(self.steps, end or self.steps)
        while self.step <= step:
            self._draw = self.curriculum.sample() if self.is_growing else None
            self.size = self._draw.task if self._draw else self.sizes[-1]
            self.step += 1
            if not self.curriculum.needs.training:
                self.observe()

    def cut(self, batch: Any) -> Cut:
        cut = self._cut(batch, self.size)
        self._share = cut.share
        self._shares, self._batches = self._shares + cut.share, self._batches + 1
        return cut

    @contextmanager
    def blaming(self) -> Iterator[None]:
        # Explain a model's failure on the first batch, if that was cut.
        try:
            yield
        except (AssertionError, IndexError, RuntimeError, ValueError) as error:
            is_first = self.step == 1 and self._share < 1
            if isinstance(error, InputError) or not is_first or "out of memory" in str(error):
                raise
            raise InputError(
                f"The model failed on its first batch, which Grow had cut to {self._share:.0%} of "
                f"full size: {error}\nIf it takes only one size, let it pool or interpolate its "
                "positions, or leave out grow= and choose rows with AutoSelect."
            ) from error

    @property
    def _name(self) -> str:
        return self.what if isinstance(self.what, str) else "a size of your own"

    def _cut(self, batch: Any, size: float) -> Cut:
        if callable(self.what):
            if (own := self.what(batch, size)) is None:
                raise InputError("Grow's function returned None. Have it return the batch.")
            return Cut(own, size / self.sizes[-1])
        if size == self.sizes[-1]:
            return Cut(batch)
        return fold(batch, size, self.keeps_flat) if self.what == "length" else shrink(batch, size)


def as_grow(grow: Grow | str | None) -> Grow | None:
    """An adapter's `grow=`, where a word stands for the default `Grow` of it."""
    return grow if grow is None or isinstance(grow, Grow) else Grow(grow)


def _checked(sizes: Any) -> tuple[float, ...]:
    if sizes is None:
        raise InputError("Grow needs the sizes to give your function, as in sizes=[100, 200, 400].")
    sizes = tuple(getattr(sizes, "tolist", lambda: sizes)()) if hasattr(sizes, "__iter__") else ()
    for size in sizes:
        check_number("Grow", "each size", size, above=0)
    if len(sizes) < 2 or any(a >= b for a, b in itertools.pairwise(sizes)):
        raise InputError(f"Grow: sizes must be two or more numbers that rise; got {list(sizes)}.")
    return sizes
