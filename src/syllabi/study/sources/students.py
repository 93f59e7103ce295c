"""Sources whose runs are a Student under a rule, and the built-in one."""

import dataclasses
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from syllabi.benchmarks.benchmark import Benchmark
from syllabi.benchmarks.held_out import HeldOut
from syllabi.benchmarks.learners import LEARNERS
from syllabi.benchmarks.problems import PROBLEMS
from syllabi.core.errors import InputError, unknown
from syllabi.core.measuring import FROM_LOSS, FROM_WEIGHTS
from syllabi.core.options import from_table, match, tidy_keys
from syllabi.core.student import Student
from syllabi.runlog.journal import Journal
from syllabi.runlog.log import Event
from syllabi.runlog.records import RunName
from syllabi.study.sources.abilities import Abilities
from syllabi.study.sources.source import Entry, Estimate, Job, Runner, Source
from syllabi.study.tables import ScoringTable, Training, as_table
from syllabi.study.workers.machine import take_device
from syllabi.study.workers.probe import Probe, Seat


class StudentSource(Source):
    """Its runs are made by our own loop, which can stop and resume them exactly."""

    preload = "torch"
    trains_in_worker = True

    @property
    @abstractmethod
    def abilities(self) -> Abilities:
        """What the Student can do."""

    @abstractmethod
    def build(self, seed: int, device: str = "cpu") -> Student:
        """A new Student."""

    def job(self, name: RunName, entry: Entry, training: Training, scoring: ScoringTable) -> Job:
        abilities = self.abilities
        judged, metrics = scoring.over(abilities.scoring), abilities.validation_metrics
        if metrics is not None and judged.metric not in metrics:
            raise unknown("validation metric", judged.metric, sorted(metrics))
        if training.stop_when_solved and judged.solved is None:
            raise InputError("training.stop_when_solved needs a threshold. Set scoring.solved.")
        try:
            rule = abilities.rule(entry, judged, training.steps)
        except ValueError as error:
            raise InputError(f"Syllabus {name.label!r}: {error}") from None
        return Job(name, self, rule, training, judged, scoring.settings_for(abilities.tasks))

    def describe_arm(self, job: Job) -> dict[str, Any]:
        return self.abilities.describe(job.rule)

    def describe_fixed(self, job: Job) -> dict[str, Any]:
        scoring = dataclasses.asdict(job.scoring) | {"settings": list(job.settings)}
        return {"scoring": scoring, "tasks": self.abilities.tasks.describe()}

    def estimate(self, probe: Probe, jobs: Sequence[Job]) -> list[Estimate]:
        return probe.ask(_estimate, jobs)

    def new_journal(self, job: Job) -> Journal:
        """The job's journal at step 0, with its chooser."""
        chooser = self.abilities.chooser(job.rule, job.name.seed, job.training.steps)
        return Journal(chooser, job.name.label, job.scoring)

    def start_event(self, job: Job) -> Event:
        return self.new_journal(job).take()[0]

    def begin(self, job: Job, folder: Path, checkpoint: bytes | None, seat: Seat) -> Runner | None:
        from syllabi.study.sources.student_run import new_run
        from syllabi.study.storage.checkpoints import from_bytes

        try:
            state = from_bytes(checkpoint) if checkpoint else {}
        except Exception:
            return None
        run = new_run(job, take_device(seat.device, seat.place, job.training.threads))
        if checkpoint:
            run.restore(state)
        return run


class BuiltIn(Benchmark, StudentSource):
    """One of the paper's problems, with a learner."""

    @classmethod
    def parse(cls, given: Mapping[str, Any], training: Training, metric: str | None) -> Self:
        """From a study file's [problem], [learner] and [held_out]."""
        return cls(
            _chosen(given["problem"], "problem", PROBLEMS),
            _chosen(given.get("learner", {}), "learner", LEARNERS, default="lstm"),
            from_table(HeldOut, given.get("held_out", {}), "held_out"),
            metric=metric,
            **training.for_student(),
        )

    @property
    def abilities(self) -> Abilities:
        problem, training = self.problem, self.training_metrics | FROM_LOSS | FROM_WEIGHTS
        return Abilities(problem.tasks(), problem.scoring, training, self.validation_metrics)

    def describe(self, training: Training) -> dict[str, Any]:
        optimiser = {k: getattr(self, k) for k in ("learning_rate", "batch_size", "clip_norm")}
        return {
            "training": as_table(training) | optimiser,
            "problem": _with_name(self.problem, PROBLEMS),
            "learner": _with_name(self.learner, LEARNERS),
            "held_out": as_table(self.held_out),
        }


def _estimate(jobs: Sequence[Job], seat: Seat) -> list[Estimate]:
    from syllabi.study.sources.timing import estimate_runs

    return estimate_runs(jobs, take_device(seat.device, seat.place, jobs[0].training.threads))


def _chosen(table: Any, kind: str, choices: Mapping[str, type], default: str | None = None) -> Any:
    options = tidy_keys({"name": table} if isinstance(table, str) else table, kind)
    return from_table(choices[match(kind, options.pop("name", default), choices)], options, kind)


def _with_name(options: Any, choices: Mapping[str, type]) -> dict[str, Any]:
    name = next(name for name, kind in choices.items() if kind is type(options))
    return {"name": name, **as_table(options)}
