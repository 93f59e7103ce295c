"""Carries a saved state over to changed tasks or options, for any syllabus.

The rule starts afresh, and each part of its saved state then replaces the fresh one where it fits.
An array or list that had one entry for each old task, and has one for each new task, follows the
tasks' labels.
"""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from syllabi.core import encoding
from syllabi.core.errors import listing
from syllabi.core.syllabus import State, Syllabus
from syllabi.core.syllabus.silence import Silence
from syllabi.core.tasks import Tasks

Places = list[int | None]

# The options that say what a rule measures. Nothing that it has learned outlives their change.
_MEASURING = ("metric", "better", "signal", "goal")
_MISFITS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def old_places(saved: Mapping[str, Any], tasks: Tasks) -> Places:
    """The index that each of `tasks` had in a curriculum's saved state, or None if it is new."""
    old = Tasks.from_description(saved["tasks"])
    return [old.index(task) if task in old else None for task in tasks]


def carry_over(saved: Mapping[str, Any], syllabus: Syllabus, state: State) -> list[str]:
    """Fill a blank `state` with what still applies of `saved`, and say what was done."""
    move = _Move(saved, state.tasks)
    notes = [f"Carrying on from draw {state.step:,}.", *_carry_supply(saved, state, move)]
    if new := [task for task, was in zip(state.tasks, move.places, strict=True) if was is None]:
        notes.append(f"New, with no history: {listing(map(repr, new))}.")
    if dropped := listing(repr(task) for task in move.old if task not in state.tasks):
        notes.append(f"Dropped: {dropped}.")
    if not move.moved and saved["syllabus"] == encoding.describe(syllabus, versions=False):
        state.silence = Silence(**encoding.decode(saved["silence"]))
    syllabus.start(state)
    notes += _carry_rule(saved, syllabus, state, move)
    if short := round(state.supply.shortfall(syllabus.drawable_tasks(state))):
        notes.append(f"The data will end {short:,} {state.tasks.unit} short of the budget.")
    return notes


class _Move:
    """Moves values from the places of the saved tasks to those of the present ones."""

    def __init__(self, saved: Mapping[str, Any], tasks: Tasks) -> None:
        self.old, self.places = Tasks.from_description(saved["tasks"]), old_places(saved, tasks)
        self.moved = self.places != list(range(len(self.old)))
        self.kept = [(now, was) for now, was in enumerate(self.places) if was is not None]
        self._dropped = {str(task) for task in self.old if task not in tasks}

    def __call__(self, old: Any, fresh: Any) -> Any:
        """What applies of `old`, with `fresh` standing in for the rest."""
        if isinstance(old, np.ndarray) and isinstance(fresh, np.ndarray):
            return self._array(old, fresh)
        if isinstance(old, dict) and isinstance(fresh, dict):
            return self._dict(old, fresh)
        if isinstance(old, list) and isinstance(fresh, list) and self._by_task(old, fresh):
            return [fresh[now] if was is None else old[was] for now, was in enumerate(self.places)]
        return fresh if self._is_stranded(old) else old

    def _array(self, old: np.ndarray, fresh: np.ndarray) -> np.ndarray:
        if old.ndim != fresh.ndim:
            return fresh
        to, source = [], []
        for before, after in zip(old.shape, fresh.shape, strict=True):
            if (before, after) == (len(self.old), len(self.places)):
                to.append([now for now, _ in self.kept])
                source.append([was for _, was in self.kept])
            elif before == after:
                to.append(list(range(after)))
                source.append(to[-1])
            else:  # it grows as training goes on, or an option sets its length
                return old if fresh.size == 0 and not self.moved else fresh
        merged, part = fresh.astype(np.result_type(old, fresh)), old[np.ix_(*source)]
        if self.moved and _is_distribution(old) and _is_distribution(fresh) and part.any():
            part = part * (fresh[np.ix_(*to)].sum() / part.sum())
        merged[np.ix_(*to)] = part
        return merged

    def _dict(self, old: dict[str, Any], fresh: dict[str, Any]) -> dict[str, Any]:
        if self._by_task(old, fresh) and all(
            each.keys() == set(map(str, range(len(each)))) for each in (old, fresh)
        ):
            return fresh | {str(now): old[str(was)] for now, was in self.kept}
        return fresh | {
            key: self(value, fresh[key]) if key in fresh else value
            for key, value in old.items()
            if key in fresh or not (key in self._dropped or self._is_stranded(value))
        }

    def _by_task(self, old: Any, fresh: Any) -> bool:
        return (len(old), len(fresh)) == (len(self.old), len(self.places))

    def _is_stranded(self, old: Any) -> bool:
        """Whether this seems to follow the old tasks, with nothing to show what a new one gets."""
        return self.moved and isinstance(old, np.ndarray) and len(self.old) in old.shape


