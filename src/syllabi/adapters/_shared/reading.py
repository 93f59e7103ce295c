"""Reads one rank's feedback as plain numbers, in one copy from the device."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from syllabi.core.chooser import Chooser
from syllabi.core.curriculum.feedback import by_index
from syllabi.core.draws import Choice
from syllabi.core.errors import InputError, listing
from syllabi.core.tasks import Tasks
from syllabi.core.values import LARGEST, on_host, per_row, read_number

COSTS = "cost", "forward_cost"


def read_feedback(chooser: Chooser, choice: Choice, metrics: Mapping[str, Any]) -> dict[str, Any]:
    """The costs, and the metrics that `chooser` reads: by row if `choice` is. No other is read."""
    width = choice.width
    if missing := chooser.lacks(metrics):
        raise InputError(
            f"{type(chooser.rule).__name__} needs {missing}"
            f"{' for each row' * bool(width)}, but observe() got "
            f"{listing(map(repr, metrics), 10) or 'no metrics'}. Pass each metric in "
            "curriculum.needs."
        )
    names = (*chooser.reads(metrics), *(name for name in COSTS if name in metrics))
    values = dict(on_host({name: metrics[name] for name in names}))
    for name, value in values.items():
        if width and name not in COSTS:
            values[name] = _by_row(choice, name, value, width)
        elif name not in COSTS and chooser.tasks.kind == "named" and np.ndim(value) == 1:
            # So that one loop serves such tasks, whether or not its rule lets them be mixed.
            values[name] = float(per_row(name, value, len(value), "observe() got").mean())
        else:
            values[name] = read_number(name, value, "Feedback")
    return values


def read_scores(tasks: Tasks, scores: Any, names: Sequence[str]) -> dict[int, dict[str, float]]:
    """Each task's `names`, by its index. The rest stand as 0, so that an error can list them."""
    if len(tasks) == 1 and isinstance(scores, Mapping) and tasks[0] not in scores:
        scores = {tasks[0]: scores}
    given = by_index(tasks, scores)
    wanted: Any = {(at, k): x for at, own in given.items() for k, x in own.items() if k in names}
    found = {index: dict.fromkeys(metrics, 0.0) for index, metrics in given.items()}
    for (index, name), value in on_host(wanted).items():
        found[index][name] = read_number(name, value, "Feedback")
    return found


def chargeable(cost: float) -> float:
    """`cost`, or 0 if it cannot be one."""
    return cost if 0 <= cost <= LARGEST else 0.0


def _by_row(choice: Choice, name: str, value: Any, width: int) -> np.ndarray:
    try:
        return per_row(name, value, width, "observe() got")
    except InputError as error:
        if getattr(choice, "asked_for", True):
            raise
        raise InputError(
            f"{error} These tasks are classes or have no order, so each batch mixes them. For "
            "batches of one task, with one number each, give the loader mixed=False."
        ) from None
