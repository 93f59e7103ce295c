"""The state of Gymnasium's vector wrapper with each kind of chooser, and its recording."""

import gymnasium as gym
import numpy as np

import syllabi as sy
from released.gymnasium_host import Corridor
from released.sample import Sample, load, logs, save
from syllabi.adapters.gymnasium import ApplyTask, CurriculumVectorEnv
from syllabi.adapters.recording import Recorder


def vector(chooser, length_of):
    """`length_of` gives the length of a task's corridor. Short ones are won more often."""

    def corridor():
        return ApplyTask(Corridor(), options=lambda t: {"length": length_of(t)}, success="won")

    def build():
        envs = gym.vector.SyncVectorEnv([corridor] * 3)
        record = Recorder("recording", scoring=sy.Scoring("success", "higher"), every=20)
        return CurriculumVectorEnv(envs, chooser(), record=record)

    def play(envs):
        shown = [envs.reset()[0]]
        for step in range(1, 121):
            shown.append(envs.step((shown[-1] <= 2 + step % 4).astype(int))[0])
            if step % 20 == 0:
                envs.observe_advantages(1 / np.array(shown[-20:]))
        held_out = gym.vector.SyncVectorEnv([corridor])
        envs.evaluate(held_out, lambda lengths: (lengths < 4).astype(int), episodes=2)
        return np.array(shown).tolist()

    def begin():
        play(envs := build())
        save("saved.json", envs.state_dict())

    def carry_on():
        (envs := build()).load_state_dict(load("saved.json"))
        shown = play(envs)
        envs.close()
        assert sy.analyse("recording").summary
        return {"lengths": shown, "logs": logs("recording")}

    return Sample(begin, carry_on)


def level_length(level):
    return 1 + level % 7


SAMPLES = {
    "curriculum": vector(
        lambda: sy.Curriculum(sy.Tasks.grid(length=[2, 3, 4, 6]), sy.Learnability()),
        lambda task: task["length"],
    ),
    "level-replay": vector(lambda: sy.Selection(200, sy.LevelReplay(), seed=3), level_length),
    "learnable-levels": vector(lambda: sy.Selection(200, sy.LearnableLevels()), level_length),
    "ranges": vector(
        lambda: sy.Ranges({"size": (1, 2, 9)}, window=3), lambda task: round(task["size"])
    ),
}
