"""Turns a value for each row of a mixed batch into a value for each of its tasks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from syllabi.core.draws import DealtDraw
from syllabi.core.values import LARGEST


def by_task(
    draw: DealtDraw, metrics: Mapping[str, Any], needed: Sequence[str], cost: float | None
) -> tuple[dict[int, dict[str, float]], tuple[str, int] | None]:
    """Each task's means, by amount, over its usable rows; and the first bad value and its task."""
    owners, amounts, first = draw.task_indices, draw.amounts, draw.first_visits
    values = np.array([metrics[name] for name in needed], np.float64)
    fine = np.abs(values) <= LARGEST
    usable, fault = fine.all(0), None
    if not usable.all():
        metric, row = np.argwhere(~fine)[0]
        fault = f"{needed[metric]}={values[metric, row]}", int(owners[row])
    weights, values = amounts * usable, np.where(usable, values, 0)
    totals, counted, fresh = (
        np.bincount(owners, each) for each in (amounts, weights, weights * first)
    )
    sums = {
        name: np.bincount(owners, weights * row) for name, row in zip(needed, values, strict=True)
    }
    if "loss" in needed:
        first_sums = np.bincount(owners, weights * first * values[needed.index("loss")])
    parts = {}
    for index in totals.nonzero()[0].tolist():
        part = parts[index] = {"amount": totals[index]}
        if counted[index]:
            part |= {name: each[index] / counted[index] for name, each in sums.items()}
            if cost is not None and 0 < cost <= LARGEST:
                part["cost"] = cost * totals[index] / amounts.sum()
        if fresh[index] and "loss" in needed:
            part |= {"first_loss": first_sums[index] / fresh[index], "first_amount": fresh[index]}
    return parts, fault
