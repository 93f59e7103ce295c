"""Several sources as one dataset, whose rows are found by number or come ready from a stream."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from torch.utils.data import IterableDataset

from syllabi.data.lengths import unshared
from syllabi.data.mixing.streams import Held
from syllabi.data.rows import is_hugging_face


class Joined:
    """The rows of the `sources`, numbered end to end. Their columns may differ."""

    def __init__(self, sources: Sequence[Any]) -> None:
        self.sources = _merged(sources)
        self._starts = [0, *itertools.accumulate(map(len, self.sources))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, row: int) -> Any:
        return self.__getitems__([row])[0]

    def __getitems__(self, rows: list[Any]) -> list[Any]:
        if len(self.sources) == 1 and Held not in map(type, rows):
            return _fetch(self.sources[0], rows)
        found, starts = list(rows), self._starts
        wanted: defaultdict[int, list[int]] = defaultdict(list)
        for place, row in enumerate(rows):
            if isinstance(row, Held):
                found[place] = unshared(row.row)
            else:
                wanted[bisect.bisect_right(starts, row) - 1].append(place)
        for index, places in wanted.items():
            fetched = _fetch(self.sources[index], [rows[at] - starts[index] for at in places])
            for place, row in zip(places, fetched, strict=True):
                found[place] = row
        return found


def is_stream(source: Any) -> bool:
    """Whether a source can only be read in order. Streams inherit a `__getitem__` of no use."""
    by_number = hasattr(source, "__len__") and hasattr(source, "__getitem__")
    return hasattr(source, "__iter__") and (isinstance(source, IterableDataset) or not by_number)


def _fetch(source: Any, rows: list[int]) -> list[Any]:
    together = getattr(source, "__getitems__", None)
    return together(rows) if together else [source[row] for row in rows]


def _merged(sources: Sequence[Any]) -> list[Any]:
    """Hugging Face's datasets as one if they are alike, as each look-up has a high fixed cost."""
    if len(sources) > 1 and all(
        is_hugging_face(each)
        and (each.features, each.format) == (sources[0].features, sources[0].format)
        for each in sources
    ):
        import datasets

        return [datasets.concatenate_datasets(list(sources))]
    return list(sources)


def has_streams(data: Any) -> bool:
    """Whether it is a mixture, with a stream among its sources."""
    sources = getattr(data, "sources", None)
    return isinstance(sources, Mapping) and any(map(is_stream, sources.values()))
