"""A curriculum over the episodes of Gymnasium environments, single or vector.

`ApplyTask` wraps each environment, in whichever process that lives. `CurriculumEnv` or
`CurriculumVectorEnv` goes around it in the training process, and owns the curriculum.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, SupportsFloat

import numpy as np

from syllabi.adapters.gymnasium_episodes import FollowsCurriculum
from syllabi.adapters.hosts import require_host
from syllabi.adapters.recording import Recorder
from syllabi.curriculum import Curriculum
from syllabi.draws import Draw
from syllabi.errors import InputError, listing

require_host("gymnasium", at_least="1.4", below="2", extra="gymnasium")

import gymnasium as gym  # noqa: E402
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper  # noqa: E402

__all__ = ["ApplyTask", "CurriculumEnv", "CurriculumVectorEnv"]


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


class CurriculumEnv(FollowsCurriculum, gym.Wrapper):
    """Draws a task at each reset, and tells the curriculum how its episode ended.

    `env` is an `ApplyTask`, perhaps inside other wrappers.
    """

    def __init__(
        self, env: gym.Env, curriculum: Curriculum, *, record: Recorder | None = None
    ) -> None:
        if not (isinstance(env, gym.Env) and env.has_wrapper_attr("_syllabi_metrics")):
            raise InputError(
                "CurriculumEnv takes one environment wrapped in ApplyTask, as in "
                f"CurriculumEnv(ApplyTask(env, options=...), curriculum); got {env!r:.80}. "
                "For a vector, use CurriculumVectorEnv."
            )
        gym.Wrapper.__init__(self, env)
        self._follow(curriculum, record, 1, env.get_wrapper_attr("_syllabi_metrics")())

    @property
    def draw(self) -> Draw | None:
        """The draw of the latest episode."""
        return self._latest[0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode. One that is cut short by this gives no feedback."""
        self._draw_for([0])
        self.env.set_wrapper_attr("_syllabi_draw", self._playing[0])
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take a step."""
        self._before_step()
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            self._end([0], self.env.get_wrapper_attr("_syllabi_outcomes"))
        return observation, reward, terminated, truncated, info

    def close(self) -> None:
        """End the record, and close the environment."""
        self._finish_record()
        self.env.close()


class CurriculumVectorEnv(FollowsCurriculum, VectorWrapper):
    """Draws a task for every episode of every environment, from one curriculum.

    `env` is a sync or async vector of `ApplyTask` environments, in any autoreset mode.
    """

    def __init__(
        self, env: VectorEnv, curriculum: Curriculum, *, record: Recorder | None = None
    ) -> None:
        vector: Any = env.unwrapped if isinstance(env, VectorEnv) else None
        if not (
            hasattr(vector, "set_attr") and all(vector.call("has_wrapper_attr", "_syllabi_metrics"))
        ):
            raise InputError(
                "CurriculumVectorEnv takes a sync or async vector whose environments are each "
                "wrapped in ApplyTask, as from make_vec(..., vectorization_mode='sync', "
                f"wrappers=[lambda env: ApplyTask(env, options=...)]); got {env!r:.80}."
            )
        VectorWrapper.__init__(self, env)
        self._vector = vector
        self._mode = vector.autoreset_mode
        on_offer = set.intersection(*map(set, vector.call("_syllabi_metrics")))
        self._follow(curriculum, record, env.num_envs, on_offer)

    @property
    def draws(self) -> list[Draw | None]:
        """For each environment, the draw of the episode that the last step or reset was part of."""
        return list(self._latest)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start new episodes. Those that are cut short by this give no feedback."""
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs, dtype=bool))
        lanes = np.flatnonzero(mask).tolist()
        self._draw_for(lanes)
        self._vector.set_attr("_syllabi_draw", list(self._playing))
        result = self.env.reset(seed=seed, options=options)
        if self._mode is AutoresetMode.SAME_STEP:
            self._stage_following(lanes)
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Take a step in every environment."""
        self._before_step()
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        if lanes := [lane for lane, ended in enumerate((terminated | truncated).tolist()) if ended]:
            self._end(lanes, self._outcomes)
            if self._mode is AutoresetMode.NEXT_STEP:
                self._fill(self._playing, lanes)
                self._vector.set_attr("_syllabi_draw", list(self._playing))
            elif self._mode is AutoresetMode.SAME_STEP:
                for lane in lanes:
                    self._playing[lane], self._following[lane] = self._following[lane], None
                self._stage_following(lanes)
        return observations, rewards, terminated, truncated, infos

    def close(self, **kwargs: Any) -> None:
        """End the record, and close the environments."""
        self._finish_record()
        self.env.close(**kwargs)

    def _stage_following(self, lanes: list[int]) -> None:
        self._fill(self._following, lanes)
        self._vector.set_attr("_syllabi_draw", list(self._following))

    def _outcomes(self, draw_ids: list[int]) -> dict[int, dict[str, float]]:
        found = self._vector.call("_syllabi_outcomes", draw_ids)
        return {draw_id: outcome for each in found for draw_id, outcome in each.items()}
