"""`check_selector`: puts a selector through the checks of any rule, and one of its own."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from syllabi.core.conformance import OF_ANY_RULE, STEPS, Trial
from syllabi.core.errors import InputError, check_number
from syllabi.core.selection import Pick, Selection, Selector


def check_selector(selector: Selector, size: int = 100) -> None:
    """Run `selector` on `size` rows of made-up losses. Raise `InputError` if it breaks a rule."""
    if not isinstance(selector, Selector):
        raise InputError(f"check_selector takes a Selector object; got {selector!r:.60}.")
    check_number("check_selector", "size", size, whole=True, at_least=1)
    _Picking(selector, size, size // 8 + 1).check((gives_valid_picks, *OF_ANY_RULE))


@dataclass
class _Picking(Trial):
    rule: Selector
    size: int
    batch_size: int

    def new(self, rule: Any = None) -> Selection:
        return Selection(self.size, rule or self.rule, STEPS, seed=0)

    def choose(self, chooser: Selection) -> Pick:
        return chooser.sample(self.batch_size, lambda rows: _falling(rows, chooser.step))

    def answer(self, chooser: Selection, choice: Pick, level: float | None = None) -> None:
        name, losses = self.rule.traits.metrics[0], _falling(choice.rows, choice.id)
        values = np.exp(-losses) if name == "success" else losses
        chooser.observe(choice, **{name: values if level is None else np.full_like(values, level)})


def gives_valid_picks(trial: _Picking) -> None:
    """The selection itself refuses bad rates and weights, for picks of any size."""
    for rows in (1, trial.size, trial.batch_size):
        replace(trial, batch_size=rows).run(trial.new())


def _falling(rows: np.ndarray, step: int) -> np.ndarray:
    """Losses that begin alike and fall, each row's at its own pace."""
    return 2.3 * np.exp(-step * (rows * 0.618 % 1))
