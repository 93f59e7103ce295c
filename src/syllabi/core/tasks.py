"""The set of tasks that a curriculum chooses among."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from syllabi.core.encoding import describe
from syllabi.core.errors import InputError, check_number, listing, unknown

MAX_TASKS = 1_000_000
MOST_TASKS_LOGGED = 32  # that get a figure each

Kind = Literal["grid", "ordered", "named"]
Unit = Literal["rows", "tokens"]
Sizes = Mapping[Any, float | None] | Iterable[float | None]


class FrozenMapping(Mapping[Any, Any]):
    """A hashable, read-only mapping."""

    __slots__ = ("_hash", "_values")

    def __init__(self, values: Mapping[Any, Any]) -> None:
        self._values = dict(values)
        self._hash = hash(frozenset(self._values.items()))

    def __getitem__(self, key: Any) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        # String hashes differ between processes, so the hash must not travel.
        return type(self), (self._values,)

    def __repr__(self) -> str:
        return repr(self._values)


def frozen(value: Any) -> Any:
    """A hashable copy of nested lists, arrays and dicts."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, FrozenMapping):
        return value
    if isinstance(value, Mapping):
        return FrozenMapping({key: frozen(item) for key, item in value.items()})
    if isinstance(value, list | tuple | range):
        return tuple(frozen(item) for item in value)
    return value


class GridTask(FrozenMapping):
    """One cell of a grid: a hashable, read-only mapping from axis name to value."""

    __slots__ = ()

    def __str__(self) -> str:
        return ", ".join(f"{axis}={value}" for axis, value in self._values.items())


