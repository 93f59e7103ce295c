"""Small networks, several seeds at a time.

Most of a small model's step is overhead. Every tensor here has a leading axis of runs, which
share that overhead and nothing else.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch.nn.functional import embedding, embedding_bag


class Network(NamedTuple):
    """An MLP of these `widths`. With `tokens`, a table of that shape embeds its inputs first.

    The embeddings are laid side by side, or `averaged` over all tokens but number 0.
    """

    widths: tuple[int, ...]
    tokens: tuple[int, int] | None = None
    averaged: bool = False

    def initial(self, seeds: Sequence[int]) -> list[torch.Tensor]:
        """Each layer's weights and biases, then the table. A run's depend on its seed alone."""
        runs = []
        for seed in seeds:
            rng, weights = torch.Generator().manual_seed(seed), []
            for inputs, outputs in itertools.pairwise(self.widths):
                even = 2 * torch.rand(inputs, outputs, generator=rng) - 1
                weights += [even / inputs**0.5, torch.zeros(1, outputs)]
            if self.tokens:
                weights.append(0.1 * torch.randn(self.tokens, generator=rng))
            runs.append(weights)
        return [torch.stack(each).requires_grad_() for each in zip(*runs, strict=True)]

    def logits(self, weights: Sequence[torch.Tensor], x: torch.Tensor) -> torch.Tensor:
        """The outputs for `x`, whose first axis is runs and whose last is features or tokens."""
        hidden = x.flatten(1, -2)
        if self.tokens:
            table = weights[-1].flatten(0, 1)
            own = hidden + self.tokens[0] * torch.arange(len(x))[:, None, None]
            if self.averaged:
                bags = (own * (hidden > 0)).flatten(0, 1)
                hidden = embedding_bag(bags, table, padding_idx=0).unflatten(0, own.shape[:2])
            else:
                hidden = embedding(own, table).flatten(2)
        for layer in range(len(self.widths) - 1):
            hidden = hidden.relu() if layer else hidden
            hidden = torch.baddbmm(weights[2 * layer + 1], hidden, weights[2 * layer])
        return hidden.unflatten(1, x.shape[1:-1])
