"""A study's budgets and [tune]: which trials each arm gets, and how the best values are chosen."""

import itertools
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from syllabi.core.encoding import describe
from syllabi.core.errors import InputError, check_number
from syllabi.core.options import match, tidy_keys
from syllabi.runlog.records import RunName, at_edge
from syllabi.study.config.seeds import MAX_RUNS
from syllabi.study.storage.fingerprint import hashed

FIRST_TRIAL_SEED = MAX_RUNS  # beyond any count of seeds

_RESERVED = ("arm", "seed", "out", "budget")

Grid = dict[str, list[Any]]


class Result(NamedTuple):
    """A trial's, with the less the better in each field, and each settling ties in the last."""

    lost: float = 0
    time_to_solve: float = 0
    score: float = 0


@dataclass(frozen=True)
class Tuning:
    """Each arm has a grid, which may be empty, and `trials` at each budget to search it."""

    budgets_of: dict[str, tuple[float, ...]]  # each arm; empty if the study has no budgets
    grids: dict[str, Grid]
    trials: int

    @classmethod
    def parse(
        cls, given: Mapping[str, Any], labels: Collection[str], seeds: Collection[int]
    ) -> Self:
        """From a study file's `budgets`, `[tune]` and `trials`."""
        budgets = _budgets_of(given["budgets"], labels) if "budgets" in given else {}
        grids = _grids(given["tune"], labels) if "tune" in given else dict.fromkeys(labels, Grid())
        largest = max(math.prod(map(len, grid.values())) if grid else 0 for grid in grids.values())
        trials = given.get("trials", largest)
        if "trials" in given:
            check_number("The study", "trials", trials, whole=True, at_least=1)
            if not largest:
                raise InputError("trials needs values to try. Add [tune], or remove trials.")
        tuning = cls(budgets, grids, trials)
        runs = sum(bool(grids[label]) * trials + len(seeds) for label, _ in tuning.cells)
        if max(runs, largest) > MAX_RUNS:
            raise InputError(
                f"This study would make {runs:,} runs, from a grid of {largest:,} settings. The "
                f"limit is {MAX_RUNS:,} of each. Tune fewer values, use fewer budgets, or set "
                "trials = 20 to try only so many of the settings."
            )
        if taken := [seed for seed in seeds if 0 <= seed - FIRST_TRIAL_SEED < trials]:
            raise InputError(f"The seed {taken[0]} is kept for the trials. List others in seeds.")
        return tuning

    @property
    def budgets(self) -> list[float]:
        """Those at which any arm is run."""
        return sorted(set().union(*self.budgets_of.values()))

    @property
    def cells(self) -> list[tuple[str, float | None]]:
        """Each arm with each of its budgets, the smallest budgets first."""
        pairs = [(label, at) for label, own in self.budgets_of.items() for at in own]
        return [*sorted(pairs, key=lambda pair: pair[1])] or [(x, None) for x in self.grids]

    def describe(self) -> dict[str, Any]:
        """Its keys of the study file, with every arm's whole grid."""
        tuned: dict[str, Any] = {"tune": self.grids, "trials": self.trials} if self.trials else {}
        if len(set(self.budgets_of.values())) > 1:
            tuned["budgets_of"] = {label: list(own) for label, own in self.budgets_of.items()}
        return tuned | ({"budgets": self.budgets} if self.budgets else {})

    def examples(self, seeds: Collection[int]) -> list[RunName]:
        """A few runs to try a source on, with middling values of the names that all arms tune."""
        label, first = next(iter(self.grids.items()))
        shared = {k: v for k, v in first.items() if all(k in grid for grid in self.grids.values())}
        names = []
        for n, seed in zip(range(3), itertools.cycle(seeds)):
            values = {name: some[len(some) // 2 - n % len(some)] for name, some in shared.items()}
            names.append(
                RunName(label, seed, min(self.budgets_of.get(label, ()), default=None), values)
            )
        return list(dict.fromkeys(names))

    def search(
        self, label: str, budget: float | None, result: Callable[[RunName], Result | None]
    ) -> tuple[list[RunName], dict[str, Any] | None]:
        """An arm's trials so far and, once they are all in and any has finished, its choice.

        Every setting is tried on one seed, then all again on another, for as long as there are
        trials enough. Any that are left over go to the best so far, and one of those is chosen.
        """
        if not (grid := self.grids[label]):
            return [], {}
        settings = self._settings(grid)
        rounds, left_over = divmod(self.trials, len(settings))
        results: list[list[Any]] = [[] for _ in settings]
        trials: list[RunName] = []

        def play(turn: int, players: Collection[int]) -> None:
            for index in players:
                trial = RunName(label, FIRST_TRIAL_SEED + turn, budget, settings[index], trial=True)
                trials.append(trial)
                results[index].append(result(trial))

        def standing(index: int) -> tuple[float, ...]:
            own = results[index]
            lost, *means = (sum(field) / len(own) for field in zip(*own, strict=True))
            return lost, -len(own), *means, len(at_edge(grid, settings[index]))

        everyone = range(len(settings))
        for turn in range(rounds):
            play(turn, everyone)
        if all(map(all, results)):
            play(rounds, sorted(everyone, key=standing)[:left_over])
        if not all(map(all, results)) or standing(best := min(everyone, key=standing))[0] == 1:
            return trials, None
        return trials, settings[best]

    def _settings(self, grid: Grid) -> list[dict[str, Any]]:
        """All of them, or a sample that is the same for every arm with this grid."""
        every = [dict(zip(grid, some, strict=True)) for some in itertools.product(*grid.values())]
        if len(every) > self.trials:
            every.sort(key=lambda values: hashed(repr(sorted(values.items())).encode()))
        return every[: self.trials]


def _budgets_of(given: Any, labels: Collection[str]) -> dict[str, tuple[float, ...]]:
    if not isinstance(given, Mapping):
        return dict.fromkeys(labels, _budgets(given))
    named = {x if x in labels else match("arm in [budgets]:", x, labels): given[x] for x in given}
    each = {label: _budgets(named[label]) if label in named else () for label in labels}
    if not set.intersection(*map(set, each.values())):
        raise InputError("[budgets] must list some for every arm, and one that all arms share.")
    return each


def _budgets(given: Any) -> tuple[float, ...]:
    budgets = _values("budgets", given, "budgets = [250, 500, 1000]")
    for budget in budgets:
        check_number("The study", "each budget", budget, above=0, at_most=10**18)
    return tuple(sorted(int(budget) if budget % 1 == 0 else budget for budget in budgets))


def _grids(table: Any, labels: Collection[str]) -> dict[str, Grid]:
    """A table within [tune] belongs to the arm with its name, and all else is shared."""
    tables = {k: v for k, v in _filled(table, "tune").items() if isinstance(v, Mapping)}
    shared = _grid({k: v for k, v in table.items() if k not in tables}, "tune")
    grids = dict.fromkeys(labels, shared)
    for name, own in tables.items():
        label = name if name in labels else match("arm in [tune]:", name, labels)
        grids[label] = shared | _grid(_filled(own, f"tune.{name}"), f"tune.{name}")
    return grids


def _filled(table: Any, where: str) -> Mapping[str, Any]:
    if not tidy_keys(table, where):
        raise InputError(
            f"[{where}] is empty. Add values, as in rate = [0.01, 0.1, 1], or remove it."
        )
    return table


def _grid(table: Mapping[str, Any], where: str) -> Grid:
    grid = {}
    for name, values in tidy_keys(table, where).items():
        if name in _RESERVED:
            raise InputError(f"{name} is set by the study, and cannot be tuned. Use another name.")
        grid[name] = _values(f"{where}.{name}", values, f"{name} = [0.01, 0.1, 1]")
    return grid


def _values(where: str, given: Any, example: str) -> list[Any]:
    values = describe(given[: MAX_RUNS + 1] if isinstance(given, range) else given)
    if values == []:
        raise InputError(f"{where} is empty. List the values to try, as in {example}.")
    plain = isinstance(values, list) and all(isinstance(v, int | float | str) for v in values)
    if not plain or any(map(callable, given)):
        raise InputError(
            f"{where} must be a list of finite numbers or of words, as in {example}; "
            f"got {given!r:.60}."
        )
    if len(set(values)) < len(values):
        raise InputError(f"{where} repeats a value. List each once.")
    return values
