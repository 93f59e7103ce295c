"""The states of curricula, selections and ranges."""

import base64
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from syllabi.core.migrations.format import Format, Stored
from syllabi.core.migrations.rules import add_later_options

_BY_SPREAD = "AutoSelect", "InfoBatch", "LearnableLevels", "LossProportional"


def _curriculum_to_2(saved: Stored) -> None:
    """The first release counted no data and no silence, and Auto had another rule."""
    tasks, state = saved["tasks"], saved["state"]
    count = math.prod(map(len, tasks["axes"].values() if "axes" in tasks else [tasks["labels"]]))
    supply: Stored = {"max_epochs": None, "budget": None, "unit": "rows", "sizes": None}
    supply.update(relied_on=[], used=[0.0] * count, total=0.0, ran_out=[])
    saved.setdefault("supply", supply)
    saved.setdefault("silence", {})
    saved.setdefault("rung_task", state.get("rung") if tasks["type"] == "ordered" else None)
    saved["syllabus"] = _without_versions(saved["syllabus"])
    add_later_options(saved["syllabus"])
    if {"means", "records", "on_trial"} <= state.keys():
        _auto_to_2(state, count)
    for own in [state, *state.values()]:  # each of `Phases` has a state within
        keys = set(own) if isinstance(own, dict) else set()
        if keys == {"means"} and "$array" in own["means"]:
            _learnability_to_2(own, count)
        if {"next_fit", "speeds", "credit"} <= keys:  # ADO
            own["knows_repeats"] = False


def _learnability_to_2(state: Stored, count: int) -> None:
    """No result has been repeated as yet."""
    unknown, ones = (state["means"] | {"$array": [x] * count} for x in ({"$float": "nan"}, 1.0))
    state.update(latest=unknown, variety=ones, varies=False, by_spread=False)


def _auto_to_2(state: Stored, count: int) -> None:
    """Each task keeps its running level, and so its gap. A trial that was under way starts over."""
    levels, counts = state["means"]["$array"], state["counts"]["$array"]
    zeros, ones = (state["means"] | {"$array": [value] * count} for value in (0.0, 1.0))
    state.update(levels=state["means"], best=state.pop("means"), marks=state.pop("records"))
    state.update(pooled_parts=zeros, pooled_scores=zeros, pooled_costs=zeros, costs=ones)
    state["recent_errors"] = [[x] * min(int(n), 3) for x, n in zip(levels, counts, strict=True)]
    state["recent_costs"] = [[] for _ in levels]
    state.update(lead=min(state["gaps"]["$array"]), aim=min(levels) - 1)
    state.update(noise=0.0, changes=0, trial=[])


def _selection_to_2(saved: Stored) -> None:
    """Labels were not kept, nor what some selectors now remember."""
    saved["selector"] = _without_versions(saved["selector"])
    saved["labels"] = {"checksum": None, "learned": None}
    saved["rounds"]["grouped"] = 0
    if "opening" in saved["state"]:  # AutoSelect, or a class of its
        base = _mapped(saved["state"]["loss"], np.zeros_like)
        saved["state"].update(early_errors=0.0, earlier_miss=0.0, base=base, latest=[])
    if {"expected", "tried"} <= saved["state"].keys():  # LearnableLevels
        values = saved["state"]["value"]
        saved["state"].update(latest=values, variety=_mapped(values, np.ones_like), varies=False)


def selection_to_spread(saved: Stored) -> None:
    """GRPO told every selector of success. Some now hear of spread, which success implies."""
    state, kind = saved["state"], saved["selector"].get("type")
    key = {"AutoSelect": "miss", "LearnableLevels": "value"}.get(kind, "loss")
    if saved["metric"] and kind in _BY_SPREAD:
        saved["metric"] = "spread"
        state[key] = _mapped(state[key], lambda q: np.where(q > 1, q, 2 * abs(q - q * q) ** 0.5))


def _mapped(packed: Stored, change: Callable[[np.ndarray], np.ndarray]) -> Stored:
    values = change(np.frombuffer(base64.b64decode(packed["$bytes"]), packed["dtype"]))
    return packed | {"$bytes": base64.b64encode(values.astype(packed["dtype"]).tobytes()).decode()}


def _without_versions(description: Any) -> Any:
    if isinstance(description, dict):
        return {key: _without_versions(x) for key, x in description.items() if key != "$version"}
    if isinstance(description, list):
        return list(map(_without_versions, description))
    return description


CURRICULUM = Format(_curriculum_to_2)
SELECTION = Format(_selection_to_2)
RANGES = Format()
GROW = Format()
