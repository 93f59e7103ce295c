"""The order in which each task's rows are used, and how far that has gone."""

import math
import random
import zlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from syllabi.core.errors import InputError, listing
from syllabi.core.tasks import MOST_TASKS_LOGGED, Tasks, metric_names
from syllabi.data.rows import PerRow, RowTasks, row_tasks

_WINDOW = 32  # batches' worth of a task's rows, among which those of like lengths are found


class Place(NamedTuple):
    """How far a task's rows are used. `owed` have been put off, and come first."""

    taken: int = 0
    owed: tuple[int, ...] = ()
    amount: int = 0  # of the rows taken, in the tasks' unit


class Taken(NamedTuple):
    """Some rows of a task, the amount of each, how many are at their first visit, and the rest."""

    rows: list[Any]
    amounts: list[int]
    fresh: int
    place: Any


def rows_by_task(
    dataset: Any,
    tasks: Tasks,
    task_of: PerRow,
    seed: int,
    lengths: np.ndarray | None = None,
    **identity: Any,
) -> "Rows":
    """The order of a dataset's rows. A task with none is an error."""
    by_row = row_tasks(tasks, dataset, task_of)
    if empty := by_row.empty_tasks():
        raise InputError(
            f"No row has the task {listing(empty)}. Remove it from the curriculum's tasks, or give "
            "it rows."
        )
    return Rows(by_row, seed, lengths, **identity)


