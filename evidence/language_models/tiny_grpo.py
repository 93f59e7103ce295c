"""A character Transformer that adds two-digit numbers, and a lean GRPO loop for it.

A row of tokens is a sum and its answer, units first: 47+85=231. The loop is on-policy GRPO with
one update for each generation and no KL term.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import syllabi as sy

PLUS, EQUALS = 10, 11
PROMPT, ANSWER = 6, 3  # tokens
PROMPTS_A_STEP, GROUP = 16, 8
WIDTH, HEADS = 32, 4


def sums() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All 10,000 sums, parted into those for the warm start, for prompts and for scoring."""
    a, b = np.divmod(np.random.default_rng(0).permutation(10_000), 100)
    c, signs = a + b, np.ones_like(a)
    columns = a // 10, a % 10, PLUS * signs, b // 10, b % 10, EQUALS * signs
    rows = np.stack([*columns, c % 10, c // 10 % 10, c // 100], axis=1)
    return rows[:5_000], rows[5_000:9_000], rows[9_000:]


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        qkv = self.qkv(functional.layer_norm(x, (WIDTH,))).unflatten(-1, (3, HEADS, -1))
        heads = functional.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4), is_causal=True)
        x = x + self.mix(heads.transpose(1, 2).flatten(2))
        return x + self.down(self.up(functional.layer_norm(x, (WIDTH,))).relu())


class Adder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(12, WIDTH)
        self.places = nn.Parameter(torch.randn(PROMPT + ANSWER, WIDTH))
        self.layers = nn.Sequential(Block(), Block(), nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 10))

    def forward(self, rows: np.ndarray) -> torch.Tensor:
        """Log-probabilities of each answer digit so far. Equal rows share one pass."""
        codes = rows @ 12 ** np.arange(rows.shape[1])
        _, first, copies = np.unique(codes, return_index=True, return_inverse=True)
        x = self.tokens(torch.from_numpy(rows[first])) + self.places[: rows.shape[1]]
        return self.layers(x)[:, PROMPT - 1 :].log_softmax(-1)[copies]

    def log_prob(self, rows: np.ndarray) -> torch.Tensor:
        """Of each row's whole answer."""
        answers = torch.from_numpy(rows[:, PROMPT:, None])
        return self(rows[:, :-1]).gather(-1, answers).sum((1, 2))

    @torch.no_grad()
    def reward(self, rows: np.ndarray) -> float:
        """The exact chance that a sampled answer is right."""
        return self.log_prob(rows).exp().mean().item()

    @torch.no_grad()
    def complete(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The rows' prompts, each with an answer sampled at a temperature of 1."""
        rows = rows[:, :PROMPT]
        for _ in range(ANSWER):
            noisy = self(rows)[:, -1].numpy() + rng.gumbel(size=(len(rows), 10))
            rows = np.column_stack([rows, noisy.argmax(1)])
        return rows


def warm_start(rows: np.ndarray) -> Adder:
    """Supervised training, nine tenths of it on sums with no carry, until half are solved."""
    torch.manual_seed(0)
    model, rng = Adder(), np.random.default_rng(0)
    optimiser = torch.optim.Adam(model.parameters(), 3e-3, fused=True)
    carries = (rows[:, 1] + rows[:, 4] > 9) | (rows[:, -1] == 1)
    chances = np.where(carries, 0.1 / carries.sum(), 0.9 / (~carries).sum())
    while model.reward(rows[:500]) < 0.5:
        for batch in rng.choice(len(rows), (25, 64), p=chances):
            optimiser.zero_grad()
            (-model.log_prob(rows[batch]).mean()).backward()
            optimiser.step()
    return model


def grpo(
    model: Adder, prompts: np.ndarray, selector: sy.Selector, optimiser: Any, seed: int
) -> Iterator[np.ndarray]:
    """Train without end, and give each group's success at each step."""
    rng = np.random.default_rng(seed)
    selection = sy.Selection(len(prompts), selector, seed=seed)
    while True:
        pick = selection.sample(PROMPTS_A_STEP)
        right = prompts[pick.rows].repeat(GROUP, axis=0)
        rollouts = model.complete(right, rng)
        rewards = (rollouts == right).all(1).reshape(-1, GROUP)
        success = rewards.mean(1)
        advantages = (rewards - success[:, None]) / (rewards.std(1, ddof=1)[:, None] + 1e-4)
        optimiser.zero_grad()
        (-model.log_prob(rollouts) * torch.from_numpy(advantages.ravel())).mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimiser.step()
        selection.observe(pick, success=success)
        yield success
