"""Each problem's batches against a solver that reads nothing but one sequence's input."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from syllabi.benchmarks.problems import Addition, AssociativeRecall, Copy, RepeatCopy

SYMBOLS = "0123456789+ "
quick = settings(max_examples=30, derandomize=True, deadline=None, database=None)


def solve_copy(steps):
    (marker,) = np.flatnonzero(steps[:, -1])
    assert not steps[marker, :-1].any() and not steps[marker + 1 :].any()
    assert len(steps) == 2 * marker + 1
    return steps[:marker, :-1]


def solve_repeat_copy(steps, max_repeats):
    (marker,) = np.flatnonzero(steps[:, -2])
    assert np.flatnonzero(steps[:, -1]).tolist() == [marker]
    assert not steps[marker, :-2].any() and not steps[marker + 1 :].any()
    repeats = round(float(steps[marker, -1]) * max_repeats)
    assert len(steps) == marker + 1 + marker * repeats
    return np.array([row for _ in range(repeats) for row in steps[:marker, :-2]])


def solve_recall(steps):
    first, second = np.flatnonzero(steps[:, -1])
    assert not steps[[first, second], :-1].any() and not steps[second + 1 :].any()
    assert (second - first, len(steps) - second) == (4, 4)
    items = [steps[at : at + 3, :-1] for at in range(0, first, 3)]
    query = steps[first + 1 : second, :-1]
    (match,) = [at for at, item in enumerate(items) if (item == query).all()]
    return items[match + 1]


def solve_addition(steps):
    (marker,) = np.flatnonzero(steps[:, -1])
    assert (steps[:marker].sum(1) == 1).all() and not steps[marker + 1 :].any()
    question = "".join(SYMBOLS[row.argmax()] for row in steps[:marker])[::-1]
    a, b = map(int, question.split("+"))
    assert question == f"{a}+{b}".ljust(marker)
    return np.eye(12)[[SYMBOLS.index(c) for c in str(a + b).ljust(len(steps) - marker - 1)]]


def agrees(problem, solve, seed, **task):
    inputs, answer = problem.batch(5, np.random.default_rng(seed), **task)
    assert inputs.shape == (problem.time_steps(**task), 5, problem.channels()[0])
    assert answer.shape[2] == problem.channels()[1]
    return all(np.array_equal(solve(inputs[:, row]), answer[:, row]) for row in range(5))


@quick
@given(st.integers(1, 40), st.integers(1, 9), st.integers(0, 99))
def test_copy(length, bits, seed):
    assert agrees(Copy(bits=bits), solve_copy, seed, length=length)


@quick
@given(st.integers(1, 16), st.integers(1, 16), st.integers(1, 13), st.integers(0, 99))
def test_repeat_copy(length, repeats, most, seed):
    def solve(steps):
        return solve_repeat_copy(steps, most)

    assert agrees(RepeatCopy(max_repeats=most), solve, seed, length=length, repeats=repeats)


@quick
@given(st.integers(2, 16), st.integers(1, 6), st.integers(0, 99))
def test_associative_recall_has_one_right_answer_even_with_few_bits(items, bits, seed):
    assert agrees(AssociativeRecall(bits=bits), solve_recall, seed, items=items)


@quick
@given(st.integers(1, 17), st.integers(0, 99))
def test_addition(digits, seed):
    assert agrees(Addition(), solve_addition, seed, digits=digits)


@pytest.mark.parametrize(
    ("problem", "tasks", "channels", "chance", "tests"),
    [
        (Copy(), 32, (9, 8), (128, 66), [(40,)]),
        (RepeatCopy(), 169, (10, 8), (676, 196), [(16, 13), (13, 16)]),
        (AssociativeRecall(), 11, (7, 6), (9, 9), [(16,)]),
    ],
)
def test_the_defaults_are_the_papers_sizes(problem, tasks, channels, chance, tests):
    rng = np.random.default_rng(0)
    half_the_bits = [problem.batch(1, rng, **task).answer.size / 2 for task in problem.tasks()]
    assert (len(problem.tasks()), problem.channels()) == (tasks, channels)
    assert (half_the_bits[-1], np.mean(half_the_bits)) == chance
    assert [tuple(test.values()) for test in problem.generalisation_tests()] == tests
    assert problem.batch(500, rng, **problem.tasks().target).answer.mean() == pytest.approx(
        0.5, abs=0.02
    )


def test_recall_asks_for_every_item_but_the_last():
    inputs, _ = AssociativeRecall().batch(200, np.random.default_rng(0), items=4)
    matches = (inputs[:12].reshape(4, 3, 200, 7) == inputs[13:16]).all(axis=(1, 3))
    assert set(matches.argmax(0)) == {0, 1, 2}
