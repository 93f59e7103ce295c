"""A selection's saved state: writing it, telling whose it is, and reading it back."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np

from syllabi.core import encoding
from syllabi.core.errors import InputError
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


def restore(saved: Any, selector: Selector, state: Rows) -> tuple[Rounds, int, list[int]]:
    """Fill a blank `state`, and return the round, the count of rows scored and the open picks."""
    saved = SELECTION.read("This selection state", saved)
    if not isinstance(saved.get("size"), int):
        raise InputError("This state is damaged, or is not a selection's. Load another.")
    try:
        labels = _unpacked(saved["labels"])
        _refuse_changes(saved, labels["checksum"], selector, state)
        selector.start(state)
        if missing := state.keys() - saved["state"].keys():
            raise KeyError(*missing)
        state.update(_unpacked(saved["state"]))
        vars(state).update({name: saved[name] for name in _COUNTERS})
        state.labels = labels["learned"] if state.labels is None else state.labels
        rounds = Rounds(**_unpacked(saved["rounds"]))
        if not 0 <= rounds.rows.min() <= rounds.rows.max() < state.size:
            raise ValueError("its round has rows that do not exist")
        return rounds, int(saved["rows_scored"]), list(saved["open"])
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"This selection state is damaged ({error!r}). Load an earlier one."
        ) from error


def _refuse_changes(
    saved: Mapping[str, Any], labels: int | None, selector: Selector, state: Rows
) -> None:
    other_rows = ""
    if saved["size"] != state.size:
        other_rows = f"{saved['size']:,} rows, and the data set now has {state.size:,}"
    elif labels is not None and checksum(state.labels) not in (None, labels):
        other_rows = "other labels, or with the rows in another order"
    if other_rows:
        raise InputError(
            f"This state was saved with {other_rows}. What it knows is tied to row numbers. Use "
            "the data set as it was, or start a new selection without the state."
        )
    now = encoding.describe(selector, versions=False)
    if changes := encoding.differences(saved["selector"], now, "selector"):
        raise InputError(
            f"This state was saved by a different selection: {'; '.join(changes)}. "
            "Build the selection as it was, or start without the state."
        )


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
