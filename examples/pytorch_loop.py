"""Teaches a GRU the parity of 32 bits, starting from 2, in a plain PyTorch loop.

python examples/pytorch_loop.py --steps 50
python examples/pytorch_loop.py --resume
torchrun --nproc-per-node 2 examples/pytorch_loop.py --out parity-ddp
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import syllabi as sy
from syllabi.adapters.dataloader import CurriculumLoader

LENGTHS = [2, 4, 8, 16, 32]


class Parity(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(1, 16, batch_first=True)
        self.head = nn.Linear(16, 2)

    def forward(self, bits: torch.Tensor) -> torch.Tensor:
        states, _ = self.gru(2.0 * bits[..., None] - 1)
        return self.head(states[:, -1])


def validate(model: nn.Module, bits: torch.Tensor) -> dict[str, float]:
    with torch.no_grad():
        return {"accuracy": (model(bits).argmax(1) == bits.sum(1) % 2).float().mean().item()}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=200, help="in all, with those resumed")
    parser.add_argument("--out", type=Path, default="parity", help="for the checkpoint")
    parser.add_argument("--resume", action="store_true")
    options = parser.parse_args(arguments)
    checkpoint = options.out / "checkpoint.pt"
    options.out.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(0)
    rows = [bits for length in LENGTHS for bits in torch.randint(2, (1_000, length))]
    held_out = {length: torch.randint(2, (200, length)) for length in LENGTHS}
    model = replica = Parity()
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02)
    if "RANK" in os.environ:  # under torchrun
        dist.init_process_group("gloo")
        replica = nn.parallel.DistributedDataParallel(model)
    leads = not dist.is_initialized() or dist.get_rank() == 0

    syllabus = sy.LookBack(until=sy.AtLeast("accuracy", 0.95))
    curriculum = sy.Curriculum(sy.Tasks.ordered(LENGTHS), syllabus, seed=0)
    loader = CurriculumLoader(rows, curriculum, task_of=len, batch_size=32, steps=options.steps)
    stateful = {"model": model, "optimiser": optimiser, "loader": loader}
    if options.resume:
        for name, state in torch.load(checkpoint).items():
            stateful[name].load_state_dict(state)

    for draw, bits in loader:  # a batch has one task, and so needs no padding
        if draw.id >= options.steps:  # a finished run would resume with a second pass
            break
        loss = nn.functional.cross_entropy(replica(bits), bits.sum(1) % 2)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        loader.observe(draw, loss=loss)
        if (step := draw.id + 1) % 25 == 0:
            loader.report({n: validate(model, held_out[n]) for n in curriculum.to_evaluate()})
            if leads:
                torch.save({name: each.state_dict() for name, each in stateful.items()}, checkpoint)
                print(f"step {step}: {curriculum.explain()}")

    if leads:
        print(f"Accuracy on 32 bits: {validate(model, held_out[32])['accuracy']:.0%}")
    if dist.is_initialized():
        del replica  # if it outlives the group, Gloo can hang on exit
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
