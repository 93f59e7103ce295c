"""When a run counts as solved, and whether it stayed so."""

import math
from dataclasses import dataclass

import numpy as np

from syllabi.core.scoring import SETTINGS, Scoring, Setting
from syllabi.curves.table import Axis, Run, passes

RELAPSE = 0.25  # of the way from the line back to the first score


@dataclass(frozen=True)
class Line:
    """The threshold in one setting, which a score must pass `solved_for` evaluations running."""

    scoring: Scoring
    setting: Setting
    axis: Axis
    solved_for: int = 1

    def crossing(self, run: Run, *, lasting: bool = False, rival: Run | None = None) -> float:
        """When `run` was solved, or infinity.

        With `lasting`, a crossing that the run did not keep is passed over. With a `rival`, the
        run is seen only at the times when that one was evaluated.
        """
        times, scores = run.curve(self.setting, self.axis)
        passed = passes(scores, self.scoring)
        if not passed.any():
            return math.inf
        if run.state == "stopped" and self._ends_on_solving(run):
            passed = np.logical_or.accumulate(passed)  # it had no chance to show more
        elif lasting and (run.state == "diverged" or self._falls_back(scores, passed)):
            return math.inf
        if rival is not None:
            times, passed = _as_seen_at(rival.curve(self.setting, self.axis)[0], times, passed)
        streaks = self._streaks(passed, goes_on=run.state == "stopped")
        if lasting:
            streaks[: _turning_point(passed)] = False
        return float(times[streaks.argmax()]) if streaks.any() else math.inf

    def _streaks(self, passed: np.ndarray, goes_on: bool) -> np.ndarray:
        """For each evaluation, whether it starts a long enough streak."""
        length = min(self.solved_for, len(passed) + 1)
        if length == 1:
            return passed.copy()
        counts = np.concatenate([[0], passed, np.full(length - 1, goes_on)]).cumsum()
        return counts[length:] - counts[:-length] == length

    def _ends_on_solving(self, run: Run) -> bool:
        """Whether the last evaluation was the first by which every setting had been solved."""
        passed = [passes(run.columns[s], self.scoring) for s in SETTINGS if run.measures(s)]
        return all(each.any() for each in passed) and not all(each[:-1].any() for each in passed)

    def _falls_back(self, scores: np.ndarray, passed: np.ndarray) -> bool:
        """Whether the run ends short of the line, by more than one noisy evaluation would."""
        last, first = np.abs(scores[[-1, 0]] - (self.scoring.solved or 0))
        return not passed[-1] and bool(not passed[-2] or last > RELAPSE * first)


def same_grid(times: np.ndarray, others: np.ndarray) -> bool:
    """Whether two runs were evaluated at the same times, for as long as both lasted."""
    return np.array_equal(times[: len(others)], others[: len(times)])


def _turning_point(passed: np.ndarray) -> int:
    """The first evaluation from which those past the line always outnumber the others."""
    lead = np.concatenate([[0], np.where(passed, 1, -1).cumsum()])
    return len(passed) - int(lead[::-1].argmin())


def _as_seen_at(
    looks: np.ndarray, times: np.ndarray, passed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each look sees only the latest evaluation since the look before.

    So a run gains neither earlier nor more chances to pass. Looks that end go on at their pace.
    """
    if same_grid(times, looks):
        return times, passed
    pace = np.diff(looks[-3:], prepend=[] if len(looks) > 1 else 0).max() or 1.0
    beyond = looks[-1] + np.ceil((times - looks[-1]) / pace - 1e-9) * pace
    next_look = np.searchsorted(looks, times * (1 - 1e-12))
    seen_at = np.where(next_look < len(looks), looks[np.minimum(next_look, len(looks) - 1)], beyond)
    latest = np.append(np.diff(seen_at) > 0, True)
    return seen_at[latest], passed[latest]
