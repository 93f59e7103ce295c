"""Trains the adder by GRPO for some steps, on prompts that a selector chooses."""

import argparse
import itertools
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

import syllabi as sy
from evidence.epochs.workloads import cached
from evidence.language_models.tiny_grpo import Adder, grpo, sums, warm_start

PROMPTS = 512
SELECTORS = {"shuffle": sy.Shuffle(), "auto-select": sy.AutoSelect()}


def main(given: Any) -> None:
    warm_up, pool, held_out = sums()
    prompts = np.random.default_rng(given.seed).permutation(pool)[:PROMPTS]
    model = Adder()
    model.load_state_dict(cached("adder", lambda: warm_start(warm_up).state_dict()))
    optimiser = torch.optim.Adam(model.parameters(), given.rate, fused=True)
    steps = grpo(model, prompts, SELECTORS[given.arm], optimiser, given.seed)
    began = time.thread_time()
    success = np.array([*itertools.islice(steps, given.steps)])
    found = {"step": given.steps, "seconds": time.thread_time() - began}
    val, test = map(model.reward, np.split(held_out, 2))
    found |= {"val_reward": val, "test_reward": test, "idle": np.isin(success, (0, 1)).mean()}
    (given.out / "metrics.jsonl").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arm", choices=SELECTORS)
    for name, kind in {"rate": float, "steps": int, "seed": int, "out": Path}.items():
        parser.add_argument(f"--{name}", type=kind, required=True)
    main(parser.parse_args())
