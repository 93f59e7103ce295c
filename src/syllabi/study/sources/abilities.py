"""What a Student can do, and so which rules can train it: one of tasks, or one of rows."""

import dataclasses
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from syllabi.core.curriculum import Curriculum
from syllabi.core.draws import Draw
from syllabi.core.encoding import describe
from syllabi.core.errors import InputError, check_number, listing
from syllabi.core.measuring import FROM_LOSS, FROM_VARIATIONAL, FROM_WEIGHTS
from syllabi.core.scoring import Scoring
from syllabi.core.selection import Pick, Selection, Selector
from syllabi.core.selection.student import RowStudent
from syllabi.core.student import Student
from syllabi.core.tasks import Tasks
from syllabi.core.values import per_row
from syllabi.selectors.catalogue import SELECTORS
from syllabi.selectors.catalogue import build as build_selector
from syllabi.study.sources.source import Entry
from syllabi.syllabuses import TargetOnly, catalogue

_CURES = {
    FROM_LOSS: "Give the Student a measure(draw) method.",
    FROM_WEIGHTS: "Keep the Student's network as its attribute `model`.",
    FROM_VARIATIONAL: "Set learner.variational = true or, in your own Student, wrap the network "
    "in syllabi.Variational and return the metrics of its step() from train().",
}


@dataclass(frozen=True)
class Abilities:
    """Of a Student with tasks. The metrics are None until it has been `tried`."""

    tasks: Tasks
    scoring: Scoring | None
    training_metrics: frozenset[str] | None = None
    validation_metrics: frozenset[str] | None = None

    def rule(self, entry: Entry, scoring: Scoring, steps: int | None) -> Any:
        """The entry's rule, unless the Student cannot feed it."""
        if _chooses_rows(entry):
            raise InputError("it chooses rows. Give a student that is a subclass of RowStudent.")
        rule = entry.ready or catalogue.build(
            entry.name,
            entry.options,
            tasks=self.tasks,
            scoring=scoring,
            training_metrics=self.training_metrics,
        )
        self.chooser(rule, 0, steps).probs()
        for method, needed, given in (
            ("train", rule.needs.training, self.training_metrics),
            ("evaluate", rule.needs.validation, self.validation_metrics),
        ):
            if given is not None and (missing := set(needed) - given - {"cost"}):
                cure = f"Return it from {method}(), which gives {listing(sorted(given), 12)}."
                cure = next((text for names, text in _CURES.items() if missing & names), cure)
                raise InputError(f"it needs {listing(map(repr, sorted(missing)))}. {cure}")
        return rule

    def chooser(self, rule: Any, seed: int, steps: int | None) -> Any:
        """`rule` at the start of a run."""
        return Curriculum(self.tasks, rule, seed, warn_after=None)

    def describe(self, rule: Any) -> dict[str, Any]:
        """`rule` as JSON types, with the sizes of the tasks if it reads them."""
        curriculum = self.chooser(rule, 0, None)
        curriculum.probs()
        reads_sizes = "sizes" in curriculum.supply.relied_on
        return describe(rule) | ({"$sizes": describe(self.tasks.sizes)} if reads_sizes else {})

    def costliest(self, rule: Any) -> Any:
        """A rule whose pace is the slowest that `rule` may come to."""
        return rule if rule.traits.constant or self.tasks.kind == "named" else TargetOnly()

    def sample(self, number: int, task: Any) -> Any:
        """A choice to try the Student on."""
        return Draw(number, task, 1.0, number)

    def one_loss(self, loss: Any, who: str) -> Any:
        """The loss that the Student gave for a `sample`, as one number."""
        return loss


