"""What is measured on one syllabus's runs, in one setting and on one axis."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from syllabi.core.scoring import Scoring, Setting
from syllabi.curves.stats.inference import Sample, survival
from syllabi.curves.table import Axis, Curves, Run, passes


class SolveTimes:
    """When each run was first solved, or how long it is known to have been unsolved.

    `reach` is the furthest horizon for which these runs give a restricted mean.
    """

    def __init__(self, runs: Sequence[Run], setting: Setting, axis: Axis, scoring: Scoring) -> None:
        self.seeds = [run.seed for run in runs]
        self.solved = np.zeros(len(runs), dtype=bool)
        self.times = np.zeros(len(runs))
        for index, run in enumerate(runs):
            times, scores = run.curve(setting, axis)
            passed = passes(scores, scoring)
            self.solved[index] = passed.any()
            self.times[index] = times[passed][0] if passed.any() else times.max(initial=0)

        def unsolved(*states: str) -> np.ndarray:
            return ~self.solved & np.array([run.state in states for run in runs], dtype=bool)

        self._spent = unsolved("finished", "stopped")
        self._diverged, self._failed = unsolved("diverged"), unsolved("failed")
        self._running = unsolved("unfinished")
        self.reach = self._reach()

    def _reach(self) -> float:
        # A run that stalls on cheap tasks spends its steps on little compute. Kaplan-Meier would
        # credit it with the success of the runs that got further, so the horizon stops with it.
        if self._spent.any():
            return float(self.times[self._spent].min())
        furthest = self.times[self._running].max(initial=-1)
        if furthest >= self.times[self.solved].max(initial=0):
            return float(furthest)
        return math.inf if self.solved.any() or self._diverged.any() else 0.0

    def solved_by(self, horizon: float) -> np.ndarray:
        """For each run, whether it was solved at or before `horizon`."""
        return self.solved & (self.times <= horizon)

    def median(self) -> float | None:
        """The time by which half of the runs were solved, if they were."""
        times = np.where(self.solved | self._running, self.times, np.inf)
        unsolved = survival(times, ~self.solved, np.ones((1, len(times))))[0]
        reached = np.sort(times)[unsolved <= 0.5 + 1e-9]
        return float(reached[0]) if len(reached) else None

    def at(self, horizon: float) -> Sample:
        """The times capped at `horizon`. A run that diverged or failed unsolved takes the cap."""
        seen = np.minimum(self.times, horizon)
        return Sample(
            self.seeds,
            values=np.where(self.solved | self._running, seen, horizon),
            low=np.where(self._diverged, horizon, seen),
            high=np.where(self.solved, seen, horizon),
            censored=self._running & (self.times < horizon),
            horizon=horizon,
        )

    def beats(self, other: "SolveTimes", extent: float) -> np.ndarray:
        """For each pair of runs, whether ours is known to have been solved before theirs."""
        never = other._diverged | (~other.solved & (other.times >= extent))
        ours, theirs = self.times[:, None], np.where(never, np.inf, other.times)
        return self.solved[:, None] & np.where(other.solved, ours < theirs, ours <= theirs)


class Scores:
    """Each run's curve, and how far it can be read.

    A run that stopped because it was solved holds its last score. One that diverged takes the
    `worst` score from then on. `reach` is where the first run to spend its budget ended, and by
    `start` every run had been evaluated after some training.
    """

    def __init__(self, runs: Sequence[Run], setting: Setting, axis: Axis, worst: float) -> None:
        self.runs = [run for run in runs if run.measures(setting) or run.state == "diverged"]
        self._curves = [run.curve(setting, axis) for run in self.runs]
        for index, run in enumerate(self.runs):
            if run.state == "diverged":
                times, scores = self._curves[index]
                after = np.nextafter(times.max(initial=0), np.inf)
                self._curves[index] = np.append(times, after), np.append(scores, worst)
        self._ends = [
            math.inf if run.state in ("stopped", "diverged") else float(times[-1])
            for run, (times, _) in zip(self.runs, self._curves, strict=True)
        ]
        spent = [end for r, end in zip(self.runs, self._ends, strict=True) if r.state == "finished"]
        self.finished = bool(spent)
        self.reach = min(spent) if spent else max(self._ends, default=0.0)
        evaluated = [run.curve(setting, axis)[0] for run in runs]
        self.times = np.unique(np.concatenate([[], *evaluated]))
        self.start = max((float(t[t > 0][0]) for t in evaluated if t.any()), default=0.0)

    def on(self, grid: np.ndarray) -> np.ndarray:
        """Scores interpolated at `grid`, a row per run, and NaN past an incomplete run's end."""
        rows = [np.interp(grid, times, scores) for times, scores in self._curves]
        return np.where(grid <= np.array(self._ends)[:, None], rows, np.nan)

    def at(self, horizon: float) -> Sample:
        """The score at `horizon` of each run that got so far."""
        return self._sample(horizon, lambda times, scores: np.interp(horizon, times, scores))

    def best(self, horizon: float, scoring: Scoring) -> Sample:
        """The best score up to `horizon`."""
        pick = np.min if scoring.better == "lower" else np.max
        return self._sample(horizon, lambda t, s: pick(_between(t, s, t[0], horizon)[1]))

    def area(self, start: float, horizon: float) -> Sample:
        """The area under the curve over its width, which is the mean score along the way."""

        def mean_height(times: np.ndarray, scores: np.ndarray) -> float:
            x, y = _between(times, scores, start, horizon)
            return np.trapezoid(y, x) / (horizon - start) if horizon > start else y[-1]

        return self._sample(horizon, mean_height)

    def _sample(self, horizon: float, read: Callable[[np.ndarray, np.ndarray], float]) -> Sample:
        there = [index for index, end in enumerate(self._ends) if end >= horizon]
        values = np.array([read(*self._curves[index]) for index in there])
        seeds = [self.runs[index].seed for index in there]
        return Sample(seeds, values, values, values, np.zeros(len(there), dtype=bool), horizon)


