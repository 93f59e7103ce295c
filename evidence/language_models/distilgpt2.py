"""Fine-tunes distilgpt2 on Python's manual in one pass: as usual, growing, or choosing rows."""

import argparse
import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import GPT2LMHeadModel, GPT2Tokenizer

import syllabi as sy

MODEL = "distilbert/distilgpt2"
TEXT = Path("/usr/share/doc/python3.11/html/_sources/library")
LENGTH, BATCH, HELD_OUT = 128, 2, 16


@dataclass(frozen=True)
class SelectiveFromTheStart(sy.SelectiveBackprop):
    """The published rule keeps every row of the first pass. This one has no such pass."""

    def start(self, state: sy.Rows) -> None:
        super().start(state)
        state["taken"] = state.size


def read_rows() -> list[torch.Tensor]:
    """Rows of tokens for validation, the test and training. The split is always the same."""
    text = "".join(path.read_text("utf-8") for path in sorted(TEXT.glob("[a-c]*.txt")))
    tokens = GPT2Tokenizer.from_pretrained(MODEL)(" ".join(text.split()), verbose=False).input_ids
    rows = torch.tensor(tokens).unfold(0, LENGTH + 1, LENGTH + 1)
    rows = rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))]
    return list(rows.tensor_split([HELD_OUT, 2 * HELD_OUT]))


def main(given: Any) -> None:
    def losses_of(rows: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            logits = model(rows[:, :-1], use_cache=False).logits.flatten(0, 1).float()
        losses = torch.nn.functional.cross_entropy(logits, rows[:, 1:].flatten(), reduction="none")
        return losses.view(len(rows), -1).mean(1)

    @torch.no_grad()
    def score(rows: torch.Tensor) -> torch.Tensor:
        return torch.cat([losses_of(some) for some in rows.split(4)])

    torch.manual_seed(given.seed)
    (val, test, train), steps = read_rows(), given.steps
    model = GPT2LMHeadModel.from_pretrained(MODEL).eval()  # one pass needs no dropout
    model.get_input_embeddings().requires_grad_(False)
    optimiser = torch.optim.AdamW(model.parameters(), given.rate, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (0.1 * steps), (1 - step / steps) / 0.9)
    )
    selector = SelectiveFromTheStart() if given.arm == "selective" else sy.Shuffle()
    selection = sy.Selection(len(train), selector, steps, given.seed)
    grow = sy.Grow("length", steps) if given.arm == "grow" else lambda batch: batch
    began = time.thread_time()
    for _ in range(steps):
        pick = selection.sample(BATCH, lambda rows: score(train[rows]))
        losses_of(grow(train[pick.rows])).mean().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    rows = steps * BATCH + selection.rows_scored / 3  # a forward pass is a third of the work
    found = {"step": steps, "compute": rows * LENGTH, "seconds": time.thread_time() - began}
    found |= {"val_loss": score(val).mean().item(), "test_loss": score(test).mean().item()}
    (given.out / "metrics.jsonl").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arm", choices=["full", "grow", "selective"])
    for name, kind in {"rate": float, "steps": int, "seed": int, "out": Path}.items():
        parser.add_argument(f"--{name}", type=kind, required=True)
    main(parser.parse_args())
