"""Joins a study to the abilities of its Student: the runs to make, or the reason why not."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from syllabi.core.curriculum import Curriculum
from syllabi.core.encoding import describe
from syllabi.core.errors import InputError, listing, unknown
from syllabi.core.measuring import FROM_LOSS, FROM_WEIGHTS
from syllabi.core.scoring import Scoring
from syllabi.core.syllabus import Syllabus
from syllabi.core.versions import as_stored
from syllabi.runlog.journal import versions
from syllabi.runlog.log import FORMAT
from syllabi.study.config.job import Job
from syllabi.study.config.study import Entry, Study
from syllabi.study.sources.abilities import Abilities
from syllabi.study.storage.fingerprint import fingerprint
from syllabi.syllabuses import catalogue


@dataclass(frozen=True)
class Plan:
    """The runs, seed by seed so that a partial study is balanced, and the folder's study.json."""

    study: Study
    jobs: list[Job]
    manifest: dict[str, Any]


def make_plan(study: Study, abilities: Abilities, stored: Mapping[str, Any] | None = None) -> Plan:
    """Build every syllabus, and refuse any that the Student cannot feed.

    `stored` describes, by label, those of a folder's earlier runs. Each keeps its version there.
    """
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
            syllabus = _syllabus(entry, abilities, scoring)
            syllabuses[label] = as_stored(syllabus, (stored or {}).get(label))
        except ValueError as error:
            raise InputError(f"Syllabus {label!r}: {error}") from None
    jobs = [
        Job(label, seed, syllabus, study.source, abilities.tasks, study.training, scoring, settings)
        for seed in study.seeds
        for label, syllabus in syllabuses.items()
    ]
    judged = dataclasses.asdict(scoring)
    manifest = {
        "format": FORMAT,
        "name": study.name,
        "labels": list(syllabuses),
        "seeds": list(study.seeds),
        "study": study.describe() | {"scoring": judged | {"settings": list(settings)}},
        "syllabuses": describe(syllabuses),
        "student_code": getattr(study.source, "fingerprint", None),
        "syllabus_code": {
            label: fingerprint(syllabus, type(syllabus).__module__)
            for label, syllabus in syllabuses.items()
            if not type(syllabus).__module__.startswith("syllabi.")  # ours have versions instead
        },
        "scoring": judged,
        "tasks": abilities.tasks.describe(),
        "versions": versions(),
    }
    return Plan(study, jobs, manifest)


def _syllabus(entry: Entry, abilities: Abilities, scoring: Scoring) -> Syllabus:
    syllabus = entry.ready or catalogue.build(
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
            raise InputError(f"it needs {listing(map(repr, sorted(missing)))}. {cure}")
    return syllabus
