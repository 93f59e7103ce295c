"""Studies for the report's tests: scripted curves, and a toy learner under real syllabuses."""

import dataclasses
import json
import math

import numpy as np

import syllabi as sy
from syllabi.core.migrations.studies import STUDY
from syllabi.runlog.journal import Journal
from syllabi.runlog.log import LOG_NAME, append_events
from syllabi.runlog.records import run_folder

ERRORS = sy.Scoring("errors", "lower", solved=1)
LEVELS = sy.Tasks.ordered(["easy", "middling", "hard"])
GRID = sy.Tasks.grid(length=range(1, 9), repeats=range(1, 9))


def write_manifest(folder, labels, seeds, *, scoring=ERRORS, baseline=None, **training):
    training = {"steps": None, "compute": None, "stop_when_solved": False} | training
    manifest = {
        "format": STUDY.number,
        "retired": [],
        "name": folder.name,
        "labels": list(labels),
        "seeds": list(seeds),
        "study": {"training": training, "report": {"baseline": baseline}},
        "scoring": dataclasses.asdict(scoring),
        "tasks": LEVELS.describe(),
        "versions": {"torch": "9.9.9"},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "study.json").write_text(json.dumps(manifest))


def solving_at(step, *, until=10):
    """Scores at steps 0 to `until`: 5 before `step`, and 0.5 from then on."""
    return [5 if step is None or at < step else 0.5 for at in range(until + 1)]


def write_run(
    folder,
    label,
    seed,
    scores,
    *,
    syllabus=None,
    cost=1,
    outcome="finished",
    scoring=ERRORS,
    settings=("target", "multi"),
    **details,
):
    """A run that is evaluated at every step from 0, and scores alike in each of `settings`."""
    journal = Journal(sy.Curriculum(LEVELS, syllabus or sy.Fixed([1, 2, 3]), seed), label, scoring)
    for step, score in enumerate(scores):
        if step:
            journal.trained([step % len(LEVELS)], cost)
            journal.seconds += 0.5
        target, multi = (score if name in settings else None for name in ("target", "multi"))
        journal.evaluated(target, multi, None if multi is None else [multi] * len(LEVELS))
    if outcome:
        journal.ended(outcome, **details)
    append_events(run_folder(folder, label, seed) / LOG_NAME, journal.take())


def write_csv(path, curves):
    """`curves` maps a label to its runs' target scores, which are at steps 0, 1, 2 and on."""
    lines = ["syllabus,seed,step,target"] + [
        f"{label},{seed},{step},{score}"
        for label, runs in curves.items()
        for seed, scores in enumerate(runs)
        for step, score in enumerate(scores)
    ]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def row(analysis, label, setting="target", axis="step"):
    key = label, setting, axis
    (found,) = (r for r in analysis.summary if (r.syllabus, r.setting, r.axis) == key)
    return found


def train_toy(folder, label, syllabus, seed, *, steps=600, every=20):
    """A learner that gains on tasks no harder than the one drawn, and slowly forgets."""
    curriculum = sy.Curriculum(GRID, syllabus, seed)
    journal, rng = Journal(curriculum, label, ERRORS), np.random.default_rng(seed)
    size = np.array([task["length"] * task["repeats"] for task in GRID])
    places, skill, talent = GRID.coordinates, np.zeros(len(GRID)), rng.lognormal(0, 0.2)

    def errors():
        return 2 * size * (1 - skill) ** 2

    journal.evaluated(errors()[-1], errors().mean(), errors())
    for step in range(1, steps + 1):
        draw = curriculum.sample()
        index = GRID.index(draw.task)
        near = np.exp(-np.abs(places - places[index]).sum(axis=1) / 2)
        rate = 0.2 * talent * (skill[index] ** 2 + 1 / size[index] ** 2) * near
        before, skill = errors()[index], (skill + rate * (1 - skill)) * 0.9997
        curriculum.observe(draw, loss=before, loss_after=errors()[index], cost=size[index])
        journal.trained([index], 32.0 * size[index])
        journal.seconds += 0.01 + size[index] / 4000
        if step % every == 0:
            noisy = errors() * rng.lognormal(0, 0.15, len(GRID))
            curriculum.report({task: {"errors": e} for task, e in zip(GRID, noisy, strict=True)})
            journal.evaluated(noisy[-1], noisy.mean(), noisy)
    bits = rng.integers(2, size=(8, 4))
    answer = np.tile(bits, (3, 1))
    journal.ended(
        "finished",
        generalisation={
            setting: {
                f"length={n}, repeats=8": math.fabs(errors()[-1] + rng.normal(n, 3))
                for n in (10, 12)
            }
            for setting in ("target", "multi")
        },
        example={
            "title": "length=8, repeats=3",
            "input": np.pad(bits, ((0, 25), (0, 2))).tolist(),
            "answer": answer.tolist(),
            "output": np.abs(answer - rng.random(answer.shape) ** 8).tolist(),
        },
    )
    append_events(run_folder(folder, label, seed) / LOG_NAME, journal.take())


def write_toy_study(folder, syllabuses, seeds=3, steps=600):
    write_manifest(folder, syllabuses, range(seeds), steps=steps)
    for label, syllabus in syllabuses.items():
        for seed in range(seeds):
            train_toy(folder, label, syllabus, seed, steps=steps)
    return folder
