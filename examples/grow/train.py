"""Trains a small language model on Python's own source, in one pass, with or without `Grow`."""

import argparse
import json
import sysconfig
import time
from pathlib import Path

import torch
from bytes_model import Transformer, read_rows

import syllabi as sy

LENGTH = 512

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("arm", choices=["full", "grow"])
for name, kind in {"rate": float, "steps": int, "seed": int, "out": Path}.items():
    parser.add_argument(f"--{name}", type=kind, required=True)
given = parser.parse_args()

torch.manual_seed(given.seed)
source = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
train, val, test = read_rows(source, LENGTH + 1)
loader = train[torch.randperm(len(train))[: given.steps]].split(1)
model = Transformer(LENGTH)
optimiser = torch.optim.AdamW(model.parameters(), given.rate, (0.9, 0.95), fused=True)
schedule = torch.optim.lr_scheduler.LambdaLR(
    optimiser, lambda step: min((step + 1) / given.steps / 0.05, (1 - step / given.steps) / 0.95)
)

began = time.perf_counter()
grow = sy.Grow("length", steps=given.steps)
for batch in loader:
    model(grow(batch) if given.arm == "grow" else batch).mean().backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimiser.step()
    optimiser.zero_grad()
    schedule.step()

found = {"step": given.steps, "tokens": given.steps * LENGTH}
found["seconds"] = time.perf_counter() - began
with torch.no_grad():
    found |= {"val_loss": model(val).mean().item(), "test_loss": model(test).mean().item()}
(given.out / "metrics.jsonl").write_text(json.dumps(found) + "\n")
