"""The state of each Gymnasium wrapper, saved with episodes unfinished, and a recording."""

import gymnasium as gym
import numpy as np

import syllabi as sy
from released.sample import Sample, drawn, load, logs, save
from syllabi.adapters.gymnasium import ApplyTask, CurriculumEnv, CurriculumVectorEnv
from syllabi.adapters.recording import Recorder


class Corridor(gym.Env):
    """An episode shows its `length`, and lasts that long. Action 1 on its last step wins."""

    observation_space = gym.spaces.Discrete(10)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.length = self.left = options["length"]
        return self.length, {}

    def step(self, action):
        self.left -= 1
        return self.length, 1.0, not self.left, False, {"won": bool(action)}


def corridor():
    return ApplyTask(Corridor(), options=dict, success="won")


def play_one(env, steps):
    shown = [env.reset()[0]]
    for step in range(steps):
        length, _, ended, _, _ = env.step(int(step % 3 > 0))
        shown.append([length, drawn(env.curriculum, env.draw)])
        if ended:
            env.reset()
    return shown


def play_vector(envs, steps):
    shown = [envs.reset()[0].tolist()]
    for step in range(steps):
        lengths = envs.step(np.array([step % 2, step % 3 > 0, 1]))[0].tolist()
        shown.append([lengths, [drawn(envs.curriculum, draw) for draw in envs.draws]])
    return shown


def wrapper(mode=None):
    def build():
        curriculum = sy.Curriculum(sy.Tasks.grid(length=[2, 3, 4]), sy.Learnability(), seed=2)
        record = Recorder("recording", every=4)
        if mode is None:
            return CurriculumEnv(corridor(), curriculum, record=record), play_one
        envs = gym.vector.SyncVectorEnv([corridor] * 3, autoreset_mode=mode)
        return CurriculumVectorEnv(envs, curriculum, record=record), play_vector

    def begin():
        env, play = build()
        play(env, 20)
        save("saved.json", env.state_dict())

    def carry_on():
        env, play = build()
        env.load_state_dict(load("saved.json"))
        shown = play(env, 30)
        env.close()
        return {"shown": shown, "logs": logs("recording")}

    return Sample(begin, carry_on)


SAMPLES = {
    "single": wrapper(),
    "vector": wrapper(gym.vector.AutoresetMode.NEXT_STEP),
    "vector-same-step": wrapper(gym.vector.AutoresetMode.SAME_STEP),
}
