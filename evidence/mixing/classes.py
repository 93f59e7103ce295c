"""Trains a classifier on shuffled rows, or with its classes as tasks in mixed batches."""

import argparse
import itertools
import json
import time
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

import syllabi as sy
from evidence.epochs.train import logits_of, scores
from evidence.epochs.workloads import WORKLOADS, splits_of
from syllabi.adapters.dataloader import CurriculumLoader
from syllabi.adapters.splits import by_label

RULES = {"shuffle": None, "uniform": sy.Uniform(), "auto": sy.Auto("loss", "lower")}


def main(given: Any) -> None:
    torch.set_flush_denormal(True)
    torch.manual_seed(given.seed)
    workload, rule, steps = WORKLOADS[given.workload], RULES[given.arm], given.steps
    train, val, test = splits_of(given.workload)
    model, rows = workload.model(), TensorDataset(*train)
    optimiser = torch.optim.AdamW(model.parameters(), given.rate, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (0.05 * steps), (1 - step / steps) / 0.95)
    )
    if rule:
        split = by_label(rows, train[1].numpy())
        batches = loader = CurriculumLoader(
            rows, sy.Curriculum(split.tasks, rule), task_of=split.task_of,
            batch_size=workload.batch, steps=steps,
        )  # fmt: skip
    else:
        epochs = itertools.repeat(DataLoader(rows, workload.batch, True, drop_last=True))
        batches = zip(range(steps), itertools.chain.from_iterable(epochs), strict=False)
    began = time.thread_time()
    for draw, (x, y) in batches:
        losses = cross_entropy(model(x), y, reduction="none")
        if rule and rule.needs.training:
            loader.observe(draw, loss=losses)
        losses.mean().backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    found = {"step": steps, "seconds": time.thread_time() - began}
    for name, (x, y) in {"val": val, "test": test}.items():
        found[f"{name}_accuracy"] = scores(logits_of(model, x), y, balanced=True)["accuracy"]
    (given.out / "metrics.jsonl").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("arm", choices=RULES)
    for name, kind in {"rate": float, "steps": int, "seed": int, "out": Path}.items():
        parser.add_argument(f"--{name}", type=kind, required=True)
    main(parser.parse_args())
