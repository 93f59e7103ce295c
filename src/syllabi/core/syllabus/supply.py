"""How much of each task's data has been used, and how much more may be."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from syllabi.core.errors import InputError, check_number, listing
from syllabi.core.tasks import Tasks, frozen

HEAVY_EPOCHS = 4
_MARGIN = 1.25  # a run planned for just that many may overshoot, as its budget is an estimate
_MOST_SHOWN = 12
_ROUNDING = 1e-9


class Span(NamedTuple):
    """The total amount at which the present mix ends, and how much of each task is wanted after."""

    end: float
    reserved: np.ndarray | float = 0.0


class Limit(NamedTuple):
    """A rule's own limit on repeats. Unless it is `firm`, it lapses once every task is at it."""

    epochs: float
    firm: bool


class Supply:
    """The amount used of each task, in the tasks' unit, under a cap on repeats.

    `budget` and `sizes` change a run only where something reads them, so they join a saved
    state's identity, in `relied_on`, only when they are asked for through `rely_on`.
    """

    def __init__(
        self, tasks: Tasks, budget: float | None = None, max_epochs: float | None = None
    ) -> None:
        for name, value in {"budget": budget, "max_epochs": max_epochs}.items():
            if value is not None:
                check_number("Curriculum", name, value, above=0)
        self.tasks = tasks
        self.budget: float | None = frozen(budget)  # NumPy's numbers become Python's
        self.max_epochs: float | None = frozen(max_epochs)
        self.sizes = np.array(tasks.sizes or [None] * len(tasks), dtype=float)  # NaN if unknown
        self.found = self.sizes.copy()  # with the true size of each task that a loader has counted
        self.used = np.zeros(len(tasks))
        self.total = 0.0  # which includes tasks that have since been dropped
        self.ran_out: set[int] = set()
        self.spent: list[int] = []  # those that have run out or reached a limit
        self.relied_on: set[str] = set()
        self.expected: float | None = None  # the run's amount by its host's plan, if no budget
        self.rule_limit: Limit | None = None
        self.lapsed = False  # whether the rule's limit has
        self._uncounted: set[int] = set()  # streams whose ends have not been seen
        self._caps = np.full(len(tasks), math.inf)
        if self.max_epochs:
            if tasks.sizes is None:
                raise no_sizes("max_epochs", tasks)
            self._caps = np.nan_to_num(self.max_epochs * self.sizes, nan=math.inf)
            self.relied_on = {"sizes", "budget"}
        self._limits = self._caps

    @property
    def epochs(self) -> np.ndarray:
        """How many times each task has been gone through, or NaN if its size is unknown."""
        return self.used / self.found

    def rely_on(self, name: str) -> Any:
        """The `sizes` or the `budget`, which a resumed run must then keep."""
        self.relied_on.add(name)
        return getattr(self, name)

    def note_stream(self, index: int) -> None:
        """Take a task's size for an estimate, so that only a loader can say when it is capped."""
        self._uncounted.add(index)
        self._caps[index] = math.inf
        self._set_limits()

    def note_size(self, index: int, size: float) -> None:
        """Take a task's true size, as a loader has counted it."""
        if index in self._uncounted or self.found[index] != size:
            self._uncounted.discard(index)
            self.found[index] = size
            self._set_limits()

    def hold_to(self, limit: Limit | None) -> None:
        """Enforce the limit that the rule has now."""
        if limit != self.rule_limit:
            self.rule_limit = limit
            self._set_limits()

    def use(self, amounts: Mapping[int, float]) -> bool:
        """Count `amounts`, by the index of their task. True if that begins an epoch of any."""
        begun = reached = False
        for index, amount in amounts.items():
            before, size = self.used.item(index), self.found.item(index)
            self.used[index] = after = before + amount
            begun |= -after // size < -before // size
            reached |= amount < 0 or after >= self._limits.item(index) * (1 - _ROUNDING)
            self.total += amount
        if reached:
            self._find_spent()
        return begun

    def run_out(self, index: int) -> None:
        """Note that a task has no more data."""
        self.ran_out.add(index)
        self._find_spent()

    def left(self, drawable: np.ndarray) -> np.ndarray:
        """Those of the `drawable` tasks that are not spent."""
        left = drawable.copy()
        left[self.spent] = False
        return left

    def held(self, weights: np.ndarray, drawable: np.ndarray, span: Span | None) -> np.ndarray:
        """`weights`, with nothing on spent tasks, and so that each other one lasts the `span`."""
        if not (left := self.left(drawable)).any():
            return weights
        weights = weights * left
        if not weights.any():
            weights = left.astype(float)
        if span and self.max_epochs and span.end > self.total:
            caps = (self._caps - self.used - span.reserved) / (span.end - self.total)
            if (caps[weights > 0] > 0).any():
                return capped(weights, caps)
        return weights

    def check_budget(self, drawable: np.ndarray, part: float = 1.0, what: str = "The") -> None:
        """Refuse a budget, or a `part` of it, that the `drawable` tasks cannot fill."""
        if self.budget and self.max_epochs:
            sizes, unit = self.sizes[drawable], self.tasks.unit
            check_fills(part * self.budget, self.max_epochs, sizes, unit, what)

    def shortfall(self, drawable: np.ndarray) -> float:
        """How much of the rest of the budget the `drawable` tasks cannot fill."""
        room = (self._caps - self.used)[self.left(drawable)].sum()
        return max(0.0, float((self.budget or 0) - self.total - room))

    def heavily_repeated(self, epochs: np.ndarray) -> list[int]:
        """The sources that `epochs` would repeat more than the user is likely to intend."""
        most = HEAVY_EPOCHS * _MARGIN
        if self.max_epochs or self.tasks.kind != "named" or not (epochs > most).any():
            return []
        # Many epochs over all the rows is ordinary training, except for a language model.
        usual = 0 if self.tasks.unit == "tokens" else 2 * np.nanmin(epochs)
        heavy: list[int] = np.flatnonzero(epochs > max(most, usual)).tolist()
        return heavy

    def explain(self) -> str:
        """Sentences on each task's use, the most repeated first, for sources or under a limit."""
        tasks, epochs, sentences = self.tasks, self.epochs, []
        sources = tasks.kind == "named" and (tasks.sizes or tasks.unit == "tokens")
        if self.total and (sources or self.budget or self.max_epochs):
            each = (
                f"{tasks[index]} {self.used[index]:,.0f}"
                + ("" if math.isnan(epochs[index]) else f" ({epochs[index]:,.2f} epochs)")
                for index in np.argsort(-epochs, kind="stable").tolist()
            )
            planned = f" of {self.budget:,.0f}" if self.budget else ""
            sentences.append(
                f"Used {self.total:,.0f}{planned} {tasks.unit}: {listing(each, _MOST_SHOWN)}."
            )
        if at_cap := listing(tasks[index] for index in self.spent if index not in self.ran_out):
            sentences.append(f"At the cap on repeats: {at_cap}.")
        if self.ran_out:
            sentences.append(f"Run out: {listing(tasks[i] for i in sorted(self.ran_out))}.")
        return " ".join(sentences)

    def settings(self) -> dict[str, Any]:
        """What the user chose, as JSON types."""
        chosen = {"max_epochs": self.max_epochs, "budget": self.budget, "unit": self.tasks.unit}
        return chosen | {"sizes": self.tasks.sizes and list(self.tasks.sizes)}

    def state_dict(self) -> dict[str, Any]:
        """The settings and the counts, as JSON types."""
        return self.settings() | {
            "relied_on": sorted(self.relied_on),
            "used": self.used.tolist(),
            "total": self.total,
            "ran_out": sorted(self.ran_out),
        }

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Take the counts from `state_dict()`."""
        self.used = np.array(saved["used"], dtype=float).reshape(len(self.tasks))
        self.total, self.ran_out = float(saved["total"]), set(saved["ran_out"])
        self.relied_on |= set(saved["relied_on"])
        self._find_spent()

    def _set_limits(self) -> None:
        self._limits = self._caps
        if self.rule_limit:
            own = np.nan_to_num(self.rule_limit.epochs * self.found, nan=math.inf)
            own[list(self._uncounted)] = math.inf
            self._limits = np.minimum(self._caps, own)
        self._find_spent()

    def _find_spent(self) -> None:
        def at(limits: np.ndarray) -> list[int]:
            reached = np.flatnonzero(self.used >= limits * (1 - _ROUNDING)).tolist()
            return sorted(self.ran_out.union(reached))

        spent, limit = at(self._limits), self.rule_limit
        self.lapsed = bool(limit and not limit.firm and len(spent) == len(self.tasks))
        self.spent = at(self._caps) if self.lapsed else spent


def capped(weights: np.ndarray, caps: np.ndarray) -> np.ndarray:
    """Shares in proportion to `weights`, but none above its cap. Caps too low are scaled up."""
    caps = np.where(weights > 0, caps.clip(0, 1), 0)
    if caps.sum() <= 1:
        return caps / caps.sum()
    weights, live = weights / weights.max(), np.flatnonzero(caps)
    with np.errstate(over="ignore"):
        order = live[np.argsort(caps[live] / weights[live])]
        # The scale of the other weights, if the first 0, 1, 2, ... tasks in this order are capped.
        scales = (1 - caps[order].cumsum() + caps[order]) / weights[order][::-1].cumsum()[::-1]
    return np.minimum(min(scales.max(), 1e300) * weights, caps)


def check_fills(
    budget: float, max_epochs: float, sizes: np.ndarray, unit: str, what: str = "The"
) -> None:
    """Refuse a budget above `max_epochs` of each size. An unknown size may fill any budget."""
    if budget > (most := max_epochs * sizes.sum()) * (1 + _ROUNDING):
        raise InputError(
            f"{what} budget is {budget:,.0f} {unit}, but with max_epochs={max_epochs:g} its "
            f"sources can give only {most:,.0f}. Raise max_epochs to "
            f"{math.ceil(100 * budget / sizes.sum()) / 100:g} or more, train for less, or add data."
        )


def in_words(weights: ArrayLike, tasks: Tasks) -> str:
    """Each task's share, the largest first."""
    shares = np.asarray(weights, dtype=float) / np.sum(weights)
    each = (f"{tasks[i]} {shares[i]:.1%}" for i in np.argsort(-shares, kind="stable").tolist())
    return listing(each, _MOST_SHOWN)


def no_sizes(who: str, tasks: Tasks) -> InputError:
    """The error for something that needs the size of every task."""
    unsized = [task for task, size in zip(tasks, tasks.sizes or (), strict=False) if size is None]
    return InputError(
        f"{who} needs the size of {listing(map(repr, unsized)) or 'each task'}. Give it as sizes=, "
        "as in Tasks.named(['web', 'code'], sizes=[9_000, 1_000]); an estimate will do."
    )
