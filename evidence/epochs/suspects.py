"""AutoSelect's suspects against cleanlab's, on Fashion-MNIST with some of its labels moved.

pip install cleanlab && python -m evidence.epochs.suspects
"""

import time
from typing import Any

import numpy as np
import torch
from cleanlab.filter import find_label_issues
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

import syllabi as sy
from evidence.epochs.workloads import WORKLOADS, splits_of
from evidence.markdown import table
from syllabi.adapters.dataloader import CurriculumLoader

EPOCHS, FOLDS, SEEDS = 6, 5, (100, 101, 102)


def trained(x: torch.Tensor, y: torch.Tensor, selector: sy.Selector) -> tuple[Any, sy.Selection]:
    model, own = WORKLOADS["fashion"].model(), DataLoader(TensorDataset(x, y), 128, True)
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.004, EPOCHS * len(own))
    loader = CurriculumLoader(own, selector, epochs=EPOCHS, scheduler=schedule)
    for _ in range(EPOCHS):
        for pick, (inputs, labels) in loader:
            losses = cross_entropy(model(inputs), labels, reduction="none")
            loader.weighted_loss(pick, losses).backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
    return model, loader.curriculum


def ours(x: torch.Tensor, y: torch.Tensor) -> np.ndarray:
    return trained(x, y, sy.AutoSelect())[1].suspect_table()["row"].to_numpy()


def cleanlabs(x: torch.Tensor, y: torch.Tensor) -> np.ndarray:
    """It needs each row's probabilities from a model that was not trained on that row."""
    unseen, folds = torch.empty(len(y), 10), torch.arange(len(y)) % FOLDS
    for held in (folds == fold for fold in range(FOLDS)):
        unseen[held] = trained(x[~held], y[~held], sy.Shuffle())[0](x[held]).detach().softmax(1)
    ranked = {"return_indices_ranked_by": "self_confidence", "n_jobs": 1}
    return find_label_issues(y.numpy(), unseen.numpy(), **ranked)


def measure(find: Any, share: float, seed: int) -> list[float]:
    torch.manual_seed(seed)
    x, true = splits_of("fashion")[0]
    moved = torch.rand(len(true)) < share
    y = torch.where(moved, (true + torch.randint(1, 10, true.shape)) % 10, true)
    began = time.thread_time()
    right = moved.numpy()[find(x, y)]
    shares = right.mean(), right.sum() / moved.sum().item(), right[:1_000].mean()
    return [*shares, time.thread_time() - began]


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    rows = []
    for share in (0.05, 0.3):
        for name, find in {"`AutoSelect`": ours, "cleanlab": cleanlabs}.items():
            *shares, seconds = np.mean([measure(find, share, seed) for seed in SEEDS], 0)
            rows.append([f"{share:.0%}", name, *(f"{x:.1%}" for x in shares), f"{seconds:.1f}"])
    header = ["Moved", "Finder", "Precision", "Recall", "Of the first 1,000", "Seconds"]
    print(table(header, rows, left=2))
