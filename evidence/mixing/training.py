"""One whole run: a fresh byte-level model, trained on what a syllabus mixes, and then scored."""

import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from evidence.mixing.corpus import CONTEXT, LANGUAGES, TOKENS
from evidence.selection.networks import Network
from evidence.selection.training import row_losses, share_of_peak
from syllabi.adapters.dataloader import CurriculumLoader
from syllabi.core.selection import Selection
from syllabi.core.syllabus import Syllabus
from syllabi.data.mixing.mixture import Mixture
from syllabi.selectors import Shuffle

BATCH = 32  # rows
OUTCOME = "mean", "worst", "by_size", *LANGUAGES, "cpu_seconds"

_NETWORK = Network((CONTEXT * 16, 96, 256), (256, 16))


def train(
    sources: Mapping[str, np.ndarray],
    scored: Mapping[str, np.ndarray],
    syllabus: Syllabus | None,
    steps: int,
    rate: float,
    seed: int,
) -> dict[str, float]:
    """The `OUTCOME` of a run, in bits per byte. With no syllabus, all rows are shuffled together.

    `mean` counts each language once, and `by_size` weights it by its training text.
    """
    began = time.process_time()
    weights = _NETWORK.initial([seed])
    optimiser = torch.optim.AdamW(weights, fused=True)

    def losses_of(rows: np.ndarray) -> torch.Tensor:
        codes = torch.from_numpy(rows).long()[None]
        logits = _NETWORK.logits(weights, codes[..., :-1].unfold(2, CONTEXT, 1))
        return row_losses(logits, codes[..., CONTEXT:].numpy())[0]

    def bits(rows: np.ndarray) -> float:
        with torch.no_grad():
            return losses_of(rows).mean().item() / math.log(2)

    loader = _loader(sources, syllabus, steps, seed)
    for step, (draw, rows) in enumerate(loader):
        losses = losses_of(rows)
        if loader.curriculum.needs.training:
            loader.observe(draw, loss=losses)
        optimiser.zero_grad()
        losses.mean().backward()
        optimiser.param_groups[0]["lr"] = rate * share_of_peak(step, steps)
        optimiser.step()
    each = {language: bits(rows) for language, rows in scored.items()}
    found, sizes = np.array([*each.values()]), [len(sources[language]) for language in each]
    means = {"mean": found.mean(), "worst": found.max(), "by_size": np.average(found, None, sizes)}
    outcome = means | each | {"cpu_seconds": time.process_time() - began}
    return {name: round(float(value), 4) for name, value in outcome.items()}


def _loader(
    sources: Mapping[str, np.ndarray], syllabus: Syllabus | None, steps: int, seed: int
) -> CurriculumLoader:
    options: dict[str, Any] = {"batch_size": BATCH, "steps": steps, "collate_fn": np.stack}
    if syllabus is None:
        rows = np.concatenate([*sources.values()])
        return CurriculumLoader(rows, Selection(len(rows), Shuffle(), steps, seed), **options)
    return CurriculumLoader(Mixture(sources, syllabus, seed, length=TOKENS), **options)
