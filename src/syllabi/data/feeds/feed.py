"""What an adapter asks of its data, whatever chooses among it."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from syllabi.core.chooser import Chooser
from syllabi.core.draws import Choice
from syllabi.core.encoding import differences
from syllabi.core.errors import listing
from syllabi.core.selection.selector import Score
from syllabi.data.fetching import Fetcher, Order
from syllabi.data.lengths import Lengths
from syllabi.data.marks import changed_columns


class Entry(NamedTuple):
    """A choice in flight, and what its feed and its adapter note about it, as JSON types."""

    choice: Any
    notes: dict[str, Any]


class Step(NamedTuple):
    """The `rows` of one optimiser step, which are cut into `parts`: micro-batches on all ranks."""

    rows: int
    parts: int


class Feed(ABC):
    """Makes a chooser's choices for a dataset, and deals their rows ahead of training.

        entry = feed.choose(step)         # as far ahead as the host reads
        order = feed.deal(entry, step)    # its rows, for the fetcher
        feed.commit(entry.choice)         # once trained on: only now does the saved state move

    If `by_row`, feedback has a value for each row. If it `ends_itself`, a loop over it stops when
    the data is used up, and not after `steps_per_pass`.
    """

    by_row: bool
    ends_itself = False

    def __init__(self, dataset: Any, chooser: Chooser) -> None:
        self.dataset, self.chooser = dataset, chooser
        self.fetcher = Fetcher(dataset, list, 0, {})  # an adapter that loads batches has its own

    @abstractmethod
    def choose(self, step: Step, score: Score | None) -> Entry | None:
        """The next choice, unless the data is used up. `score(rows)` gives candidates' losses."""

    @abstractmethod
    def choose_apart(self, count: int) -> Iterator[Entry]:
        """Choices of `count` rows in all, dealt at once, which are in the note "rows" of each."""

    @abstractmethod
    def deal(self, entry: Entry, step: Step) -> Order:
        """The global batch of a choice."""

    @abstractmethod
    def rows_of(self, choice: Any, step: Step) -> list[Any]:
        """The global batch of a choice that has been dealt, or of a probe."""

    @abstractmethod
    def steps_per_pass(self, step: Step) -> int | None:
        """How long a loop over the data is if nobody says, or None if it has no known end."""

    def expect(self, rows: int) -> None:  # noqa: B027
        """Hear from the host how many rows the whole run will use."""

    @abstractmethod
    def group_by(self, lengths: Lengths) -> None:
        """Deal batches of like lengths, as `lengths` counts them."""

    def rewind(self) -> None:  # noqa: B027
        """Take back what has been dealt and not committed, and follow the chooser's seed."""

    def dealt(self, choice: Any) -> Choice:
        """`choice`, with what has become known of each of its rows."""
        return choice

    def labels_in(self, batch: Any) -> Any:
        """The label of each row of a loaded batch, if the chooser can use them."""
        return None

    def commit(self, choice: Choice) -> None:  # noqa: B027
        """Count a choice's rows as trained on."""

    def is_spent(self, step: Step) -> bool:
        """Whether the data can fill no further step."""
        return False

    def rows_left(self) -> float:
        """How many rows may still be dealt before a cap on repeats would cut a plan short."""
        return math.inf

    def figures(self) -> dict[str, float]:
        """How much of each task has been trained on, for a logger."""
        return {}

    def identity(self) -> dict[str, Any]:
        """What all ranks, and a saved state, must agree on."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """What the data is, and how far it is used, as JSON types."""
        return {"data": self.identity(), "marks": self.fetcher.marks, "ahead": self.fetcher.ahead}

    def load_state_dict(
        self, state: Mapping[str, Any], old: Sequence[int | None] | None = None
    ) -> list[str]:
        """Carry on from `state_dict()`, after the chooser has, and say what could not be kept.

        If anything has changed since, `old` has the index that each task had then.
        """
        if state["ahead"] != self.fetcher.ahead and any(self.chooser.needs):
            warnings.warn(
                f"The saved run loaded {state['ahead']} batches ahead and this one loads "
                f"{self.fetcher.ahead}, so feedback will act at other steps. For an exact resume, "
                "keep num_workers and prefetch_factor.",
                stacklevel=5,
            )
        return []

    def changes(self, state: Mapping[str, Any]) -> list[str]:
        """Phrases that say how the data differs from that of a state which has been loaded."""
        found = differences(state["data"], self.identity())
        if not found and (columns := changed_columns(state["marks"], self.fetcher.marks)):
            return [f"the rows are others, or in another order, going by {listing(columns)}"]
        return found

    def recount(self, state: Mapping[str, Any], in_flight: dict[int, Entry]) -> None:  # noqa: B027
        """After a change, fit the choices in flight and the amounts used to the rows' places."""
