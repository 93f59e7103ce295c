"""Turning states and configurations into JSON types, and comparing them."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from syllabi.core.errors import InputError, listing
from syllabi.core.rule import Rule


def encode(value: Any) -> Any:
    """Copy a state into strict JSON types, so that `decode` gives it back exactly."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        flat = value.ravel().tolist()
        items = flat if np.isfinite(value).all() else encode(flat)
        return {"$array": items, "dtype": value.dtype.name, "shape": list(value.shape)}
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: encode(item) for key, item in value.items()}
    raise InputError(
        f"A syllabus's state cannot hold {value!r:.60}. Use None, numbers, strings, lists, "
        "numeric NumPy arrays, and dicts with string keys."
    )


def decode(value: Any) -> Any:
    """Undo `encode`."""
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "$float" in value:
        return float(value["$float"])
    if "$array" in value:
        return np.array(decode(value["$array"]), dtype=value["dtype"]).reshape(value["shape"])
    return {key: decode(item) for key, item in value.items()}


def describe(value: Any, versions: bool = True) -> Any:
    """A configuration as JSON types, to store and compare. It is never turned back.

    A saved state leaves out the rules' `versions`, since it goes on under today's.
    """
    if hasattr(type(value), "tolist"):  # arrays, their scalars, and tensors
        value = value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return encode(value)
    if isinstance(value, Mapping):
        return {str(key): describe(item, versions) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [describe(item, versions) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((describe(item, versions) for item in value), key=repr)
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    if dataclasses.is_dataclass(value):
        options = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    else:
        options = {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")}
    if versions and isinstance(value, Rule) and value.rule_version > 1:
        options["$version"] = value.rule_version
    return {"type": type(value).__name__, **describe(options, versions)}


def rounded(value: float | None, digits: int = 17) -> float | None:
    """A figure for a log: so many digits of it, or None if it is not finite."""
    return float(f"{value:.{digits}g}") if value is not None and math.isfinite(value) else None


def differences(saved: Any, now: Any, path: str = "") -> list[str]:
    """Phrases that name each way in which two descriptions differ."""
    if saved == now:
        return []
    if isinstance(saved, dict) and isinstance(now, dict):
        if saved.get("type") != now.get("type"):
            return differences(saved.get("type"), now.get("type"), path)
        return [
            phrase
            for key in saved | now
            for phrase in differences(saved.get(key), now.get(key), f"{path}.{key}".lstrip("."))
        ]
    if isinstance(saved, list) and isinstance(now, list):
        before, after = dict.fromkeys(map(repr, saved)), dict.fromkeys(map(repr, now))
        changes = {
            "gained": [item for item in after if item not in before],
            "lost": [item for item in before if item not in after],
        }
        phrases = [f"{path} {verb} {listing(items)}" for verb, items in changes.items() if items]
        if phrases:
            return phrases
        if sorted(map(repr, saved)) == sorted(map(repr, now)):
            before_text, after_text = listing(map(repr, saved)), listing(map(repr, now))
            return [f"{path} changed order, from {before_text} to {after_text}"]
    return [f"{path} was {_shown(saved)} and is now {_shown(now)}"]


def _shown(value: Any) -> str:
    return "unset" if value is None else f"{value!r:.200}"