class Rows:
    """A dataset's row numbers by task, in 8 bytes a row.

    Each task's rows come one shuffle, or lap, after another, fixed by `seed`. So the whole state is
    `places`, which the caller moves on as it uses each task's rows. A row's amount is its entry in
    `lengths`, or else 1. `identity` is whatever else a saved state must match.
    """

    def __init__(
        self, by_row: RowTasks, seed: int, lengths: np.ndarray | None = None, **identity: Any
    ) -> None:
        indices, counts = by_row.indices, by_row.counts()
        self.tasks, self.seed, self.lengths = by_row.tasks, seed, lengths
        self.places: list[Any] = [Place()] * len(counts)
        self.identity = {
            "rows": len(indices),
            "checksum of task_of": _checksum(indices),
            **identity,
        }
        self._sizes: list[int] = counts.tolist()
        self._totals = self._sizes
        if lengths is not None:
            self.identity["checksum of the lengths"] = _checksum(lengths)
            self._totals = np.bincount(indices, lengths, len(counts)).astype(int).tolist()
        self._keys = list(range(len(counts)))  # of the shuffles: a task keeps its own if it moves
        self._starts: list[int] = (counts.cumsum() - counts).tolist()
        self._rows = np.argsort(indices, kind="stable").astype(np.min_scalar_type(len(indices)))
        self._shuffled = np.empty_like(self._rows)
        self._shuffle_held: dict[int, int] = {}  # the lap, by task

    def count(self, task_index: int) -> int | None:
        """How many rows a task has, if that is known."""
        return self._sizes[task_index]

    def total(self, task_index: int, place: Any) -> int | None:
        """The amount of one lap of a task, if that is known by `place`."""
        return self._totals[task_index]

    def mean(self, task_index: int, place: Any) -> float:
        """The amount to expect of a row that follows `place`."""
        return self._totals[task_index] / self._sizes[task_index]

    def left(self, task_index: int, place: Any, laps: float, most: int) -> int:
        """How many rows follow `place` within so many `laps`, counting no further than `most`."""
        return max(0, min(most, math.floor(laps * self._sizes[task_index]) - place.taken))

    def take(self, task_index: int, place: Any, count: int, beside: Collection[Any] = ()) -> Taken:
        """The `count` rows of a task that follow `place`.

        None repeats, or is among the task's rows `beside` them in the batch, if there are enough.
        """
        rows, owed = self._following(task_index, place, count, beside)
        amounts = [1] * count if self.lengths is None else list(map(self.lengths.item, rows))
        fresh = max(0, min(count, self._sizes[task_index] - place.taken))
        after = Place(place.taken + count, owed, place.amount + sum(amounts))
        return Taken(rows, amounts, fresh, after)

    def alike_first(
        self, task_index: int, place: Place, count: int, lengths: np.ndarray, rank: float
    ) -> Place:
        """`place`, with the coming rows of its lap in order of length, from that `rank` round.

        Under an even `rank` from 0 to 1, every row is as likely as another to be taken next.
        """
        size, read = self._sizes[task_index], place.taken + len(place.owed)
        end = min(place.taken + _WINDOW * count, (place.taken // size + 1) * size)
        rows = [*place.owed, *self._stream(task_index, read, end - read)]
        if len(rows) <= count:
            return place
        rows, first = sorted(rows, key=lengths.item), int(rank * len(rows))
        return place._replace(owed=(*rows[first:], *rows[:first]))

    def _following(
        self, task_index: int, place: Place, count: int, beside: Collection[int]
    ) -> tuple[list[int], tuple[int, ...]]:
        size, (taken, owed, _) = self._sizes[task_index], place
        if not owed and not beside and taken % size + count <= size:
            return self._stream(task_index, taken, count), ()
        repeats = size < count + len(beside)
        rows: list[int] = []
        put_off: list[int] = []
        held, ahead = set(beside), list(owed)
        while len(rows) < count:
            read = taken + len(rows) + len(put_off)
            for row in ahead or self._stream(task_index, read, count - len(rows)):
                fits = len(rows) < count and (repeats or row not in held)
                (rows if fits else put_off).append(row)
                held.add(row)
            ahead = []
        return rows, tuple(put_off)

    def sample(self, task_index: int, seed: int, count: int) -> list[int]:
        """`count` rows of a task, chosen by `seed`, apart from its stream."""
        size = self._sizes[task_index]
        if count <= size:
            offsets = np.array(random.Random(seed).sample(range(size), count))
        else:
            offsets = stable_generator(seed).randint(size, size=count)
        return self._rows[self._starts[task_index] + offsets].tolist()

    def _stream(self, task_index: int, taken: int, count: int) -> list[int]:
        start, size = self._starts[task_index], self._sizes[task_index]
        rows: list[int] = []
        while len(rows) < count:
            lap, offset = divmod(taken + len(rows), size)
            if self._shuffle_held.get(task_index) != lap:
                shuffled = self._shuffled[start : start + size]
                shuffled[:] = self._rows[start : start + size]
                stable_generator(self.seed, self._keys[task_index], lap).shuffle(shuffled)
                self._shuffle_held[task_index] = lap
            end = min(size, offset + count - len(rows))
            rows += self._shuffled[start + offset : start + end].tolist()
        return rows

    def figures(self) -> dict[str, float]:
        """Each task's amount and epochs so far, for a logger."""
        found, tasks = {}, self.tasks
        for index, name in enumerate(
            metric_names(tasks) if len(tasks) <= MOST_TASKS_LOGGED else ()
        ):
            amount = found[f"{tasks.unit}/{name}"] = float(self.places[index].amount)
            if total := self.total(index, self.places[index]) or (
                tasks.sizes and tasks.sizes[index]
            ):
                found[f"epochs/{name}"] = amount / total
        return found

    def state_dict(self) -> dict[str, Any]:
        """How many rows are used. With `identity` under "data", it can be loaded."""
        owed = {task: place.owed for task, place in enumerate(self.places) if place.owed}
        return {
            "taken": [place.taken for place in self.places],
            "owed": {str(task): list(rows) for task, rows in owed.items()},
            "amounts": [place.amount for place in self.places],
            "counts": list(self._sizes),
            "keys": list(self._keys),
        }

    def load_state_dict(
        self, state: Mapping[str, Any], seed: int, old: Sequence[int | None] | None = None
    ) -> list[str]:
        """Carry on from `state_dict()`.

        After a change, `old` has each task's index in that state. The result says what was lost.
        """
        taken, keys, notes = state["taken"], state["keys"], []
        unused_key = max(keys) + 1
        self.seed = seed
        self._shuffle_held.clear()
        for index, was in enumerate(range(len(self.places)) if old is None else old):
            self._keys[index] = unused_key + index if was is None else keys[was]
            place = None if was is None else self._saved_place(state, index, was, old is not None)
            self.places[index] = place or self._first_place(index)
            if place is None and was is not None and taken[was]:
                notes.append(
                    f"The rows of {self.tasks[index]!r} have changed, so they start from the top."
                )
        return notes

    def restart(self, seed: int) -> None:
        """Go to the top of every task, under another seed."""
        self.seed = seed
        self._shuffle_held.clear()
        self.places = list(map(self._first_place, range(len(self.places))))

    def _first_place(self, task_index: int) -> Any:
        return Place()

    def _saved_place(self, state: Mapping[str, Any], index: int, was: int, changed: bool) -> Any:
        """A task's place in a state, or None if it has other rows now."""
        taken, owed = int(state["taken"][was]), tuple(state["owed"].get(str(was), ()))
        if not changed:
            return Place(taken, owed, state["amounts"][was])
        size = self._sizes[index]
        if state["counts"] and state["counts"][was] != size:
            return None
        # The rows may have other numbers now, and other lengths.
        start = self._starts[index]
        if state["data"]["checksum of task_of"] != self.identity["checksum of task_of"]:
            owed = tuple(row + start - sum(state["counts"][:was]) for row in owed)
        if not np.isin(owed, self._rows[start : start + size]).all():
            owed = ()
        laps, within = divmod(taken, size)
        rows = self._stream(index, laps * size, within)
        amount = within if self.lengths is None else int(self.lengths[rows].sum())
        return Place(taken, owed, laps * self._totals[index] + amount)


def _checksum(values: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(values).data)


def stable_generator(*key: int) -> np.random.RandomState:
    """A generator fixed by `key`. Unlike `Generator`'s, its methods never change with NumPy."""
    return np.random.RandomState(np.random.PCG64(key))
