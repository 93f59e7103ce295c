"""The published rules that score candidates with a forward pass before they pick."""

import hashlib
import math
import os
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from syllabi.core.errors import InputError
from syllabi.core.options import Option
from syllabi.core.selection.selector import Rows, Score, Take
from syllabi.selectors.history import Shuffle


@dataclass(frozen=True)
class SelectiveBackprop(Shuffle):
    """Keeps a candidate by how its loss ranks among recent ones (Jiang et al., 2019).

    The first round keeps every row. After it, a pick scores about `1 + beta` times its size.
    """

    beta: Annotated[float, Option("the power of the rank", at_least=0, at_most=100)] = 3.0
    history: Annotated[int, Option("how many losses to rank among", at_least=1)] = 1_024

    scores = True

    def start(self, state: Rows) -> None:
        state.update(recent=np.empty(0, np.float32), kept=np.empty(0, np.int64), taken=0)

    def choose(self, state: Rows, n: int, take: Take, score: Score) -> np.ndarray:
        if state["taken"] < state.size:
            state["taken"] += n
            return take(n)
        # A pick nearly as large as the data set would wait for ever for its easiest rows.
        tries = math.ceil(8 * (1 + self.beta))
        while len(state["kept"]) < n:
            rows, tries = take(n), tries - 1
            if tries >= 0:
                losses = score(rows)
                state["recent"] = np.append(state["recent"], losses)[-self.history :]
                ranks = np.sort(state["recent"]).searchsorted(losses, "right")
                rows = rows[state.rng.random(n) < (ranks / len(state["recent"])) ** self.beta]
            state["kept"] = np.append(state["kept"], rows[~np.isin(rows, state["kept"])])
        picked, state["kept"] = np.split(state["kept"], [n])
        return picked

    def explain(self, state: Rows) -> str:
        if state["taken"] < state.size:
            return "The first round trains on every row."
        return f"About 1 in {1 + self.beta:g} scored rows is trained on, mostly the hardest."


@dataclass(frozen=True)
class Reference:
    """A reference model's loss on each row. Stored things describe it by its digest alone."""

    digest: str

    @property
    def losses(self) -> np.ndarray:
        """One for each row."""
        return vars(self)["_losses"]


def _reference(owner: str, name: str, given: Any) -> Reference:
    if isinstance(given, Reference):
        return given
    try:
        plain = given.detach().cpu().float().numpy() if hasattr(given, "detach") else given
        losses = np.array(np.load(plain) if isinstance(plain, str | os.PathLike) else plain, "<f4")
        if losses.ndim != 1 or not np.isfinite(losses).all():
            raise ValueError(f"got {given!r:.60}")
    except (EOFError, OSError, TypeError, ValueError) as error:
        raise InputError(
            f"{owner}: {name} must be one finite loss a row, or a .npy file of them ({error})."
        ) from None
    reference = Reference(hashlib.sha256(losses.tobytes()).hexdigest()[:16])
    vars(reference)["_losses"] = losses
    return reference


@dataclass(frozen=True)
class RhoLoss(Shuffle):
    """Keeps the candidates whose loss most exceeds a reference model's (Mindermann et al., 2022).

    `reference` has each row's loss under a model that was trained on other data.
    """

    reference: Annotated[Any, Option("each row's loss under a reference model", check=_reference)]
    candidates: Annotated[int, Option("rows scored for each one kept", at_least=1)] = 10

    scores = True

    def start(self, state: Rows) -> None:
        if len(self.reference.losses) != state.size:
            raise InputError(
                f"RhoLoss has {len(self.reference.losses):,} reference losses for {state.size:,} "
                "rows. Score every row of the training set, in order."
            )

    def choose(self, state: Rows, n: int, take: Take, score: Score) -> np.ndarray:
        rows = take(self.candidates * n)
        return rows[np.argsort(self.reference.losses[rows] - score(rows), kind="stable")[:n]]

    def explain(self, state: Rows) -> str:
        return f"1 in {self.candidates} scored rows is trained on: those with most left to learn."
