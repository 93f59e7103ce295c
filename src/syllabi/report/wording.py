"""Numbers and names as the report writes them."""

import math
import re
from collections.abc import Iterable, Sequence

from syllabi.report.curves import Axis, Seed
from syllabi.scoring import Setting

UNITS: dict[Axis, str] = {"step": "steps", "compute": "compute", "seconds": "seconds"}
SETTING_TITLES: dict[Setting, str] = {"target": "Target task", "multi": "All tasks"}
SETTING_PHRASES: dict[Setting, str] = {"target": "on the target task", "multi": "over all tasks"}

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: object) -> str:
    """Text on one line, without the control characters that a terminal obeys or SVG forbids."""
    return _UNPRINTABLE.sub(" ", str(text))


def number(value: float, digits: int = 3) -> str:
    """A number to read: whole with commas from 1,000, and in millions from a million."""
    size = abs(value)
    if not 1e-4 <= size < 1e15:
        return f"{value + 0.0:.{digits}g}"
    for unit, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M")):
        if size >= unit * 0.9995:
            return f"{value / unit:.{digits}g}{suffix}"
    if value == round(value):
        return f"{value:,.0f}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(size)))}f}"


def ratio(value: float) -> str:
    """A speed-up."""
    return f"{value:.2f}" if 0.01 <= value < 10 else number(value, 3 if value > 1 else 1)


def time(value: float, axis: Axis) -> str:
    """A time. Compute runs from thousands to millions in one column, so all of it is shortened."""
    return f"{value / 1e3:.3g}k" if axis == "compute" and 1e4 <= value < 999_500 else number(value)


def amount(value: float, axis: Axis) -> str:
    """A time with its unit."""
    return f"{time(value, axis)} {'units of compute' if axis == 'compute' else UNITS[axis]}"


def count(n: int, noun: str) -> str:
    """`1 run`, `2 runs`."""
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith("s") else "s")


def quoted(label: str) -> str:
    """A label within a sentence, where a bare `none` would be misread."""
    return f'"{printable(label)}"'


def series(items: Iterable[object], most: int = 8) -> str:
    """`a, b and c`, with a count of the items past `most`."""
    texts = [printable(item) for item in items]
    if len(texts) > most + 1:
        texts[most:] = [f"{len(texts) - most:,} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def seed_list(seeds: Sequence[Seed]) -> str:
    """`seed 0`, `seeds 0 and 1`."""
    return f"seed{'s' * (len(seeds) > 1)} {series(seeds)}"


def run_list(runs: Iterable[tuple[str, Seed]]) -> str:
    """`"naive" seeds 0 and 1; "none" seed 2`."""
    seeds: dict[str, list[Seed]] = {}
    for label, seed in runs:
        seeds.setdefault(label, []).append(seed)
    parts = [f"{quoted(label)} {seed_list(some)}" for label, some in seeds.items()]
    return "; ".join(parts[:8] + ["and others"] * (len(parts) > 8))


def capitalised(text: str) -> str:
    """Raise the first letter, and leave the labels in `text` as they are."""
    return text[:1].upper() + text[1:]
