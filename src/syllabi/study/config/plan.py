"""The runs that a study is to make, and what its folder says of them."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from syllabi.runlog.journal import versions
from syllabi.runlog.records import RunName
from syllabi.study.config.study import Study
from syllabi.study.config.tuning import Result
from syllabi.study.sources.code_files import gather
from syllabi.study.sources.source import Job
from syllabi.study.storage.fingerprint import fingerprint, modules_used


class Plan:
    """It grows as results come in: trials lead to choices, and a race to more seeds.

    Any arm that the study's source cannot run is refused at once. `earlier` are the runs that a
    folder was given before, which a race keeps.
    """

    def __init__(self, study: Study, earlier: Iterable[RunName] = ()) -> None:
        self.study = study
        self._built: dict[RunName, Job] = {}
        self._seeds = dict.fromkeys(study.entries, len(study.seeds))
        if study.max_seeds:
            from syllabi.curves.stats.racing import looks

            self._seeds = dict.fromkeys(study.entries, looks(study.max_seeds)[0])
            self.extend((run.label, run.seed) for run in earlier if not run.trial)
        self.choose(lambda job: None)
        self._arms = {
            label: self._job(trials[0] if trials else RunName(label, 0, budget))
            for (label, budget), (trials, _) in self._searches.items()
        }

    def choose(self, result: Callable[[Job], Result | None]) -> None:
        """Take the results of the trials, with None for one that has yet to end."""
        tuning, known = self.study.tuning, functools.cache(lambda name: result(self._job(name)))
        self._searches = {cell: tuning.search(*cell, known) for cell in tuning.cells}
        self._tuned = all(known(name) for trials, _ in self._searches.values() for name in trials)

    def extend(self, runs: Iterable[tuple[str, int]]) -> None:
        """Grow to hold each of `runs`, a label and a seed."""
        for label, seed in runs:
            self._seeds[label] = max(self._seeds.get(label, 0), seed + 1)

    @property
    def jobs(self) -> list[Job]:
        """The arms take turns, so a partial study is balanced and a slowing machine slows all."""
        turns = [turn for trials, _ in self._searches.values() for turn in enumerate(trials)]
        names = [name for _, name in sorted(turns, key=lambda turn: turn[0])]
        names += [
            RunName(label, seed, budget, choice)
            for index, seed in enumerate(self.study.seeds)
            for (label, budget), (_, choice) in self._searches.items()
            if self._tuned and choice is not None and index < self._seeds[label]
        ]
        return list(map(self._job, names))

    @property
    def manifest(self) -> dict[str, Any]:
        """The folder's study.json."""
        study, first = self.study, next(iter(self._arms.values()))
        scoring = dataclasses.asdict(first.scoring)
        shown = scoring | {"settings": list(first.settings)}
        if first.tune_on:
            shown |= {"tune_on": first.tune_on.metric, "tune_better": first.tune_on.better}
        return {
            "name": study.name,
            "labels": list(study.entries),
            "seeds": list(study.seeds[: max(self._seeds.values())]),
            "study": study.describe() | {"scoring": shown},
            "scoring": scoring,
            "syllabuses": {label: self._describe_arm(label) for label in study.entries},
            "fixed": study.source.describe_fixed(first),
            "code": {**study.source.code, **_code_of_rules(study)},
            "versions": versions(),
            "runs": [job.name.describe() for job in self.jobs],
        }

    def _job(self, name: RunName) -> Job:
        study, alike = self.study, replace(name, seed=0, trial=False)
        if alike not in self._built:
            training = study.training.at(name.budget, study.budgets_in)
            job = study.source.job(alike, study.entries[name.label], training, study.scoring)
            tune_on = study.scoring.for_tuning(job.scoring) if study.tuning.trials else None
            self._built[alike] = replace(job, tune_on=tune_on)
        return replace(self._built[alike], name=name)

    def _describe_arm(self, label: str) -> dict[str, Any]:
        described = self.study.source.describe_arm(self._arms[label])
        return {k: v for k, v in described.items() if k not in self.study.tuning.grids[label]}


def _code_of_rules(study: Study) -> dict[str, str]:
    code = {}
    for label, entry in study.entries.items():
        # Ours have versions instead.
        if entry.ready and not (home := entry.ready.__module__).startswith("syllabi."):
            code[f"syllabus {label!r}"] = fingerprint(entry.ready, home)
            code |= gather(study.home, modules=modules_used(entry.ready, home)).digests
    return code
