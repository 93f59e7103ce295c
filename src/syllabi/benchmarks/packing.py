"""Packs held-out examples of many tasks into a few batches of similar length."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from syllabi.benchmarks.problems import Batch

# Below the first size the matrix kernels idle; above the second their buffers leave the cache.
_FEWEST_SEQUENCES, _MOST_SEQUENCES = 48, 128


class Pack(NamedTuple):
    """Sequences padded at the end, which a causal network cannot see.

    `answer` and `due` begin at time step `start`. `owner` is each sequence's source batch.
    """

    inputs: np.ndarray
    answer: np.ndarray
    due: np.ndarray
    owner: np.ndarray
    start: int


def pack(batches: Sequence[Batch]) -> Iterator[Pack]:
    """Every sequence of `batches`, once."""
    rows = sorted(
        (len(batch.inputs), owner, row)
        for owner, batch in enumerate(batches)
        for row in range(batch.inputs.shape[1])
    )
    group: list[tuple[int, int, int]] = []
    for entry in rows:
        longer = len(group) >= _FEWEST_SEQUENCES and entry[0] > group[-1][0]
        if longer or len(group) == _MOST_SEQUENCES:
            yield _padded(batches, group)
            group = []
        group.append(entry)
    yield _padded(batches, group)


def _padded(batches: Sequence[Batch], group: list[tuple[int, int, int]]) -> Pack:
    shape = group[-1][0], len(group)
    inputs = np.zeros((*shape, batches[0].inputs.shape[2]), np.float32)
    answer = np.zeros((*shape, batches[0].answer.shape[2]), np.float32)
    due = np.zeros(shape, np.float32)
    for column, (length, owner, row) in enumerate(group):
        batch = batches[owner]
        answer_steps = slice(length - len(batch.answer), length)
        inputs[:length, column] = batch.inputs[:, row]
        answer[answer_steps, column] = batch.answer[:, row]
        due[answer_steps, column] = 1
    start = int(due.any(axis=1).argmax())
    owners = np.array([owner for _, owner, _ in group])
    return Pack(inputs, answer[start:], due[start:], owners, start)
