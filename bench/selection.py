"""Times a pick and its feedback, beside a small MLP's step and on 10 million rows.

    python bench/selection.py [--rows 10000000] [--cpu-time]

Times are means over whole rounds, so they include planning. The exit status is 1 if AutoSelect
takes over 10% of a step, over 3 times as long on the large set, or over 16 bytes a row.
"""

import argparse
import json
import sys
import time
import tracemalloc
from collections.abc import Callable

import numpy as np
import torch

import syllabi as sy

BATCH = 128
SMALL = 100_000

Clock = Callable[[], float]


def warmed_up(selector: sy.Selector, losses: np.ndarray) -> sy.Selection:
    """A selection at the end of its first round, which began as a classifier's training does."""
    selection = sy.Selection(len(losses), selector, steps=10**9)
    for start in range(0, len(losses), 100_000):
        pick = selection.sample(min(100_000, len(losses) - start))
        values = losses[pick.rows]
        values[: 0 if start else BATCH] = 2.3
        selection.observe(pick, loss=values)
    return selection


def made_up_losses(size: int) -> np.ndarray:
    """Most rows are mastered, as on Fashion-MNIST after an epoch."""
    return np.random.default_rng(0).gamma(0.25, 1.2, size).astype(np.float32)


def pick_time(selector: sy.Selector, size: int, clock: Clock) -> tuple[float, float]:
    """The mean time of a pick and its feedback, and the longest, which is a round's planning."""
    losses, times = made_up_losses(size), []
    selection = warmed_up(selector, losses)
    while len(times) < max(5_000, selection.share * size // BATCH):
        began = clock()
        pick = selection.sample(BATCH)
        picking, values = clock() - began, torch.from_numpy(losses[pick.rows])
        began = clock()
        selection.observe(pick, loss=values)
        times.append(picking + clock() - began)
    return float(np.mean(times)), max(times)


def share_of_step(selector: sy.Selector, clock: Clock) -> tuple[float, float]:
    """Within a real loop, where caches are cold: the share of a step, and the step's time."""
    x, y, made_up = torch.randn(60_000, 784), torch.randint(10, (60_000,)), made_up_losses(60_000)
    model = torch.nn.Sequential(
        torch.nn.Linear(784, 256), torch.nn.ReLU(), torch.nn.Linear(256, 10)
    )
    optimiser, selection = torch.optim.AdamW(model.parameters()), warmed_up(selector, made_up)
    ours = theirs = 0.0
    for _ in range(steps := 1_000):
        began = clock()
        pick = selection.sample(BATCH)
        picked = clock()
        losses = torch.nn.functional.cross_entropy(
            model(x[pick.rows]), y[pick.rows], reduction="none"
        )
        optimiser.zero_grad()
        (losses * torch.as_tensor(pick.weights)).mean().backward()
        optimiser.step()
        values = torch.from_numpy(made_up[pick.rows]).requires_grad_()
        trained = clock()
        selection.observe(pick, loss=values)
        ours, theirs = ours + clock() - trained + picked - began, theirs + trained - picked
    return ours / theirs, theirs / steps


def bytes_a_row(selector: sy.Selector, size: int) -> tuple[float, float, float]:
    """The most that is kept, the peak while a round is planned, and the saved state as JSON."""
    losses = made_up_losses(size)
    tracemalloc.start()
    selection = warmed_up(selector, losses)
    first = tracemalloc.get_traced_memory()[0]
    selection.sample(BATCH)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return max(first, kept) / size, peak / size, len(json.dumps(selection.state_dict())) / size


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is not quiet")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    torch.set_num_threads(1)
    for selector in (sy.Shuffle(), sy.InfoBatch(), sy.AutoSelect()):
        share, step = share_of_step(selector, clock)
        small, _ = pick_time(selector, SMALL, clock)
        large, pause = pick_time(selector, options.rows, clock)
        kept, peak, saved = bytes_a_row(selector, options.rows)
        print(
            f"{type(selector).__name__}\n"
            f"  a pick of {BATCH} and its feedback: {share:.1%} of a step of {step * 1e3:.2f} ms\n"
            f"  {small * 1e6:.0f} us at {SMALL:,} rows; {large * 1e6:.0f} us at {options.rows:,} "
            f"({large / small:.2f} times), where planning a round takes {pause:.2f} s\n"
            f"  bytes a row: {kept:.1f} kept, {peak:.1f} while planning, {saved:.1f} saved"
        )
    return int(share > 0.1 or large > 3 * small or kept > 16)


if __name__ == "__main__":
    sys.exit(main())
