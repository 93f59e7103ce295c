"""Steps a second with 8 environments, as a share of the bare host's.

    python bench/rl.py [--turns 20] [--only TEXT] [--cpu-time] [--syllabus FOLDER]

The arms take turns, and each share is the median over those turns. "PPO" is a whole iteration of
Stable-Baselines3, and "stepping" is random actions with no model at all. The learning rate is 0 and
all tasks are alike, so every arm plays the same short episodes. The exit status is 1 if we keep
under 0.95 in PPO.

To put Syllabus beside it, with its uniform curriculum over its own queues:

    pip install --no-deps --target FOLDER Syllabus-RL==0.7 pettingzoo joblib

It imports Ray, and uses it only in other wrappers. An empty module stands in, so Ray never starts.
"""

import argparse
import itertools
import platform
import statistics
import sys
import tempfile
import time
import types
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import psutil
import torch
from minigrid.wrappers import ImgObsWrapper
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import CallbackList
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

import syllabi as sy
from syllabi.adapters.gymnasium import ApplyTask, CurriculumVectorEnv
from syllabi.adapters.recording import Recorder
from syllabi.adapters.sb3 import CurriculumCallback, CurriculumVecEnv

LANES, STEPS, TASKS = 8, 256, 10
TARGET = 0.95
ENVIRONMENTS = {
    "CartPole": lambda: gym.make("CartPole-v1"),
    "MiniGrid": lambda: ImgObsWrapper(gym.make("MiniGrid-DoorKey-5x5-v0")),
}
VECTORS = {
    "DummyVecEnv": DummyVecEnv,
    "SubprocVecEnv": partial(SubprocVecEnv, start_method="fork"),
    "SyncVectorEnv": gym.vector.SyncVectorEnv,
    "AsyncVectorEnv": partial(gym.vector.AsyncVectorEnv, context="fork"),
}


def bare(vector: Callable, make: Callable, stack: ExitStack) -> Any:
    return vector([make] * LANES)


def ours(vector: Callable, make: Callable, stack: ExitStack) -> Any:
    alike = partial(ApplyTask, options=lambda task: {}, success=lambda reward, info: reward > 0)
    envs = vector([lambda: alike(make())] * LANES)
    curriculum = sy.Curriculum(sy.Tasks.grid(unread=range(TASKS)), sy.Learnability())
    record = Recorder(stack.enter_context(tempfile.TemporaryDirectory()))
    wrapper = CurriculumVecEnv if isinstance(envs, VecEnv) else CurriculumVectorEnv
    return wrapper(envs, curriculum, record=record)


def syllabus(vector: Callable, make: Callable, stack: ExitStack) -> Any:
    sys.modules["ray"] = types.SimpleNamespace(remote=lambda cls: cls)
    from syllabus.core import GymnasiumSyncWrapper, TaskWrapper, make_multiprocessing_curriculum
    from syllabus.curricula import DomainRandomization
    from syllabus.task_space import DiscreteTaskSpace

    space = DiscreteTaskSpace(TASKS)
    curriculum = make_multiprocessing_curriculum(DomainRandomization(space))
    stack.callback(curriculum.stop)

    def synced() -> gym.Env:  # with the deepest buffer that it does not warn of
        return GymnasiumSyncWrapper(
            TaskWrapper(make()), space, curriculum.components, buffer_size=2
        )

    return vector([synced] * LANES)


def stepping(envs: Any) -> Callable[[], object]:
    actions = np.random.default_rng(0).integers(2, size=(STEPS, LANES))
    envs.reset()
    return lambda: all(envs.step(row) for row in actions)


def training(envs: Any) -> Callable[[], object]:
    settings = {"n_steps": STEPS, "batch_size": 256, "n_epochs": 4, "learning_rate": 0.0}
    model = PPO("MlpPolicy", envs, seed=0, device="cpu", **settings)
    callback = CallbackList([CurriculumCallback()] * isinstance(envs, CurriculumVecEnv))
    model.learn(0, callback)

    def iterate() -> None:  # the body of learn(), so that a turn is not a run's start and end
        model.collect_rollouts(model.env, callback, model.rollout_buffer, STEPS)
        model.dump_logs()
        model.train()

    return iterate


def monitored(make: Callable) -> gym.Env:
    return Monitor(make())


def cpu_time() -> float:
    children = psutil.Process().children()
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in children)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--turns", type=int, default=20)
    parser.add_argument("--only", default="", help="only the rows that hold this text")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    parser.add_argument("--syllabus", type=Path, help="the folder that Syllabus is installed in")
    args = parser.parse_args()
    arms = [bare, ours] + [syllabus] * bool(args.syllabus)
    sys.path += [str(args.syllabus)] * bool(args.syllabus)
    clock = cpu_time if args.cpu_time else time.perf_counter
    torch.set_num_threads(1)

    print(f"{platform.machine()}, {psutil.cpu_count()} cores, Python {platform.python_version()}")
    missed = False
    works = {"PPO": training, "stepping": stepping}
    for work, host, name in itertools.product(works, VECTORS, ENVIRONMENTS):
        row, of_sb3 = f"{work}, {host}, {name}", host.endswith("VecEnv")
        if args.only not in row or (work == "PPO" and not of_sb3):
            continue
        make = partial(monitored, ENVIRONMENTS[name]) if of_sb3 else ENVIRONMENTS[name]
        seconds: dict[Callable, list[float]] = {arm: [] for arm in arms}
        with ExitStack() as stack:
            turns = {}
            for arm in arms:
                envs = arm(VECTORS[host], make, stack)
                stack.callback(envs.close)
                turns[arm] = works[work](envs)
                turns[arm]()  # to warm up
            for turn in range(args.turns):
                for arm in arms[:: -1 if turn % 2 else 1]:
                    start = clock()
                    turns[arm]()
                    seconds[arm].append(clock() - start)
        shares = {arm: np.median(np.divide(seconds[bare], seconds[arm])) for arm in arms[1:]}
        speed = STEPS * LANES / statistics.median(seconds[bare])
        kept = ", ".join(f"{arm.__name__} {share:.2f}" for arm, share in shares.items())
        print(f"{row}: bare {speed:,.0f} steps/s; {kept}", flush=True)
        missed |= work == "PPO" and shares[ours] < TARGET
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
