"""The wrappers that own the curriculum, in the training process."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper

from syllabi.adapters.gymnasium.apply_task import Outcomes, gathered
from syllabi.adapters.gymnasium.episodes import FollowsCurriculum, job_of
from syllabi.adapters.gymnasium.evaluation import Evaluation, rounds_of_evaluation
from syllabi.adapters.gymnasium.processes import PIPE_ERRORS, explain_death, refuse_private_copy
from syllabi.adapters.recording import Recorder
from syllabi.core.chooser import Chooser
from syllabi.core.draws import Choice
from syllabi.core.errors import InputError


class CurriculumEnv(FollowsCurriculum, gym.Wrapper):
    """Draws a task at each reset, and tells the curriculum how its episode ended.

    `env` is an `ApplyTask`, perhaps inside other wrappers. `curriculum` and `record` are as for
    `CurriculumVectorEnv`. It is refused in the environments of a vector, where each would have
    a private copy of the curriculum.
    """

    def __init__(
        self, env: gym.Env, curriculum: Chooser, *, record: Recorder | None = None
    ) -> None:
        if not (isinstance(env, gym.Env) and env.has_wrapper_attr("_syllabi_join")):
            raise InputError(
                "CurriculumEnv takes one environment wrapped in ApplyTask, as in "
                f"CurriculumEnv(ApplyTask(env), curriculum); got {env!r:.80}. "
                "For a vector, use CurriculumVectorEnv."
            )
        gym.Wrapper.__init__(self, env)
        self._follow(curriculum, record, [env.get_wrapper_attr("_syllabi_join")(os.getpid())])
        self._used_in: int | None = None

    @property
    def draw(self) -> Any:
        """The draw of the latest episode, or a selection's pick."""
        return self._latest[0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode. One that is cut short by this gives no feedback."""
        if self._used_in != os.getpid():
            refuse_private_copy(self.curriculum)
            self._used_in = os.getpid()
        self._begin(seed)
        self._draw_for([0])
        self.env.get_wrapper_attr("_syllabi_stage")(job_of(self.draw))
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take a step."""
        self._before_step()
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            exchange = self.env.get_wrapper_attr("_syllabi_exchange")
            self._end([0], gathered([exchange(dict.fromkeys(self._ids([0])))]))
        return observation, reward, terminated, truncated, info

    def close(self) -> None:
        """End the record, and close the environment."""
        self._finish_record()
        self.env.close()


class CurriculumVectorEnv(FollowsCurriculum, VectorWrapper):
    """Draws a task for every episode of every environment, from one curriculum.

    `env` is a sync or async vector of `ApplyTask` environments, in any autoreset mode.
    `curriculum` may also be a `Selection`, whose rows are levels. Each episode gives it `reward`,
    `cost` (its number of steps), `success` if that is defined, and `abs_advantage` through
    `observe_advantages`. In `record`, a step is an episode and compute is environment steps.

    In `SAME_STEP` mode one episode for each environment is drawn in advance.
    """

    def __init__(
        self, env: VectorEnv, curriculum: Chooser, *, record: Recorder | None = None
    ) -> None:
        offers = _join(env, "CurriculumVectorEnv")
        VectorWrapper.__init__(self, env)
        vector: Any = env.unwrapped
        self._vector, self._mode = vector, vector.autoreset_mode
        self._follow(curriculum, record, offers)

    @property
    def draws(self) -> list[Any]:
        """For each environment, the draw of the episode that the last step or reset was part of."""
        return list(self._latest)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start new episodes. Those that are cut short by this give no feedback."""
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs, dtype=bool))
        lanes = np.flatnonzero(mask).tolist()
        self._begin(seed)
        self._draw_for(lanes)
        try:
            self._stage(self._playing, lanes)
            result = self.env.reset(seed=seed, options=options)
            if self._mode is AutoresetMode.SAME_STEP:
                self._draw_ahead(lanes)
                self._stage(self._following, lanes)
        except PIPE_ERRORS as error:
            raise explain_death(self._vector, self._doing, error) from None
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Take a step in every environment."""
        self._before_step()
        try:
            result = self.env.step(actions)
            if lanes := (result[2] | result[3]).nonzero()[0].tolist():
                self._move_on(lanes)
        except PIPE_ERRORS as error:
            raise explain_death(self._vector, self._doing, error) from None
        return result

    def evaluate(
        self,
        envs: VectorEnv,
        act: Callable[[Any], Any],
        *,
        episodes: int = 20,
        tasks: Iterable[Any] | None = None,
    ) -> dict[Any, Any]:
        """Play seeded episodes on `envs`, then `report` the scores and return them.

        `envs` is a second vector of `ApplyTask` environments, and `act(observations)` returns
        their actions. Each task is played `episodes` times, and has a mean `reward` and `success`
        and a total `cost`. `tasks` narrows this to those and the ones that the syllabus wants.

        For a `Selection`, `episodes` held-out levels are played once each, for one set of scores.
        They are the seeds from its `size` up, unless `tasks` lists others.
        """
        _join(envs, "evaluate()")
        vector: Any = envs.unwrapped
        if vector is self._vector:
            raise InputError("evaluate() would cut training's episodes short. Give another vector.")
        run = Evaluation(rounds_of_evaluation(self.curriculum, tasks, episodes), envs.num_envs)
        try:
            _call(vector, "_syllabi_stage", dict(enumerate(run.plans)))
            observations, ended = envs.reset()[0], np.zeros(envs.num_envs, bool)
            while run.goes_on(ended):
                if vector.autoreset_mode is AutoresetMode.DISABLED and ended.any():
                    observations, _ = envs.reset(options={"reset_mask": ended})
                observations, _, terminated, truncated, _ = envs.step(act(observations))
                ended = terminated | truncated
            outcomes = _outcomes(vector, range(envs.num_envs), run.ids)
        except PIPE_ERRORS as error:
            raise explain_death(vector, run.doing, error) from None
        return self._reported(run.scores(outcomes))

    def close(self, **kwargs: Any) -> None:
        """End the record, and close the environments."""
        self._finish_record()
        self.env.close(**kwargs)

    def _move_on(self, lanes: list[int]) -> None:
        self._end(lanes, _outcomes(self._vector, lanes, self._ids(lanes)))
        if self._mode is AutoresetMode.NEXT_STEP:
            for lane in lanes:
                self._play(lane, self._next(), idle_steps=1)
            self._stage(self._playing, lanes)
        elif self._mode is AutoresetMode.SAME_STEP:
            for lane in lanes:
                self._play(lane, self._following[lane])
                self._following[lane] = self._next()
            self._stage(self._following, lanes)

    def _stage(self, draws: list[Choice | None], lanes: list[int]) -> None:
        jobs = {lane: job_of(draw) for lane in lanes if (draw := draws[lane])}
        _call(self._vector, "_syllabi_stage", jobs)


def _join(env: VectorEnv, who: str) -> list[list[str]]:
    vector = env.unwrapped if isinstance(env, VectorEnv) else None
    if not (
        isinstance(vector, SyncVectorEnv | AsyncVectorEnv)
        and all(vector.call("has_wrapper_attr", "_syllabi_join"))
    ):
        raise InputError(
            f"{who} takes a sync or async vector whose environments are each wrapped in ApplyTask, "
            "as from make_vec(..., vectorization_mode='sync', wrappers=[ApplyTask]); "
            f"got {env!r:.80}."
        )
    return list(vector.call("_syllabi_join", os.getpid()))


def _outcomes(vector: Any, lanes: Iterable[int], ids: Iterable[int]) -> Outcomes:
    asked = dict.fromkeys(ids)
    return gathered(_call(vector, "_syllabi_exchange", dict.fromkeys(lanes, asked)))


def _call(vector: Any, name: str, arguments: Mapping[int, Any]) -> list[Any]:
    """As the vector's `call`, which would wake every environment for the sake of one."""
    if isinstance(vector, SyncVectorEnv):
        envs = vector.envs
        return [envs[lane].get_wrapper_attr(name)(given) for lane, given in arguments.items()]
    vector._assert_is_running()
    for lane, given in arguments.items():
        vector.parent_pipes[lane].send(("_call", (name, (given,), {})))
    return [vector.parent_pipes[lane].recv()[0] for lane in arguments]
