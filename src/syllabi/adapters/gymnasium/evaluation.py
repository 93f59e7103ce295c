"""Plays a fixed list of seeded episodes on a vector of any size, and averages them by task."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from syllabi.adapters.gymnasium.apply_task import Job
from syllabi.core.chooser import Chooser
from syllabi.core.draws import chance
from syllabi.core.errors import InputError, check_number


def rounds_of_evaluation(
    chooser: Chooser, tasks: Iterable[Any] | None, episodes: int
) -> dict[Any, list[Any]]:
    """The task of each episode to play, under the task that its score is reported for."""
    check_number("Evaluation", "episodes", episodes, whole=True, at_least=1)
    return chooser.test_episodes(episodes, tasks)


class Evaluation:
    """Deals the episodes out in advance, so that short ones are not favoured.

    An episode's seed depends only on its place within its task. So every round, every arm and
    every number of environments plays the same episodes.
    """

    def __init__(self, rounds: Mapping[Any, list[Any]], lanes: int) -> None:
        self._jobs: list[Job] = []
        self._ids: dict[Any, range] = {}
        for label, tasks in rounds.items():
            self._ids[label] = ids = range(len(self._jobs), len(self._jobs) + len(tasks))
            for place, task in enumerate(tasks):
                self._jobs.append(Job(ids[place], task, chance("evaluation", place)[1]))
        if not self._jobs:
            raise InputError("There is nothing to evaluate. Give at least one task or level.")
        idle = [Job(None, self._jobs[0].task)]
        self.plans = [self._jobs[lane::lanes] or idle for lane in range(lanes)]
        self.ids = range(len(self._jobs))
        self._shares = np.bincount(np.arange(len(self._jobs)) % lanes, minlength=lanes)
        self._ended = np.zeros(lanes, np.int64)

    def goes_on(self, ended: np.ndarray) -> bool:
        """Count the episodes that a step has ended, and say whether any are left."""
        self._ended += ended
        return bool((self._ended < self._shares).any())

    def doing(self, lane: int) -> str:
        """What a lane is playing, for an error."""
        now, *later = self.plans[lane][min(self._ended[lane], len(self.plans[lane]) - 1) :]
        following = f", or starting the task {later[0].task}" if later else ""
        return f"being evaluated on the task {now.task}{following}"

    def scores(self, outcomes: Mapping[Any, Mapping[str, float]]) -> dict[Any, dict[str, float]]:
        """Each task's mean `reward` and `success`, and its `cost` in steps over all episodes."""
        scores = {}
        for label, ids in self._ids.items():
            played = [outcome_of(self._jobs[number], outcomes) for number in ids]
            totals = {name: sum(each[name] for each in played) for name in played[0]}
            means = {name: total / len(played) for name, total in totals.items()}
            scores[label] = means | {"cost": totals["cost"]}
        return scores


def outcome_of(job: Job, outcomes: Mapping[Any, Any]) -> dict[str, float]:
    """How the episode of `job` went, given what the environments have answered."""
    if job.id not in outcomes:
        raise InputError(
            f"An episode of {job.task} ended that ApplyTask never began. Put ApplyTask "
            "outside any wrapper that ends episodes without resetting the environment."
        )
    return outcomes[job.id]
