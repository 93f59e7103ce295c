"""Finds runs that repeat another, as when a script ignores its seed."""

from collections.abc import Mapping, Sequence

import numpy as np

from syllabi.core.scoring import Setting
from syllabi.curves.table import Run, Seed

TOLERANCE = 1e-4  # of the scores' size: room for rounding, and for sums made in another order

_GLANCE = 32  # evaluations, which tell most runs apart


def find_copies(runs: Sequence[Run], setting: Setting) -> set[Seed]:
    """The seeds of the runs whose scores repeat another's. The longest of each kind is kept."""
    curves = [(run.seed, run.curve(setting, "step")[1]) for run in runs]
    curves = [curve for curve in curves if len(curve[1]) > 1]  # single scores can tie honestly
    curves.sort(key=lambda curve: -len(curve[1]))
    glances = np.full((len(curves), _GLANCE), np.nan)
    originals: list[np.ndarray] = []
    repeats: dict[Seed, np.ndarray] = {}
    for seed, scores in curves:
        size, start = np.abs(scores), scores[:_GLANCE]
        room = TOLERANCE * np.minimum(np.maximum(size, size.mean()), np.ptp(scores) or size)
        alike = np.abs(glances[: len(originals), : len(start)] - start) <= room[:_GLANCE]
        candidates = (originals[index] for index in np.flatnonzero(alike.all(axis=1)))
        if any((np.abs(other[: len(scores)] - scores) <= room).all() for other in candidates):
            repeats[seed] = scores
        else:
            glances[len(originals), : len(start)] = start
            originals.append(scores)
    return {seed for seed, scores in repeats.items() if _no_accident(scores, len(originals) == 1)}


def only_repeat(*arms: Mapping[Seed, float]) -> bool:
    """Whether every run has its arm's very score, to more digits than honest runs would share."""
    scores = [{*arm.values()} for arm in arms]
    return all(len(x) == 1 for x in scores) and not all(map(is_round, set().union(*scores)))


def is_round(score: float) -> bool:
    """Whether a score has so few digits that honest runs could share it."""
    return float(f"{score:.3g}") == score


def _no_accident(scores: np.ndarray, all_alike: bool) -> bool:
    """Honest runs can share a flat curve, or a few round scores such as counts of errors."""
    values = np.unique(scores)
    if len(values) >= (3 if all_alike else 5):
        return True
    return len(values) > 1 and not all(map(is_round, values))
