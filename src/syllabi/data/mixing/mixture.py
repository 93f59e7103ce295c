"""Mixes named sources of data within every batch, for any of the loaders and trainers."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Literal

import numpy as np

from syllabi.core.curriculum import Curriculum
from syllabi.core.curriculum.feedback import check_mixable
from syllabi.core.errors import InputError, check_number, unknown
from syllabi.core.options import match
from syllabi.core.syllabus import Syllabus
from syllabi.core.tasks import Tasks
from syllabi.data.adopting import Loading
from syllabi.data.feeds import Feed, feed_for
from syllabi.data.feeds.dealer import WHEN_EXHAUSTED, Dealer
from syllabi.data.lengths import Length, Lengths
from syllabi.data.mixing.sources import Joined, is_stream
from syllabi.data.mixing.streams import RowsAndStreams, Stream
from syllabi.data.rows import RowTasks, count_rows
from syllabi.selectors import Shuffle
from syllabi.syllabuses import Balanced, Fixed

_BUDGET_ROUNDS = 4


class Mixture:
    """Named sources, mixed within every batch. Give it to a loader or trainer as the dataset.

    ```python
    mixture = sy.Mixture({"web": web, "code": code}, {"web": 0.7, "code": 0.3})
    trainer = CurriculumTrainer(model, args, train_dataset=mixture)
    loader = CurriculumLoader(mixture, batch_size=8, steps=1_000, collate_fn=collate)
    ```

    A source is a dataset with numbered rows, which is shuffled anew for each epoch, or a stream,
    such as an `IterableDataset` of PyTorch or Hugging Face, which is read in its own order. Every
    rank reads the whole of each stream and keeps its part of a batch, so do not split a stream by
    rank. A stream is read in the training process, and workers run `collate_fn`. To read one in
    the background too, give `DataLoader(stream, batch_size=None, num_workers=4)` as the source.

    `syllabus` sets the shares: a rule such as `UniMax()` or `ADO()`, or `{name: weight}`. The
    default is `Balanced()`: equal shares, except that no source is used past four epochs.

    Shares count `unit`, which is `"tokens"` unless you ask for `"rows"`; GRPO counts prompts. A
    row's tokens are its `input_ids` less padding, or else those that the collator makes of it, up
    to where the collator or trainer cuts it. To count otherwise give `length`: a column, a
    function of the row, one number for every row, or `{name: any of these}`. Then nothing past
    `max_length` is counted. `sizes` estimates the amount in each stream, for rules that need it.

    No row is used more than `max_epochs` times, so 1 means each row exactly once. Without that
    cap, a source runs out after one epoch, and `when_exhausted` says what follows: `"repeat"` it,
    `"drop"` it and go on with the others, or `"stop"` training. You are warned when a stream
    starts again, and when a source is dropped or stops the run. The last batch may be short.

    `budget` is the amount that the run will use. It is estimated from the loader's `steps` or the
    trainer's length, if you leave it out. Give it in Lightning, or if you make several passes,
    so that a small source is spread over the whole run. With no `seed`, it takes the run's.

    Each loader or trainer starts a run of its own, and `curriculum` is that of the latest.
    """

    def __init__(
        self,
        sources: Mapping[Any, Any],
        syllabus: Syllabus | Mapping[Any, float] | None = None,
        seed: int | None = None,
        *,
        unit: Literal["tokens", "rows"] | None = None,
        length: Length | Mapping[Any, Length] = None,
        max_length: int | None = None,
        sizes: Mapping[Any, float] | None = None,
        max_epochs: float | None = None,
        when_exhausted: Literal["repeat", "drop", "stop"] = "repeat",
        budget: float | None = None,
    ) -> None:
        if not isinstance(sources, Mapping) or not sources:
            raise InputError(f"A Mixture takes {{name: dataset}}; got {sources!r:.60}.")
        for name, source in sources.items():
            _check_source(name, source)
        if not isinstance(syllabus, Syllabus | Mapping | None):
            raise InputError(
                "Mixture: syllabus must be a rule, such as Proportional(), or {name: weight}; "
                f"got {syllabus!r:.60}."
            )
        if not isinstance(sizes, Mapping | None):
            raise InputError(f"Mixture: sizes must be {{name: size}}; got {sizes!r:.60}.")
        for by_name in (syllabus, length, sizes):
            for name in by_name if isinstance(by_name, Mapping) else ():
                if name not in sources:
                    raise unknown("source", name, sources)
        if max_length is not None:
            check_number("Mixture", "max_length", max_length, whole=True, at_least=1)
        for name, value in {"max_epochs": max_epochs, "budget": budget}.items():
            if value is not None:
                check_number("Mixture", name, value, above=0)
        self.sources = dict(sources)
        self._syllabus = Fixed(syllabus) if isinstance(syllabus, Mapping) else syllabus
        if self._syllabus:
            check_mixable(self._syllabus)
        self._seed, self._max_epochs, self._budget = seed, max_epochs, budget
        self._unit = unit and match("unit", unit, ("tokens", "rows"))
        self._length, self._max_length, self._sizes = length, max_length, dict(sizes or {})
        self.when_exhausted = match("when_exhausted setting", when_exhausted, WHEN_EXHAUSTED)
        self._curriculum: Curriculum | None = None

    @property
    def curriculum(self) -> Curriculum:
        """What sets the shares. It has the sources' sizes, and the amounts `used` so far."""
        try:
            return self._curriculum or self.serve().chooser
        except InputError as error:
            raise InputError(
                f"{error} Or first give the Mixture to a loader or trainer, which may supply it."
            ) from None

    def explain(self) -> str:
        """The present shares, and each source's amount and epochs so far."""
        return self.curriculum.explain()

    def __len__(self) -> int:
        raise TypeError(
            "A Mixture is no plain dataset. Give it to CurriculumLoader, CurriculumTrainer or "
            "LightningLoader, in the place of DataLoader or Trainer."
        )

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"Mixture({list(self.sources)!r}, {self._syllabus!r}, seed={self._seed})"

    def serve(
        self,
        collate: Callable[[Any], Any] | None = None,
        rows_planned: Callable[[int], float | None] = lambda rows: None,
        sources: Mapping[Any, Any] | None = None,
        default_unit: str = "tokens",
    ) -> Dealer:
        # For an adapter: starts a run, on these `sources` if the host has prepared them.
        # `rows_planned(rows)` is how many rows the run will use, given how many are numbered.
        sources, unit = sources or self.sources, self._unit or default_unit
        streams, counts, lengths = {}, [], [np.zeros(0, np.uint32)]
        for index, (name, source) in enumerate(sources.items()):
            _check_source(name, source)
            measure = self._measure(name, collate) if unit == "tokens" else None
            counts.append(0 if is_stream(source) else len(source))
            if not counts[-1]:
                streams[index] = Stream(name, source, measure, bool(self._max_epochs))
            elif measure:
                lengths.append(measure(source))
        rows = RowsAndStreams(
            RowTasks(Tasks.named(sources), np.arange(len(sources)).repeat(counts)),
            streams,
            self._seed or 0,
            np.concatenate(lengths) if unit == "tokens" else None,
            mixed=True,
            unit=unit,
            when_exhausted=self.when_exhausted,
        )
        sizes = [
            rows.total(at, rows.places[at]) or self._sizes.get(name)
            for at, name in enumerate(sources)
        ]
        rows.tasks = Tasks.named(sources, sizes, "tokens" if unit == "tokens" else "rows")
        means = np.array([rows.mean(*each) for each in enumerate(rows.places)])
        self._curriculum = self._planned(rows.tasks, means, rows_planned(sum(counts)))
        dataset = Joined([source for source in sources.values() if not is_stream(source)])
        return Dealer(dataset, rows, self._curriculum, self.when_exhausted)

    def _measure(self, name: Any, collate: Callable[[Any], Any] | None) -> Callable[[Any], Any]:
        length = self._length.get(name) if isinstance(self._length, Mapping) else self._length
        return partial(_lengths_of, name, Lengths(collate, length, self._max_length))

    def _planned(self, tasks: Tasks, means: np.ndarray, rows: float | None) -> Curriculum:
        """The curriculum, with the budget that so many `rows` of these mean amounts come to."""
        sizes = np.array(tasks.sizes, float)
        known = not np.isnan(sizes).any()
        syllabus = self._syllabus or Balanced()
        cap = self._max_epochs
        most = cap * sizes.sum() if cap and known else math.inf

        def build(budget: float | None, quietly: bool) -> Curriculum:
            with warnings.catch_warnings(action="ignore" if quietly else None):
                return Curriculum(tasks, syllabus, self._seed, budget=budget, max_epochs=cap)

        budget, shares = self._budget, sizes / sizes.sum() if known else 1 / len(sizes)
        # The budget depends on the shares, which may depend on the budget.
        for _ in range(_BUDGET_ROUNDS if rows and not budget else 0):
            budget = min(most, math.ceil(rows / (shares / means).sum()))
            trial = build(budget, quietly=True)
            shares = trial.probs() if (use := trial.planned_use()) is None else use / budget
        return build(budget, quietly=self.when_exhausted != "repeat")  # else it foretells repeats


