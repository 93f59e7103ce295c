"""The wrapper that sets one environment to its task, in whichever process that lives."""

import math
import os
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple, SupportsFloat

import gymnasium as gym
import numpy as np

from syllabi.adapters.gymnasium.applied import OptionsCheck, configured
from syllabi.adapters.gymnasium.switching import Switch, layers
from syllabi.core.errors import InputError, listing

Outcomes = dict[int | None, dict[str, float]]


class Job(NamedTuple):
    """An episode to play. Its outcome is asked for by `id`."""

    id: int | None
    task: Any
    seed: int | None = None


@dataclass(slots=True)
class _Episode:
    job: Job
    reward: float = 0.0
    steps: int = 0
    info: dict[str, Any] = field(default_factory=dict)


class ApplyTask(gym.Wrapper):
    """Sets `env` to a task at every reset, automatic ones included, and scores each episode.

    With neither `options` nor `configure`, a task is read by its type:

    - A string is an environment id. It takes the place of what `gym.make` built, under your own
      wrappers and with the arguments that you gave `gym.make`.
    - A whole number, such as a `Selection`'s level, is the seed for `reset`.
    - A mapping, such as a task of `Tasks.grid`, holds the options for `reset`. One that the
      environment never reads is an error.

    Otherwise `options(task)` returns the options for `reset`, and `configure(env, task)` changes
    the environment just before `reset`. It may use `env.np_random`, which is seeded by then. If it
    returns another environment, that plays the episode in place of `env` and its wrappers.
    Options of your own to `reset` are kept, unless a key clashes.

    `success` is a key of the last step's `info`, or a function `success(reward, info)` of the
    episode's summed reward and that `info`. It must come to a number from 0 to 1.

    Put this wrapper outside those that end episodes, such as `TimeLimit`, and inside those that
    normalise rewards. Every task must have the same spaces.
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
        if not all(way is None or callable(way) for way in (options, configure)):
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
        self._given, self._base = env, env.unwrapped
        self._spaces = env.action_space, env.observation_space
        self._options, self._configure, self._success = options, configure, success
        self._switch: Switch | None = None
        self._check = OptionsCheck(all_of=options is not None)
        self._staged = Job(None, None)
        self._plan: deque[Job] = deque()  # an evaluation's episodes, which go before it
        self._episode = _Episode(self._staged)
        self._begun: deque[_Episode] = deque(maxlen=2)
        self._remote = self._holds_faults = False
        self._fault: Exception | None = None

    def set_task(self, task: Any) -> None:
        """Play `task` from the next reset on. For validation, where no curriculum sets it."""
        self._staged = Job(None, task)

    def outcome(self) -> dict[str, float]:
        """The episode's summed `reward`, its `cost` in steps and, if defined, its `success`."""
        return self._score(self._episode)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode of the task that was last set."""
        if self._plan and self._episode.job is self._plan[0] and self._episode.steps:
            self._plan.popleft()
        job = self._plan[0] if self._plan else self._staged
        if job.task is None:
            raise InputError(
                "ApplyTask has no task. Wrap it in CurriculumEnv, or its vector in "
                "CurriculumVectorEnv or CurriculumVecEnv, or call set_task(task) before reset()."
            )
        played = self._episode.steps > 0
        if self._begun and not played:
            self._begun.pop()
        self._episode = _Episode(job)
        self._begun.append(self._episode)
        try:
            if played:
                self._check.settle()
            return self._start(job.task, seed if job.seed is None else job.seed, options)
        except Exception as error:
            self._fail(InputError, f"The environment cannot start the task {job.task}", error)
            return self._spaces[1].sample(), {}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take a step, and add it to the episode's score."""
        episode = self._episode
        try:
            result = self.env.step(action)
        except Exception as error:
            what = f"The environment failed in an episode of the task {episode.job.task}"
            if not self._remote:  # the caller may catch its environment's own errors
                error.add_note(f"{what}.")
                raise
            self._fail(RuntimeError, what, error)
            return self._spaces[1].sample(), 0.0, True, False, {}
        episode.reward += float(result[1])
        episode.steps += 1
        episode.info = result[4]
        return result

    def close(self) -> None:
        """Close the environment, and any that has stood in for it."""
        if self._switch:
            self._switch.close()
        elif self.env.unwrapped is not self._given.unwrapped:
            self._given.close()
        self.env.close()

    def _start(self, task: Any, seed: int | None, options: Any) -> tuple[Any, dict[str, Any]]:
        before = self._base
        for_task: list[object] = []  # the options that the task gives, if it gives any
        if self._configure or self._options:
            if self._configure:
                self._apply(self._configure, task, seed)
            if self._options:
                for_task = [self._options(task)]
        elif isinstance(task, str):
            self._switch = self._switch or Switch(self)
            self._switch.to(task)
        elif isinstance(task, Mapping):
            for_task = [task]
        elif isinstance(task, Integral):
            seed = int(task)
        else:
            raise InputError(
                "it is not an environment id, a seed or a dict of options. Say what it means, "
                "with ApplyTask(..., options=) or configure="
            )
        base = self.env.unwrapped if self._switch or self._configure else before
        if base is not before:
            base.np_random = before.np_random  # so that one seed covers them all
        if for_task:
            observation, info = self._check.reset(self.env, seed, options or {}, *for_task)
        else:
            observation, info = self.env.reset(seed=seed, options=options)
        if base is not before:
            self._check_spaces(observation)
            self._base = base
        return observation, info

    def _apply(self, configure: Callable[..., object], task: Any, seed: int | None) -> None:
        if seed is not None:  # a stream of its own, since reset() is about to use the seed's
            self._given.np_random = np.random.default_rng([seed, 1])
        result = configured(self._given, configure, task)
        other = isinstance(result, gym.Env) and result not in layers(self._given)
        self.env = result if isinstance(result, gym.Env) and other else self._given

    def _check_spaces(self, observation: Any) -> None:
        # A wrapper works its space out once, so what it now gives is checked too.
        actions, observations = self._spaces
        shape = observations.shape
        for what, found, first in [
            ("action space is", self.env.action_space, actions),
            ("observation space is", self.env.observation_space, observations),
            ("observations have shape", shape and np.shape(observation), shape),
        ]:
            if found is not first and found != first:
                raise InputError(
                    f"its {what} {found}, and not {first}. Put wrappers inside ApplyTask that "
                    "give every task the same spaces"
                )

    def _fail(self, kind: type[Exception], what: str, error: Exception) -> None:
        if not self._remote:
            raise _fault(kind, what, error, traced=False) from error
        fault = _fault(kind, what, error)
        if self._holds_faults:
            self._fault = self._fault or fault
            return
        try:
            raise fault
        finally:
            # tblib would pickle it too, and the vector waits for ever for an error that fails to.
            fault.__context__ = None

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
        is_number = hasattr(success, "__float__")
        if success is None or (is_number and not math.isfinite(success)):
            return outcome | {"success": math.nan}  # which is skipped
        if not (is_number and 0 <= float(success) <= 1):
            raise InputError(f"An episode's success must be from 0 to 1; got {success!r:.60}.")
        return outcome | {"success": float(success)}

    # The outer wrappers reach these by name, through other wrappers and across processes.

    def _syllabi_join(self, process: int, hold_faults: bool = False) -> list[str]:
        """Meet the owner in `process`, and name the metrics on offer.

        Under a host whose workers die of any error, faults are held for `_syllabi_exchange`.
        """
        self._remote = process != os.getpid()
        self._holds_faults = hold_faults and self._remote
        return ["reward", "cost"] + ["success"] * (self._success is not None)

    def _syllabi_exchange(self, following: Mapping[int, Job | None]) -> Outcomes | Exception:
        """The outcomes of these episodes, in one call that also stages what follows each.

        A fault is returned, for the owner to raise.
        """
        if fault := self._fault:
            self._fault = None
            return fault
        outcomes: Outcomes = {}
        for episode in self._begun:  # a vector may already have begun the next
            if (number := episode.job.id) is not None and number in following:
                try:
                    outcomes[number] = self._score(episode)
                except Exception as error:
                    what = f"An episode of the task {episode.job.task} cannot be scored"
                    return _fault(InputError, what, error)
                self._syllabi_stage(following[number])
        return outcomes

    def _syllabi_stage(self, order: Job | list[Job] | None) -> None:
        """Stage the next episode, or plan a list of them and keep all their outcomes."""
        if isinstance(order, list):
            self._plan, self._begun = deque(order), deque()
            self._staged = Job(None, order[-1].task)  # until the other environments are done
        elif order is not None:
            if self._begun.maxlen is None:  # it was last used for an evaluation
                self._plan, self._begun = deque(), deque(maxlen=2)
            self._staged = order


def gathered(answers: Iterable[Outcomes | Exception]) -> Outcomes:
    """The environments' answers to `_syllabi_exchange`, as one. A fault among them is raised."""
    outcomes: Outcomes = {}
    for answer in answers:
        if isinstance(answer, Exception):
            raise answer
        outcomes |= answer
    return outcomes


def _fault(kind: type[Exception], what: str, error: Exception, traced: bool = True) -> Exception:
    """An error that holds only text, and so can cross to another process."""
    cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    fault = kind(f"{what}: {str(cause).rstrip('.')}.")
    if traced and not isinstance(error, InputError):
        fault.add_note("In the environment:\n" + "".join(traceback.format_exception(error)))
    return fault
