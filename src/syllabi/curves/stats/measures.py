"""What is measured on one arm's runs, in one setting and on one axis."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from syllabi.core.scoring import Scoring, Setting
from syllabi.curves.stats.copies import find_copies
from syllabi.curves.stats.crossings import Line, same_grid
from syllabi.curves.stats.sample import Sample, survival
from syllabi.curves.table import Axis, Curves, Run, Seed, passes

NEAR = 0.1  # of the gap between evaluations: within it, doubt about a score shrinks to nothing


class SolveTimes:
    """When each run was first solved, or how long it is known to have been unsolved.

    `reach` is the furthest horizon for which these runs give a restricted mean.
    """

    def __init__(
        self, runs: Sequence[Run], line: Line, crossings: Sequence[float] | None = None
    ) -> None:
        self.runs, self.line = runs, line
        self.seeds = [run.seed for run in runs]
        self.crossings = np.array(
            list(map(line.crossing, runs) if crossings is None else crossings)
        )
        self.solved = np.isfinite(self.crossings)
        self.times = self.crossings.copy()
        for index in np.flatnonzero(~self.solved).tolist():
            self.times[index] = runs[index].curve(line.setting, line.axis)[0].max(initial=0)

        def unsolved(*states: str) -> np.ndarray:
            return ~self.solved & np.array([run.state in states for run in runs], dtype=bool)

        self._spent = unsolved("finished", "stopped")
        self.diverged, self._failed = unsolved("diverged"), unsolved("failed")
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
        return math.inf if self.solved.any() or self.diverged.any() else 0.0

    @cached_property
    def lasting(self) -> "SolveTimes":
        """The same, counting only crossings that the runs kept."""
        crossings = [self.line.crossing(run, lasting=True) for run in self.runs]
        return SolveTimes(self.runs, self.line, crossings)

    def rivals_in(self, other: "SolveTimes") -> list[Run]:
        """For each run, the other's run with the same seed, or else the next in turn."""
        by_seed = {run.seed: run for run in other.runs}
        spare = other.runs
        return [by_seed.get(seed, spare[i % len(spare)]) for i, seed in enumerate(self.seeds)]

    def as_seen_by(self, other: "SolveTimes", *, lasting: bool, kindly: bool) -> "SolveTimes":
        """The same on the other's grid of evaluations.

        `kindly`, each run keeps its own time if that is sooner, and gets the other's luck too.
        """
        own, line = self.lasting if lasting else self, self.line
        seen = own.crossings.copy()
        for index, (run, rival) in enumerate(zip(self.runs, self.rivals_in(other), strict=True)):
            if not same_grid(*(x.curve(line.setting, line.axis)[0] for x in (run, rival))):
                time = line.crossing(run, lasting=lasting, rival=rival)
                if kindly and (luck := line.luck(rival, run)):
                    time = min(time, line.crossing(run, lasting=lasting, leeway=luck))
                seen[index] = min(time, seen[index]) if kindly else time
        return own if (seen == own.crossings).all() else SolveTimes(self.runs, line, list(seen))

    def solved_by(self, horizon: float) -> np.ndarray:
        """For each run, whether it was solved at or before `horizon`."""
        return self.solved & (self.times <= horizon)

    def median(self) -> float | None:
        """The time by which half of the runs were solved, if they were."""
        times = np.where(self.solved | self._running, self.times, np.inf)
        unsolved = survival(times, ~self.solved)
        reached = np.sort(times)[unsolved <= 0.5 + 1e-9]
        return float(reached[0]) if len(reached) else None

    def at(self, horizon: float) -> Sample:
        """The times capped at `horizon`. A run that diverged or failed unsolved takes the cap."""
        seen = np.minimum(self.times, horizon)
        return Sample(
            self.seeds,
            values=np.where(self.solved | self._running, seen, horizon),
            low=np.where(self.diverged, horizon, seen),
            high=np.where(self.solved, seen, horizon),
            censored=self._running & (self.times < horizon),
            horizon=horizon,
            grain=self._grain,
        )

    @cached_property
    def _grain(self) -> float:
        """The usual gap between the last two evaluations by which a run was solved."""
        gaps = []
        for run, time in zip(self.runs, self.crossings, strict=True):
            times = run.curve(self.line.setting, self.line.axis)[0]
            if 0 < (index := np.searchsorted(times, time)) < len(times):
                gaps.append(times[index] - times[index - 1])
        return float(np.median(gaps)) if gaps else 0.0

    def beats(self, other: "SolveTimes", extent: float) -> np.ndarray:
        """For each pair of runs, whether ours is known to have been solved before theirs."""
        never = other.diverged | (~other.solved & (other.times >= extent))
        ours, theirs = self.times[:, None], np.where(never, np.inf, other.times)
        return self.solved[:, None] & np.where(other.solved, ours < theirs, ours <= theirs)


