"""Q-learning on an 8x8 FrozenLake, from starting squares ever further from the goal.

python examples/gymnasium_env.py
python examples/gymnasium_env.py --syllabus none    # always from the far corner
"""

import argparse
from typing import Any

import gymnasium as gym
import numpy as np

import syllabi as sy
from syllabi.adapters.gymnasium import ApplyTask, CurriculumVectorEnv
from syllabi.adapters.recording import Recorder

SYLLABUSES = {
    "look-back": sy.LookBack(until=sy.Running(sy.AtLeast("success", 0.5)), ladder="one-at-a-time"),
    "auto": sy.Auto("success", "higher"),
    "learnability": sy.Learnability(),
    "uniform": sy.Uniform(),
    "none": sy.TargetOnly(),
}


def move_start(env: gym.Env, task: Any) -> None:
    """Start on any frozen square that is `distance` rows and columns from the goal."""
    lake: Any = env.unwrapped
    rows, columns = np.indices(lake.desc.shape)
    distances = rows.max() - rows + columns.max() - columns
    starts = ((distances == task["distance"]) & (lake.desc != b"H")).ravel()
    lake.initial_state_distrib = starts / starts.sum()


def make_lake() -> ApplyTask:
    lake = gym.make("FrozenLake-v1", map_name="8x8", is_slippery=False)
    return ApplyTask(lake, configure=move_start, success=lambda reward, info: reward > 0)


def play(values: np.ndarray, task: Any) -> dict[str, float]:
    """The outcome of one greedy episode."""
    lake = make_lake()
    lake.set_task(task)
    square, _ = lake.reset(seed=0)
    while True:
        square, _, terminated, truncated, _ = lake.step(values[square].argmax().item())
        if terminated or truncated:
            return lake.outcome()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--syllabus", choices=SYLLABUSES, default="look-back")
    parser.add_argument("--steps", type=int, default=1_000, help="steps of all 8 environments")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--record", help="a folder to record in, for `syllabi report`")
    args = parser.parse_args()

    tasks = sy.Tasks.grid(distance=range(1, 15))
    curriculum = sy.Curriculum(tasks, SYLLABUSES[args.syllabus], seed=args.seed)
    scoring = sy.Scoring("success", "higher", solved=0.9)
    record = Recorder(args.record, args.syllabus, scoring) if args.record else None
    envs = CurriculumVectorEnv(gym.vector.SyncVectorEnv([make_lake] * 8), curriculum, record=record)

    rng = np.random.default_rng(args.seed)
    values = np.zeros((64, 4))
    squares, _ = envs.reset(seed=args.seed)
    resetting = np.zeros(8, dtype=bool)
    for step in range(1, args.steps + 1):
        greedy = (values[squares] + 1e-9 * rng.random((8, 4))).argmax(axis=1)
        actions = np.where(rng.random(8) < 0.1, rng.integers(4, size=8), greedy)
        arrivals, rewards, terminated, truncated, _ = envs.step(actions)
        returns = rewards + 0.95 * values[arrivals].max(axis=1) * ~terminated
        values[squares[~resetting], actions[~resetting]] = returns[~resetting]
        squares, resetting = arrivals, terminated | truncated
        if step % 100 == 0:
            envs.report({task: play(values, task) for task in tasks})
            print(f"step {step}: {curriculum.explain()}")
    envs.close()
    print("Solved from the far corner:", play(values, tasks.target)["success"] == 1)


if __name__ == "__main__":
    main()