class Panel:
    """Every syllabus's measures in one setting, on one axis."""

    def __init__(self, curves: Curves, scoring: Scoring, setting: Setting, axis: Axis) -> None:
        self.scoring, self.setting, self.axis = scoring, setting, axis
        self.runs = {label: curves.runs_of(label, setting) for label in curves.labels}
        self.extent = curves.extent(axis)
        seen = np.concatenate([run.curve(setting, axis)[1] for run in curves.runs])
        worst = seen.max() if scoring.better == "lower" else seen.min()
        self.times = {k: SolveTimes(runs, setting, axis, scoring) for k, runs in self.runs.items()}
        self.scores = {k: Scores(runs, setting, axis, worst) for k, runs in self.runs.items()}
        # A line from the untrained score would reward a syllabus just for being evaluated sooner.
        self.start = max(scores.start for scores in self.scores.values())
        # With nothing solved, all times tie, and only the scores can tell syllabuses apart.
        self.judges_time = any(times.solved.any() for times in self.times.values())

    @property
    def score_horizon(self) -> float:
        """Where all scores are read, since gaps taken at different points do not compare.

        A syllabus that is still running, or that failed, does not hold back those that finished.
        """
        finished = [s for s in self.scores.values() if s.finished and s.reach > 0]
        return self.horizon(finished or self.scores.values())

    def horizon(self, measures: Iterable[SolveTimes | Scores]) -> float:
        """The furthest point to which all of `measures` that have any data can be followed."""
        reaches = [measure.reach for measure in measures if measure.reach > 0]
        return min(self.extent, *reaches) if reaches else 0.0


def _between(
    times: np.ndarray, scores: np.ndarray, start: float, end: float
) -> tuple[np.ndarray, np.ndarray]:
    x = np.concatenate([[min(start, end)], times[(times > start) & (times < end)], [end]])
    return x, np.interp(x, times, scores)
