"""Joins a study to the abilities of its Student: the runs to make, or the reason why not."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from syllabi.core.curriculum import Curriculum
from syllabi.core.encoding import describe
from syllabi.core.errors import InputError, listing, unknown
from syllabi.core.measuring import FROM_LOSS, FROM_VARIATIONAL, FROM_WEIGHTS
from syllabi.core.scoring import Scoring
from syllabi.core.selection import Selection, Selector
from syllabi.core.syllabus import Syllabus
from syllabi.core.tasks import Tasks
from syllabi.runlog.journal import versions
from syllabi.selectors.catalogue import SELECTORS
from syllabi.selectors.catalogue import build as build_selector
from syllabi.study.config.job import CommandJob, Job
from syllabi.study.config.study import Entry, Study
from syllabi.study.sources.abilities import Abilities
from syllabi.study.sources.command import Command
from syllabi.study.storage.fingerprint import fingerprint
from syllabi.syllabuses import catalogue


@dataclass(frozen=True)
class Plan:
    """A study's runs. `planned` counts, by label, how many of its seeds each has been given."""

    study: Study
    possible: Sequence[Job | CommandJob]
    planned: dict[str, int]
    facts: dict[str, Any]  # what study.json says of the runs' code and tasks

    @cached_property
    def jobs(self) -> list[Job | CommandJob]:
        """The runs to make, seed by seed so that a partial study is balanced."""
        raced = self.study.raced
        return [job for job in self.possible if not raced or job.seed < self.planned[job.label]]

    @property
    def manifest(self) -> dict[str, Any]:
        """The folder's study.json."""
        return {
            "format": 1,
            "name": self.study.name,
            "labels": list(self.study.entries),
            "seeds": list(self.study.seeds[: max(self.planned.values())]),
            **({"planned": self.planned} if self.study.raced else {}),
            **self.facts,
            "versions": versions(),
        }

    def with_runs(self, runs: Iterable[tuple[str, int]]) -> Self:
        """This plan, grown to hold each of `runs`, a label and a seed."""
        planned = dict(self.planned)
        for label, seed in runs:
            planned[label] = max(planned[label], seed + 1)
        return dataclasses.replace(self, planned=planned)


def make_plan(study: Study, abilities: Abilities, stored: Mapping[str, Any] | None = None) -> Plan:
    """Build every syllabus, and refuse any that the Student cannot feed.

    `stored` is the study.json of a folder's earlier runs. Each syllabus keeps its version there.
    """
    source, stored = study.source, stored or {}
    assert not isinstance(source, Command)
    scoring = study.scoring.over(abilities.scoring)
    settings = study.scoring.settings_for(abilities.tasks)
    if (
        abilities.validation_metrics is not None
        and scoring.metric not in abilities.validation_metrics
    ):
        raise unknown("validation metric", scoring.metric, sorted(abilities.validation_metrics))
    if study.training.stop_when_solved and scoring.solved is None:
        raise InputError("training.stop_when_solved needs a threshold. Set scoring.solved.")
    syllabuses = {}
    for label, entry in study.entries.items():
        try:
            syllabus = _selector(entry, abilities, study) or _syllabus(entry, abilities, scoring)
            syllabuses[label] = syllabus
        except ValueError as error:
            raise InputError(f"Syllabus {label!r}: {error}") from None
    shared = source, abilities.tasks, study.training, scoring, settings, abilities.rows or 0
    jobs = [
        Job(label, seed, syllabus, *shared)
        for seed in study.seeds
        for label, syllabus in syllabuses.items()
    ]
    judged = dataclasses.asdict(scoring)
    facts = {
        "study": study.describe() | {"scoring": judged | {"settings": list(settings)}},
        "syllabuses": describe(syllabuses),
        "student_code": getattr(source, "fingerprint", None),
        "syllabus_code": {
            label: fingerprint(entry.ready, type(entry.ready).__module__)
            for label, entry in study.entries.items()
            # Ours have versions instead.
            if entry.ready and not type(entry.ready).__module__.startswith("syllabi.")
        },
        "scoring": judged,
        "tasks": abilities.tasks.describe(),
        "sizes": {
            label: describe(abilities.tasks.sizes)
            for label, syllabus in syllabuses.items()
            if _reads_sizes(syllabus, abilities.tasks)
        },
    }
    return Plan(study, jobs, _planned(study, stored), facts)


