"""Learning curves as the statistics see them, whether they came from a folder or a CSV."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from syllabi.core.scoring import SETTINGS, Scoring, Setting

Axis = Literal["step", "compute", "seconds"]
Seed = int | str

AXES: tuple[Axis, ...] = ("step", "compute", "seconds")
COLUMNS = ("syllabus", "seed", "step", "target", "multi", "compute", "seconds")

# "finished" spent its budget, "stopped" ended early because it was solved, and "unknown" has no
# recorded ending: `infer_endings` replaces it.
State = Literal["finished", "stopped", "diverged", "failed", "unfinished", "unknown"]


@dataclass(frozen=True, eq=False)
class Run:
    """One run's evaluations in order of step: an array per axis and setting, NaN if unmeasured."""

    syllabus: str
    seed: Seed
    state: State
    columns: Mapping[str, np.ndarray]
    group: str | None = None  # its environment or data set, under --by
    origin: str = ""  # its file, and what its arm and seed were taken from
    tasks: Mapping[str, np.ndarray] = field(default_factory=dict)  # metrics, on the same steps
    tuned: Mapping[str, float] = field(default_factory=dict)  # its values, if it is from a sweep

    def curve(self, setting: Setting, axis: Axis) -> tuple[np.ndarray, np.ndarray]:
        """The times and scores of the evaluations that measured `setting`."""
        measured = self._measured.get(setting, slice(0))
        return self.columns[axis][measured], self.columns[setting][measured]

    def measures(self, setting: Setting) -> bool:
        """Whether any evaluation gave a score in `setting`."""
        return setting in self._measured

    def last(self, axis: Axis) -> float:
        """Where the last evaluation lies on `axis`."""
        return float(self.columns[axis][-1]) if len(self.columns[axis]) else 0.0

    @cached_property
    def _measured(self) -> dict[Setting, slice | np.ndarray]:
        """Where each setting has scores: a slice if everywhere, so a long run is not copied."""
        masks = {setting: np.isfinite(self.columns[setting]) for setting in SETTINGS}
        return {s: slice(None) if mask.all() else mask for s, mask in masks.items() if mask.any()}


@dataclass(frozen=True, eq=False)
class Curves:
    """All the runs of a comparison, and what their source says about them."""

    name: str
    labels: Sequence[str]
    runs: Sequence[Run]
    not_begun: Sequence[tuple[str, Seed]] = ()
    rules: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by label, if logged
    budget: Mapping[Axis, float] = field(default_factory=dict)
    notes: Sequence[str] = ()
    seeds_option: str | None = None  # how to ask for more seeds, if this is a study
    grouped_by: str | None = None  # the column that gave each run its group
    pooled_over: str | None = None  # a column in which the runs differ, though it is not used
    max_seeds: int | None = None  # if seeds 0, 1, 2 and on were added until the verdict was in
    compute_unit: Literal["compute", "tokens"] = "compute"  # what the axis of compute counts
    chosen_among: int = 1  # the most settings of which an arm's runs are those of the best
    untuned: Collection[tuple[str | None, str]] = ()  # groups and arms that chose a grid's edge

    @cached_property
    def settings(self) -> list[Setting]:
        """The settings that some run measured."""
        return [s for s in SETTINGS if any(run.measures(s) for run in self.runs)]

    @cached_property
    def axes(self) -> list[Axis]:
        """Steps, and each other axis that every evaluation recorded."""
        return [axis for axis in AXES if axis == "step" or self._has(axis)]

    @property
    def only_final_scores(self) -> bool:
        """Whether each run was scored once, at its end, so that nothing shows how fast it was."""
        return all(len(r.columns["step"]) <= 1 and r.state != "unfinished" for r in self.runs)

    @property
    def headline_axis(self) -> Axis:
        """Compute if it is known, because steps flatter a syllabus with costly batches."""
        return "compute" if "compute" in self.axes else "step"

    def by_group(self) -> dict[str | None, "Curves"]:
        """The runs of each group, with the syllabuses that it has. With no groups, just these."""
        groups: dict[str | None, list[Run]] = {}
        for run in self.runs:
            groups.setdefault(run.group, []).append(run)
        if groups.keys() <= {None}:
            return {None: self}
        return {
            group: replace(self, runs=runs, labels=[x for x in self.labels if x in present])
            for group, runs in groups.items()
            if (present := {run.syllabus for run in runs})
        }

    def runs_of(self, label: str, setting: Setting) -> list[Run]:
        """A syllabus's runs, less those that ended well without ever measuring `setting`."""
        return [
            run
            for run in self.runs
            if run.syllabus == label
            and (run.measures(setting) or run.state not in ("finished", "stopped"))
        ]

    def extent(self, axis: Axis) -> float:
        """How far the study reaches on `axis`, had no run stopped early for being solved."""
        reaches = [run.last(axis) / self._share_of_budget(run) for run in self.runs]
        furthest = float(f"{max(reaches, default=0.0):.15g}")
        return min(furthest, self.budget.get(axis, furthest))  # a last batch may overshoot

    def _share_of_budget(self, run: Run) -> float:
        if run.state != "stopped":
            return 1.0
        shares = [run.last(axis) / limit for axis, limit in self.budget.items()]
        return min(1.0, max(shares, default=1.0)) or 1.0

    def _has(self, axis: Axis) -> bool:
        return all(np.isfinite(run.columns[axis]).all() for run in self.runs) and any(
            run.last(axis) > 0 for run in self.runs
        )


def passes(scores: np.ndarray, scoring: Scoring) -> np.ndarray:
    """`Scoring.is_solved` for an array."""
    if scoring.solved is None:
        return np.zeros(len(scores), dtype=bool)
    return scores < scoring.solved if scoring.better == "lower" else scores > scoring.solved


def infer_endings(curves: Curves, scoring: Scoring) -> Curves:
    """Judge by its length how each run with no recorded ending ended.

    It finished if, on some axis, one more evaluation would take it past its group's longest run.
    """
    longest = {
        group: {axis: max((run.last(axis) for run in own.runs), default=0) for axis in curves.axes}
        for group, own in curves.by_group().items()
    }

    def ending(run: Run) -> State:
        for axis, end in longest[run.group].items():
            gaps = np.diff(run.columns[axis][-3:])
            if run.last(axis) >= end or (len(gaps) and end - run.last(axis) < gaps.max()):
                return "finished"
        passed = [passes(run.curve(s, "step")[1], scoring) for s in SETTINGS if run.measures(s)]
        if all(each.any() for each in passed) and any(each[-1] for each in passed):
            return "stopped"
        return "finished" if curves.max_seeds else "unfinished"  # a race must not wait for it

    runs = [replace(r, state=ending(r)) if r.state == "unknown" else r for r in curves.runs]
    return replace(curves, runs=runs)
