"""The wrappers that own the curriculum, in the training process."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from syllabi.adapters.gymnasium.episodes import FollowsCurriculum
from syllabi.adapters.recording import Recorder
from syllabi.core.curriculum import Curriculum
from syllabi.core.draws import Draw
from syllabi.core.errors import InputError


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
