"""Turns a chooser's choices into rows. This is the one place that asks which kind it has."""

from collections.abc import Callable
from typing import Any

from syllabi.core.chooser import Chooser
from syllabi.core.curriculum import Curriculum
from syllabi.core.curriculum.feedback import check_mixable, of_a_whole_step
from syllabi.core.errors import InputError
from syllabi.core.selection import Selection, Selector
from syllabi.data.feeds.dealer import Dealer
from syllabi.data.feeds.feed import Entry, Feed
from syllabi.data.feeds.picks import Picks
from syllabi.data.labels import are_classes
from syllabi.data.lengths import Lengths
from syllabi.data.order import rows_by_task
from syllabi.data.rows import PerRow, count_rows, row_tasks

__all__ = ["Dealer", "Entry", "Feed", "check_pairing", "chooser_for", "feed_for"]


def feed_for(
    dataset: Any,
    chooser: Chooser | Selector | None,
    task_of: PerRow | None,
    mixed: bool | None,
    collate: Callable[[Any], Any] | None = None,
) -> Feed:
    """The feed of a dataset's rows. Left unset, `mixed` is true of classes and unordered tasks."""
    check_pairing(chooser := chooser_for(dataset, chooser), task_of, mixed)
    if isinstance(chooser, Selection):
        return Picks(dataset, chooser)
    assert isinstance(chooser, Curriculum) and task_of is not None
    tasks, asked_for = chooser.tasks, mixed is not None
    task_of = row_tasks(tasks, dataset, task_of)
    if mixed is None:
        # Batches of one class ruin a model with batch norm, and unordered tasks may be classes.
        unordered = tasks.kind == "named" and len(tasks) > 1
        can_mix = not of_a_whole_step(chooser.syllabus)
        mixed = (unordered and can_mix) or are_classes(dataset, task_of)
    if mixed:
        check_mixable(chooser.syllabus)
    lengths = Lengths(collate)(dataset) if tasks.unit == "tokens" else None
    rows = rows_by_task(dataset, tasks, task_of, chooser.seed, lengths, mixed=mixed)
    return Dealer(dataset, rows, chooser, asked_for=asked_for)


def chooser_for(dataset: Any, given: Any) -> Any:
    """What was `given`, where a bare selector stands for a selection of the dataset's rows."""
    return Selection(count_rows(dataset), given) if isinstance(given, Selector) else given


def check_pairing(chooser: Any, task_of: Any, mixed: bool | None = None) -> None:
    """Refuse a chooser that cannot choose among a dataset's rows with these arguments."""
    if not isinstance(chooser, Curriculum | Selection | Selector):
        raise InputError(
            "Give a Curriculum or a Selection, or a selector such as AutoSelect(); "
            f"got {chooser!r:.60}. Or give a Mixture as the dataset."
        )
    if not isinstance(chooser, Curriculum) and (task_of is not None or mixed):
        raise InputError("A Selection chooses rows, and has no tasks. Remove task_of and mixed.")
    if isinstance(chooser, Curriculum) and task_of is None:
        raise InputError("A Curriculum needs each row's task. Give it as task_of=.")
