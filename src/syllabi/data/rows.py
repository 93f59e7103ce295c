"""Which rows belong to which task. `splits` turns data into tasks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from syllabi.core.errors import InputError, listing, unknown
from syllabi.core.tasks import GridTask, Tasks

# One value per row: the values themselves, a column's name, or a function of the row.
PerRow: TypeAlias = Sequence[Any] | np.ndarray | str | Callable[[Any], Any]

_CHUNK = 100_000  # rows turned into Python objects at a time


class RowTasks(Sequence[Any]):
    """Each row's task, held as one small integer a row."""

    def __init__(self, tasks: Tasks, indices: np.ndarray) -> None:
        self.tasks = tasks
        self.indices = indices.astype(np.min_scalar_type(len(tasks)), copy=False)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return RowTasks(self.tasks, self.indices[row])
        return self.tasks[self.indices[row]]

    def __len__(self) -> int:
        return len(self.indices)

    def counts(self) -> np.ndarray:
        """How many rows each task has."""
        return np.bincount(self.indices, minlength=len(self.tasks))

    def measure_tasks(self) -> Tasks:
        """The tasks, with their numbers of rows as sizes."""
        build = Tasks.named if self.tasks.kind == "named" else Tasks.ordered
        return build(self.tasks, [count or None for count in self.counts().tolist()])

    def divide(self, dataset: Any) -> dict[Any, Any]:
        """Each task's part of `dataset`, whose rows these are."""
        from torch.utils.data import Subset  # the rest of this module needs no PyTorch

        groups = np.split(np.argsort(self.indices, kind="stable"), self.counts().cumsum()[:-1])
        return {
            task: dataset.select(group)
            if is_hugging_face(dataset)
            else Subset(dataset, group.tolist())
            for task, group in zip(self.tasks, groups, strict=True)
        }

    def empty_tasks(self) -> list[str]:
        """The tasks with no row, as an error would name them."""
        return [repr(self.tasks[index]) for index in np.flatnonzero(self.counts() == 0).tolist()]


def row_tasks(tasks: Tasks, dataset: Any, task_of: PerRow) -> RowTasks:
    """Each row's task among `tasks`. A row whose task is not there is an error."""
    labels, codes = distinct(dataset, task_of, "task_of")
    for code, label in enumerate(labels):
        if label not in tasks and (rows := np.flatnonzero(codes == code)).size:
            raise InputError(
                f"Row {rows[0]:,} has a task that the curriculum lacks. "
                f"{unknown('task', label, tasks)} Add the task, or filter out its rows."
            )
    places = [tasks.index(label) if label in tasks else 0 for label in labels]
    return RowTasks(tasks, np.array(places, np.min_scalar_type(len(tasks)))[codes])


def distinct(dataset: Any, per_row: PerRow, name: str) -> tuple[list[Any], np.ndarray]:
    """The distinct values of `per_row`, and each row's position among them."""
    if isinstance(per_row, RowTasks):
        _check_length(dataset, per_row, name)
        return list(per_row.tasks), per_row.indices
    codes = np.empty(count_rows(dataset), np.uint32)
    seen: dict[Any, int] = {}
    done = 0
    for chunk in chunks(dataset, per_row, name):
        if isinstance(chunk, np.ndarray) and chunk.ndim == 1 and chunk.dtype.kind in "biuf":
            values, inverse = np.unique(chunk, return_inverse=True)
            found: Any = np.array(_codes(values.tolist(), seen, name))[inverse]
        else:
            found = _codes(chunk.tolist() if isinstance(chunk, np.ndarray) else chunk, seen, name)
        codes[done : done + len(chunk)] = found
        done += len(chunk)
    return list(seen), codes