class Tasks:
    """An immutable sequence of tasks. Build one with `grid`, `ordered` or `named`.

    Tasks are equal if their labels are, whatever their sizes.
    """

    _sizes: tuple[float | None, ...] | None = None
    _unit: Unit = "rows"

    def __init__(self, kind: Kind, axes: Mapping[str, Iterable[Any]]) -> None:
        self.kind = kind
        self.axes = {name: _labels(name, values) for name, values in axes.items()}
        self.shape = tuple(len(values) for values in self.axes.values())
        self._count = math.prod(self.shape)
        if self._count > MAX_TASKS:
            raise InputError(
                f"That makes {self._count:,} tasks, and the limit is {MAX_TASKS:,}. "
                "Use coarser steps, or group the tasks into buckets."
            )

    @classmethod
    def grid(cls, /, **axes: Iterable[Any]) -> Self:
        """Every combination of the axes' values, each axis listed from easy to hard.

        The last axis runs fastest, and the last task is the target.

        ```pycon
        >>> Tasks.grid(length=range(1, 4), repeats=[1, 2]).target
        {'length': 3, 'repeats': 2}
        ```
        """
        if not axes:
            raise InputError("A grid needs an axis, as in Tasks.grid(length=range(1, 33)).")
        return cls("grid", axes)

    @classmethod
    def ordered(
        cls, labels: Iterable[Any], sizes: Sizes | None = None, unit: Unit = "rows"
    ) -> Self:
        """Labels from easy to hard. The last is the target. `sizes` are as for `named`."""
        return cls("ordered", {"labels": labels}).with_sizes(sizes, unit)

    @classmethod
    def named(cls, labels: Iterable[Any], sizes: Sizes | None = None, unit: Unit = "rows") -> Self:
        """Labels with no order and no target, such as data sources.

        `sizes` says how much data each has, as a list or by label, with None for a stream of
        unknown length. Sizes, shares and budgets all count the `unit`: `"rows"` or `"tokens"`.
        """
        return cls("named", {"labels": labels}).with_sizes(sizes, unit)

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        """Undo `describe`."""
        if description["type"] == "grid":
            return cls("grid", {name: description["axes"][name] for name in description["order"]})
        return cls(description["type"], {"labels": description["labels"]})

    def describe(self) -> dict[str, Any]:
        """These tasks as JSON types."""
        if self.kind == "grid":
            # Hosts sort JSON keys, so the order of the axes is kept as a list.
            return {"type": "grid", "order": list(self.axes), "axes": describe(self.axes)}
        return {"type": self.kind, "labels": describe(self._tasks)}

    @property
    def sizes(self) -> tuple[float | None, ...] | None:
        """How much data each task has, if that was given."""
        return self._sizes

    @property
    def unit(self) -> Unit:
        """What sizes, shares and budgets count."""
        return self._unit

    @property
    def target(self) -> Any:
        """The hardest task."""
        self.require_order("A target task")
        return self._task([values[-1] for values in self.axes.values()])

    @cached_property
    def coordinates(self) -> np.ndarray:
        """Each task's position along each axis, counted from 0: shape (tasks, axes)."""
        positions = np.indices(self.shape).reshape(len(self.shape), -1).T
        positions.flags.writeable = False
        return positions

    def require_order(self, who: str) -> None:
        """Refuse named tasks on behalf of something that needs to know which is harder."""
        if self.kind == "named":
            raise InputError(
                f"{who} needs tasks that run from easy to hard, and Tasks.named has no order. "
                "Use Tasks.ordered or Tasks.grid, or a syllabus that needs no order."
            )

    def index(self, task: Any) -> int:
        """The position of `task`. On a grid, a plain dict will do."""
        index = self._find(task)
        if index is None:
            raise unknown("task", task, self._tasks)
        return index

    def with_sizes(self, sizes: Sizes | None, unit: Unit) -> Self:
        if unit not in ("rows", "tokens"):
            raise unknown("unit", unit, ("rows", "tokens"))
        self._unit = unit
        if sizes is None:
            return self
        if isinstance(sizes, Mapping):
            given = {self.index(task): size for task, size in sizes.items()}
            sizes = [given.get(index) for index in range(len(self))]
        listed = frozen(list(sizes)) if isinstance(sizes, Iterable) else ()
        if len(listed) != len(self):
            raise InputError(f"Tasks: sizes must list {len(self):,} numbers; got {sizes!r:.80}.")
        for task, size in zip(self, listed, strict=True):
            if size == 0:
                raise InputError(f"The source {task!r} is empty. Give it data, or leave it out.")
            if size is not None:
                check_number("Tasks", f"the size of {task!r}", size, above=0)
        self._sizes = listed
        return self

    # Listed on first use, so that a study can refuse a huge grid at once.
    @cached_property
    def _tasks(self) -> tuple[Any, ...]:
        return tuple(map(self._task, itertools.product(*self.axes.values())))

    @cached_property
    def _index(self) -> dict[Any, int]:
        return {task: index for index, task in enumerate(self._tasks)}

    def _task(self, cell: Sequence[Any]) -> Any:
        return GridTask(dict(zip(self.axes, cell, strict=True))) if self.kind == "grid" else cell[0]

    def _find(self, task: Any) -> int | None:
        try:
            return self._index.get(GridTask(task) if isinstance(task, dict) else task)
        except TypeError:
            return None

    def __contains__(self, task: object) -> bool:
        return self._find(task) is not None

    def __getitem__(self, index: int) -> Any:
        return self._tasks[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._tasks)

    def __len__(self) -> int:
        return self._count

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tasks) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __reduce__(self) -> tuple[Any, ...]:
        recipe = type(self), (self.kind, self.axes)
        if self._sizes is None and self._unit == "rows":
            return recipe
        return *recipe, {"_sizes": self._sizes, "_unit": self._unit}

    def _identity(self) -> tuple[Any, ...]:
        return self.kind, tuple(self.axes.items())

    def __repr__(self) -> str:
        shown = {name: f"[{listing(map(repr, values), 8)}]" for name, values in self.axes.items()}
        if self.kind == "grid":
            return f"Tasks.grid({', '.join(f'{name}={text}' for name, text in shown.items())})"
        return f"Tasks.{self.kind}({shown['labels']})"


def metric_names(tasks: Iterable[object]) -> list[str]:
    """A different name for each task, in the characters that every logger takes."""
    names = [re.sub(r"[^\w.-]+", "_", str(task)).strip("_") for task in tasks]
    if len(set(names)) < len(names):
        return [f"{index}_{name}" for index, name in enumerate(names)]
    return names


def _labels(name: str, values: Iterable[Any]) -> tuple[Any, ...]:
    if isinstance(values, str | bytes | set | frozenset) or not isinstance(values, Iterable):
        raise InputError(f"Tasks: {name} must be a list or a range of values; got {values!r}.")
    labels = tuple(_label(value) for value in itertools.islice(values, MAX_TASKS + 1))
    if len(labels) > MAX_TASKS:
        raise InputError(f"Tasks: {name} has more than {MAX_TASKS:,} values. Use coarser steps.")
    if not labels:
        raise InputError(f"Tasks: {name} is empty. Give at least one value.")
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise InputError(f"Tasks: {name} repeats {listing(map(repr, repeated))}. List each once.")
    return labels


def _label(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, tuple | list):
        return tuple(_label(part) for part in value)
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise InputError(
        f"A task's label must be a string, a finite number or a tuple of these; got {value!r}. "
        "Name the task, and look the object up by that name."
    )
