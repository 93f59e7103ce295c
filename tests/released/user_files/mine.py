"""A user's own Student and syllabuses. Stored folders hold digests of this code: never edit it."""

import os
import time
from dataclasses import dataclass

import numpy as np

import syllabi as sy

READINESS = 0.02


class Practice(sy.Student):
    tasks = sy.Tasks.ordered(["easy", "fair", "hard"])
    scoring = sy.Scoring("accuracy", "higher", solved=0.9, gate=0.7)

    def __init__(self, seed, rate=0.1):
        self.rate, self.skill = rate, np.zeros(3)

    def train(self, draw):
        time.sleep(float(os.environ.get("PRACTICE_PAUSE", 0)))
        metrics, level = self.measure(draw), self.tasks.index(draw.task)
        ready = READINESS + self.skill[level - 1] if level else 1
        self.skill[level] += self.rate * np.random.random() * ready * (1 - self.skill[level])
        return metrics

    def measure(self, draw):
        level = self.tasks.index(draw.task)
        return {"loss": 1 - self.skill[level], "cost": 1 + level}

    def evaluate(self, task):
        return {"accuracy": self.skill[self.tasks.index(task)], "cost": 6}

    def state_dict(self):
        return {"skill": self.skill}

    def load_state_dict(self, state):
        self.skill = state["skill"]


@dataclass(frozen=True)
class HighLoss(sy.Syllabus):
    floor: float = 0.05
    needs = sy.Needs(training=("loss",))

    def start(self, state):
        state["losses"] = np.ones(len(state.tasks))

    def distribution(self, state):
        return state["losses"] + self.floor

    def observe(self, state, feedback):
        state["losses"][feedback.task_index] = feedback.metrics["loss"]


class InTurn(sy.Syllabus):
    def __init__(self, stay):
        self.stay = stay

    def distribution(self, state):
        return np.arange(len(state.tasks)) == state.step // self.stay % len(state.tasks)
