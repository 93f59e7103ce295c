"""Labels, seeds and runs as they are named in a sentence."""

import re
from collections.abc import Iterable, Sequence

from syllabi.curves.table import Seed

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: object) -> str:
    """Text on one line, without the control characters that a terminal obeys or SVG forbids."""
    return _UNPRINTABLE.sub(" ", str(text))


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
