"""Trains a classifier for some epochs, as usual or with `AutoSelect`, `InfoBatch` or `Grow`."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

import syllabi as sy
from evidence.epochs.workloads import WORKLOADS, splits_of
from syllabi.adapters.dataloader import CurriculumLoader

ARMS = {
    "shuffle": (None, None),
    "auto-select": (sy.AutoSelect(), None),
    "info-batch": (sy.InfoBatch(), None),
    "same-steps": (sy.AutoSelect(), None),
    "grow": (None, "resolution"),
    "both": (sy.AutoSelect(), "resolution"),
}


@torch.no_grad()
def logits_of(model: Any, x: torch.Tensor) -> torch.Tensor:
    return torch.cat([model.eval()(some).float() for some in x.split(250)])


def scores(logits: torch.Tensor, y: torch.Tensor, balanced: bool) -> dict[str, float]:
    sure, guess = logits.softmax(1).max(1)
    right = (guess == y).float()
    accuracy = (y.bincount(right) / y.bincount()).mean() if balanced else right.mean()
    gaps = [(sure - right)[rows].sum().abs() for rows in sure.argsort().chunk(15)]
    found = accuracy, cross_entropy(logits, y), sum(gaps) / len(y)
    return dict(zip(("accuracy", "loss", "calibration_error"), map(float, found), strict=True))


def main(given: Any) -> None:
    torch.set_flush_denormal(True)
    torch.manual_seed(given.seed)
    workload, (selector, grow) = WORKLOADS[given.workload], ARMS[given.arm]
    train, val, test = splits_of(given.workload)
    model, loader = workload.model(), DataLoader(TensorDataset(*train), workload.batch, True)
    steps, rows = given.epochs * len(loader), 0
    optimiser = torch.optim.AdamW(model.parameters(), given.rate, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (0.05 * steps), (1 - step / steps) / 0.95)
    )
    began = time.thread_time()
    if given.arm == "same-steps":  # a selection that is told its steps takes them all
        selection = sy.Selection(len(train[1]), selector, steps)
        loader = CurriculumLoader(loader, selection, steps=len(loader))
    elif selector or grow:
        loader = CurriculumLoader(
            loader, selector, epochs=given.epochs, scheduler=schedule, grow=grow
        )
    ours = selector or grow
    for _ in range(given.epochs):
        for batch in loader:
            pick, (x, y) = batch if ours else (None, batch)
            losses = cross_entropy(model(workload.augment(x)), y, reduction="none")
            (loader.weighted_loss(pick, losses) if ours else losses.mean()).backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            rows += len(y)
    found = {"step": given.epochs, "compute": rows, "seconds": time.thread_time() - began}
    for name, (x, y) in {"val": val, "test": test}.items():
        scored = scores(logits_of(model, x), y, workload.balanced)
        found |= {f"{name}_{metric}": value for metric, value in scored.items()}
    (given.out / "metrics.jsonl").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("arm", choices=ARMS)
    for name, kind in {"rate": float, "epochs": int, "seed": int, "out": Path}.items():
        parser.add_argument(f"--{name}", type=kind, required=True)
    main(parser.parse_args())
