"""The wrapper that sets one environment to its task, in whichever process that lives."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, SupportsFloat

import gymnasium as gym

from syllabi.core.draws import Draw
from syllabi.core.errors import InputError, listing


@dataclass
class _Episode:
    draw_id: int | None
    reward: float = 0.0
    steps: int = 0
    info: dict[str, Any] = field(default_factory=dict)


class ApplyTask(gym.Wrapper):
    """Sets `env` to a task at every reset, automatic ones included, and scores each episode.

    Say how it takes a task with `options(task)`, which returns options for `reset`, or with
    `configure(env, task)`, which changes the environment just before `reset`, or with both.
    `success` is a key of the last step's `info`, or a function `success(reward, info)` of the
    episode's summed reward and that `info`. It must come to a number from 0 to 1.
    """

    def __init__(
        self,
        env: gym.Env,
        *,
        options: Callable[[Any], Mapping[str, Any]] | None = None,
        configure: Callable[[gym.Env, Any], object] | None = None,
        success: str | Callable[[float, dict[str, Any]], SupportsFloat] | None = None,
    ) -> None:
        if not isinstance(env, gym.Env):
            raise InputError(
                f"ApplyTask wraps one environment; got {env!r:.60}. For a vector, wrap each of "
                "its environments, as make_vec(..., wrappers=[...]) does."
            )
        given = [way for way in (options, configure) if way is not None]
        if not given or not all(map(callable, given)):
            raise InputError(
                "ApplyTask needs a function that hands a task to the environment: "
                "options=lambda task: {...} for reset(), or configure=lambda env, task: ..."
            )
        if not (success is None or isinstance(success, str) or callable(success)):
            raise InputError(
                "ApplyTask: success must be a key of info, or a function like "
                f"lambda reward, info: reward > 0; got {success!r:.60}."
            )
        super().__init__(env)
        self._options, self._configure, self._success = options, configure, success
        self._task: Any = None
        self._draw_id: int | None = None
        self._episode = self._previous = _Episode(None)

    def set_task(self, task: Any) -> None:
        """Play `task` from the next reset on. For validation, where no curriculum sets it."""
        self._task, self._draw_id = task, None

    def outcome(self) -> dict[str, float]:
        """The episode's summed `reward`, its `cost` in steps and, if defined, its `success`."""
        return self._score(self._episode)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode of the task that was last set."""
        if self._task is None:
            raise InputError(
                "ApplyTask has no task. Wrap it in CurriculumEnv, or its vector in "
                "CurriculumVectorEnv, or call set_task(task) before reset()."
            )
        if self._configure:
            self._configure(self.env, self._task)
        if self._options:
            options = self._with_task(options or {}, self._options(self._task))
        self._previous, self._episode = self._episode, _Episode(self._draw_id)
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take a step, and add it to the episode's score."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._episode.reward += float(reward)
        self._episode.steps += 1
        self._episode.info = info
        return observation, reward, terminated, truncated, info

    def _with_task(self, given: Mapping[str, Any], for_task: object) -> dict[str, Any]:
        if not isinstance(for_task, Mapping):
            raise InputError(
                f"ApplyTask: options(task) must return a dict for reset(); got {for_task!r:.60}."
            )
        if clashes := [repr(name) for name in given if name in for_task]:
            raise InputError(f"The task sets {listing(clashes)}. Remove it from reset(options=).")
        return {**given, **for_task}

    def _score(self, episode: _Episode) -> dict[str, float]:
        outcome = {"reward": episode.reward, "cost": float(episode.steps)}
        if self._success is None:
            return outcome
        if callable(self._success):
            success = self._success(episode.reward, episode.info)
        elif self._success in episode.info:
            success = episode.info[self._success]
        else:
            raise InputError(
                f"The episode's last info has no {self._success!r}; it has "
                f"{listing(map(repr, episode.info), 10) or 'no keys'}. Name one of its keys, or "
                "give a function: success=lambda reward, info: ..."
            )
        if success is None or (isinstance(success, SupportsFloat) and not math.isfinite(success)):
            return outcome | {"success": math.nan}  # which is skipped
        if not (isinstance(success, SupportsFloat) and 0 <= float(success) <= 1):
            raise InputError(f"An episode's success must be from 0 to 1; got {success!r:.60}.")
        return outcome | {"success": float(success)}

    # The outer wrappers reach these by name, through other wrappers and across processes.

    def _syllabi_metrics(self) -> list[str]:
        return ["reward", "cost"] + ["success"] * (self._success is not None)

    def _syllabi_outcomes(self, draw_ids: list[int]) -> dict[int | None, dict[str, float]]:
        # A vector that resets in the same step has already begun the next episode.
        episodes = {episode.draw_id: episode for episode in (self._previous, self._episode)}
        return {key: self._score(episode) for key, episode in episodes.items() if key in draw_ids}

    @property
    def _syllabi_draw(self) -> None:
        return None

    @_syllabi_draw.setter
    def _syllabi_draw(self, draw: Draw | None) -> None:
        if draw is not None:
            self._task, self._draw_id = draw.task, draw.id
