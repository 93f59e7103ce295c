"""A data set's classes as tasks, in mixed batches.

    python -m evidence.auto.by_class

It makes the runs that each workload's file in evidence/curves lacks. The score is the error rate on
the test rows, averaged over the classes.
"""

import csv
import warnings
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

import syllabi as sy
from evidence.selection.catalogue import WORKLOADS, Workload
from evidence.selection.data import Data, mlbench
from evidence.selection.networks import Network
from evidence.selection.training import row_losses
from evidence.studies import CURVES
from syllabi.adapters.dataloader import CurriculumLoader
from syllabi.adapters.splits import by_label

ARMS = {"shuffling": None, "uniform": sy.Uniform(), "auto": sy.Auto("loss", "lower")}
STEPS, EVAL_EVERY, BATCH = 600, 50, 128


class Problem(NamedTuple):
    workload: Workload
    rate: float  # half of shuffling's tuned peak at 500 steps
    seeds: int


_SATELLITE = Workload(
    "satellite", partial(mlbench, "Satellite", "classes"), Network((36, 128, 128, 6))
)
PROBLEMS = {
    "wordnet": Problem(WORKLOADS["wordnet"], 0.032, 10),
    "fashion-tail": Problem(WORKLOADS["fashion-tail"], 0.008, 10),
    "fashion": Problem(WORKLOADS["fashion"], 0.008, 60),
    "satellite": Problem(_SATELLITE, 0.008, 30),  # the rate is Fashion's, and was not tuned
}


def curve(
    problem: Problem, data: Data, syllabus: sy.Syllabus | None, seed: int
) -> Iterator[tuple[int, float]]:
    (x, y), test, network = data.train, data.test, problem.workload.network
    weights = network.initial([seed])
    optimiser = torch.optim.AdamW(weights, lr=problem.rate, fused=True)
    rows, options = np.arange(len(y)), {"batch_size": BATCH, "steps": STEPS, "collate_fn": np.array}
    if syllabus is None:
        loader = CurriculumLoader(rows, sy.Selection(len(y), sy.Shuffle(), STEPS, seed), **options)
    else:
        split = by_label(rows, y)
        curriculum = sy.Curriculum(split.tasks, syllabus, seed)
        loader = CurriculumLoader(rows, curriculum, task_of=split.task_of, mixed=True, **options)
    for step, (draw, batch) in enumerate(loader, 1):
        logits = network.logits(weights, torch.from_numpy(x[batch])[None])
        losses = row_losses(logits, y[batch][None])[0]
        if loader.curriculum.needs.training:
            loader.observe(draw, loss=losses)
        optimiser.zero_grad()
        losses.mean().backward()
        optimiser.step()
        if step % EVAL_EVERY == 0:
            with torch.no_grad():
                said = network.logits(weights, torch.from_numpy(test.x)[None])[0].argmax(-1).numpy()
            yield step, np.mean(np.bincount(test.y, said != test.y) / np.bincount(test.y))


def complete(name: str, problem: Problem) -> None:
    data = problem.workload.load()
    with (CURVES / f"{name}.csv").open("a+", encoding="utf-8", newline="") as file:
        file.seek(0)
        made = {tuple(line[:2]) for line in csv.reader(file)}
        out = csv.writer(file, lineterminator="\n")
        if not made:
            out.writerow(["syllabus", "seed", "step", "compute", "multi"])
        for seed in range(problem.seeds):
            for arm, syllabus in ARMS.items():
                if (arm, str(seed)) not in made:
                    points = list(curve(problem, data, syllabus, seed))
                    out.writerows([arm, seed, n, n * BATCH, f"{e:.6g}"] for n, e in points)
                    file.flush()


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".* has repeated")  # small classes, as expected
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for name, problem in PROBLEMS.items():
        complete(name, problem)
