"""Compares CurriculumLoader with a plain shuffled DataLoader, and sizes it on 10 million rows.

    python bench/loader.py [--seconds 4] [--rows 10000000] [--cpu-time]

The two loaders take turns, and each ratio is the median over those turns. The exit status is 1
if a ratio is below 0.95 (0.85 on bare tensors), the start takes 10 s, a row takes over 16 bytes
or the state grows.
"""

import argparse
import itertools
import json
import platform
import statistics
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, TensorDataset

import syllabi as sy
from syllabi.adapters.dataloader import CurriculumLoader

TASKS = 10
TURNS = 40
SPEED_ROWS = 100_000


class Tokens(Dataset):
    """Rows as dicts, as a tokenised text dataset has them."""

    def __init__(self) -> None:
        self.tokens = torch.randint(1000, (SPEED_ROWS, 64))

    def __len__(self) -> int:
        return SPEED_ROWS

    def __getitem__(self, row: int) -> dict[str, Any]:
        return {"input_ids": self.tokens[row], "label": row // TASKS % 2}


class NoisyImages(Dataset):
    """Small images with random augmentation."""

    def __init__(self) -> None:
        self.images = torch.rand(1000, 3, 32, 32)

    def __len__(self) -> int:
        return SPEED_ROWS

    def __getitem__(self, row: int) -> torch.Tensor:
        return self.images[row % 1000] + torch.randn(3, 1, 1)


def new_curriculum() -> sy.Curriculum:
    return sy.Curriculum(sy.Tasks.ordered(range(TASKS)), sy.Uniform())


def plain_batches(dataset: Any, batch_size: int, workers: int) -> Iterator[Any]:
    loader = DataLoader(
        dataset, batch_size, shuffle=True, num_workers=workers, persistent_workers=workers > 0
    )
    while True:
        for batch in loader:  # noqa: UP028 - a training loop holds one batch while the next loads
            yield batch


def curriculum_batches(dataset: Any, batch_size: int, workers: int) -> Iterator[Any]:
    loader = CurriculumLoader(
        dataset,
        new_curriculum(),
        task_of=np.arange(len(dataset)) % TASKS,
        batch_size=batch_size,
        num_workers=workers,
    )
    for draw, batch in loader:
        yield batch
        loader.observe(draw, loss=1.0)


def rate(batches: Iterator[Any], seconds: float, clock: Callable[[], float]) -> float:
    """Batches a second, once those that workers loaded while they waited are used up."""
    for _ in itertools.islice(batches, 8):
        pass
    start, count = clock(), 0
    while (elapsed := clock() - start) < seconds:
        next(batches)
        count += 1
    return count / elapsed


def compare_speed(seconds: float, cpu_time: bool) -> bool:
    clock = time.process_time if cpu_time else time.perf_counter
    datasets = {
        "tensors": TensorDataset(torch.randn(SPEED_ROWS, 32), torch.zeros(SPEED_ROWS)),
        "token dicts": Tokens(),
        "augmented images": NoisyImages(),
    }
    print("| Data | Batch | Workers | DataLoader, batches/s | CurriculumLoader | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    fast = True
    # The CPU clock does not see the workers.
    for name, size, workers in itertools.product(datasets, (32, 256), [0] if cpu_time else [0, 2]):
        pair = [make(datasets[name], size, workers) for make in (plain_batches, curriculum_batches)]
        turns = [[rate(each, seconds / TURNS, clock) for each in pair] for _ in range(TURNS)]
        plain, ours = map(statistics.median, zip(*turns, strict=True))
        ratio = statistics.median(second / first for first, second in turns)
        fast &= ratio >= (0.85 if name == "tensors" else 0.95)
        print(f"| {name} | {size} | {workers} | {plain:,.0f} | {ours:,.0f} | {ratio:.2f} |")
    return fast


def started(task_of: Any, tasks: sy.Tasks) -> CurriculumLoader:
    """A loader that has delivered its first batch."""
    curriculum = sy.Curriculum(tasks, sy.Uniform())
    loader = CurriculumLoader(range(len(task_of)), curriculum, task_of=task_of, batch_size=32)
    next(iter(loader))
    return loader


def measure_scale(rows: int) -> bool:
    print("\n| Rows | task_of | First batch, s | Held, bytes a row | Peak | State, bytes |")
    print("|--:|---|--:|--:|--:|--:|")
    names = [f"task {number}" for number in range(TASKS)]
    states, fits = [], True
    for count in (rows // 100, rows):
        numbers = np.random.default_rng(0).integers(TASKS, size=count)
        cases = {
            "integer array": (numbers, sy.Tasks.ordered(range(TASKS))),
            "list of strings": ([names[each] for each in numbers], sy.Tasks.ordered(names)),
        }
        for kind, case in cases.items():
            start = time.perf_counter()
            started(*case)
            seconds = time.perf_counter() - start
            tracemalloc.start()  # in a second start, as tracing is slow
            loader = started(*case)
            for _ in itertools.islice(loader, 200):
                pass
            held, peak = (size / count for size in tracemalloc.get_traced_memory())
            tracemalloc.stop()
            states.append(len(json.dumps(loader.state_dict())))
            print(
                f"| {count:,} | {kind} | {seconds:.2f} | {held:.1f} | {peak:.1f} | {states[-1]} |"
            )
            fits &= count < rows or (seconds < 10 and held <= 16)
    return fits and max(states[2:]) <= max(states[:2]) + 40  # the counts have more digits


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=4, help="per loader and line of the table")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; no workers")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print(f"Python {platform.python_version()}, torch {torch.__version__}, {platform.machine()}\n")
    fast = compare_speed(arguments.seconds, arguments.cpu_time)
    small = measure_scale(arguments.rows)
    return 0 if fast and small else 1


if __name__ == "__main__":
    sys.exit(main())
