"""Adds seeds until each comparison is decided, and keeps the rate of false winners.

A race is replayed from its runs, and each look uses only the seeds before it. So the study that
asks what to run next and the report that comes later reach the same decisions.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.special import ndtr

from syllabi.core.scoring import Scoring, Setting
from syllabi.curves.baselines import choose_baselines
from syllabi.curves.stats.comparisons import FIRST_LOOK, Contest, match
from syllabi.curves.stats.inference import ALPHA
from syllabi.curves.stats.measures import Panel
from syllabi.curves.table import Axis, Curves, infer_endings

# From this share of the seeds on, a larger p-value is given up: half a standard error, then one.
_FUTILITY = {0.5: 0.62, 0.75: 0.32}


def runs_wanted(
    curves: Curves, scoring: Scoring, baseline: str | None = None, solved_for: int = 1
) -> list[tuple[str, int]]:
    """The (syllabus, seed) of each run that the next look needs. None means the verdict is in.

    `curves` has every planned label, its `max_seeds`, and the runs so far. A run that failed or
    diverged has ended; one that is "unfinished" is still wanted.
    """
    curves = infer_endings(curves, scoring)
    baselines = choose_baselines(curves, baseline)
    _, wanted = race(curves, scoring, baselines, curves.headline_axis, solved_for)
    return sorted(wanted, key=lambda run: (run[1], curves.labels.index(run[0])))


def looks(max_seeds: int) -> list[int]:
    """The numbers of seeds at which comparisons are judged: 8, 12, 18 and on, to the last."""
    early = (int(FIRST_LOOK * 1.5**n) for n in range(max_seeds.bit_length() * 2))
    return [*(seeds for seeds in early if seeds < max_seeds), max_seeds]


def spent(seeds: int, max_seeds: int) -> float:
    """The share of its error rate that a comparison may have used, by Lan and DeMets."""
    return math.log1p((math.e - 1) * seeds / max_seeds)


@lru_cache(maxsize=8)
def levels(max_seeds: int, alpha: float) -> dict[int, float]:
    """The p-value that decides at each look, so that all of them together err at the rate `alpha`.

    A sum of normal gaps is followed from look to look, over the paths that have not yet stopped.
    """
    sums, chances, before, found = np.zeros(1), np.ones(1), 0, {}
    for seeds in looks(max_seeds):
        step, bounds = math.sqrt(seeds - before), np.linspace(0, 8 * math.sqrt(seeds), 801)
        stopping = 2 * ndtr((sums - bounds[:, None]) / step) @ chances
        allowed = alpha * (spent(seeds, max_seeds) - spent(before, max_seeds))
        bound = np.interp(-allowed, -stopping, bounds)
        found[seeds] = 2 * float(ndtr(-bound / math.sqrt(seeds)))
        edges = np.linspace(-bound, bound, 201)
        chances = np.diff(ndtr((edges[:, None] - sums) / step), axis=0) @ chances
        sums, before = (edges[:-1] + edges[1:]) / 2, seeds
    return found


def race(
    curves: Curves,
    scoring: Scoring,
    baselines: Mapping[Setting, str],
    axis: Axis,
    solved_for: int = 1,
) -> tuple[dict[tuple[Setting, str], Contest], set[tuple[str, int]]]:
    """Replay every look so far. Returns each comparison as last judged, and the runs it awaits."""
    most = curves.max_seeds or FIRST_LOOK
    ended = {(run.syllabus, run.seed): run for run in curves.runs if run.state != "unfinished"}
    live = [(s, label) for s in baselines for label in curves.labels if label != baselines[s]]
    judged: dict[tuple[Setting, str], Contest] = {}
    first = range(looks(most)[0])
    wanted = {(x, seed) for x in curves.labels for seed in first} - ended.keys()
    for seeds, level in levels(most, ALPHA / max(1, len(live))).items():
        so_far = replace(curves, runs=[r for (_, seed), r in ended.items() if seed in range(seeds)])
        settings = {setting for setting, _ in live} & set(so_far.settings)
        panels = {s: Panel(so_far, scoring, s, axis, solved_for) for s in settings}
        due, live = live, []
        for setting, label in due:
            both = label, baselines[setting]
            if absent := {(x, n) for x in both for n in range(seeds)} - ended.keys():
                wanted |= absent
            elif setting in panels and (contest := match(panels[setting], *both, level, seeds)):
                judged[setting, label] = contest
                if contest.result == "undecided" and _has_hope(contest, seeds, most):
                    live.append((setting, label))
    return judged, wanted


def _has_hope(contest: Contest, seeds: int, max_seeds: int) -> bool:
    copies = (contest.panel.copies[label] for label in (contest.syllabus, contest.baseline))
    if any(len(repeats) == seeds - 1 for repeats in copies):
        return False  # more seeds would only be more copies
    p = contest.decision.p()
    return all(p <= most for share, most in _FUTILITY.items() if seeds >= share * max_seeds)
