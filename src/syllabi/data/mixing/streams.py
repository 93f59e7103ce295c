"""Sources that can only be read in order, served like those that have row numbers.

A stream is read in the training process, in chunks, and alike on every rank. So the rows of a step
do not depend on the number of workers or ranks. Each chunk points to the next, and a place points
to its chunk, so only the chunks between the oldest and the newest place stay in memory.
"""

import copy
import itertools
import json
import math
import statistics
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from syllabi.core.draws import chance
from syllabi.core.errors import InputError
from syllabi.data.generators import seeded
from syllabi.data.marks import mark_of
from syllabi.data.mixing.background import set_epoch, without_doubles
from syllabi.data.order import Rows, Taken
from syllabi.data.rows import RowTasks

CHUNK = 128  # rows
_SLOW_TO_REREAD = 100_000  # rows


class Held(NamedTuple):
    """A stream's row, which travels to a worker in the place of a row number."""

    row: Any


@dataclass(eq=False)
class Chunk:
    """Rows of a stream. One with fewer than `CHUNK`, perhaps with none, ends its lap."""

    lap: int
    number: int
    rows: list[Held]
    amounts: list[int]
    mark: int  # a checksum, by which a resumed run knows these rows
    before: Any  # the source's own state before it gave them, if it has one
    following: "Chunk | None" = None


class StreamPlace(NamedTuple):
    """How far a stream is used. `lap` has the rows and the amount of a lap, once one is over."""

    chunk: Chunk
    offset: int = 0
    taken: int = 0
    amount: int = 0
    lap: tuple[int, int] | None = None
    owed: tuple[int, ...] = ()


