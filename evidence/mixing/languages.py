"""Trains a small model of bytes on ten languages, shuffled together or mixed by a rule."""

import argparse
import json
import math
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

import syllabi as sy
from evidence.mixing.corpus import CONTEXT, TOKENS, Corpus, load
from syllabi.adapters.dataloader import CurriculumLoader

BATCH = 32  # rows
RULES = {
    "equal": sy.Uniform(),
    "temperature": sy.Proportional(5),  # the best of 2, 3.33 and 5 on the validation text
    "unimax": sy.UniMax(),
    "ado": sy.ADO(),
    "default": None,
    "auto": sy.Auto("loss", "lower"),
}


def train(corpus: Corpus, arm: str, rate: float, steps: int) -> dict[str, float]:
    """Losses in bits per byte: the languages' mean, the worst, and their mean by size."""
    table, layers = nn.Embedding(256, 16), [nn.Linear(CONTEXT * 16, 96), nn.Linear(96, 256)]
    nn.init.normal_(table.weight, std=0.1)
    model = nn.Sequential(table, nn.Flatten(2), layers[0], nn.ReLU(), layers[1])

    def losses_of(rows: np.ndarray) -> torch.Tensor:
        codes = torch.from_numpy(rows).long()
        logits = model(codes[:, :-1].unfold(1, CONTEXT, 1)).flatten(0, 1)
        losses = nn.functional.cross_entropy(logits, codes[:, CONTEXT:].flatten(), reduction="none")
        return losses.view(len(rows), -1).mean(1)

    optimiser = torch.optim.AdamW(model.parameters(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (0.05 * steps), (1 - step / steps) / 0.95)
    )
    if mixed := arm != "shuffle":
        mixture = sy.Mixture(corpus.train, RULES[arm], length=TOKENS)
        loader = CurriculumLoader(mixture, batch_size=BATCH, steps=steps, collate_fn=np.stack)
    else:
        rows = np.concatenate([*corpus.train.values()])
        loader = DataLoader(rows, BATCH, shuffle=True, collate_fn=np.stack)
    began = time.thread_time()
    for _, batch in zip(range(steps), loader, strict=False):
        losses = losses_of(batch[1] if mixed else batch)
        if mixed and loader.curriculum.needs.training:
            loader.observe(batch[0], loss=losses)
        losses.mean().backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    found = {"step": steps, "seconds": time.thread_time() - began}
    sizes = [len(rows) for rows in corpus.train.values()]
    for name, part in {"val": corpus.validation, "test": corpus.test}.items():
        bits = [losses_of(rows).mean().item() / math.log(2) for rows in part.values()]
        found |= {f"{name}_loss": np.mean(bits), f"{name}_worst": max(bits)}
        found[f"{name}_by_size"] = np.average(bits, weights=sizes)
    return found


def main(given: Any) -> None:
    torch.set_flush_denormal(True)
    torch.manual_seed(given.seed)
    found = train(load(), given.arm, given.rate, given.steps)
    (given.out / "metrics.jsonl").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arm", choices=["shuffle", *RULES])
    for name, kind in {"rate": float, "steps": int, "seed": int, "out": Path}.items():
        parser.add_argument(f"--{name}", type=kind, required=True)
    main(parser.parse_args())
