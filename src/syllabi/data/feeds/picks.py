"""The feed of a selection, whose picks name their own rows."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from syllabi.core.errors import InputError
from syllabi.core.selection import Pick, Selection
from syllabi.core.selection.selector import Score
from syllabi.data.feeds.feed import Entry, Feed, Step
from syllabi.data.fetching import Order
from syllabi.data.labels import likeliest_keys, whole_numbers
from syllabi.data.lengths import Lengths
from syllabi.data.rows import count_rows


class Picks(Feed):
    """The rows that a selection picks."""

    chooser: Selection
    by_row = True

    def __init__(self, dataset: Any, selection: Selection) -> None:
        if (size := count_rows(dataset)) != selection.size:
            raise InputError(
                f"The Selection is for {selection.size:,} rows, and the dataset has {size:,}. "
                "Build it with len(dataset), after any filtering."
            )
        super().__init__(dataset, selection)
        self._label_keys: list[Any] | None = None if selection.needs.training else []

    def choose(self, step: Step, score: Score | None) -> Entry:
        return Entry(self.chooser.sample(step.rows, score), {})

    def choose_apart(self, count: int) -> Iterator[Entry]:
        pick = self.chooser.sample(count)
        yield Entry(pick, {"rows": pick.rows.tolist()})

    def deal(self, entry: Entry, step: Step) -> Order:
        if len(rows := entry.choice.rows) != step.rows:
            raise InputError(
                f"The saved run had {len(rows):,} rows a step, and this one has {step.rows:,}. "
                "Resume with the same global batch size."
            )
        return entry.choice.seed, rows.tolist(), 0

    def rows_of(self, choice: Pick, step: Step) -> list[int]:
        return choice.rows.tolist()

    def steps_per_pass(self, step: Step) -> int:
        self.chooser.check_batch(step.rows)
        return math.ceil(self.chooser.size / step.rows)

    def group_by(self, lengths: Lengths) -> None:
        self.chooser.lengths = lengths(self.dataset)

    def labels_in(self, batch: Any) -> np.ndarray | None:
        if self._label_keys is None:
            self._label_keys = likeliest_keys(batch)[:1]
        return next((whole_numbers(batch[key]) for key in self._label_keys), None)
