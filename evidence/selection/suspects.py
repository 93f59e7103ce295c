"""How many of AutoSelect's suspects really are mislabelled, where 30% of the labels were moved.

python -m evidence.selection.suspects [--steps 2000] [--seeds 3]
"""

import argparse

import numpy as np
import torch
from torch import nn

import syllabi as sy
from evidence.selection import data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2_000)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    noisy = data.fashion_noisy().train
    moved, (x, y) = noisy.y != data.fashion().train.y, map(torch.from_numpy, noisy)
    for seed in range(100, 100 + options.seeds):
        torch.manual_seed(seed)
        model = nn.Sequential(nn.Linear(196, 256), nn.ReLU(), nn.Linear(256, 10))
        optimiser = torch.optim.AdamW(model.parameters(), lr=0.003, fused=True)
        selection = sy.Selection(len(y), sy.AutoSelect(), seed=seed)
        for _ in range(options.steps):
            pick = selection.sample(128)
            losses = nn.functional.cross_entropy(
                model(x[pick.rows]), y[pick.rows], reduction="none"
            )
            selection.observe(pick, loss=losses)
            optimiser.zero_grad()
            losses.mean().backward()
            optimiser.step()
        right = moved[selection.suspects()]
        print(selection.explain())
        print(
            f"  {right.mean():.1%} of the suspects were moved, {np.mean(right[:1_000]):.1%} of the "
            f"first 1,000. They are {right.sum() / moved.sum():.1%} of all the moved rows."
        )


if __name__ == "__main__":
    main()
