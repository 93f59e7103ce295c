"""Ties the curriculum to a model: its advantages, its logger, its evaluations and its file."""

import copy
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize, unwrap_vec_wrapper

from syllabi.adapters._shared.hosts import require_needs
from syllabi.adapters.gymnasium.evaluation import rounds_of_evaluation
from syllabi.adapters.sb3.vec_env import CurriculumVecEnv
from syllabi.core.errors import InputError, check_number
from syllabi.core.tasks import metric_names

_SAVED_AS = "syllabi_state"
_WIDEST_PRINTED = 33  # the host cuts longer names short, and raises if two then match


class CurriculumCallback(BaseCallback):
    """Give this to `learn`, for a model whose environment has a `CurriculumVecEnv`.

    It hands over each rollout's advantages, and logs the figures under `curriculum/`. From then on
    `model.save` and the host's checkpoints hold the curriculum and the record, and a loaded model
    carries on from them. With `resume=False` what a loaded model holds is ignored, and with
    `strict=False` what still applies is kept after the tasks or options have changed.

    `eval_env` is a second vector of `ApplyTask` environments. The model is evaluated on it at the
    start, after the first update past every `eval_every` environment steps, and at the end.
    `eval_episodes`, `eval_tasks` and `deterministic` go to `CurriculumVecEnv.evaluate`. The scores
    are logged under `eval_tasks/`, for up to 32 tasks one by one, and kept in `scores`. A
    `VecNormalize` around `eval_env` is given training's statistics. If you call `evaluate` or
    `report` yourself, pass `eval_every=None`.
    """

    def __init__(
        self,
        eval_env: VecEnv | None = None,
        *,
        eval_every: int | None = 10_000,
        eval_episodes: int = 20,
        eval_tasks: Iterable[Any] | None = None,
        deterministic: bool = True,
        resume: bool = True,
        strict: bool = True,
    ) -> None:
        super().__init__()
        if not isinstance(eval_env, VecEnv | None):
            raise InputError(
                "CurriculumCallback: eval_env must be a vector, as from make_vec_env(..., "
                f"wrapper_class=ApplyTask); got {eval_env!r:.60}."
            )
        if eval_every is not None:
            check_number("CurriculumCallback", "eval_every", eval_every, above=0)
        self.scores: dict[Any, Any] = {}
        self._judges, self._every, self._episodes = eval_env, eval_every, eval_episodes
        self._tasks = None if eval_tasks is None else list(eval_tasks)
        self._deterministic, self._resume, self._strict = deterministic, resume, strict
        self._logged_at = -1

    def _init_callback(self) -> None:
        env = unwrap_vec_wrapper(self.training_env, CurriculumVecEnv)
        if env is None:
            raise InputError(
                "CurriculumCallback needs a model that trains on CurriculumVecEnv(env, curriculum)."
            )
        self._env: CurriculumVecEnv = env
        self._check_needs()
        link = getattr(self.model, _SAVED_AS, None)
        if not (isinstance(link, _Link) and link.env is env):
            link = _Link(env, self._load(link) if self._resume else None)
            setattr(self.model, _SAVED_AS, link)
        self._link: _Link = link
        env.has_callback = True
        env.ledger.begin()

    def _on_rollout_start(self) -> None:
        last, every = self._link.evaluated_at, self._every
        if every and (last is None or last // every != self.model.num_timesteps // every):
            self._evaluate()
        self._log_figures()

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        if isinstance(self.model, OnPolicyAlgorithm):
            self._env.observe_advantages(self.model.rollout_buffer.advantages)
        self._log_figures()

    def _on_training_end(self) -> None:
        if self._every and self._link.evaluated_at != self.model.num_timesteps:
            self._evaluate()
        self._env.ledger.finish()

    def _check_needs(self) -> None:
        env, steered = self._env, self._env.ledger.chooser
        if env.needs_advantages and not isinstance(self.model, OnPolicyAlgorithm):
            raise InputError(
                f"{type(steered.rule).__name__} learns from advantages, which "
                f"{type(self.model).__name__} does not compute. Use PPO or A2C, or a rule that "
                "learns from success."
            )
        if self._judges is not None:
            offered = env.join_judges(self._judges)[0]
            rounds_of_evaluation(env.curriculum, self._tasks, self._episodes)
            cure = "Score by reward, or give its environments ApplyTask(..., success=)."
            require_needs(steered, "eval_env", training=None, validation=offered, cure=cure)
        elif self._every and steered.to_evaluate():
            cure = "Give it eval_env=, or eval_every=None if you report the scores yourself."
            require_needs(steered, "CurriculumCallback", training=None, validation=(), cure=cure)

    def _load(self, saved: object) -> int | None:
        """Carry on from what a loaded model holds, and say when it was last evaluated."""
        model = self.model
        if not isinstance(saved, Mapping):
            if saved is None and model.num_timesteps and not self._env.ledger.steps_done:
                raise InputError(
                    "This model was saved without a curriculum, so there is none to resume. To "
                    "start one from its beginning, pass CurriculumCallback(resume=False)."
                )
            return None
        try:
            self._env.load_for(saved, self._strict, "CurriculumCallback")
        except InputError as error:
            raise InputError(
                f"{error} To ignore the model's state, pass CurriculumCallback(resume=False)."
            ) from None
        # The host has already reset the environments, to tasks that the state has now replaced.
        model._last_obs = self.training_env.reset()  # type: ignore[assignment]
        if normaliser := model.get_vec_normalize_env():
            model._last_original_obs = normaliser.get_original_obs()
        return saved.get("evaluated_at")

    def _evaluate(self) -> None:
        if self._judges is None:
            return
        theirs, ours = self.model.get_vec_normalize_env(), unwrap_vec_normalize(self._judges)
        if theirs and theirs.norm_obs:
            if not ours:
                raise InputError("Training has a VecNormalize, so put one around eval_env too.")
            ours.obs_rms, ours.training = copy.deepcopy(theirs.obs_rms), False
        self.scores = self._env.evaluate(
            self._judges,
            self.model,
            episodes=self._episodes,
            tasks=self._tasks,
            deterministic=self._deterministic,
        )
        self._link.evaluated_at = self.model.num_timesteps
        self._record(_score_figures(self.scores))
        self._record(self._env.figures())
        self.logger.record("time/total_timesteps", self.model.num_timesteps, exclude="tensorboard")
        self.logger.dump(self.model.num_timesteps)

    def _log_figures(self) -> None:
        # An off-policy model has a rollout every few steps, and most of them change nothing.
        episodes = self._env.ledger.steps_done
        if episodes != self._logged_at or "curriculum/skipped" not in self.logger.name_to_value:
            self._logged_at = episodes
            self._record(self._env.figures())

    def _record(self, figures: Mapping[str, float]) -> None:
        for name, value in figures.items():
            fits = len(name.partition("/")[2]) <= _WIDEST_PRINTED
            self.logger.record(name, value, exclude=None if fits else ("stdout", "log"))


class _Link:
    """Stands among the model's attributes, and is pickled as the state of that moment.

    It comes back as a plain dict, so a saved model also loads where syllabi is not installed.
    """

    __slots__ = "env", "evaluated_at"

    def __init__(self, env: CurriculumVecEnv, evaluated_at: int | None) -> None:
        self.env, self.evaluated_at = env, evaluated_at

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[str]]:
        state = self.env.state_dict() | {"evaluated_at": self.evaluated_at}
        return json.loads, (json.dumps(state),)


def _score_figures(scores: Mapping[Any, Any]) -> dict[str, float]:
    by_task = [each for each in scores.values() if isinstance(each, Mapping)] or [scores]
    names = metric_names(scores) if 1 < len(by_task) <= 32 else []
    figures = {}
    for metric in by_task[0].keys() - {"cost"}:
        values = [each[metric] for each in by_task]
        figures[f"eval_tasks/{metric}"] = sum(values) / len(values)
        for name, value in zip(names, values, strict=False):
            figures[f"eval_tasks/{metric}/{name}"] = value
    return figures
