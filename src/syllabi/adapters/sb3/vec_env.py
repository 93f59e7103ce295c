"""The wrapper that owns the curriculum, in the training process."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from stable_baselines3.common.type_aliases import PolicyPredictor
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from syllabi.adapters.gymnasium.apply_task import Job
from syllabi.adapters.gymnasium.episodes import FollowsCurriculum, job_of
from syllabi.adapters.gymnasium.evaluation import Evaluation, rounds_of_evaluation
from syllabi.adapters.gymnasium.processes import PIPE_ERRORS, explain_death
from syllabi.adapters.recording import Recorder
from syllabi.adapters.sb3 import workers
from syllabi.core.chooser import Chooser
from syllabi.core.errors import InputError


class CurriculumVecEnv(FollowsCurriculum, VecEnvWrapper):
    """Draws a task for every episode of every environment, from one curriculum.

    `venv` is a `DummyVecEnv` or `SubprocVecEnv` of `ApplyTask` environments, perhaps inside other
    wrappers such as `VecNormalize`. `curriculum` may also be a `Selection`, whose rows are levels.
    Each episode gives it `reward`, `cost` (its number of steps), `success` if that is defined,
    and `abs_advantage` through `CurriculumCallback`. In `record`, a step is an episode and compute
    is environment steps.

    The host resets an environment in the step that ends its episode, so each environment's next
    task is drawn one episode in advance.
    """

    def __init__(
        self, venv: VecEnv, curriculum: Chooser, *, record: Recorder | None = None
    ) -> None:
        offers = workers.join(venv, "CurriculumVecEnv")
        VecEnvWrapper.__init__(self, venv)
        self._follow(curriculum, record, offers)
        self.has_callback = False

    @property
    def draws(self) -> list[Any]:
        """For each environment, the draw of the episode that the last step or reset was part of."""
        return list(self._latest)

    def reset(self) -> VecEnvObs:
        """Start new episodes. Those that are cut short by this give no feedback."""
        lanes = range(self.num_envs)
        self._draw_for(lanes)
        try:
            workers.stage(self.venv, [job_of(draw) for draw in self._playing if draw])
            observations = self.venv.reset()
            workers.exchange(self.venv, {})
            self._draw_ahead(lanes)
            workers.stage(self.venv, [job_of(draw) for draw in self._following if draw])
        except PIPE_ERRORS as error:
            raise explain_death(self.unwrapped, self._doing, error) from None
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        """Start a step in every environment."""
        self._before_step()
        if self._time == 1:
            self._begin_steps()
        try:
            self.venv.step_async(actions)
        except PIPE_ERRORS as error:
            raise explain_death(self.unwrapped, self._doing, error) from None

    def step_wait(self) -> VecEnvStepReturn:
        """Finish the step."""
        try:
            result = self.venv.step_wait()
            if lanes := result[2].nonzero()[0].tolist():
                self._move_on(lanes)
        except PIPE_ERRORS as error:
            raise explain_death(self.unwrapped, self._doing, error) from None
        return result

    def evaluate(
        self,
        envs: VecEnv,
        model: PolicyPredictor,
        *,
        episodes: int = 20,
        tasks: Iterable[Any] | None = None,
        deterministic: bool = True,
    ) -> dict[Any, Any]:
        """Let `model` play seeded episodes on `envs`, then `report` the scores and return them.

        `envs` is a second vector of `ApplyTask` environments. `episodes`, `tasks` and the result
        are as in `syllabi.adapters.gymnasium.CurriculumVectorEnv.evaluate`.
        """
        self.join_judges(envs)
        run = Evaluation(rounds_of_evaluation(self.curriculum, tasks, episodes), envs.num_envs)
        try:
            workers.stage(envs, run.plans)
            observations: Any = envs.reset()
            workers.exchange(envs, {})
            ended, starts, memory = (
                np.zeros(envs.num_envs, bool),
                np.ones(envs.num_envs, bool),
                None,
            )
            while run.goes_on(ended):
                actions, memory = model.predict(observations, memory, starts, deterministic)
                observations, _, ended, _ = envs.step(actions)
                starts = ended
                if lanes := ended.nonzero()[0].tolist():
                    workers.exchange(envs, {}, lanes)
            outcomes = workers.exchange(envs, dict.fromkeys(run.ids))
        except PIPE_ERRORS as error:
            raise explain_death(envs.unwrapped, run.doing, error) from None
        return self._reported(run.scores(outcomes))

    def close(self) -> None:
        """End the record, and close the environments."""
        if self._time:
            self._finish_record()
        self.venv.close()

    def join_judges(self, envs: VecEnv) -> list[list[str]]:
        offers = workers.join(envs, "Evaluation")
        if envs.unwrapped is self.unwrapped:
            raise InputError("Evaluation would cut training's episodes short. Give another vector.")
        return offers

    def _begin_steps(self) -> None:
        # Not in reset(), which the host calls before the callback can load a saved record.
        if self._advantages and not self.has_callback:
            self._time = 0
            raise InputError(
                "This rule learns from the model's advantages, and only the callback can read "
                "them. Call model.learn(..., callback=CurriculumCallback())."
            )
        self.ledger.begin()

    def _move_on(self, lanes: list[int]) -> None:
        # Drawing before the feedback lets one message to a worker do the work of two.
        ahead = [self._next() for _ in lanes]
        following: dict[int, Job | None] = {}
        for number, draw in zip(self._ids(lanes), ahead, strict=True):
            following[number] = job_of(draw)
        self._end(lanes, workers.exchange(self.venv, following, lanes))
        for lane, draw in zip(lanes, ahead, strict=True):
            self._play(lane, self._following[lane])
            self._following[lane] = draw
