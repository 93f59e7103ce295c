"""The error for a user's mistake, and the checks that word it."""

import difflib
import math
from collections.abc import Iterable
from numbers import Integral, Real


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and the cure."""


class BadValueError(InputError):
    """One value of a metric cannot be used. An adapter skips it, and training goes on."""


class NotFiniteError(BadValueError):
    """A metric is NaN or infinite."""


def canonical(name: str) -> str:
    """Spell a name as study files do: `Look_Back` and `look back` become `look-back`."""
    return "-".join(name.lower().replace("_", " ").split())


def unknown(kind: str, name: object, choices: Iterable[object]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one that is."""
    names = [str(choice) for choice in choices]
    message = f"Unknown {kind} {name!r}."
    for nearest in difflib.get_close_matches(str(name), names[:10_000], n=1, cutoff=0.5):
        message += f" Did you mean {nearest!r}?"
    if names:
        message += f" Choose from: {listing(names, most=20)}."
    return InputError(message)


def listing(items: Iterable[object], most: int = 5) -> str:
    """Join items with commas, and count those past `most`."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def check_number(
    owner: str,
    name: str,
    value: object,
    *,
    whole: bool = False,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
) -> None:
    """Raise `InputError` unless `value` is a number within the bounds, and finite unless `at_most`
    is infinity."""
    if (
        isinstance(value, Integral if whole else Real)
        and not isinstance(value, bool)
        and (math.isfinite(number := float(value)) or number == at_most)
        and (at_least is None or number >= at_least)
        and (above is None or number > above)
        and (at_most is None or number <= at_most)
    ):
        return
    bounds = {"at least": at_least, "above": above, "at most": at_most}
    limits = " and ".join(
        f"{word} {x:,}" for word, x in bounds.items() if x not in (None, math.inf)
    )
    kind = "a whole number" if whole else "a number" if at_most == math.inf else "a finite number"
    allowed = f"{kind}, {limits}" if limits else kind
    raise InputError(f"{owner}: {name} must be {allowed}; got {value!r}.")