def _carry_supply(saved: Mapping[str, Any], state: State, move: _Move) -> Iterator[str]:
    old, supply, unit = saved["supply"], state.supply, state.tasks.unit
    known = old["sizes"] or [None] * len(move.old)
    sizes = np.array([None if was is None else known[was] for was in move.places], dtype=float)
    used = np.array([0.0 if was is None else old["used"][was] for was in move.places])
    total = old["total"]
    if old["unit"] != unit and total:
        used = np.nan_to_num(used / sizes * supply.sizes)
        total = used.sum()
        yield f"Converted the amounts used from {old['unit']} to {unit}, where sizes are known."
    elif total:
        yield f"Kept the count of {unit} used."
    # A source that has grown, or whose cap has changed, may have more to give.
    ran_out = [
        now
        for now, was in move.kept
        if was in old["ran_out"]
        and old["max_epochs"] == supply.max_epochs
        and not supply.sizes[now] > sizes[now]
    ]
    supply.load_state_dict({"used": used, "total": total, "ran_out": ran_out, "relied_on": ()})


def _carry_rule(
    saved: Mapping[str, Any], syllabus: Syllabus, state: State, move: _Move
) -> list[str]:
    name, before = type(syllabus).__name__, saved["syllabus"]
    now = encoding.describe(syllabus, versions=False)
    fresh, old = copy.deepcopy(dict(state)), encoding.decode(saved["state"])
    rung_task = saved["rung_task"]
    why = ""
    if before.get("type") != now["type"]:
        why = "it is another rule"
    elif set(_measures(before)) != set(_measures(now)):
        why = "it measures something else"
    elif not move.kept:
        why = "no task has kept its label"
    else:
        try:
            state.update(move(old, copy.deepcopy(fresh)))
            same_rung = _find_rung(syllabus, state, rung_task, move)
            for cause, keys in syllabus.traits.outdated_by:
                if not same_rung or before.get(cause) != now.get(cause):
                    state.update({key: fresh[key] for key in keys})
            _try_out(syllabus, state)
        except _MISFITS:
            why = "its saved state does not fit"
    if why:
        state.clear()
        state.update(fresh)
        _find_rung(syllabus, state, rung_task, move)
    notes = []
    if why and (old or fresh):
        notes.append(f"{name} starts afresh, because {why}.")
    elif old:
        notes.append(f"{name} keeps what it has learned{', task by task' * move.moved}.")
        indices = [k for k, v in old.items() if type(v) is int and 0 <= v < len(move.old)]
        if move.moved and indices and not type(syllabus).__module__.startswith("syllabi."):
            notes.append(f"Unchanged, so check that it holds no task's index: {listing(indices)}.")
    if stage := syllabus.stage(state):
        task = state.tasks[stage.task_index]
        notes.append(f"It is on rung {stage.rung + 1} of {stage.rungs} ({task}).")
    return notes


def _find_rung(syllabus: Syllabus, state: State, old_task: int | None, move: _Move) -> bool:
    """Stand on the highest rung no harder than the old one. True if its task is the same."""
    if old_task is None or "rung" not in state:
        return True
    old_rung, state["rung"] = state["rung"], 0
    was_at, is_at = move.old.coordinates, state.tasks.coordinates
    passed = [(was, now) for now, was in move.kept if (was_at[was] <= was_at[old_task]).all()]
    if not passed or not (stage := syllabus.stage(state)):
        return False
    was, anchor = max(passed)
    tasks = {}
    for rung in range(stage.rungs):
        state["rung"] = rung
        tasks[rung] = (syllabus.stage(state) or stage).task_index
    fitting = [rung for rung, task in tasks.items() if (is_at[task] <= is_at[anchor]).all()]
    exact = [rung for rung in fitting if tasks[rung] == anchor]
    state["rung"] = old_rung if old_rung in exact else max(exact or fitting, default=0)
    return bool(exact) and was == old_task


def _try_out(syllabus: Syllabus, state: State) -> None:
    weights = np.asarray(syllabus.distribution(state), dtype=float).reshape(len(state.tasks))
    if not (0 < weights.sum() < np.inf and weights.min() >= 0):
        raise ValueError("not a distribution")
    syllabus.explain(state)
    for index in syllabus.to_evaluate(state):
        state.tasks[index]


def _measures(description: Any) -> Iterator[tuple[str, str]]:
    if isinstance(description, dict):
        yield from ((key, str(description[key])) for key in _MEASURING if key in description)
        description = list(description.values())
    if isinstance(description, list):
        for part in description:
            yield from _measures(part)


def _is_distribution(values: np.ndarray) -> bool:
    return values.ndim == 1 and values.dtype.kind == "f" and abs(values.sum() - 1) < 1e-9
