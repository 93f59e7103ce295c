"""A selection's saved state: writing it, telling whose it is, and reading it back."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np

from syllabi.core import encoding
from syllabi.core.migrations.states import SELECTION
from syllabi.core.selection.labels import checksum
from syllabi.core.selection.rounds import Rounds
from syllabi.core.selection.selector import Rows, Selector

_COUNTERS = "seed", "step", "round", "calls", "metric"


def written(
    selector: Selector, state: Rows, rounds: Rounds, given_labels: np.ndarray | None
) -> dict[str, Any]:
    """A rule, its state and its present round, as JSON types."""
    learned = state.labels if given_labels is None else None
    return {
        "format": SELECTION.number,
        "size": state.size,
        "selector": encoding.describe(selector, versions=False),
        **{name: getattr(state, name) for name in _COUNTERS},
        "labels": _packed({"checksum": checksum(given_labels), "learned": learned}),
        "rounds": _packed(vars(rounds)),
        "state": _packed(state),
    }


def changes(
    saved: Mapping[str, Any], selector: Selector, size: int, given_labels: np.ndarray | None
) -> list[str]:
    """Phrases that name each difference from the saved run."""
    if saved["size"] != size:
        return [f"it was saved with {saved['size']:,} rows, and the data set now has {size:,}"]
    if len({saved["labels"]["checksum"], checksum(given_labels)} - {None}) > 1:
        return ["it had other labels, or the rows in another order"]
    now = encoding.describe(selector, versions=False)
    return encoding.differences(saved["selector"], now, "selector")


def restore(saved: Mapping[str, Any], selector: Selector, state: Rows) -> Rounds:
    """Fill a blank `state`, and return its present round."""
    selector.start(state)
    if missing := state.keys() - saved["state"].keys():
        raise KeyError(*missing)
    state.update(_unpacked(saved["state"]))
    vars(state).update({name: saved[name] for name in _COUNTERS})
    state.labels = _unpacked(saved["labels"])["learned"] if state.labels is None else state.labels
    rounds = Rounds(**_unpacked(saved["rounds"]))
    if not 0 <= rounds.rows.min() <= rounds.rows.max() < state.size:
        raise ValueError("its round has rows that do not exist")
    return rounds


def _packed(values: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON types. Arrays become base64: as lists, millions of rows would take gigabytes."""
    packed = {}
    for key, value in values.items():
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            text = base64.b64encode(value.tobytes()).decode()
            packed[key] = {"$bytes": text, "dtype": value.dtype.str, "shape": list(value.shape)}
        else:
            packed[key] = encoding.encode(value)
    return packed


def _unpacked(packed: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for key, value in packed.items():
        if isinstance(value, dict) and "$bytes" in value:
            content = bytearray(base64.b64decode(value["$bytes"]))
            values[key] = np.frombuffer(content, value["dtype"]).reshape(value["shape"])
        else:
            values[key] = encoding.decode(value)
    return values
