"""The tables of Auto's pages. A ratio is one restricted mean compute over another."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from evidence import results
from evidence.markdown import bold, table
from evidence.studies import FINELY_EVALUATED, NAMES, SUITE, SYLLABUSES
from evidence.tables import TITLES, in_thousands
from syllabi.curves.stats.inference import compare
from syllabi.curves.stats.sample import Sample

_PROBLEMS = {
    **{f"small-{problem}": TITLES[problem] for problem in SUITE},
    "untuned-copy": "Copy to 13",
    "untuned-repeat-copy": "Repeat Copy 8 by 8",
}
UNSEEN = {
    "unseen-copy": "Copy to 14, of 3 bits",
    "unseen-repeat-copy": "Repeat Copy 8 by 5",
    "unseen-recall": "Recall of 5 items",
}


class Pair(NamedTuple):
    ours: Sample
    theirs: Sample


def headline() -> str:
    lines = {
        "The target, at seven sizes like those it was developed on": _over("target", _PROBLEMS),
        "The target, at three sizes chosen afterwards": _over("target", UNSEEN),
        "All tasks, at the seven sizes": _over("multi", _PROBLEMS),
    }
    rows = [[name, *map(_with_interval, pairs)] for name, pairs in lines.items()]
    return table(["Auto's compute over that of", "Uniform", "The best of six"], rows)


def against_the_six(setting: str, studies: Mapping[str, str] = _PROBLEMS) -> str:
    def line(study: str, title: str) -> list[str]:
        best, *six = _pairs(study, setting).values()
        cells = (bold(_ratio([pair]), pair is best) for pair in six)
        return [title, _thousands(best.ours), _with_interval([best]), *cells]

    rows = [line(*named) for named in studies.items()]
    return table(["", "Auto", "Over the best", *NAMES.values()], rows)


def _over(setting: str, studies: Iterable[str]) -> list[list[Pair]]:
    return [[_pairs(study, setting)[x] for study in studies] for x in ("uniform", "best")]


def _pairs(study: str, setting: str) -> dict[str, Pair]:
    auto = results.compute_to_solve(f"auto-{setting}-{study}", setting, "auto")
    six = {x: Pair(auto, results.compute_to_solve(study, setting, x)) for x in SYLLABUSES}
    if (study, setting) == FINELY_EVALUATED:
        # These runs are short, so one that is not solved in them keeps its coarser figure.
        fine = {x: results.compute_to_solve("fine-transformer", setting, x) for x in SYLLABUSES}
        six |= {x: Pair(auto, runs) for x, runs in fine.items() if not _failures(runs)}
    return {"best": min(six.values(), key=lambda pair: pair.theirs.mean()), **six}


def _mean_ratio(pairs: Sequence[Pair]) -> float:
    return statistics.geometric_mean(ours.mean() / theirs.mean() for ours, theirs in pairs)


def _ratio(pairs: Sequence[Pair]) -> str:
    """Marked as a bound if just one side has unsolved runs."""
    ours, theirs = (any(map(_failures, side)) for side in zip(*pairs, strict=True))
    return f"{'<' * (theirs > ours)}{'>' * (ours > theirs)}{_mean_ratio(pairs):.2f}"


def _with_interval(pairs: Sequence[Pair]) -> str:
    # Runs on different problems are independent, even where their seeds have the same number.
    margins = [compare(*map(_over_its_mean, pair)).difference()[1] for pair in pairs]
    value, factor = _mean_ratio(pairs), math.exp(math.hypot(*margins) / len(pairs))
    return f"{_ratio(pairs)} ({value / factor:.2f} to {value * factor:.2f})"


def _over_its_mean(sample: Sample) -> dict[int, float]:
    """To first order, a difference of these is the error in the logarithm of a ratio of means."""
    return {seed: value / sample.mean() for seed, value in sample.by_seed().items()}


def _thousands(sample: Sample) -> str:
    return in_thousands(sample.mean()) + _unsolved(sample)


def _unsolved(sample: Sample) -> str:
    runs = len(sample.seeds)
    return f", {runs - _failures(sample)}/{runs}" if _failures(sample) else ""


def _failures(sample: Sample) -> int:
    return int((sample.values >= sample.horizon).sum())
