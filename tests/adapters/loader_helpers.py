"""Data, a training loop and a pair of processes, for the loader's and Lightning's tests."""

import gc
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist

import syllabi as sy
from syllabi.adapters.dataloader import CurriculumLoader
from syllabi.core.draws import chance
from syllabi.syllabuses.catalogue import SYLLABUSES, build

TASKS = sy.Tasks.ordered(["easy", "medium", "hard"])
TASK_OF = [TASKS[row % 3] for row in range(90)]
SCORING = sy.Scoring("error", "lower", solved=0.1, gate=0.5)
GATED = sy.Naive(sy.AtMost("error", 0.5))
BANDIT = sy.PredictionGain(eta=0.5)

_REQUIRED = {
    "auto": {"metric": "loss", "better": "lower"},  # training gives no `error`
    "fixed": {"weights": [1, 2, 3]},
    "competence": {"steps": 10},
}
_SIGNALS = ["gradient-prediction-gain", "target-prediction-gain", "l2-gain"]

EVERY_SYLLABUS = {
    name: build(name, _REQUIRED.get(name, {}), tasks=TASKS, scoring=SCORING) for name in SYLLABUSES
} | {signal: sy.Exp3S(signal, eta=0.5) for signal in _SIGNALS}
# Plain `auto` is still on the target alone when these short runs end.
EVERY_SYLLABUS["auto for all"] = sy.Auto("loss", "lower", goal="all")


class Augmented(torch.utils.data.Dataset):
    """A row's number, and noise from each of the three global generators."""

    def __len__(self):
        return len(TASK_OF)

    def __getitem__(self, row):
        return torch.tensor([row, random.random(), np.random.randn(), torch.rand(()).item()])


def new_loader(syllabus=BANDIT, dataset=range(90), seed=0, **options):
    options = {"task_of": TASK_OF, "batch_size": 4, "steps": 30} | options
    return CurriculumLoader(dataset, sy.Curriculum(TASKS, syllabus, seed=seed), **options)


def train(loader, stop_after=None):
    """Give feedback that depends on the draw, and return each draw's id, task and batch."""
    seen = []
    training, validation = loader.curriculum.needs
    for draw, batch in loader:
        seen.append([draw.id, draw.task, batch.tolist()])
        loader.observe(draw, **{name: chance(draw.id, draw.task, name)[0] for name in training})
        if validation and draw.id % 5 == 4:
            scores = {task: dict.fromkeys(validation, chance(draw.id, task)[0]) for task in TASKS}
            loader.report(scores)
        if len(seen) == stop_after:
            break
    return seen


def train_into_file(rank, loader, path):
    path.write_text(json.dumps(train(loader)))


def through_json(state):
    return json.loads(json.dumps(state, sort_keys=True, allow_nan=False))


def global_generators():
    numpy = np.random.get_state()
    return random.getstate(), numpy[1].tolist(), numpy[2:], torch.get_rng_state().tolist()


def run_twice(*arguments, **variables):
    """Run Python with these arguments as ranks 0 and 1, on loopback."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "MASTER_ADDR": "127.0.0.1",
        "WORLD_SIZE": "2",
    }
    processes = [
        subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=environment | variables | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
        )
        for rank in range(2)
    ]
    try:
        assert [process.wait(timeout=300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()


def run_pair(module, folder):
    """Run a module's `serve_pair` in two processes, and return each rank's results by scenario."""
    run_twice("-m", module, folder)
    return [json.loads((folder / f"rank-{rank}.json").read_text()) for rank in range(2)]


def serve_pair(*scenarios):
    """Run each `scenario(rank, folder)` in one of the pair. An InputError's text is a result."""
    rank, folder = int(os.environ["RANK"]), Path(sys.argv[1])
    store = (folder / "store").as_uri()
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
    results = {}
    for scenario in scenarios:
        try:
            results[scenario.__name__] = scenario(rank, folder)
        except sy.InputError as error:
            results[scenario.__name__] = str(error)
    (folder / f"rank-{rank}.json").write_text(json.dumps(results))
    gc.collect()  # a DDP wrapper that outlives the group can hang on exit
    dist.barrier()
    dist.destroy_process_group()
