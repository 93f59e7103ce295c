"""A Student on NumPy alone: a skill per level, which practice raises with some luck."""

import os
import time

import numpy as np

import syllabi as sy


class Toy(sy.Student):
    tasks = sy.Tasks.ordered(["easy", "medium", "hard"])
    scoring = sy.Scoring("accuracy", "higher", solved=0.9, gate=0.8)

    def __init__(self, seed, fault=None, learning_rate=0.1):
        self.fault = fault if seed == 1 else None
        self.rate = learning_rate
        self.skill = np.zeros(3)

    def train(self, draw):
        if draw.id == 12 and self.fault == "raise":
            raise KeyError("a slip in the student")
        if draw.id == 12 and self.fault == "crash":
            if child := os.fork():  # as a pool of loader processes would
                os.write(2, f"forked {child}\n".encode())  # whole, as the driver writes there too
                os._exit(7)
            time.sleep(900)
        if draw.id == 12 and self.fault == "diverge":
            return {"loss": float("nan")}
        metrics = self.measure(draw)
        level = self.tasks.index(draw.task)
        readiness = self.skill[level - 1] if level else 1
        self.skill[level] += self.rate * np.random.random() * readiness * (1 - self.skill[level])
        return metrics

    def measure(self, draw):
        return {"loss": 1 - self.skill[self.tasks.index(draw.task)], "cost": 3}

    def evaluate(self, task):
        np.random.random()  # must not reach training
        return {"accuracy": self.skill[self.tasks.index(task)], "cost": 30}

    def state_dict(self):
        return {"skill": self.skill}

    def load_state_dict(self, state):
        self.skill = state["skill"]