class Stream:
    """Reads `source` over and over. `measure(rows)` gives their amounts, which are otherwise 1.

    It warns when it first starts again, unless the repeats are `capped`.
    """

    def __init__(
        self, name: Any, source: Any, measure: Callable[[Any], Any] | None, capped: bool
    ) -> None:
        self.name, self._source, self._measure = name, without_doubles(source), measure
        self._rows: Iterator[Any]
        self._quiet = capped

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_rows": None, "_open_source": None}  # another process opens its own

    def begin(self, seed: int) -> StreamPlace:
        """Go to the start. Earlier places must be given up."""
        self._seed = seed
        first = self._open(0)
        if not first.rows:
            raise InputError(f"The source {self.name!r} is empty. Give it data, or leave it out.")
        self.mark = first.mark
        return StreamPlace(first)

    def left(self, place: StreamPlace, laps: float, most: int) -> int:
        """How many rows follow `place` within so many `laps`, counting no further than `most`."""
        if place.lap:
            return max(0, min(most, math.floor(max(laps, 1) * place.lap[0]) - place.taken))
        chunk, found = place.chunk, len(place.chunk.rows) - place.offset
        while found < most and len(chunk.rows) == CHUNK:
            chunk = self._after(chunk)
            found += len(chunk.rows)
        if found < most:
            found = math.floor(max(laps, 1) * (place.taken + found)) - place.taken
        return min(most, found)

    def take(self, place: StreamPlace, count: int) -> Taken:
        """The `count` rows that follow `place`."""
        chunk, offset, taken, amount, lap, _ = place
        rows: list[Held] = []
        amounts: list[int] = []
        while len(rows) < count:
            if offset == len(chunk.rows):
                if offset < CHUNK:
                    lap = lap or (taken + len(rows), amount + sum(amounts))
                    self._tell_of_its_end(lap[0])
                chunk, offset = self._after(chunk), 0
            end = min(len(chunk.rows), offset + count - len(rows))
            rows += chunk.rows[offset:end]
            amounts += chunk.amounts[offset:end]
            offset = end
        fresh = max(0, min(count, lap[0] - taken)) if lap else count
        after = StreamPlace(chunk, offset, taken + count, amount + sum(amounts), lap)
        return Taken(rows, amounts, fresh, after)

    def saved(self, place: StreamPlace) -> dict[str, Any]:
        """What `seek` needs, as JSON types."""
        chunk = place.chunk
        position = [chunk.lap, chunk.number, place.offset]
        lap = place.lap and list(place.lap)
        return {"at": position, "mark": chunk.mark, "own": _as_json(chunk.before), "lap": lap}

    def seek(self, saved: Mapping[str, Any], taken: int, amount: int) -> StreamPlace | None:
        """Go to a saved place. The result is None if the stream has other rows there now."""
        (lap, number, offset), chunk = saved["at"], None
        if number and saved["own"] is not None:
            with suppress(Exception):  # reading from the start is slower, and as good
                chunk = self._open(lap, number, saved["own"])
        # A source's own state may be inexact, as Hugging Face's is after a shuffle.
        if chunk is None or chunk.mark != saved["mark"]:
            if number * CHUNK >= _SLOW_TO_REREAD:
                warnings.warn(
                    f"The stream {self.name!r} cannot go straight to its place, so its first "
                    f"{number * CHUNK:,} rows are being read again. A stream with an exact "
                    "state_dict, such as Hugging Face's without a shuffle buffer, resumes at once.",
                    stacklevel=2,
                )
            chunk = self._open(lap)
            while chunk.number < number and len(chunk.rows) == CHUNK:
                chunk = self._read(lap, chunk.number + 1, skipping=chunk.number + 1 < number)
        if (chunk.number, chunk.mark) != (number, saved["mark"]):
            return None
        return StreamPlace(chunk, offset, taken, amount, saved["lap"] and tuple(saved["lap"]))

    def _after(self, chunk: Chunk) -> Chunk:
        if chunk.following is None:
            if len(chunk.rows) == CHUNK:
                if self._open_source is None:
                    self.seek(self.saved(StreamPlace(chunk)), 0, 0)
                chunk.following = self._read(chunk.lap, chunk.number + 1)
            elif (first := self._open(chunk.lap + 1)).rows:
                chunk.following = first
            else:
                raise InputError(
                    f"The stream {self.name!r} gave no rows when it was read again. Let its "
                    "__iter__ start from the top, or use when_exhausted='drop'."
                )
        return chunk.following

    def _open(self, lap: int, number: int = 0, state: Any = None) -> Chunk:
        # A source that keeps a state keeps it in itself, so each lap gets a copy.
        self._stateful = hasattr(self._source, "load_state_dict")
        self._open_source = copy.deepcopy(self._source) if self._stateful else self._source
        set_epoch(self._open_source, lap)
        if state is not None:
            self._open_source.load_state_dict(copy.deepcopy(state))
        self._rows = (row for source in [self._open_source] for row in source)
        chunk = self._read(lap, number, first=True)
        chunk.before = state
        return chunk

    def _read(self, lap: int, number: int, first: bool = False, skipping: bool = False) -> Chunk:
        keeps_state = self._stateful and not (first or skipping)
        before = copy.deepcopy(self._open_source.state_dict()) if keeps_state else None
        seed = chance(self._seed, str(self.name), lap, number)[1]
        rows: list[Any] = seeded(seed, list, itertools.islice(self._rows, CHUNK))
        measure = self._measure if rows and not skipping else None
        amounts = measure(rows).tolist() if measure else [1] * len(rows)
        mark = mark_of([len(rows), rows[:1], rows[len(rows) // 2 :][:1], rows[-1:]])
        return Chunk(lap, number, list(map(Held, rows)), amounts, mark, before)

    def _tell_of_its_end(self, size: int) -> None:
        if not self._quiet:
            self._quiet = True
            warnings.warn(
                f"The stream {self.name!r} has run out after {size:,} rows, and starts again. To "
                "limit the repeats, set max_epochs, or when_exhausted='drop' or 'stop'.",
                stacklevel=2,
            )


class RowsAndStreams(Rows):
    """As `Rows`, where the tasks in `streams`, by their index, have no numbered rows."""

    def __init__(
        self,
        by_row: RowTasks,
        streams: Mapping[int, Stream],
        seed: int,
        lengths: np.ndarray | None = None,
        **identity: Any,
    ) -> None:
        super().__init__(by_row, seed, lengths, **identity)
        self.streams = streams
        for index in streams:
            self.places[index] = self._first_place(index)

    def count(self, task_index: int) -> int | None:
        return None if task_index in self.streams else super().count(task_index)

    def total(self, task_index: int, place: Any) -> int | None:
        if task_index not in self.streams:
            return super().total(task_index, place)
        if place.lap:
            return place.lap[1]
        ends = len(place.chunk.rows) < CHUNK
        return place.amount + sum(place.chunk.amounts[place.offset :]) if ends else None

    def mean(self, task_index: int, place: Any) -> float:
        if task_index not in self.streams:
            return super().mean(task_index, place)
        if place.taken > CHUNK:
            return place.amount / place.taken
        return statistics.fmean(place.chunk.amounts or [1])

    def left(self, task_index: int, place: Any, laps: float, most: int) -> int:
        if stream := self.streams.get(task_index):
            return stream.left(place, laps, most)
        return super().left(task_index, place, laps, most)

    def take(self, task_index: int, place: Any, count: int, beside: Collection[Any] = ()) -> Taken:
        if stream := self.streams.get(task_index):
            return stream.take(place, count)
        return super().take(task_index, place, count, beside)

    def state_dict(self) -> dict[str, Any]:
        saved = {str(at): stream.saved(self.places[at]) for at, stream in self.streams.items()}
        return super().state_dict() | {"streams": saved}

    def _first_place(self, task_index: int) -> Any:
        if not (stream := self.streams.get(task_index)):
            return super()._first_place(task_index)
        place = stream.begin(self.seed)
        self.identity[_first_rows(stream)] = stream.mark
        return place

    def _saved_place(self, state: Mapping[str, Any], index: int, was: int, changed: bool) -> Any:
        if not (stream := self.streams.get(index)):
            return super()._saved_place(state, index, was, changed)
        self._first_place(index)
        if state["data"].get(_first_rows(stream)) != stream.mark:
            return None
        return stream.seek(state["streams"][str(was)], state["taken"][was], state["amounts"][was])


def _first_rows(stream: Stream) -> str:
    return f"checksum of the first rows of {stream.name}"


def _as_json(state: Any) -> Any:
    try:
        return json.loads(json.dumps(state, allow_nan=False))
    except (TypeError, ValueError):
        return None