def feed_of(
    loading: Loading,
    chooser: Any,
    task_of: Any,
    mixed: bool | None,
    rows_planned: float | None = None,
    epochs: int | None = None,
    shuffles: bool = False,
) -> Feed:
    """The feed of a mixture, or of a dataset and its chooser. One that `shuffles` needs none."""
    data, collate = loading.dataset, loading.collate_fn
    if not isinstance(data, Mixture):
        chooser = Shuffle() if chooser is None and shuffles else chooser
        return feed_for(data, chooser, task_of, mixed, collate)
    refuse_beside_a_mixture(chooser, task_of)
    return data.serve(collate, lambda rows: rows_planned or (epochs and epochs * rows))


def refuse_beside_a_mixture(curriculum: Any, task_of: Any) -> None:
    """Refuse the arguments whose place a mixture takes."""
    if curriculum is not None or task_of is not None:
        raise InputError(
            "A Mixture has its own curriculum, and knows each row's source. Remove the curriculum "
            "and task_of, and give the Mixture your syllabus."
        )


def _lengths_of(name: Any, lengths: Lengths, rows: Any) -> np.ndarray:
    try:
        return lengths(rows)
    except InputError as error:
        raise InputError(f"Source {name!r}: {error}") from None


def _check_source(name: Any, source: Any) -> None:
    if isinstance(source, str | bytes):
        raise InputError(f"Source {name!r} is the text {source!r:.60}. Load it, and give its rows.")
    if isinstance(source, Iterator):
        raise InputError(
            f"Source {name!r} can be read only once, so a run could not repeat or resume it. Give "
            "an object whose __iter__ starts from the top, such as an IterableDataset."
        )
    if isinstance(source, Mapping):
        raise InputError(
            f"Source {name!r} is a dict. Choose one split of it: {list(source)!r:.80}."
        )
    if is_stream(source):
        return
    if hasattr(source, "__len__") and not len(source):
        raise InputError(f"The source {name!r} is empty. Give it data, or leave it out.")
    try:
        count_rows(source)
    except InputError:
        raise InputError(
            f"Source {name!r} must be a dataset or a stream; got {source!r:.60}."
        ) from None
