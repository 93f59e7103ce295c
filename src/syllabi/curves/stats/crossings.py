"""When a run counts as solved, and whether it stayed so."""

import math
from dataclasses import dataclass

import numpy as np

from syllabi.core.scoring import SETTINGS, Scoring, Setting
from syllabi.curves.table import Axis, Run, passes

RELAPSE = 0.25  # of the way from the line back to the first score

_RECENT = 12  # evaluations from which a run's noise is judged
_BEND_OF_UNIT_NOISE = 0.6745 * math.sqrt(6)  # the median size of its second differences


@dataclass(frozen=True)
class Line:
    """The threshold in one setting, which a score must pass `solved_for` evaluations running."""

    scoring: Scoring
    setting: Setting
    axis: Axis
    solved_for: int = 1

    def crossing(
        self, run: Run, *, lasting: bool = False, rival: Run | None = None, leeway: float = 0
    ) -> float:
        """When `run` was solved, or infinity.

        With `lasting`, a crossing that the run did not keep is passed over. With a `rival`, the
        run is seen only at the times when that one was evaluated. `leeway` eases the line.
        """
        times, scores = run.curve(self.setting, self.axis)
        eased = leeway if self.scoring.better == "lower" else -leeway
        passed = passes(scores - eased if leeway else scores, self.scoring)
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

    def luck(self, run: Run, rival: Run) -> float:
        """How much noise alone may have given `run`, if it stopped at the best of many tries.

        Its later scores are unknown, so it cannot be read at the times of a sparser rival.
        """
        if run.state != "stopped" or not self._ends_on_solving(run):
            return 0.0
        times, scores = (x[-_RECENT - 1 :] for x in run.curve(self.setting, self.axis))
        looks = rival.curve(self.setting, self.axis)[0]
        if len(scores) < 5 or not len(looks) or times[-1] == times[0]:
            return 0.0
        tries = _pace(looks) / np.diff(times).mean()
        noise = np.median(np.abs(np.diff(scores[:-1], 2))) / _BEND_OF_UNIT_NOISE
        return float(noise * math.sqrt(2 * math.log(max(1, tries))))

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
    return times is others or bool((times[: len(others)] == others[: len(times)]).all())


def _pace(times: np.ndarray) -> float:
    """The gap between evaluations near the end. The very last is often cut short."""
    return float(np.diff(times[-3:]).max() if len(times) > 1 else times[0]) or 1.0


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
    pace = _pace(looks)
    beyond = looks[-1] + np.ceil((times - looks[-1]) / pace - 1e-9) * pace
    next_look = np.searchsorted(looks, times * (1 - 1e-12))
    seen_at = np.where(next_look < len(looks), looks[np.minimum(next_look, len(looks) - 1)], beyond)
    latest = np.append(np.diff(seen_at) > 0, True)
    return seen_at[latest], passed[latest]