def chunks(dataset: Any, per_row: PerRow, name: str) -> Iterator[Any]:
    """The values of `per_row` in order, as lists or arrays. Errors call it `name`."""
    size = count_rows(dataset)
    if isinstance(per_row, str) and is_hugging_face(dataset):
        for column in arrow_column(dataset, per_row):
            flat = column.type.num_fields == 0 and column.null_count == 0
            yield column.to_numpy() if flat else column.to_pylist()
        return
    if isinstance(per_row, str) or callable(per_row):
        read = per_row if callable(per_row) else lambda row: field(row, per_row)
        for start in range(0, size, _CHUNK):
            rows = range(start, min(start + _CHUNK, size))
            yield [_off_device(read(dataset[row])) for row in rows]
        return
    _check_length(dataset, per_row, name)
    values: Any = per_row
    values = getattr(values, "iloc", values)
    for start in range(0, size, _CHUNK):
        chunk = _off_device(values[start : start + _CHUNK])
        if hasattr(chunk, "__array__"):
            yield np.asarray(chunk)
        else:
            tensors = any(hasattr(kind, "detach") for kind in set(map(type, chunk)))
            yield list(map(_off_device, chunk)) if tensors else chunk


def _off_device(value: Any) -> Any:
    """A tensor as an array, whatever its device, precision and gradient."""
    if not hasattr(value, "detach"):
        return value
    narrow = value.is_floating_point() and value.element_size() < 4
    return (value.float() if narrow else value).numpy(force=True)


def arrow_column(dataset: Any, name: str) -> Iterator[Any]:
    """A Hugging Face dataset's column in pieces, without decoding any other column."""
    if name not in dataset.column_names:
        raise unknown("column", name, dataset.column_names)
    for table in dataset.select_columns([name]).with_format("arrow").iter(_CHUNK):
        yield table.column(name)


def field(row: Any, name: str) -> Any:
    """One column of a row."""
    if not isinstance(row, Mapping):
        raise InputError(
            f"The dataset's rows are of type {type(row).__name__}, so they have no column "
            f"{name!r}. Give a function of the row, or a list with one value per row."
        )
    if name not in row:
        raise unknown("column", name, row)
    return row[name]


def is_hugging_face(dataset: Any) -> bool:
    """Whether this is a `datasets.Dataset`, found without importing that package."""
    return hasattr(dataset, "column_names") and hasattr(dataset, "with_format")


def count_rows(dataset: Any) -> int:
    """The number of rows, which must be reachable by number."""
    if hasattr(dataset, "column_names") and isinstance(dataset, Mapping):
        raise InputError(f"Choose one split of the dataset: {listing(map(repr, dataset))}.")
    if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
        raise InputError(
            f"A curriculum picks rows by number, and {type(dataset).__name__} lacks __len__ or "
            "__getitem__. Use a map-style dataset, not a stream, or else put it in a Mixture."
        )
    if not len(dataset):
        raise InputError("The dataset has no rows.")
    return len(dataset)


def _check_length(dataset: Any, values: Any, name: str) -> None:
    if isinstance(values, Mapping) or not (
        hasattr(values, "__len__") and hasattr(values, "__getitem__")
    ):
        raise InputError(
            f"{name} must be a list or array with one value per row, a column's name, or a "
            f"function of the row; got {values!r:.60}."
        )
    if len(values) != count_rows(dataset):
        raise InputError(
            f"{name} has {len(values):,} values and the dataset has {len(dataset):,} rows. "
            "Give one value per row."
        )


def _codes(values: Sequence[Any], seen: dict[Any, int], name: str) -> list[int]:
    if not set(map(type, values)) <= {str, int, float}:
        values = [_hashable(value) for value in values]
    try:
        return [seen.setdefault(value, len(seen)) for value in values]
    except TypeError as error:
        raise InputError(f"{name} must give each row a task's label ({error}).") from None


def _hashable(value: Any) -> Any:
    if hasattr(value, "tolist"):  # a tensor hashes by identity, not by value
        value = value.tolist()
    if isinstance(value, dict):
        return GridTask({axis: _hashable(part) for axis, part in value.items()})
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value
