"""Where a curriculum stands: in words, as figures for a logger, and as fields of a run's log."""

from typing import Any

import numpy as np

from syllabi.core.encoding import rounded
from syllabi.core.errors import listing
from syllabi.core.syllabus import Stage, State, Syllabus
from syllabi.core.syllabus.supply import Supply, in_words
from syllabi.core.tasks import MOST_TASKS_LOGGED, Tasks, metric_names


def explained(syllabus: Syllabus, state: State, probs: np.ndarray, finished: bool) -> str:
    """The rule's own account, and then the data used and any tasks that are silent."""
    sentences = [syllabus.explain(state), state.supply.explain()]
    if (state.supply.max_epochs or state.supply.spent) and not finished:
        wanted = np.asarray(syllabus.distribution(state), float)
        if (probs < 0.9 * wanted / wanted.sum()).any():
            sentences.append(f"For want of data, the mix is {in_words(probs, state.tasks)}.")
    if silent := listing(state.tasks[index] for index in state.silence.silent):
        sentences.append(f"No feedback is coming for {silent}.")
    return " ".join(filter(None, sentences))


def figures(tasks: Tasks, probs: np.ndarray, stage: Stage | None) -> dict[str, float]:
    """Numbers by name. Each task's own probability is included if there are few."""
    found = _spread(probs)
    if stage is not None:
        found["rung"] = stage.rung
    if tasks.kind != "named":
        found["target_prob"] = probs[-1]
    if len(tasks) <= MOST_TASKS_LOGGED:
        names = metric_names(tasks)
        found |= {f"prob/{name}": prob for name, prob in zip(names, probs, strict=True)}
    return found


def progress(supply: Supply, probs: np.ndarray) -> dict[str, Any]:
    """The spread of the draws and, if a loader has been counting sources, their use."""
    fields: dict[str, Any] = {name: rounded(x, 4) for name, x in _spread(probs).items()}
    if supply.total and supply.tasks.kind == "named":
        fields["use"] = {
            "unit": supply.tasks.unit,
            "amounts": [round(amount) for amount in supply.used.tolist()],
            "epochs": [rounded(epochs, 4) for epochs in supply.epochs.tolist()],
            "heavy": supply.heavily_repeated(supply.epochs),
        }
    return fields


def _spread(probs: np.ndarray) -> dict[str, float]:
    distance = np.abs(probs - 1 / len(probs)).sum() / 2
    return {"top_prob": probs.max(), "distance_from_uniform": distance}
