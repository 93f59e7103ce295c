"""A user's own RowStudent. Stored folders hold digests of this code: never edit it."""

import os
import time

import numpy as np

import syllabi as sy


class Flashcards(sy.RowStudent):
    """Each card's loss falls as it is practised, except every tenth, which has a wrong answer."""

    rows, batch_size = 100, 10
    scoring = sy.Scoring("error", "lower", solved=0.35)

    def __init__(self, seed):
        self.loss = np.full(self.rows, 1.6)

    def train(self, pick):
        time.sleep(float(os.environ.get("PRACTICE_PAUSE", 0)))
        metrics, rows = self.measure(pick), pick.rows
        last = np.where(rows % 10, 0.07 + (rows % 7) ** 3 / 400, 3.0)
        self.loss[rows] += np.random.uniform(0.8, 1) * (last - self.loss[rows])
        return metrics

    def measure(self, pick):
        return {"loss": self.loss[pick.rows], "cost": len(pick.rows)}

    def evaluate(self, task):
        return {"error": np.mean(1 - np.exp(-self.loss))}

    def state_dict(self):
        return {"loss": self.loss}

    def load_state_dict(self, state):
        self.loss = state["loss"]
