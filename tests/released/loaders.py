"""`CurriculumLoader`'s state, and a recording. No task's size is a multiple of the batch's."""

import csv
from pathlib import Path

import syllabi as sy
from released.sample import Sample, drawn, load, logs, save
from syllabi.adapters.dataloader import CurriculumLoader
from syllabi.adapters.recording import Recorder
from syllabi.adapters.splits import by_label, by_score, by_source

LEVELS = sy.Tasks.ordered(["easy", "fair", "hard"])
TASK_OF = ["easy", "fair", "hard"] * 7 + ["easy", "fair"] * 3 + ["easy"] * 3
ROWS = list(range(len(TASK_OF)))
SCORING = sy.Scoring("error", "lower", solved=0.3)


def train(loader, until=None):
    """The draws and rows of one pass, or of its part up to the draw `until`."""
    delivered, tasks = [], loader.curriculum.tasks
    for draw, rows in loader:
        delivered.append([*drawn(loader.curriculum, draw), rows.tolist()])
        loss = 1 + sum(rows.tolist()) % 7 / 10
        loader.observe(draw, loss=loss, loss_after=loss * 0.9, cost=2 + tasks.index(draw.task))
        if draw.id % 3 == 2:
            errors = {task: (1 + at) / (draw.id + 1.5) for at, task in enumerate(tasks)}
            loader.report({task: {"error": error} for task, error in errors.items()})
        if draw.id == until:
            break
    return delivered


def loader(syllabus, split=None, **options):
    def build(seed):
        data = (split.dataset, split.tasks, split.task_of) if split else (ROWS, LEVELS, TASK_OF)
        curriculum = sy.Curriculum(data[1], syllabus, seed)
        return CurriculumLoader(
            data[0], curriculum, task_of=data[2], batch_size=4, steps=20, **options
        )

    def begin():
        train(made := build(seed=3), until=6)
        save("saved.json", made.state_dict())

    def carry_on():
        made = build(seed=0)
        made.load_state_dict(load("saved.json"))
        probe = made.probe(sy.Draw(0, made.curriculum.tasks[0], 0.5, 11)).tolist()
        return {"rest of the pass": train(made), "next pass": train(made), "probe": probe}

    return Sample(begin, carry_on)


def recorded_loaders():
    for syllabus in sy.Uniform(), sy.LookBack(sy.AtMost("error", 0.2)):
        for seed in range(2):
            curriculum = sy.Curriculum(LEVELS, syllabus, seed)
            record = Recorder("recording", scoring=SCORING, every=2)
            made = CurriculumLoader(
                ROWS, curriculum, task_of=TASK_OF, batch_size=4, steps=20, record=record
            )
            yield f"{type(syllabus).__name__}-{seed}.json", made


def begin_recording():
    for name, made in recorded_loaders():
        train(made, until=6)
        save(name, made.state_dict())
        train(made, until=9)  # logged after the checkpoint, so a resumed run replaces it


def resume_and_report():
    delivered = {}
    for name, made in recorded_loaders():
        made.load_state_dict(load(name))
        delivered[name] = train(made)
    report = sy.write_report("recording")
    assert report.path.is_file() and not report.provisional
    with Path("recording/curves.csv").open() as file:
        curves = [
            [row["syllabus"], *(float(row[key]) for key in ("seed", "step", "compute", "target"))]
            for row in csv.DictReader(file)
            if row["target"]
        ]
    means = {
        f"{row.syllabus}, {row.setting}, {row.axis}": row.restricted_mean
        for row in report.summary
        if row.axis != "seconds"
    }
    return {"rows": delivered, "logs": logs("recording"), "curves": sorted(curves), "means": means}


SOURCES = {"web": ROWS[:13], "code": ROWS[13:20], "maths": ROWS[20:]}
GATED = sy.LookBackAndForward(sy.AtMost("error", 0.2), share=0.5)

SAMPLES = {
    "gated": loader(GATED),
    "in-flight": loader(sy.PredictionGain(eta=0.1), num_workers=1),
    "mixed": loader(GATED, mixed=True),
    "mixed-in-flight": loader(sy.Competence(steps=20), mixed=True, num_workers=1),
    "by-source": loader(sy.Auto("loss", "lower"), by_source(SOURCES)),
    "by-source-ordered": loader(GATED, by_source(SOURCES, ordered=True)),
    "by-label": loader(sy.Uniform(), by_label(ROWS, TASK_OF)),
    "by-score": loader(sy.Competence(steps=20), by_score(ROWS, ROWS, buckets=3)),
    "recording": Sample(begin_recording, resume_and_report),
}
