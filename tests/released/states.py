"""A curriculum's state under each syllabus, saved in mid-run with two draws awaiting feedback."""

from dataclasses import dataclass

import numpy as np

import syllabi as sy
from released.sample import Sample, drawn, load, save

GRID = sy.Tasks.grid(length=[1, 2, 4], repeats=[1, 2])
ORDERED = sy.Tasks.ordered(["a", "b", "c", "d", "e"])
NAMED = sy.Tasks.named(["web", "code", "maths"])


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


class Wandering(sy.Syllabus):
    def __init__(self, boost, every):
        self.boost, self.every = boost, every
        self._unsaved = object()

    def start(self, state):
        state["favourite"] = {"index": 0, "since": -np.inf}

    def distribution(self, state):
        return 1 + self.boost * (np.arange(len(state.tasks)) == state["favourite"]["index"])

    def after_draw(self, state):
        if state.step % self.every == 0:
            index = int(state.rng.integers(len(state.tasks)))
            state["favourite"] = {"index": index, "since": state.step}


class Learner:
    """An error for each task, which practice lowers once the task before is partly learned."""

    def __init__(self, curriculum, errors=None, rate=0.12):
        self.curriculum, self.rate = curriculum, rate
        self.errors = errors or [1.0] * len(curriculum.tasks)

    def train(self, draw):
        tasks, errors = self.curriculum.tasks, self.errors
        index, probed = tasks.index(draw.task), tasks.index(self.curriculum.probe(draw).task)
        before, noise = list(errors), 0.95 + draw.seed % 1000 / 10_000
        errors[index] *= 1 - self.rate * (1.02 - errors[index - 1] if index else 1)
        self.curriculum.observe(
            draw,
            cost=1 + index,
            loss=before[index] * noise,
            loss_after=errors[index] * noise,
            probe_loss=before[probed] * noise,
            probe_loss_after=0.999 * errors[probed] * noise,
            grad_norm=2 * before[index] * noise,
            weight_norm=10 - sum(before),
            weight_norm_after=10 - sum(errors),
            success=1 - 0.9 * before[index] * noise,
            abs_advantage=before[index] * (1.1 - before[index]),
        )

    def run(self, steps):
        curriculum, draws = self.curriculum, []
        for _ in range(steps):
            draw = curriculum.sample()
            draws.append(drawn(curriculum, draw))
            self.train(draw)
            if draw.id % 4 == 3 and (wanted := curriculum.to_evaluate()):
                errors = {task: self.errors[curriculum.tasks.index(task)] for task in wanted}
                curriculum.report({t: {"error": e, "accuracy": 1 - e} for t, e in errors.items()})
        return draws


def state(syllabus, tasks=GRID, saved_at=23, then=40, rate=0.12):
    def begin():
        curriculum = sy.Curriculum(tasks, syllabus, seed=1)
        learner = Learner(curriculum, rate=rate)
        learner.run(saved_at)
        waiting = [drawn(curriculum, curriculum.sample()) for _ in range(2)]
        saved = {"state": curriculum.state_dict(), "errors": learner.errors, "waiting": waiting}
        save("saved.json", saved)

    def carry_on():
        curriculum, saved = sy.Curriculum(tasks, syllabus), load("saved.json")
        curriculum.load_state_dict(saved["state"])
        learner = Learner(curriculum, saved["errors"], rate)
        for number, index, prob, seed in reversed(saved["waiting"]):
            learner.train(sy.Draw(number, tasks[index], prob, seed))
        draws = learner.run(then)
        stage = curriculum.stage and list(curriculum.stage)
        return {"draws": draws, "probs": curriculum.probs().tolist(), "stage": stage}

    return Sample(begin, carry_on)


PASSED = sy.AtMost("error", 0.5, patience=2)
FLAT = sy.Plateau("error", "lower", patience=2, min_delta=0.15)
RUNNING = sy.Running(sy.AtMost("loss", 0.6), window=3)
SIGNALS = ["prediction", "gradient-prediction", "self-prediction", "target-prediction"]
SIGNALS += ["mean-prediction", "l2"]

SAMPLES = {
    "target-only": state(sy.TargetOnly(), then=10),
    "uniform": state(sy.Uniform(), NAMED, then=20),
    "naive": state(sy.Naive(PASSED), ORDERED),
    "look-back": state(sy.LookBack(sy.AtLeast("accuracy", 0.5), min_stay=14), ORDERED),
    "look-back-and-forward": state(sy.LookBackAndForward(RUNNING), ORDERED),
    "baby-steps": state(sy.BabySteps(sy.AfterSteps(9))),
    "gated-plateau": state(sy.Gated(FLAT, 0.3, mix="earlier", ladder="doubling"), ORDERED),
    "gated-all-of": state(sy.Gated(PASSED & RUNNING, 0.25, mix="all"), ORDERED),
    "gated-any-of": state(
        sy.Gated(
            (PASSED & FLAT) | sy.AfterSteps(17),
            0.5,
            mix="so-far",
            ladder=[(1, 1), (1, 2), (2, 1), (4, 2)],
        )
    ),
    "prediction-gain": state(sy.PredictionGain(eta=0.05)),
    **{f"exp3s-{s}": state(sy.Exp3S(f"{s}-gain", eta=0.05, beta=0.01)) for s in SIGNALS},
    **{
        f"teacher-{teacher}": state(
            sy.TeacherStudent("error", "lower", teacher=teacher, window=4), rate=0.3
        )
        for teacher in ("online", "window", "sampling")
    },
    "teacher-softmax": state(
        sy.TeacherStudent("accuracy", "higher", absolute=False, temperature=0.02), rate=0.3
    ),
    "error-softmax": state(sy.ErrorSoftmax("error", "lower")),
    "learnability": state(sy.Learnability(), NAMED),
    "learnability-advantage": state(sy.Learnability("abs_advantage", temperature=0.2)),
    "competence": state(sy.Competence(steps=60)),
    "competence-random": state(sy.Competence(steps=60, pace="linear", order="random")),
    "fixed": state(sy.Fixed([3, 2, 1]), NAMED, then=20),
    "fixed-schedule": state(sy.Fixed([{"web": 1}, {"code": 2, "maths": 1}], steps=[0, 50]), NAMED),
    "auto-on-trial": state(sy.Auto("loss", "lower"), saved_at=80, then=100),
    "auto-climbing": state(sy.Auto("loss", "lower"), saved_at=150, then=150),
    "auto-target": state(sy.Auto("success", "higher", "target"), ORDERED, saved_at=140, then=150),
    "auto-all": state(sy.Auto("loss", "lower", "all"), saved_at=50, then=150),
    "auto-named": state(sy.Auto("loss", "lower"), NAMED, saved_at=30, then=80),
    "own-dataclass": state(HighLoss(floor=0.1)),
    "own-plain-class": state(Wandering(boost=5, every=7)),
}
