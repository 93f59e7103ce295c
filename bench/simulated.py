"""Simulated studies for false_winners.py and racing.py, judged by the report's own statistics."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from syllabi.core.scoring import SETTINGS, Scoring
from syllabi.curves.baselines import choose_baselines
from syllabi.curves.stats.judging import Judgement, judge
from syllabi.curves.table import Curves, Run, infer_endings

TIMED, FINAL = Scoring("error", "lower", solved=0.1), Scoring("error", "lower")

# Gives the steps at which a run is evaluated, from its syllabus's position.
Grid = Callable[[np.random.Generator, int], np.ndarray]


def make_run(label: str, seed: int, steps: np.ndarray, *scores: np.ndarray, **more: object) -> Run:
    """A run as a log gives it, with no recorded ending. `scores` has an array for each setting."""
    absent = np.full(len(steps), np.nan)
    columns = dict.fromkeys(("compute", "seconds", *SETTINGS), absent) | {"step": steps}
    return Run(label, seed, "unknown", columns | dict(zip(SETTINGS, scores, strict=False)), **more)


def decay(steps: np.ndarray, solved_at: float) -> np.ndarray:
    """An error that falls from 1, and passes the line at `solved_at`."""
    return TIMED.solved ** (steps / solved_at)


def judged(runs: Sequence[Run], scoring: Scoring, **source: object) -> Judgement:
    labels = list(dict.fromkeys(run.syllabus for run in runs))
    curves = infer_endings(Curves("simulated", labels, runs, **source), scoring)
    return judge(curves, scoring, choose_baselines(curves, None), "step")


def decides(judgement: Judgement) -> bool:
    """Whether it names any winner or loser."""
    return any(x.result != "undecided" for x in (*judgement.contests, *judgement.overall))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
