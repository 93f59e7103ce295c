"""The descriptions of rules, which states, logs and study folders all hold."""

from typing import Any


def add_later_options(description: Any) -> None:
    """Give each rule within `description` the options that its release did not store."""
    if isinstance(description, dict):
        if {"type", "signal", "eta", "beta"} <= description.keys():  # Exp3S, or a class of its
            description.setdefault("flip", False)
        description = list(description.values())
    if isinstance(description, list):
        for part in description:
            add_later_options(part)
