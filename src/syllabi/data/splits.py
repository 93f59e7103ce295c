"""Turns data into tasks: by a label, by a score cut into buckets, or by source."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset

from syllabi.core.errors import InputError, check_number, listing
from syllabi.core.tasks import Tasks
from syllabi.data import rows
from syllabi.data.rows import PerRow, RowTasks
from syllabi.data.scores import Score, read_scores


@dataclass(frozen=True)
class Split:
    """A dataset, its tasks for `Curriculum`, and each row's task for the adapter's `task_of=`.

    The tasks have their `sizes`, in rows.
    """

    dataset: Any = field(repr=False)
    tasks: Tasks
    task_of: Sequence[Any] = field(repr=False)
    _rule: Any = field(repr=False, compare=False)
    _assign: Callable[[Any, Any], RowTasks] = field(repr=False, compare=False)

    def divide(self, dataset: Any, values: PerRow | None = None) -> dict[Any, Any]:
        """Each task's part of another dataset, such as the validation set, by the same rule.

        `values` gives that dataset's labels or scores, where the rule was a list or array.
        """
        if values is None and not (isinstance(self._rule, str | Score) or callable(self._rule)):
            raise InputError(
                "These tasks were not made from a column or a function, so divide() needs each "
                "row's label or score as its second argument."
            )
        task_of = self._assign(dataset, self._rule if values is None else values)
        if empty := task_of.empty_tasks():
            raise InputError(
                f"This dataset has no row of the task {listing(empty)}. "
                "Use more rows, or fewer tasks."
            )
        return task_of.divide(dataset)


def by_label(dataset: Any, label: PerRow, *, order: Iterable[Any] | None = None) -> Split:
    """One task per distinct label: a column's name, a function of the row, or a list or array.

    `order` lists the labels from easy to hard. Without it the tasks have no order.
    """
    if order is not None:
        task_of = rows.row_tasks(Tasks.ordered(order), dataset, label)
    else:
        labels, codes = rows.distinct(dataset, label, "label")
        # Sorted, so that the tasks do not depend on the order of the rows.
        tasks = Tasks.named(sorted(Tasks.named(labels), key=_sort_key))
        task_of = RowTasks(tasks, np.array([tasks.index(each) for each in labels])[codes])
    tasks = task_of.measure_tasks()
    return Split(dataset, tasks, task_of, label, partial(rows.row_tasks, tasks))


def by_score(dataset: Any, score: PerRow | Score, buckets: int = 5) -> Split:
    """Buckets of about equal size, from the lowest scores (easy) to the highest (hard).

    `score` is `length(...)`, `model_loss(...)`, a column's name, a function of the row, or a list
    or array. Equal scores share a bucket, so ties may leave fewer buckets, with a warning.
    """
    check_number("by_score", "buckets", buckets, whole=True, at_least=1)
    scores = read_scores(dataset, score)
    values, counts = np.unique(scores, return_counts=True)
    ends = _bucket_ends(counts, buckets)
    if len(ends) < buckets:
        warnings.warn(
            f"Made {len(ends)} buckets, not {buckets}: the scores have only {len(values)} "
            "distinct values, and equal scores share a bucket.",
            stacklevel=2,
        )
    lows, highs = values[np.r_[0, ends[:-1] + 1]], values[ends]
    tasks = Tasks.ordered(_bucket_names(lows, highs))
    assign = partial(_by_limits, tasks, highs[:-1])
    task_of = assign(dataset, scores)
    return Split(dataset, task_of.measure_tasks(), task_of, score, assign)


def by_source(sources: Mapping[Any, Any], *, ordered: bool = False) -> Split:
    """One task per named dataset, joined into one. With `ordered`, they run from easy to hard."""
    if not isinstance(sources, Mapping):
        raise InputError(f"by_source takes {{name: dataset}}; got {sources!r:.60}.")
    tasks = Tasks.ordered(sources) if ordered else Tasks.named(sources)
    sizes = []
    for name, source in sources.items():
        try:
            sizes.append(rows.count_rows(source))
        except InputError as error:
            raise InputError(f"Source {name!r}: {error}") from None
    indices = np.arange(len(tasks), dtype=np.min_scalar_type(len(tasks))).repeat(sizes)
    joined = _join(list(sources.values()))
    task_of = RowTasks(tasks, indices)
    return Split(joined, task_of.measure_tasks(), task_of, None, partial(rows.row_tasks, tasks))


def _by_limits(tasks: Tasks, limits: np.ndarray, dataset: Any, score: PerRow | Score) -> RowTasks:
    return RowTasks(tasks, limits.searchsorted(read_scores(dataset, score)))


def _sort_key(label: Any) -> tuple[int, Any]:
    return (0, label) if isinstance(label, int | float) else (1, str(label))


def _bucket_ends(counts: np.ndarray, buckets: int) -> np.ndarray:
    """The last distinct value of each bucket, which takes an equal share of the rows still left.

    Plain quantiles would lose buckets to one common value, however many other values there are.
    """
    if len(counts) <= buckets:
        return np.arange(len(counts))
    totals = counts.cumsum().astype(np.float64)
    ends, first, used = [], 0, 0.0
    for left in range(buckets, 0, -1):
        goal = used + (totals[-1] - used) / left
        end = int(totals.searchsorted(goal))
        if end > first and goal - totals[end - 1] < totals[end] - goal:
            end -= 1
        ends.append(min(end, len(counts) - left))
        first, used = ends[-1] + 1, totals[ends[-1]]
    return np.array(ends)


def _bucket_names(lows: np.ndarray, highs: np.ndarray) -> list[str]:
    """Such as '3 to 7', with as few digits as tell the buckets apart."""

    def shown(score: float, digits: int) -> str:
        return f"{score:.0f}" if 10**digits <= abs(score) < 1e15 else f"{score:.{digits}g}"

    for digits in range(3, 18):
        names = [
            " to ".join(dict.fromkeys([shown(low, digits), shown(high, digits)]))
            for low, high in zip(lows, highs, strict=True)
        ]
        if len(set(names)) == len(names):
            break
    return names


def _join(sources: list[Any]) -> Any:
    if not all(map(rows.is_hugging_face, sources)):
        return ConcatDataset(sources)
    import datasets

    if any(set(source.column_names) != set(sources[0].column_names) for source in sources):
        found = listing((sorted(source.column_names) for source in sources), 10)
        raise InputError(f"The sources have different columns: {found}. Give them all the same.")
    if any(source.format != sources[0].format for source in sources):
        return ConcatDataset(sources)  # concatenate_datasets would drop their formats
    try:
        return datasets.concatenate_datasets(sources)
    except ValueError as error:
        raise InputError(f"The sources cannot be joined; cast them alike. {error}") from None
