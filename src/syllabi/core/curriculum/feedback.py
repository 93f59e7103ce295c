"""Checks the metrics that a curriculum is given, and puts them in the form that a rule reads."""

import math
from collections.abc import Mapping
from typing import Any

from syllabi.core.draws import DealtDraw, Draw, MixedDraw
from syllabi.core.errors import BadValueError, InputError, listing
from syllabi.core.rule import Needs
from syllabi.core.syllabus import Feedback, Syllabus
from syllabi.core.tasks import Tasks
from syllabi.core.values import finite

# These measure what a whole step did, which cannot be split among the tasks of its batch.
_OF_A_WHOLE_STEP = (
    "complexity_gain",
    "complexity_slope",
    "grad_norm",
    "probe_loss",
    "probe_loss_after",
    "weight_norm",
    "weight_norm_after",
)
_FIRST_VISITS = ("first_loss", "first_amount")
_PARTS = "Give each task its amount, and each metric in curriculum.needs."


def checked_needs(syllabus: Syllabus) -> Needs:
    """What `syllabus` needs, as tuples."""
    needs = syllabus.needs
    if isinstance(needs, Needs) and all(
        isinstance(names, tuple | list) and all(isinstance(name, str) for name in names)
        for names in needs
    ):
        return Needs(*map(tuple, needs))
    raise InputError(
        f"{type(syllabus).__name__}.needs must hold tuples of names, as in "
        f"Needs(training=('loss',)); got {needs!r:.100}."
    )


def of_a_whole_step(syllabus: Syllabus) -> list[str]:
    """The signals of `syllabus` that say nothing about the single tasks of a mixed batch."""
    return [name for name in syllabus.needs.training if name in _OF_A_WHOLE_STEP]


def check_mixable(syllabus: Syllabus) -> None:
    """Refuse a syllabus that cannot learn from mixed batches."""
    if whole := of_a_whole_step(syllabus):
        raise InputError(
            f"{type(syllabus).__name__} reads {listing(whole)} for a whole step, and a mixed "
            "batch has several tasks to credit. Use a signal that each row has, as ADO and "
            "PredictionGain do, or batches of one task (mixed=False), which harm batch norm if "
            "the tasks are classes."
        )


def of_one_task(
    draw: Draw, index: int, metrics: Mapping[str, Any], names: tuple[str, ...], rule: Syllabus
) -> Feedback:
    """The feedback on a batch of one task."""
    values = needed(metrics, names, rule, "observe()")
    return Feedback(draw.id, index, draw.prob, _positive("cost", metrics, "observe()"), values)


def of_each_task(
    draw: MixedDraw | DealtDraw,
    parts: Mapping[int, Mapping[str, Any]],
    names: tuple[str, ...],
    rule: Syllabus,
) -> list[Feedback]:
    """The feedback on each task of a mixed batch that has any, in the order of the tasks."""
    call = "observe_mixed()"
    amounts = {
        index: needed(part, ("amount",), rule, call)["amount"] for index, part in parts.items()
    }
    if min(amounts.values(), default=0) < 0:
        raise InputError(f"{call} got amount={min(amounts.values())}. Count rows or tokens.")
    total, found = math.fsum(amounts.values()), []
    for index, part in sorted(parts.items()):
        # A loader may fill a batch with a task that has no share, once others have run out.
        if amounts[index] and draw.shares[index] and part.keys() - {"amount", "cost"}:
            given = _FIRST_VISITS if "first_loss" in part else ()
            values = needed(part, (*names, "amount", *given), rule, call)
            fraction = amounts[index] / total
            cost = _positive("cost", part, call) / fraction if "cost" in part else 1.0
            found.append(Feedback(draw.id, index, draw.shares[index] / fraction, cost, values))
    return found


def needed(
    metrics: Mapping[str, Any], names: tuple[str, ...], rule: Syllabus, call: str
) -> dict[str, float]:
    """The metrics in `names`, as finite floats. No other is read."""
    values = {}
    for name in names:
        if name not in metrics:
            missing = [repr(each) for each in names if each not in metrics]
            raise InputError(
                f"{type(rule).__name__} needs {listing(missing)}, but {call} got "
                f"{listing(map(repr, metrics), 10) or 'no metrics'}. "
                + ("Pass each metric in curriculum.needs." if "amount" not in names else _PARTS)
            )
        values[name] = finite(name, metrics[name], call)
    return values


def by_index(tasks: Tasks, scores: object, call: str = "report()") -> dict[int, Mapping[str, Any]]:
    """Metrics by task, with each task's index in its place."""
    if not isinstance(scores, Mapping) or not all(isinstance(m, Mapping) for m in scores.values()):
        raise InputError(f"{call} takes {{task: {{metric: value}}}}; got {scores!r:.80}.")
    return {tasks.index(task): metrics for task, metrics in scores.items()}


def _positive(name: str, metrics: Mapping[str, Any], call: str) -> float:
    if (value := finite(name, metrics.get(name, 1.0), call)) <= 0:
        raise BadValueError(f"{call} got {name}={value}. A batch's {name} must be above 0.")
    return value
