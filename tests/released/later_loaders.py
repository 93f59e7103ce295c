"""`CurriculumLoader`'s state with each kind of chooser, and recordings that a state resumes."""

import itertools

import numpy as np
import torch

import syllabi as sy
from released.later_adapters import numbers, text
from released.sample import Sample, load, logs, save
from syllabi.adapters.dataloader import CurriculumLoader
from syllabi.adapters.recording import Recorder
from syllabi.adapters.splits import by_label

STEPS, SAVED_AT = 80, 45
DATA = text(0, 100)
TOPICS = ["web", "code", "web", "maths"] * 25
CLASSES = [row % 3 if row % 20 else 3 for row in range(100)]  # the last is rare and never learnt
SOURCES = {"web": text(0, 400), "code": text(500, 300), "wiki": text(1_000, 23)}
SCORING = sy.Scoring("error", "lower", solved=0.3)


def losses(rows, step):
    """A classifier's: all begin as a guess, then most fall, and every tenth rises as if wrong."""
    rows = np.asarray(rows)
    last = np.where(rows % 10, 0.07 + (rows % 7) ** 3 / 400, 3.0)
    return last + (1.6 - last) * min(1, (8 / (1 + step)) ** 4)


def by_row(loader, draw, rows):
    loader.observe(draw, loss=losses(rows, draw.id))


def by_batch(loader, draw, rows):
    loss = losses(rows, draw.id).mean()
    loader.observe(draw, loss=loss, loss_after=loss * (1 - rows[0] % 4 / 10), cost=len(rows))


def weighted(loader, pick, rows):
    loader.weighted_loss(pick, torch.tensor(losses(rows, pick.id)))
    return pick.weights.tolist()


def loader(build, feed):
    """Runs through as many passes as it takes. `feed` gives the feedback, and may add a note."""

    def train(made, steps):
        batches = itertools.chain.from_iterable(itertools.repeat(made))
        return [[d.id, rows, feed(made, d, rows)] for d, rows in itertools.islice(batches, steps)]

    def begin():
        train(made := build(), SAVED_AT)
        save("saved.json", made.state_dict())

    def carry_on():
        (made := build()).load_state_dict(load("saved.json"))
        return train(made, STEPS - SAVED_AT)

    return Sample(begin, carry_on)


def loading(*data, **options):
    return CurriculumLoader(*data, batch_size=8, collate_fn=numbers, **{"steps": STEPS} | options)


def tasks(syllabus, feed, *seed, named=False, **options):
    def build():
        split = by_label(DATA, TOPICS, order=None if named else ["web", "code", "maths"])
        curriculum = sy.Curriculum(split.tasks, syllabus, *seed)
        return loading(split.dataset, curriculum, task_of=split.task_of, **options)

    return loader(build, feed)


def selection(selector, *seed, labels=None, **options):
    return loader(
        lambda: loading(DATA, sy.Selection(100, selector, STEPS, *seed, labels=labels), **options),
        weighted,
    )


def mixture(*rule, workers=0, **options):
    return loader(
        lambda: loading(sy.Mixture(SOURCES, *rule, **options), num_workers=workers), by_row
    )


def recording(data, scored):
    """Two arms, each of which logged a little more after its state was saved."""

    def arms():
        for label, given in data().items():
            record = Recorder("recording", label, SCORING, every=10)
            yield f"{label}.json", loading(*given, record=record)

    def train(made, until=None):
        delivered = []
        for draw, rows in made:
            delivered.append(rows)
            by_row(made, draw, rows)
            if draw.id % 16 == 15:
                made.report(scored(16 / (1 + draw.id)))
            if draw.id == until:
                break
        return delivered

    def begin():
        for name, made in arms():
            train(made, until=SAVED_AT)
            save(name, made.state_dict())
            train(made, until=SAVED_AT + 6)

    def carry_on():
        assert sy.analyse("recording").summary
        delivered = {}
        for name, made in arms():
            made.load_state_dict(load(name))
            delivered[name] = train(made)
        report = sy.write_report("recording")
        assert report.path.is_file() and not report.provisional
        return {"rows": delivered, "logs": logs("recording")}

    return Sample(begin, carry_on)


BANDIT = sy.PredictionGain(eta=0.1)

SAMPLES = {
    "tasks": tasks(sy.LookBack(sy.Running(sy.AtMost("loss", 0.9), window=20)), by_batch),
    "tasks-in-flight": tasks(BANDIT, by_batch, 3, num_workers=2),
    "tasks-looped": tasks(BANDIT, by_batch, named=True, steps=12),
    "tasks-between-passes": tasks(sy.Uniform(), by_batch, 3, steps=15, num_workers=1),
    "auto": tasks(sy.Auto("loss", "lower"), by_batch),
    "mixed": tasks(sy.ADO(), by_row, 3, named=True, mixed=True),
    "mixed-in-flight": tasks(sy.Auto("loss", "lower"), by_row, mixed=True, num_workers=1),
    "auto-select": selection(sy.AutoSelect()),
    "auto-select-with-labels": selection(sy.AutoSelect(), 3, labels=CLASSES),
    "auto-select-in-flight": selection(sy.AutoSelect(), num_workers=2),
    "auto-select-looped": selection(sy.AutoSelect(), 3, steps=12),
    "info-batch": selection(sy.InfoBatch()),
    "info-batch-in-flight": selection(sy.InfoBatch(), 3, num_workers=1),
    "selective-backprop": selection(
        sy.SelectiveBackprop(), score=lambda rows: torch.tensor(losses(rows, STEPS))
    ),
    "balanced": mixture(),
    "balanced-in-flight": mixture(sy.Balanced(), workers=1, seed=3),
    "unimax": mixture(sy.UniMax(), seed=3),
    "unimax-capped-in-flight": mixture(sy.UniMax(2), workers=1, max_epochs=2),
    "auto-mixture": mixture(sy.Auto("loss", "lower"), seed=3),
    "recording-of-a-selection": recording(
        lambda: {
            "plain": (DATA, sy.Selection(100, sy.Shuffle(), STEPS)),
            "selected": (DATA, sy.Selection(100, sy.AutoSelect(), STEPS)),
        },
        lambda error: {"error": error},
    ),
    "recording-of-a-mixture": recording(
        lambda: {
            "natural": [sy.Mixture(SOURCES, sy.Proportional(), seed=3)],
            "balanced": [sy.Mixture(SOURCES, seed=3)],
        },
        lambda error: {name: {"error": error / at} for at, name in enumerate(SOURCES, 1)},
    ),
}
