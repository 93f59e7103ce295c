"""Each workload's data, model and augmentation."""

import itertools
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from evidence.epochs import data

CACHE = Path(__file__).parents[2] / "results/data"


class Workload(NamedTuple):
    load: Callable[[], data.Data]
    model: Callable[[], nn.Module]
    batch: int = 128
    augment: Callable[[Tensor], Tensor] = lambda x: x
    balanced: bool = False  # whether accuracy is the mean over the classes


class ResNet(nn.Module):
    """ResNet-18 as trained on ImageNet, with a new head, in bf16."""

    def __init__(self) -> None:
        from transformers import ResNetForImageClassification as Pretrained

        super().__init__()
        self.net = Pretrained.from_pretrained(
            "microsoft/resnet-18", num_labels=10, ignore_mismatched_sizes=True
        ).to(memory_format=torch.channels_last)
        self.train()

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            return self.net(x.expand(-1, 3, -1, -1)).logits.float()


def mlp(*widths: int, first: Any = ()) -> nn.Module:
    layers = [x for pair in itertools.pairwise(widths) for x in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*first, *layers[:-1])


def cnn() -> nn.Module:
    layers: list[nn.Module] = []
    for given, made, stride in [(1, 16, 1), (16, 32, 2), (32, 32, 1), (32, 64, 2)]:
        layers += [nn.Conv2d(given, made, 3, stride, 1), nn.BatchNorm2d(made), nn.ReLU()]
    head = mlp(64, 10, first=[nn.AdaptiveAvgPool2d(1), nn.Flatten()])
    return nn.Sequential(*layers, head).to(memory_format=torch.channels_last)


def small(table: Any) -> Any:
    nn.init.normal_(table.weight, std=0.1)
    return table


def flip_and_shift(x: Tensor) -> Tensor:
    flipped = torch.where(torch.rand(len(x), 1, 1, 1) < 0.5, x.flip(3), x)
    return flipped.roll(torch.randint(-2, 3, [2]).tolist(), (2, 3))


def images(side: int, rows: int, scored: int) -> data.Data:
    def resized(split: data.Split, count: int) -> data.Split:
        x = torch.from_numpy(split.x[:count]).view(-1, 1, 28, 28)
        return data.Split(nn.functional.interpolate(x, side, mode="bilinear"), split.y[:count])

    return data.Data(*map(resized, data.fashion(28), (rows, scored, scored)))


_FASHION = partial(mlp, 196, 256, 10)

WORKLOADS = {
    "fashion": Workload(data.fashion, _FASHION),
    "fashion-noisy": Workload(data.fashion_noisy, _FASHION),
    "fashion-tail": Workload(data.fashion_tail, _FASHION),
    "letter": Workload(data.letter, partial(mlp, 16, 128, 128, 26)),
    "shuttle": Workload(data.shuttle, partial(mlp, 9, 128, 128, 7), balanced=True),
    "satellite": Workload(data.satellite, partial(mlp, 36, 128, 128, 6)),
    "wordnet": Workload(
        data.wordnet,
        lambda: mlp(32, 45, first=[small(nn.EmbeddingBag(data.WORDS, 32, padding_idx=0))]),
    ),
    "stress": Workload(
        data.stress,
        lambda: mlp(192, 128, data.PATTERNS, first=[small(nn.Embedding(27, 12)), nn.Flatten()]),
    ),
    "cnn": Workload(partial(images, 28, 10_000, 5_000), cnn, 64, flip_and_shift),
    "resnet": Workload(partial(images, 64, 1_024, 1_000), ResNet, 32, flip_and_shift),
}


def cached(name: str, make: Callable[[], Any]) -> Any:
    """Tensors that `make` prepares once, for all the runs of all studies."""
    if not (path := CACHE / f"{name}.pt").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        torch.save(make(), unfinished := path.with_suffix(f".{os.getpid()}"))
        unfinished.replace(path)
    return torch.load(path)


def splits_of(name: str) -> list[list[Tensor]]:
    """Inputs and labels for training, validation and the test."""
    load = WORKLOADS[name].load
    return cached(name, lambda: [[torch.as_tensor(x).clone() for x in split] for split in load()])