class Scores:
    """Each run's curve, and how far it can be read.

    A run that stopped because it was solved holds its last score. One that diverged takes the
    `worst` score from then on. `reach` is where the first run to spend its budget ended, and by
    `start` every run had been evaluated after some training.
    """

    def __init__(self, runs: Sequence[Run], line: Line, worst: float) -> None:
        self.line, self.worst = line, worst
        self.runs = [run for run in runs if run.measures(line.setting) or run.state == "diverged"]
        self.ends: list[float] = []
        self.start = self.last = 0.0
        for run in self.runs:
            times = run.curve(line.setting, line.axis)[0]
            last = float(times.max(initial=0))
            self.ends.append(math.inf if run.state in ("stopped", "diverged") else last)
            self.last = max(self.last, last)
            self.start = max(self.start, float(times[(times > 0).argmax()]) if last else 0)
        spent = [end for r, end in zip(self.runs, self.ends, strict=True) if r.state == "finished"]
        self.finished = bool(spent)
        self.reach = min(spent) if spent else max(self.ends, default=0.0)

    def curve(self, run: Run) -> tuple[np.ndarray, np.ndarray]:
        """The times and scores of one of the runs."""
        times, scores = run.curve(self.line.setting, self.line.axis)
        if run.state != "diverged":
            return times, scores
        after = np.nextafter(times.max(initial=0), np.inf)
        return np.append(times, after), np.append(scores, self.worst)

    def on(self, grid: np.ndarray) -> np.ndarray:
        """Scores interpolated at `grid`, a row per run, and NaN past an incomplete run's end."""
        rows = [np.interp(grid, *self.curve(run)) for run in self.runs]
        return np.where(grid <= np.array(self.ends)[:, None], rows, np.nan)

    def at(self, horizon: float) -> Sample:
        """The score at `horizon` of each run that got so far."""
        return self._sample(horizon, lambda times, scores: np.interp(horizon, times, scores))

    def bounded(self, horizon: float) -> Sample:
        """The same, with the range that each score could have between its two evaluations."""
        sample, runs = self.at(horizon), {run.seed: run for run in self.runs}
        low, high = sample.values.copy(), sample.values.copy()
        for index, (seed, value) in enumerate(zip(sample.seeds, sample.values, strict=True)):
            times, scores = self.curve(runs[seed])
            after = int(np.searchsorted(times, horizon))
            if runs[seed].state == "diverged" or times[0] > horizon:
                low[index], high[index] = sorted((value, self.worst))
            elif 0 < after < len(times):
                gaps = np.abs(times[after - 1 : after + 1] - horizon)
                doubt = min(1, gaps.min() / gaps.sum() / NEAR)
                either = np.sort(scores[after - 1 : after + 1])
                low[index], high[index] = value + doubt * (either - value)
        return replace(sample, low=low, high=high)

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
        there = [index for index, end in enumerate(self.ends) if end >= horizon]
        values = np.array([read(*self.curve(self.runs[index])) for index in there])
        seeds = [self.runs[index].seed for index in there]
        return Sample(seeds, values, values, values, np.zeros(len(there), dtype=bool), horizon)


class Panel:
    """Every arm's measures in one setting, on one axis, within one group."""

    def __init__(
        self, curves: Curves, scoring: Scoring, setting: Setting, axis: Axis, solved_for: int = 1
    ) -> None:
        self.curves, self.scoring, self.setting, self.axis = curves, scoring, setting, axis
        self.group = curves.runs[0].group
        self.unit = curves.compute_unit if axis == "compute" else axis
        self.line = line = Line(scoring, setting, axis, solved_for)
        self.runs = {label: curves.runs_of(label, setting) for label in curves.labels}
        self.extent = curves.extent(axis)
        seen = (run.curve(setting, axis)[1] for run in curves.runs)
        ends = [float(end) for x in seen if len(x) for end in (x.min(), x.max())]
        self.range = min(ends), max(ends)
        worst = self.range[scoring.better == "lower"]
        self.times = {label: SolveTimes(runs, line) for label, runs in self.runs.items()}
        self.scores = {label: Scores(runs, line, worst) for label, runs in self.runs.items()}
        # A line from the untrained score would reward an arm just for being evaluated sooner.
        self.start = max(scores.start for scores in self.scores.values())
        # With nothing solved, all times tie, and only the scores can tell arms apart.
        solved = any(times.solved.any() for times in self.times.values())
        self.judges_time = solved and not curves.only_final_scores

    @cached_property
    def solved_from_the_start(self) -> bool:
        """Whether every run's first score is past the line, which then tells nothing of speed."""
        firsts = (run.curve(self.setting, self.axis)[1][:1] for run in self.curves.runs)
        return self.judges_time and all(passes(first, self.scoring).all() for first in firsts)

    @cached_property
    def copies(self) -> dict[str, set[Seed]]:
        """For each arm, the seeds whose runs only repeat another."""
        return {label: find_copies(runs, self.setting) for label, runs in self.runs.items()}

    @cached_property
    def score_horizon(self) -> float:
        """Where all scores are read, since gaps taken at different points do not compare.

        It is a point that every run reached, or those that end early would drop out of the mean.
        Only in a study with a budget is there no waiting for a run that is yet to be finished.
        """
        every = self.scores.values()
        if not self.curves.budget:
            return min([self.horizon(every), *(end for s in every for end in s.ends if end > 0)])
        return self.horizon([s for s in every if s.finished and s.reach > 0] or every)

    def horizon(self, measures: Iterable[SolveTimes | Scores]) -> float:
        """The furthest point to which all of `measures` that have any data can be followed."""
        reaches = [measure.reach for measure in measures if measure.reach > 0]
        return min(self.extent, *reaches) if reaches else 0.0


def _between(
    times: np.ndarray, scores: np.ndarray, start: float, end: float
) -> tuple[np.ndarray, np.ndarray]:
    x = np.concatenate([[min(start, end)], times[(times > start) & (times < end)], [end]])
    return x, np.interp(x, times, scores)
