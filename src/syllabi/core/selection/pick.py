"""One batch of rows, and the checks on its feedback."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from syllabi.core.draws import Choice
from syllabi.core.errors import InputError
from syllabi.core.values import per_row, require_finite


@dataclass(frozen=True, slots=True, eq=False)
class Pick(Choice):
    """One batch: distinct `rows`, a weight for each one's loss, and a `seed` for augmentation.

    `scored` counts the candidates that were looked at. A loader adds any `labels` that it finds.
    """

    id: int
    rows: np.ndarray
    weights: np.ndarray
    seed: int
    scored: int = field(default=0, repr=False)
    labels: np.ndarray | None = field(default=None, repr=False)

    @property
    def subject(self) -> int | None:
        return self.rows.item() if len(self.rows) == 1 else None

    @property
    def mark(self) -> object:
        # The same in whatever order the ranks bring their rows together.
        return self.seed, len(self.rows), int(np.dot(self.rows, self.rows))

    def by_row(self) -> dict[str, np.ndarray]:
        arrays = {"rows": self.rows, "weights": self.weights}
        return arrays if self.labels is None else arrays | {"labels": self.labels}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pick) and all(
            np.array_equal(getattr(self, name), getattr(other, name))
            for name in ("id", "rows", "weights", "seed")
        )

    def __hash__(self) -> int:
        return hash((self.id, self.seed))


def losses_of(
    pick: Pick, name: str, given: Any, where: Any, earlier: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that the mask `where` keeps, and their metric as a loss. It must be as `earlier`."""
    rows, call = pick.rows, "observe() got"
    values = per_row(name, given, len(rows), call)
    if where is not None:
        kept = per_row("where", where, len(rows), call) != 0
        rows, values = rows[kept], values[kept]
    require_finite(name, values, rows, call)
    if earlier not in (None, name):
        raise InputError(f"{call} {name}, but earlier feedback was {earlier}. Keep to one.")
    if name == "abs_advantage" and (values < 0).any():
        raise InputError(
            f"{call} abs_advantage={values.min():g}. Take the absolute value of each step's "
            "advantage, and then the mean over the episode."
        )
    if name == "spread" and (values < 0).any():
        raise InputError(
            f"{call} spread={values.min():g}. Give each row's standard deviation of rewards."
        )
    if name != "success":
        return rows, values
    if len(outside := values[(values < 0) | (values > 1)]):
        raise InputError(
            f"{call} success={outside[0]:g}. Give the share of each row's attempts that "
            "succeeded, or its mean reward scaled to lie from 0 to 1."
        )
    return rows, 1 - values
