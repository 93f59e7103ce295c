"""Fine-tunes distilgpt2 on WordNet's definitions, in a single pass, and compares selectors.

    python -m evidence.language_models.fine_tuning [--out results/fine-tuning.json]

It needs syllabi[huggingface], Debian's wordnet-base and a system that can fork. Compute is counted
in plain steps, and a row that is only scored costs a third of one that is trained on. Runs that
are already in `--out` are not made again.
"""

import argparse
import json
import multiprocessing
import resource
import sys
import time
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import GPT2LMHeadModel, GPT2Tokenizer

import syllabi as sy

MODEL = "distilbert/distilgpt2"
NOUNS = Path("/usr/share/wordnet/data.noun")
TOKENS, BATCH, BUDGET, HELD_OUT = 10, 4, 14, 48
RATES, TUNING_SEED, SEEDS = (1e-4, 3e-4, 1e-3), 100, range(3)


@dataclass(frozen=True)
class SelectiveFromTheStart(sy.SelectiveBackprop):
    """The published rule keeps every row of the first pass. This one has no such pass."""

    def start(self, state: sy.Rows) -> None:
        super().start(state)
        state["taken"] = state.size


def definitions() -> dict[str, torch.Tensor]:
    """The first tokens of some thousands of entries, such as `oak: a deciduous tree of...`."""
    if not NOUNS.exists():
        sys.exit(f"{NOUNS} is missing. Run: apt-get install wordnet-base")
    lines = [line for line in NOUNS.read_text("utf-8").splitlines() if not line.startswith(" ")]
    chosen = [lines[at] for at in np.random.default_rng(0).permutation(len(lines))[:3_000]]
    texts = [f"{line.split()[4]}:{line.partition('|')[2].rstrip()}" for line in chosen]
    tokenizer = GPT2Tokenizer.from_pretrained(MODEL)
    entries = [tokenizer.encode(text.replace("_", " ")) for text in texts]
    start = tokenizer.bos_token_id
    rows = torch.tensor([[start, *ids[:TOKENS]] for ids in entries if len(ids) >= TOKENS])
    parts = rows.tensor_split([HELD_OUT, 2 * HELD_OUT])
    return dict(zip(["validation", "test", "train"], parts, strict=True))


def row_losses(model: GPT2LMHeadModel, rows: torch.Tensor) -> torch.Tensor:
    logits = model(rows[:, :-1], use_cache=False).logits.flatten(0, 1)
    losses = torch.nn.functional.cross_entropy(logits, rows[:, 1:].flatten(), reduction="none")
    return losses.view(len(rows), -1).mean(1)


@torch.no_grad()
def scores(model: GPT2LMHeadModel, rows: torch.Tensor) -> torch.Tensor:
    return torch.cat([row_losses(model.eval(), part) for part in rows.split(8)])


def fine_tune(
    selector: sy.Selector, rate: float, seed: int, train: torch.Tensor, held_out: torch.Tensor
) -> dict[str, Any]:
    """One run. The rate falls to 0 over the budget of compute, and the embeddings stay frozen."""
    torch.manual_seed(seed)
    model = GPT2LMHeadModel.from_pretrained(MODEL)
    model.transformer.wte.requires_grad_(False)
    optimiser = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], fused=True)
    selection = sy.Selection(len(train), selector, seed=seed)
    compute, trained_on, began = 0.0, [], time.process_time()
    # Stop at the step that lands nearest to the budget.
    while rate and compute * (1 + 0.5 / max(selection.step, 1)) < BUDGET:
        optimiser.param_groups[0]["lr"] = rate * (1 - compute / BUDGET)
        pick = selection.sample(BATCH, lambda rows: scores(model, train[rows]))
        losses = row_losses(model.train(), train[pick.rows])
        (losses * torch.from_numpy(pick.weights)).mean().backward()
        optimiser.step()
        optimiser.zero_grad()
        selection.observe(pick, loss=losses)
        trained_on += pick.rows.tolist()
        compute = selection.step + selection.rows_scored / BATCH / 3
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "loss": round(scores(model, held_out).mean().item(), 4),
        "steps": selection.step,
        "compute": round(compute, 2),
        "cpu_seconds": round(seconds, 1),
        "peak_mib": peak >> (20 if sys.platform == "darwin" else 10),
        "rows_crc": zlib.crc32(json.dumps(trained_on).encode()),
    }


def picks_as_shuffle_does(selector: sy.Selector, size: int, seed: int) -> bool:
    """Over a whole pass, and with made-up losses that would set the rows far apart."""
    ours, plain = (
        sy.Selection(size, selector, seed=seed),
        sy.Selection(size, sy.Shuffle(), seed=seed),
    )
    losses = np.random.default_rng(seed).gamma(0.25, 4, size)
    for _ in range(size // BATCH):
        pick = ours.sample(BATCH, losses.take)
        if pick != plain.sample(BATCH) or ours.rows_scored:
            return False
        ours.observe(pick, loss=losses[pick.rows])
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="results/fine-tuning.json")
    out = parser.parse_args().out
    out.parent.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    data, runs = definitions(), json.loads(out.read_text()) if out.exists() else {}

    def run(selector: sy.Selector, rate: float, seed: int, on: str) -> float:
        name = f"{type(selector).__name__} rate={rate} seed={seed} on={on}"
        if name not in runs:
            with multiprocessing.get_context("fork").Pool(1) as pool:  # for a peak of its own
                runs[name] = pool.apply(fine_tune, (selector, rate, seed, data["train"], data[on]))
            out.write_text(json.dumps(runs, indent=1) + "\n")
        print(name, runs[name], flush=True)
        return runs[name]["loss"]

    for selector in sy.AutoSelect(), sy.SelectiveBackprop():
        same = all(picks_as_shuffle_does(selector, len(data["train"]), seed) for seed in SEEDS)
        print(f"{type(selector).__name__} picks as Shuffle does for a pass: {same}", flush=True)
    rates = {
        selector: min(RATES, key=lambda rate: run(selector, rate, TUNING_SEED, "validation"))
        for selector in (sy.Shuffle(), SelectiveFromTheStart())
    }
    run(sy.Shuffle(), 0.0, 0, "test")  # the model as it came
    for seed in SEEDS:
        for selector, rate in rates.items():
            run(selector, rate, seed, "test")
    run(sy.AutoSelect(), rates[sy.Shuffle()], SEEDS[0], "test")  # the other seeds would repeat too


if __name__ == "__main__":
    main()
