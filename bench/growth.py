"""What `Grow` itself costs: its share of a step's time, and a run's peak memory.

python bench/growth.py
"""

import time
from collections.abc import Callable
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile
from transformers import GPT2Config, GPT2LMHeadModel, ResNetConfig, ResNetForImageClassification

import syllabi as sy

STEPS = 20


def text() -> tuple[str, Any, dict[str, Any]]:
    tokens = torch.randint(256, (4, 512))
    config = GPT2Config(vocab_size=256, n_embd=64, n_layer=2, n_head=2, attn_pdrop=0.0)
    batch = {"input_ids": tokens, "labels": tokens, "attention_mask": torch.ones_like(tokens)}
    return "length", GPT2LMHeadModel(config), batch


def images() -> tuple[str, Any, dict[str, Any]]:
    config = ResNetConfig(depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], layer_type="basic")
    batch = {"pixel_values": torch.randn(8, 3, 128, 128), "labels": torch.arange(8) % 2}
    return "resolution", ResNetForImageClassification(config), batch


def peak_bytes(run: Callable[[], Any]) -> int:
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as seen:
        run()
    events = [x for x in seen.profiler.kineto_results.events() if x.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return int(torch.tensor(changes).cumsum(0).max())


def measure(what: str, model: Any, batch: dict[str, Any]) -> None:
    def run(cut: Callable[[Any], Any], steps: int = STEPS) -> float:
        cutting, began = 0.0, time.thread_time()
        for _ in range(steps):
            before, given = time.thread_time(), cut(batch)
            cutting += time.thread_time() - before
            model(**given).loss.backward()
            model.zero_grad()
        return cutting / (time.thread_time() - began)

    run(sy.Grow(what, STEPS))
    share = run(sy.Grow(what, STEPS))
    grown, full = peak_bytes(lambda: run(sy.Grow(what, STEPS))), peak_bytes(lambda: run(dict, 2))
    print(f"{what}: {share:.2%} of a step, and {grown / full:.3f} of the peak memory at full size")


if __name__ == "__main__":
    torch.set_num_threads(1)
    for workload in (text, images):
        measure(*workload())
