"""The one table of syllabuses that drives the shared tests, and a loop to drive them with."""

import numpy as np

import syllabi as sy
from syllabi.core.draws import chance

TASKS = sy.Tasks.grid(length=range(1, 5), repeats=range(1, 4)).with_sizes(
    range(100, 1300, 100), "rows"
)
SOURCES = sy.Tasks.named(["web", "code", "wiki"], [90_000, 9_000, 1_000], "tokens")

GATE = sy.AtMost("error", 0.4)

# One for each name in study files. These have stored states, so their options must not change.
BY_NAME = {
    "auto": sy.Auto("loss", "lower", goal="all"),
    "none": sy.TargetOnly(),
    "uniform": sy.Uniform(),
    "naive": sy.Naive(sy.Running(sy.AtMost("loss", 0.5, patience=2), window=4) | sy.AfterSteps(30)),
    "look-back": sy.LookBack(sy.Plateau("error", "lower", patience=2)),
    "look-back-and-forward": sy.LookBackAndForward(GATE, min_stay=15),
    "prediction-gain": sy.PredictionGain(eta=0.1),
    "baby-steps": sy.BabySteps(GATE & sy.AfterSteps(15)),
    "exp3s": sy.Exp3S("mean-prediction-gain", eta=0.1, beta=0.05),
    "teacher-student": sy.TeacherStudent("error", "lower", teacher="sampling", window=3),
    "error-softmax": sy.ErrorSoftmax("error", "lower"),
    "competence": sy.Competence(80, order="random"),
    "learnability": sy.Learnability(),
    "fixed": sy.Fixed([range(12), range(12, 0, -1)], steps=[10, 90]),
    "balanced": sy.Balanced(),
    "proportional": sy.Proportional(2),
    "unimax": sy.UniMax(2, 9_000),
    "ado": sy.ADO(),
    "phases": sy.Phases({0: sy.Proportional(), 15: sy.Learnability(), 45: sy.ADO()}),
}

VARIANTS = {
    "auto for the target": sy.Auto("loss", "lower"),
    "naive on a threshold": sy.Naive(GATE),
    "a given ladder": sy.Gated(GATE, 0.5, mix="so-far", ladder=[(1, 1), (3, 1), (4, 3)]),
    "gradient gain": sy.Exp3S("gradient-prediction-gain", eta=0.1),
    "self gain": sy.Exp3S("self-prediction-gain", eta=0.1),
    "target gain": sy.Exp3S("target-prediction-gain", eta=0.1),
    "l2 gain": sy.Exp3S("l2-gain", eta=0.1),
    "online teacher": sy.TeacherStudent("error", "lower", teacher="online", temperature=0.1),
    "window teacher": sy.TeacherStudent("error", "lower", absolute=False),
    "easy first": sy.Competence(80),
    "hard first": sy.Competence(80, "exponential", order="hard-first"),
    "advantage": sy.Learnability("abs_advantage", temperature=0.2),
    "constant weights": sy.Fixed({TASKS[0]: 1, TASKS[5]: 3}),
}

ALL = BY_NAME | VARIANTS


def drive(curriculum, steps, sign=1):
    """Draw and give feedback that depends only on the draw. `sign` multiplies every score."""
    draws = []
    for _ in range(steps):
        draw = curriculum.sample()
        training, validation = curriculum.needs
        metrics = {name: chance(draw.id, name)[0] for name in training}
        curriculum.observe(draw, cost=1 + curriculum.tasks.index(draw.task), **metrics)
        if curriculum.step % 5 == 0:
            curriculum.report(
                {
                    task: {name: sign * chance(draw.id, str(task))[0] for name in validation}
                    for task in curriculum.to_evaluate()
                }
            )
        draws.append(draw)
    return draws


def mix(curriculum, steps, metrics=None, batch=100):
    """Train on mixed batches. `metrics(task, step)` is made up unless it is given."""

    def arbitrary(task, step):
        return {name: chance(step, str(task), name)[0] for name in curriculum.needs.training}

    draws = []
    for _ in range(steps):
        draws.append(draw := curriculum.sample(mixed=True))
        edges = np.floor(np.cumsum([0, *draw.shares]) * batch + draw.seed / 2**32)
        amounts = {t: n for t, n in zip(curriculum.tasks, np.diff(edges), strict=True) if n}
        curriculum.use(amounts)
        parts = {t: {"amount": n, **(metrics or arbitrary)(t, draw.id)} for t, n in amounts.items()}
        curriculum.observe_mixed(draw, parts)
    return draws