@dataclass(frozen=True, kw_only=True)
class RowAbilities(Abilities):
    """Of a `RowStudent`."""

    rows: int
    batch_size: int

    def rule(self, entry: Entry, scoring: Scoring, steps: int | None) -> Any:
        if not _chooses_rows(entry):
            raise InputError(
                "it chooses tasks, and a RowStudent has none. Under syllabuses, list selectors: "
                f"{listing(SELECTORS, 10)}."
            )
        rule = entry.ready or build_selector(entry.name, entry.options)
        self.chooser(rule, 0, steps)
        if rule.scores and not (self.training_metrics or FROM_LOSS) >= FROM_LOSS:
            raise InputError(
                "it looks at candidates first. Give the Student a measure(pick) method."
            )
        return rule

    def chooser(self, rule: Any, seed: int, steps: int | None) -> Any:
        return Selection(self.rows, rule, steps, seed)

    def describe(self, rule: Any) -> dict[str, Any]:
        return describe(rule)

    def costliest(self, rule: Any) -> Any:
        return rule

    def sample(self, number: int, task: Any) -> Any:
        rows = (np.arange(self.batch_size) + number * self.batch_size) % self.rows
        return Pick(number, rows, np.ones(len(rows), np.float32), number)

    def one_loss(self, loss: Any, who: str) -> Any:
        return per_row("loss", loss, self.batch_size, f"{who} gave").mean()


def declared_by(student: Student) -> Abilities:
    """What the attributes of `student` say."""
    name = type(student).__name__
    tasks, scoring = getattr(student, "tasks", None), getattr(student, "scoring", None)
    if not isinstance(tasks, Tasks):
        raise InputError(
            f"{name}.tasks must come from Tasks.grid, Tasks.ordered or Tasks.named; got {tasks!r}."
        )
    if not isinstance(scoring, Scoring | None):
        raise InputError(f'{name}.scoring must be like Scoring("loss", "lower"); got {scoring!r}.')
    if not isinstance(student, RowStudent):
        return Abilities(tasks, scoring)
    rows, size = getattr(student, "rows", None), getattr(student, "batch_size", None)
    check_number(name, "rows", rows, whole=True, at_least=1)
    check_number(name, "batch_size", size, whole=True, at_least=1, at_most=rows)
    return RowAbilities(tasks, scoring, rows=int(student.rows), batch_size=int(student.batch_size))


def tried(student: Student) -> Abilities:
    """Train `student` for one step, and see what it gives."""
    from syllabi.study.storage.checkpoints import round_trip

    name, abilities = type(student).__name__, declared_by(student)
    trained = student.train(abilities.sample(0, student.tasks[0]))
    training = _metric_names(trained, f"{name}.train()")
    if "loss" not in training:
        raise InputError(f"{name}.train() must return a 'loss'; got {sorted(training)}.")
    abilities.one_loss(trained["loss"], f"{name}.train()")
    validation = _metric_names(student.evaluate(student.tasks[0]), f"{name}.evaluate()")
    if not round_trip(student.state_dict()):
        raise InputError(
            f"{name}.state_dict() is empty, so a run could not resume. Keep the model and the "
            "optimiser as attributes, or write state_dict and load_state_dict."
        )
    training -= FROM_LOSS | FROM_WEIGHTS  # a run takes these itself
    if type(student).measure is not Student.measure:
        training |= FROM_LOSS
    if hasattr(getattr(student, "model", None), "parameters"):
        training |= FROM_WEIGHTS
    return replace(abilities, training_metrics=training, validation_metrics=validation)


def options_of(entry: Entry) -> list[str]:
    """The options that the entry's rule can be given."""
    rule = entry.ready or (catalogue.ALL_SYLLABUSES | SELECTORS)[entry.name]
    if dataclasses.is_dataclass(rule):
        return [field.name for field in dataclasses.fields(rule) if field.init]
    return list(inspect.signature(rule).parameters) if isinstance(rule, type) else []


def with_options(entry: Entry, values: Mapping[str, Any]) -> Entry:
    """The entry with these values for some options, and any class of the user's built."""
    if not entry.ready:
        return entry._replace(options={**entry.options, **values})
    if not isinstance(entry.ready, type):
        return entry._replace(ready=replace(entry.ready, **values)) if values else entry
    try:
        return entry._replace(ready=entry.ready(**{**entry.options, **values}))
    except TypeError as error:
        raise InputError(f"it cannot be built from its options: {error}.") from None


def _chooses_rows(entry: Entry) -> bool:
    return isinstance(entry.ready, Selector) if entry.ready else entry.name in SELECTORS


def _metric_names(metrics: Any, call: str) -> frozenset[str]:
    if not isinstance(metrics, Mapping):
        raise InputError(f'{call} must return metrics, as in {{"loss": 0.5}}; got {metrics!r:.60}.')
    return frozenset(metrics)
