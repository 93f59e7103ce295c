"""Adds seeds until each comparison is decided, and keeps the rate of false winners.

A race is replayed from its runs, and each look uses only the seeds before it. So the study that
asks what to run next and the report that comes later reach the same decisions.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from syllabi.core.scoring import Scoring, Setting
from syllabi.curves.baselines import choose_baselines
from syllabi.curves.stats.comparisons import Contest, explained, match
from syllabi.curves.stats.inference import ALPHA
from syllabi.curves.stats.measures import Panel
from syllabi.curves.table import Axis, Curves, infer_endings

FIRST_LOOK = 8
ROWS = 10_000  # of random signs; more where many comparisons make the level small

# From this share of the seeds on, a lead of fewer standard errors than this is given up.
_FUTILITY = {0.5: 0.5, 0.75: 1.0}


@dataclass(frozen=True)
class Race:
    """Where a race stands: each comparison as last judged, and the runs that it waits for."""

    contests: list[Contest]
    wanted: list[tuple[str, int]]


def runs_wanted(
    curves: Curves, scoring: Scoring, baseline: str | None = None, solved_for: int = 1
) -> list[tuple[str, int]]:
    """The (syllabus, seed) of each run that the next look needs. None means the verdict is in.

    `curves` has every planned label, its `max_seeds`, and the runs so far. A run that failed or
    diverged has ended; one that is "unfinished" is still wanted.
    """
    curves = infer_endings(curves, scoring)
    baselines = choose_baselines(curves, baseline)
    return race(curves, scoring, baselines, curves.headline_axis, solved_for).wanted


def looks(max_seeds: int) -> list[int]:
    """The numbers of seeds at which comparisons are judged: 8, 12, 18 and on, to the last."""
    early = (int(FIRST_LOOK * 1.5**n) for n in range(max_seeds.bit_length() * 2))
    return [*(seeds for seeds in early if seeds < max_seeds), max_seeds]


def spent(seeds: int, max_seeds: int) -> float:
    """The share of its error rate that a comparison may have used, by Lan and DeMets."""
    return math.log1p((math.e - 1) * seeds / max_seeds)


def look(signs: np.ndarray, gaps: np.ndarray, crossed: np.ndarray, allowed: float) -> float:
    """The share of rows of `signs` that are as extreme as the first, or have crossed before.

    Marks in `crossed` the rows that cross now, which leaves at most the share `allowed` marked.
    """
    sizes = np.where(crossed, np.inf, np.abs(signs[:, : len(gaps)] @ gaps))
    rank = len(sizes) - 1 - int(allowed * len(sizes))
    share = float(np.mean(sizes >= sizes[0] * (1 - 1e-9)))
    crossed |= sizes * (1 - 1e-9) > np.partition(sizes, rank)[rank]
    return share


def race(
    curves: Curves,
    scoring: Scoring,
    baselines: Mapping[Setting, str],
    axis: Axis,
    solved_for: int = 1,
) -> Race:
    """Replay every look that the runs so far allow."""
    most = curves.max_seeds or FIRST_LOOK
    ended = {(run.syllabus, run.seed): run for run in curves.runs if run.state != "unfinished"}
    pairs = [(s, label) for s in baselines for label in curves.labels if label != baselines[s]]
    level = ALPHA / max(1, len(pairs))
    signs = _signs(max(ROWS, math.ceil(20 / level)), most)
    live = {pair: np.zeros(len(signs), dtype=bool) for pair in pairs}
    judged: dict[tuple[Setting, str], Contest] = {}
    first = range(looks(most)[0])
    wanted = [(x, seed) for x in curves.labels for seed in first if (x, seed) not in ended]
    for before, seeds in zip([0, *looks(most)], looks(most), strict=False):
        so_far = replace(curves, runs=[r for (_, seed), r in ended.items() if seed in range(seeds)])
        settings = {setting for setting, _ in live} & set(so_far.settings)
        panels = {s: Panel(so_far, scoring, s, axis, solved_for) for s in settings}
        for setting, label in list(live):
            crossed, both = live.pop((setting, label)), (label, baselines[setting])
            if absent := [(x, n) for x in both for n in range(seeds) if (x, n) not in ended]:
                wanted += absent
            elif setting in panels and (contest := match(panels[setting], *both)):
                gaps = _gaps(contest, seeds)
                share = look(signs, gaps, crossed, level * spent(seeds, most))
                p = share * len(pairs) / spent(seeds, most) if gaps.sum() > 0 else 1.0
                added = spent(seeds, most) - spent(before, most)
                contest = replace(contest, p=min(1.0, p), look=seeds, alpha=ALPHA * added)
                judged[setting, label] = contest
                if contest.result == "undecided" and _has_hope(gaps, most, contest):
                    live[setting, label] = crossed
    order = {label: index for index, label in enumerate(curves.labels)}
    return Race(
        [explained(judged[pair]) for pair in pairs if pair in judged],
        sorted(set(wanted), key=lambda run: (run[1], order[run[0]])),
    )


def _gaps(contest: Contest, seeds: int) -> np.ndarray:
    """The leader's lead on each seed, in the reading that favours it least. A copy has none."""
    if contest.panel.solved_from_the_start:
        return np.zeros(seeds)
    readings = []
    for leader, other in contest.readings(contest.ahead).values():
        ours = dict(zip(leader.seeds, leader.high, strict=True))
        theirs = dict(zip(other.seeds, other.low, strict=True))
        shared = ours.keys() & theirs.keys()
        readings.append([theirs[n] - ours[n] if n in shared else 0.0 for n in range(seeds)])
    return np.array(min(readings, key=sum))


def _has_hope(gaps: np.ndarray, max_seeds: int, contest: Contest) -> bool:
    copies = (contest.panel.copies[label] for label in (contest.syllabus, contest.baseline))
    if any(len(seeds) == len(gaps) - 1 for seeds in copies):
        return False  # more seeds would only be more copies
    z = gaps.sum() / (np.linalg.norm(gaps) or 1)
    return all(z >= least for share, least in _FUTILITY.items() if len(gaps) >= share * max_seeds)


@lru_cache(maxsize=2)
def _signs(rows: int, seeds: int) -> np.ndarray:
    signs = np.random.default_rng(0).choice((1.0, -1.0), (seeds, rows)).T
    signs[0] = 1
    return signs
