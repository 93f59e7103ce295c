"""Random augmentation follows the draw, and leaves the global generators as they were."""

import random

import numpy as np
import pytest
import torch

import syllabi as sy
from adapters.loader_helpers import TASK_OF, TASKS, Augmented, global_generators, new_loader, train
from syllabi.data.generators import WATCH_EVERY, WATCHED_ROWS, seeded


def test_augmentation_depends_on_the_draw_alone_and_no_global_generator_moves():
    np.random.seed(1)
    np.random.randn()  # leaves a spare normal in NumPy's state
    before = global_generators()
    steps = 300  # well past the batches in which every generator is watched
    here = train(new_loader(sy.Uniform(), Augmented(), steps=steps))
    in_workers = train(new_loader(sy.Uniform(), Augmented(), steps=steps, num_workers=2))
    assert global_generators() == before
    assert here == in_workers
    for column in (1, 2, 3):
        assert len({batch[0][column] for _, _, batch in here}) == steps


def test_augmentation_of_a_task_that_comes_late_is_seeded_too():
    class NoisyWhenHard(Augmented):
        def __getitem__(self, row):
            return random.random() if TASK_OF[row] == "hard" else 0.0

    before = global_generators()
    seen = train(new_loader(sy.Naive(sy.AfterSteps(100)), NoisyWhenHard(), steps=230))
    assert seen[-1][1] == "hard" and global_generators() == before


def test_augmentation_that_is_switched_on_late_is_noticed():
    noisy = False
    loader = new_loader(
        sy.TargetOnly(), steps=None, collate_fn=lambda rows: np.random.rand(noisy * 1)
    )
    train(loader, stop_after=100)
    noisy = True
    with pytest.warns(UserWarning, match="only now been seen to use NumPy"):
        train(loader, stop_after=WATCH_EVERY)
    before = global_generators()
    train(loader, stop_after=10)
    assert global_generators() == before


@pytest.mark.parametrize(
    ("noise", "workers"), [(lambda: torch.rand(()).item(), 0), (random.random, 1)]
)
def test_augmentation_of_a_single_row_is_seeded_by_pytorch_or_in_workers(noise, workers):
    class NoisyOnce:
        def __len__(self):
            return 6_000

        def __getitem__(self, row):
            return noise() if row == 5_999 else 0.0

    def values():
        options = {"task_of": list(TASKS) * 2_000, "steps": 20, "num_workers": workers}
        loader = new_loader(sy.TargetOnly(), NoisyOnce(), batch_size=100, **options)
        return [batch.sum().item() for _, batch in loader]

    before, first = global_generators(), values()
    assert global_generators() == before
    assert np.flatnonzero(first).item() > WATCHED_ROWS / 100
    noise()
    assert values() == first


def test_loading_keeps_another_bit_generator_and_survives_being_nested():
    original = np.random.get_bit_generator()
    np.random.set_bit_generator(np.random.PCG64(1))
    try:
        before = np.random.get_state(legacy=False)
        nested = seeded(1, lambda: [seeded(2, np.random.randn), np.random.randn()])
        assert nested == [seeded(2, np.random.randn), seeded(1, np.random.randn)]
        assert np.random.get_state(legacy=False) == before
    finally:
        np.random.set_bit_generator(original)
