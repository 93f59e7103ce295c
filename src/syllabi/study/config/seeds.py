"""A study's seeds: a count, a list, or as many as the verdict needs."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from syllabi.core.errors import InputError, canonical, check_number, listing

MAX_RUNS = 100_000
MAX_SEED = 2**32 - 1
DEFAULT_SEEDS = 6
DEFAULT_MAX_SEEDS = 24
MOST_RACED_SEEDS = 500


def parse_seeds(given: Mapping[str, Any], arms: int) -> tuple[tuple[int, ...], int | None]:
    """Every seed that the study may use, and their number if it stops once the verdict is in."""
    seeds = given.get("seeds", DEFAULT_SEEDS)
    if not (isinstance(seeds, str) and canonical(seeds) == "auto"):
        listed = _listed(seeds, MAX_RUNS // arms)
        if "max_seeds" in given:
            raise InputError('max_seeds goes with seeds = "auto". Set that, or remove max_seeds.')
        return listed, None
    if arms < 2:
        raise InputError('seeds = "auto" needs two things to compare. Add one, or give a count.')
    most = given.get("max_seeds", DEFAULT_MAX_SEEDS)
    check_number("The study", "max_seeds", most, whole=True, at_least=2, at_most=MOST_RACED_SEEDS)
    return tuple(range(most)), most


def _listed(given: Any, most: int) -> tuple[int, ...]:
    if not isinstance(given, list | tuple | range):
        name = 'seeds (a count, or else a list or "auto")'
        check_number("The study", name, given, whole=True, at_least=1)
        given = range(min(given, most + 1))
    if len(given) > most:
        raise InputError(f"A study has at most {MAX_RUNS:,} runs. Use {most:,} seeds or fewer.")
    if not given:
        raise InputError("seeds is empty. Give a count, or list at least one seed.")
    for seed in given:
        check_number("The study", "each seed", seed, whole=True, at_least=0, at_most=MAX_SEED)
    if repeated := [seed for seed, count in Counter(given).items() if count > 1]:
        raise InputError(f"seeds repeats {listing(repeated)}. List each once.")
    return tuple(map(int, given))