def make_command_plan(study: Study, command: Command, stored: Mapping[str, Any]) -> Plan:
    """The runs of a command. Its scoring is no part of how they are made, and so may change."""
    scoring = study.scoring.over(None)
    jobs = [
        CommandJob(label, seed, command, study.training, scoring)
        for seed in study.seeds
        for label in command.arms
    ]
    facts = {
        "study": study.describe(),
        "syllabuses": {label: command.describe_arm(label) for label in command.arms},
        "student_code": None,
        "syllabus_code": {},
        "command_files": command.fingerprint,
        "scoring": dataclasses.asdict(scoring),
        "tasks": None,
    }
    return Plan(study, jobs, _planned(study, stored), facts)


def _planned(study: Study, stored: Mapping[str, Any]) -> dict[str, int]:
    """Every seed; or, in a race, those of the first look and any that were given before."""
    if study.max_seeds is None:
        return dict.fromkeys(study.entries, len(study.seeds))
    from syllabi.curves.stats.racing import looks

    fixed = dict.fromkeys(stored.get("labels", ()), max(stored.get("seeds", [0])) + 1)
    before, first = stored.get("planned", fixed), looks(study.max_seeds)[0]
    return {label: max(first, before.get(label, 0)) for label in study.entries}


def _selector(entry: Entry, abilities: Abilities, study: Study) -> Selector | None:
    """The entry's selector, if it is one. Those are for a RowStudent, and syllabuses for others."""
    chooses_rows = isinstance(entry.ready, Selector) if entry.ready else entry.name in SELECTORS
    if chooses_rows and not abilities.rows:
        raise InputError("it chooses rows. Give a student that is a subclass of RowStudent.")
    if not abilities.rows:
        return None
    if not chooses_rows:
        raise InputError(
            "it chooses tasks, and a RowStudent has none. Under syllabuses, list selectors: "
            f"{listing(SELECTORS, 10)}."
        )
    selector: Any = entry.ready or build_selector(entry.name, entry.options)
    Selection(abilities.rows, selector, study.training.steps)
    measures = abilities.training_metrics is None or abilities.training_metrics >= FROM_LOSS
    if selector.scores and not measures:
        raise InputError("it looks at candidates first. Give the Student a measure(pick) method.")
    return selector


def _reads_sizes(rule: object, tasks: Tasks) -> bool:
    if not (tasks.sizes and isinstance(rule, Syllabus)):
        return False
    curriculum = Curriculum(tasks, rule)
    curriculum.probs()
    return "sizes" in curriculum.supply.relied_on


def _syllabus(entry: Entry, abilities: Abilities, scoring: Scoring) -> Syllabus:
    syllabus: Any = entry.ready or catalogue.build(
        entry.name,
        entry.options,
        tasks=abilities.tasks,
        scoring=scoring,
        training_metrics=abilities.training_metrics,
    )
    Curriculum(abilities.tasks, syllabus).probs()
    needs = syllabus.needs
    for method, needed, given in (
        ("train", needs.training, abilities.training_metrics),
        ("evaluate", needs.validation, abilities.validation_metrics),
    ):
        if given is not None and (missing := set(needed) - given - {"cost"}):
            cure = f"Return it from {method}(), which gives {listing(sorted(given), 12)}."
            if missing & FROM_LOSS:
                cure = "Give the Student a measure(draw) method."
            elif missing & FROM_WEIGHTS:
                cure = "Keep the Student's network as its attribute `model`."
            elif missing & FROM_VARIATIONAL:
                cure = (
                    "Set learner.variational = true or, in your own Student, wrap the network in "
                    "syllabi.Variational and return the metrics of its step() from train()."
                )
            raise InputError(f"it needs {listing(map(repr, sorted(missing)))}. {cure}")
    return syllabus
