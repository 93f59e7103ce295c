"""A fast learner whose tasks have prerequisites and are forgotten.

Each task is a linear regression with weights of its own, trained by real SGD on fresh batches, so
every signal is measured and none is scripted. A task's inputs are blank until the task before it
is learned. All weights decay a little at each step. The task `noise` has random answers.
"""

import math

import numpy as np

import syllabi as sy
from syllabi.core.measuring import ExtraMeasures

INPUTS, BATCH = 4, 8
LEARNING_RATE, DECAY = 0.03, 2e-4
LEARNED = 0.1  # error; a task starts at 1
TOLERANCE = 0.3  # an answer this close is a success
ROUND = 2

ADAPTIVE = {
    "auto, for all tasks": sy.Auto("loss", "lower", goal="all"),
    "prediction gain": sy.PredictionGain(eta=0.02),
    "gradient prediction gain": sy.Exp3S("gradient-prediction-gain", eta=0.02),
    "self prediction gain": sy.Exp3S("self-prediction-gain", eta=0.02),
    "target prediction gain": sy.Exp3S("target-prediction-gain", eta=0.02),
    "mean prediction gain": sy.Exp3S("mean-prediction-gain", eta=0.02),
    "L2 gain": sy.Exp3S("l2-gain", eta=0.02),
    "online teacher": sy.TeacherStudent("error", "lower", teacher="online"),
    "window teacher": sy.TeacherStudent("error", "lower", teacher="window"),
    "sampling teacher": sy.TeacherStudent("error", "lower", teacher="sampling"),
    "error softmax": sy.ErrorSoftmax("error", "lower"),
    "learnability of success": sy.Learnability("success"),
    "learnability of advantage": sy.Learnability("abs_advantage"),
}


class SimulatedLearner:
    def __init__(self, syllabus, seed, lessons=8, noise=False):
        self.lessons = list(range(lessons))
        self.tasks = sy.Tasks.ordered(["noise"] * noise + self.lessons)
        self.curriculum = sy.Curriculum(self.tasks, syllabus, seed)
        self.weights = {task: np.zeros(INPUTS) for task in self.tasks}
        self.truth = np.full(INPUTS, INPUTS**-0.5)
        self.unlocked = {0, "noise"}
        self._extra = ExtraMeasures(self.curriculum, self._loss, self._weight_norm)

    def error(self, task):
        """The expected loss, as an endless validation set would give it."""
        if task == "noise":
            return 1 + self.weights[task] @ self.weights[task]
        gap = self.weights[task] - self.truth
        return gap @ gap

    def climb(self, limit=10_000):
        """Train until every lesson has been learned once, and return the tasks drawn."""
        return self._train_while(lambda: len(self.lessons) not in self.unlocked, limit)

    def relearn(self, task, limit=1_000):
        """Wipe `task`, train until it is learned again, and return the tasks drawn."""
        self.weights[task][:] = 0
        return self._train_while(lambda: self.error(task) > LEARNED, limit)

    def train(self, steps):
        """Train for a number of steps, and return the tasks drawn."""
        return self._train_while(lambda: True, steps)

    def step(self):
        """Train on one draw, give all the feedback, and return the task."""
        draw = self.curriculum.sample()
        metrics = self._extra.before_step(draw)
        inputs, misses = self._batch(draw)
        gradient = 2 * misses @ inputs / BATCH
        self.weights[draw.task] -= LEARNING_RATE * gradient
        metrics |= self._extra.after_step(draw)
        success = np.count_nonzero(np.abs(misses) < TOLERANCE) / BATCH
        self.curriculum.observe(
            draw,
            loss=misses @ misses / BATCH,
            grad_norm=math.sqrt(gradient @ gradient),
            success=success,
            abs_advantage=2 * math.sqrt(success * (1 - success)),
            **metrics,
        )
        for weights in self.weights.values():
            weights *= 1 - DECAY
        if draw.task != "noise" and self.error(draw.task) <= LEARNED:
            self.unlocked.add(draw.task + 1)
        if self.curriculum.step % ROUND == 0:
            wanted = self.curriculum.to_evaluate()
            self.curriculum.report({task: {"error": self.error(task)} for task in wanted})
        return draw.task

    def _train_while(self, unfinished, limit):
        drawn = []
        while len(drawn) < limit and unfinished():
            drawn.append(self.step())
        return drawn

    def _batch(self, draw):
        numbers = np.random.default_rng(draw.seed).standard_normal((BATCH, INPUTS + 1))
        inputs = numbers[:, 1:]
        answers = numbers[:, 0] if draw.task == "noise" else inputs @ self.truth
        if draw.task not in self.unlocked:
            inputs = np.zeros_like(inputs)
        return inputs, inputs @ self.weights[draw.task] - answers

    def _loss(self, draw):
        _, misses = self._batch(draw)
        return misses @ misses / BATCH

    def _weight_norm(self):
        return math.sqrt(sum(weights @ weights for weights in self.weights.values()))
