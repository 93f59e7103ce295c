"""The suite's Copy as a list of lengths, to which a task with random answers can be added."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import syllabi as sy
from syllabi.benchmarks.benchmark import Benchmark
from syllabi.benchmarks.problems import Batch, Copy
from syllabi.benchmarks.sequence_student import SequenceStudent
from syllabi.core.student import Metrics, Purpose
from syllabi.study.config.study_file import load_study

NOISE = 0  # in place of a length
NOISE_LENGTH = 5


class CopyOrNoise(Copy):
    def batch(self, size: int, rng: np.random.Generator, length: int) -> Batch:
        batch = super().batch(size, rng, length or NOISE_LENGTH)
        if length == NOISE:
            batch.inputs[..., :-1] = 0  # only the marker is left, so the answer cannot be known
        return batch


class ListedCopy(sy.Student):
    """Noise sits in the middle of the list, in the way of a climb. It is left out of validation."""

    def __init__(self, seed: int, noise: bool, named: bool = False) -> None:
        small = load_study("small-copy").source
        assert isinstance(small, Benchmark)
        problem = CopyOrNoise(**vars(small.problem))
        self.inner = SequenceStudent(replace(small, problem=problem), seed, "cpu")
        self.scoring = self.inner.scoring
        lengths = list(range(1, problem.max_length + 1))
        if noise:
            lengths.insert(lengths.index(NOISE_LENGTH), NOISE)
        self.tasks = sy.Tasks.named(lengths) if named else sy.Tasks.ordered(lengths)

    def train(self, draw: sy.Draw) -> Metrics:
        return self.inner.train(sy.Draw(draw.id, {"length": draw.task}, draw.prob, draw.seed))

    def evaluate(self, task: Any) -> Metrics:
        return self.inner.evaluate({"length": task})

    def evaluate_many(self, tasks: Sequence[Any], purpose: Purpose) -> Sequence[Metrics]:
        real = [task for task in tasks if task != NOISE]
        scores = self.inner.evaluate_many([{"length": task} for task in real], purpose)
        by_task = dict(zip(real, scores, strict=True))
        # Giving noise the mean of the others leaves the mean as it would be without it.
        mean = {name: np.mean([score[name] for score in scores]) for name in scores[0]}
        return [by_task.get(task, mean) for task in tasks]
