"""A small Transformer that predicts the next byte of a text."""

import gzip
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, scaled_dot_product_attention

HEAD = 32  # the width of one head of attention


def read_rows(paths: list[Path], length: int) -> tuple[Tensor, Tensor, Tensor]:
    """Rows of bytes for training, validation and the test. The split is always the same."""
    opened = ((gzip.open if path.suffix == ".gz" else open)(path, "rb") for path in paths)
    text = torch.frombuffer(bytearray().join(file.read() for file in opened), dtype=torch.uint8)
    rows = text[: len(text) // length * length].view(-1, length)
    rows = rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))]
    held = 32_768 // length
    return rows[2 * held :], rows[:held], rows[held : 2 * held]


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor, turns: Tensor | None) -> Tensor:
        query, key, value = self.project(x).unflatten(2, (3, -1, HEAD)).permute(2, 0, 3, 1, 4)
        if turns is not None:
            pairs = (torch.view_as_complex(each.unflatten(3, (-1, 2))) for each in (query, key))
            query, key = (torch.view_as_real(each * turns).flatten(3) for each in pairs)
        heard = scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.merge(heard.transpose(1, 2).flatten(2))
        return x + self.feed(x)


class Transformer(nn.Module):
    """Its positions are rotary, unless they are `learned`."""

    def __init__(
        self, length: int, learned: bool = False, width: int = 64, layers: int = 2
    ) -> None:
        super().__init__()
        self.bytes = nn.Parameter(0.02 * torch.randn(256, width))
        self.positions = nn.Parameter(0.02 * torch.randn(length, width)) if learned else None
        angles = torch.arange(length)[:, None] * 10_000 ** (-torch.arange(0, HEAD, 2) / HEAD)
        self.turns = torch.polar(torch.ones_like(angles), angles)
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 256))

    def forward(self, rows: Tensor) -> Tensor:
        """The loss on each byte of `rows` but the first."""
        given, wanted = rows[:, :-1].long(), rows[:, 1:].long()
        x, turns = nn.functional.embedding(given, self.bytes), self.turns[: given.shape[1]]
        if self.positions is not None:
            x = x + self.positions[: given.shape[1]]
        for block in self.blocks:
            x = block(x, turns if self.positions is None else None)
        losses = cross_entropy(self.head(x).flatten(0, 1), wanted.flatten(), reduction="none")
        return losses.view_as(wanted)
