"""Ranges on CartPole, through the hosts and into the report."""

import json

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv

import syllabi as sy
from syllabi.adapters.gymnasium import ApplyTask, CurriculumVectorEnv
from syllabi.adapters.recording import Recorder
from syllabi.adapters.sb3 import CurriculumCallback, CurriculumVecEnv
from syllabi.report.analysis import gather
from syllabi.report.render import gallery


def set_force(env, task):
    env.unwrapped.force_mag = task["force"]


def make_pole():
    pole = gym.make("CartPole-v1", max_episode_steps=60)
    return ApplyTask(pole, configure=set_force, success=lambda reward, info: reward == 60)


def balance(observations):
    """A fixed controller, which needs a force of about 1 or more."""
    return (observations[:, 2] + 0.5 * observations[:, 3] > 0).astype(int)


def new_ranges():
    return sy.Ranges({"force": (0, 10, 15)}, notches=4, window=4, edge_share=0.8)


def run(envs, steps):
    observations, _ = envs.reset(seed=0)
    for _ in range(steps):
        observations, *_ = envs.step(balance(observations))


def test_ranges_widen_on_cartpole_and_reach_the_logger_and_the_report(tmp_path):
    record = Recorder(tmp_path, "</script>", sy.Scoring("success", "higher"), every=10)
    ranges = new_ranges()
    envs = CurriculumVectorEnv(gym.vector.SyncVectorEnv([make_pole] * 4), ranges, record=record)
    run(envs, 1_300)
    low, high = ranges.bounds["force"]
    assert low in (0, 2.5) and high == 15
    assert envs.figures()["curriculum/low/force"] == low
    scores = envs.evaluate(gym.vector.SyncVectorEnv([make_pole] * 4), balance, episodes=12)
    assert scores["full ranges"]["success"] > 0.6
    envs.close()

    figure = gallery.draw(gather(tmp_path))["ranges"]
    rows = figure.spec["hconcat"][0]["data"]["values"]
    assert [(row["low"], row["high"]) for row in (rows[0], rows[-1])] == [(10, 10), (low, 15)]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_episodes_in_flight_keep_their_values_over_a_resume(mode):
    def new():
        vector = gym.vector.SyncVectorEnv([make_pole] * 3, autoreset_mode=mode)
        return CurriculumVectorEnv(vector, new_ranges())

    before, after = new(), new()
    run(before, 330)
    after.load_state_dict(json.loads(json.dumps(before.state_dict())))
    after.reset()
    assert after.draws == before.draws and after.curriculum.bounds != {"force": (10, 10)}
    forces = [env.unwrapped.force_mag for env in after.unwrapped.envs]
    assert np.array_equal(forces, [draw.task["force"] for draw in before.draws])


def test_ranges_are_logged_evaluated_and_saved_under_stable_baselines(tmp_path):
    def short_pole():
        pole = gym.make("CartPole-v1", max_episode_steps=5)  # too short to fall
        return ApplyTask(pole, configure=set_force, success=lambda reward, info: reward == 5)

    def new():
        return CurriculumVecEnv(DummyVecEnv([short_pole] * 2), new_ranges())

    model = PPO("MlpPolicy", before := new(), n_steps=64, n_epochs=1, seed=0)
    model.set_logger(configure(str(tmp_path), ["json"]))
    model.learn(128, callback=CurriculumCallback(DummyVecEnv([short_pole]), eval_every=128))
    logged = json.loads((tmp_path / "progress.json").read_text().splitlines()[-1])
    assert logged["curriculum/high/force"] == before.curriculum.bounds["force"][1] > 10
    model.save(tmp_path / "model")
    PPO.load(tmp_path / "model", after := new()).learn(0, callback=CurriculumCallback())
    assert after.curriculum.bounds == before.curriculum.bounds
    assert logged["eval_tasks/success"] == 1
