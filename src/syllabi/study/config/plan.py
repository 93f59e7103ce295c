"""The runs that a study is to make, and what its folder says of them."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from syllabi.runlog.journal import versions
from syllabi.runlog.records import RunName
from syllabi.study.config.study import Study
from syllabi.study.sources.source import Job
from syllabi.study.storage.fingerprint import fingerprint


class Plan:
    """Builds every arm, and refuses any that the study's source cannot run.

    `earlier` are the runs that a folder was given before, which a race keeps.
    """

    def __init__(self, study: Study, earlier: Iterable[RunName] = ()) -> None:
        self.study = study
        self._arms = {
            label: study.source.job(RunName(label, 0), entry, study.training, study.scoring)
            for label, entry in study.entries.items()
        }
        self._seeds = dict.fromkeys(study.entries, len(study.seeds))
        if study.max_seeds:
            from syllabi.curves.stats.racing import looks

            self._seeds = dict.fromkeys(study.entries, looks(study.max_seeds)[0])
            self.extend((run.label, run.seed) for run in earlier)

    def extend(self, runs: Iterable[tuple[str, int]]) -> None:
        """Grow to hold each of `runs`, a label and a seed."""
        for label, seed in runs:
            self._seeds[label] = max(self._seeds.get(label, 0), seed + 1)

    @property
    def jobs(self) -> list[Job]:
        """The runs to make, seed by seed so that a partial study is balanced."""
        return [
            replace(job, name=RunName(label, seed))
            for index, seed in enumerate(self.study.seeds)
            for label, job in self._arms.items()
            if index < self._seeds[label]
        ]

    @property
    def manifest(self) -> dict[str, Any]:
        """The folder's study.json."""
        study, source, first = self.study, self.study.source, next(iter(self._arms.values()))
        scoring = dataclasses.asdict(first.scoring)
        return {
            "name": study.name,
            "labels": list(study.entries),
            "seeds": list(study.seeds[: max(self._seeds.values())]),
            "study": study.describe() | {"scoring": scoring | {"settings": list(first.settings)}},
            "scoring": scoring,
            "syllabuses": {label: source.describe_arm(job) for label, job in self._arms.items()},
            "fixed": source.describe_fixed(first),
            "code": {**source.code, **_code_of_rules(study)},
            "versions": versions(),
            "runs": [job.name.describe() for job in self.jobs],
        }


def _code_of_rules(study: Study) -> Mapping[str, str]:
    homes = {label: type(entry.ready).__module__ for label, entry in study.entries.items()}
    return {
        f"syllabus {label!r}": fingerprint(entry.ready, homes[label])
        for label, entry in study.entries.items()
        if entry.ready and not homes[label].startswith("syllabi.")  # ours have versions instead
    }
