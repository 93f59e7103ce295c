"""A curriculum's saved state: writing it, telling whose it is, and reading it back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from syllabi.core import encoding
from syllabi.core.draws import Draw, MixedDraw
from syllabi.core.errors import InputError
from syllabi.core.migrations.states import CURRICULUM
from syllabi.core.syllabus import State, Syllabus
from syllabi.core.syllabus.silence import Silence
from syllabi.core.syllabus.supply import Supply
from syllabi.core.tasks import Tasks


def written(syllabus: Syllabus, state: State) -> dict[str, Any]:
    """A rule and its state, as JSON types."""
    generator, stage = state.rng.bit_generator.state, syllabus.stage(state)
    return {
        "format": CURRICULUM.number,
        **_identity(syllabus, state),
        "step": state.step,
        "silence": encoding.encode(vars(state.silence)),
        "supply": state.supply.state_dict(),
        "rung_task": None if stage is None else int(stage.task_index),
        # As text, because many JSON readers round 128-bit integers.
        "rng": {**generator, "state": {k: str(v) for k, v in generator["state"].items()}},
        "state": encoding.encode(dict(state)),
    }


def changes(saved: Mapping[str, Any], syllabus: Syllabus, state: State) -> list[str]:
    """Phrases that name each difference from the saved run that would alter what is drawn."""
    now = _identity(syllabus, state)
    found = encoding.differences({key: saved[key] for key in now}, now)
    supply, settings = saved["supply"], state.supply.settings()
    matter = {"max_epochs", *supply["relied_on"], *["unit"] * bool(supply["total"])}
    if "budget" in matter and not found and _same_under(supply["budget"], syllabus, state):
        matter.remove("budget")
    for name in sorted(matter - {"sizes"}):
        found += encoding.differences(supply[name], settings[name], name)
    if "sizes" in matter:
        labels = map(str, saved["tasks"].get("labels", ()))
        before = dict(zip(labels, supply["sizes"] or (), strict=False))
        after = dict(zip(map(str, now["tasks"].get("labels", ())), _sizes(state), strict=False))
        for label in filter(before.__contains__, after):
            found += encoding.differences(before[label], after[label], f"the size of {label}")
    return found


def blank(saved: Mapping[str, Any], present: State) -> State:
    """An empty state at the saved step, with the `present` tasks, budget and cap."""
    generator = np.random.PCG64(0)
    counters = {key: int(value) for key, value in saved["rng"]["state"].items()}
    generator.state = saved["rng"] | {"state": counters}
    state = State(present.tasks, np.random.Generator(generator), int(saved["step"]))
    state.supply = Supply(present.tasks, present.supply.budget, present.supply.max_epochs)
    return state


def restore(saved: Mapping[str, Any], state: State) -> None:
    """Fill a blank `state` from one that was saved with the same tasks and rule."""
    state.update(encoding.decode(saved["state"]))
    state.silence = Silence(**encoding.decode(saved["silence"]))
    state.supply.load_state_dict(saved["supply"])


def written_draw(draw: Draw, tasks: Tasks) -> dict[str, Any]:
    """A draw in flight, as JSON types."""
    shares = list(draw.shares) if isinstance(draw, MixedDraw) else None
    task = tasks.index(draw.task)
    return {"id": draw.id, "task": task, "prob": draw.prob, "seed": draw.seed, "shares": shares}


def restored_draw(
    saved: Mapping[str, Any], tasks: Tasks, old: list[int | None] | None
) -> Draw | None:
    """Undo `written_draw`. After a change, `old` has the index that each task had."""
    index, shares = saved["task"], saved["shares"]
    if old is not None:
        if index not in old:
            return None
        index = old.index(index)
        shares = shares and [0.0 if was is None else shares[was] for was in old]
    fields = saved["id"], tasks[index], saved["prob"], saved["seed"]
    return Draw(*fields) if shares is None else MixedDraw(*fields, tuple(shares))


def _identity(syllabus: Syllabus, state: State) -> dict[str, Any]:
    return {"tasks": state.tasks.describe(), "syllabus": encoding.describe(syllabus, False)}


def _same_under(budget: float | None, syllabus: Syllabus, state: State) -> bool:
    """Whether the whole run would draw the same under another budget."""
    if state.supply.max_epochs or not syllabus.traits.constant:
        return False
    other = State(state.tasks, state.rng)
    other.update(state)
    other.supply = Supply(state.tasks, budget)
    try:
        return np.array_equal(syllabus.distribution(other), syllabus.distribution(state))
    except InputError:
        return False


def _sizes(state: State) -> tuple[float | None, ...]:
    return state.tasks.sizes or (None,) * len(state.tasks)
