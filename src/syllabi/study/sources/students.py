"""Sources whose runs are a Student under a rule, and the built-in one."""

import dataclasses
import sys
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from syllabi.benchmarks.benchmark import Benchmark
from syllabi.benchmarks.held_out import HeldOut
from syllabi.benchmarks.learners import LEARNERS
from syllabi.benchmarks.problems import PROBLEMS
from syllabi.core.errors import InputError, listing, unknown
from syllabi.core.measuring import FROM_LOSS, FROM_WEIGHTS
from syllabi.core.options import defaults, from_table, match, tidy_keys
from syllabi.core.student import Student
from syllabi.runlog.journal import Journal
from syllabi.runlog.log import Event
from syllabi.runlog.records import RunName
from syllabi.study.sources.abilities import Abilities, options_of, with_options
from syllabi.study.sources.source import Entry, Estimate, Job, Runner, Source
from syllabi.study.sources.timing import estimate_run, rehearse
from syllabi.study.tables import ScoringTable, Training, as_table
from syllabi.study.workers.machine import devices_for, take_device
from syllabi.study.workers.probe import Probe, Seat

_OPTIMISER = ("learning_rate", "batch_size", "clip_norm")


class StudentSource(Source):
    """Its runs are made by our own loop, which can stop and resume them exactly."""

    preload = "torch"
    trains_in_worker = True

    @property
    @abstractmethod
    def abilities(self) -> Abilities:
        """What the Student can do."""

    @property
    @abstractmethod
    def tunable(self) -> Sequence[str]:
        """The names that it can be given values for."""

    @abstractmethod
    def tuned(self, values: Mapping[str, Any], budget: float | None) -> Self:
        """This source, for a run with those values and that budget."""

    @abstractmethod
    def build(self, seed: int, device: str = "cpu") -> Student:
        """A new Student."""

    def job(self, name: RunName, entry: Entry, training: Training, scoring: ScoringTable) -> Job:
        abilities = self.abilities
        judged, metrics = scoring.over(abilities.scoring), abilities.validation_metrics
        for metric in filter(None, [judged.metric, scoring.tune_on]):
            if metrics is not None and metric not in metrics:
                raise unknown("validation metric", metric, sorted(metrics))
        if training.stop_when_solved and judged.solved is None:
            raise InputError("training.stop_when_solved needs a threshold. Set scoring.solved.")
        for_rule = self._share_out(name, entry)
        for_student = {key: value for key, value in name.values.items() if key not in for_rule}
        source = self.tuned(for_student, name.budget)
        try:
            rule = abilities.rule(with_options(entry, for_rule), judged, training.steps)
        except ValueError as error:
            raise InputError(f"Syllabus {name.label!r}: {error}") from None
        return Job(name, source, rule, training, judged, scoring.settings_for(abilities.tasks))

    def describe_arm(self, job: Job) -> dict[str, Any]:
        return self.abilities.describe(job.rule)

    def describe_fixed(self, job: Job) -> dict[str, Any]:
        scoring = dataclasses.asdict(job.scoring) | {"settings": list(job.settings)}
        return {"scoring": scoring, "tasks": self.abilities.tasks.describe()}

    def try_devices(self, job: Job, probe: Probe, workers: int) -> int:
        """A fault is a device's only if the CPU is free of it. Then "auto" takes the CPU."""
        gpus = probe.ask(lambda seat: devices_for(seat.device))
        if gpus == ["cpu"]:
            return 0
        faults = {gpu: fault for gpu in gpus if (fault := _fault_on(gpu, job, probe))}
        if not faults or _fault_on("cpu", job, probe):
            return len(gpus)
        fault = next(iter(faults.values()))
        told = f"Training works on the CPU, but not on {listing(faults)}. {fault}"
        if probe.device != "auto" or len(faults) < len(gpus):
            raise InputError(f"{told}\nChoose another --device, or set CUDA_VISIBLE_DEVICES.")
        print(f"{told}\nSo the runs go to the CPU.", file=sys.stderr)
        probe.device = "cpu"
        return 0

    def estimate(self, job: Job, probe: Probe) -> Estimate:
        return probe.ask(estimate_run, job)

    def new_journal(self, job: Job) -> Journal:
        """The job's journal at step 0, with its chooser."""
        chooser = self.abilities.chooser(job.rule, job.name.seed, job.training.steps)
        return Journal(chooser, job.name.label, job.scoring)

    def start_event(self, job: Job) -> Event:
        return self.new_journal(job).take()[0]

    def new_run(self, job: Job, seat: Seat) -> Any:
        """The job's run at step 0, on the seat's device."""
        from syllabi.study.sources.student_run import new_run

        return new_run(job, take_device(seat.device, seat.place, job.training.threads))

    def begin(self, job: Job, folder: Path, checkpoint: bytes | None, seat: Seat) -> Runner | None:
        run = self.new_run(job, seat)
        return run if checkpoint is None or run.restore(checkpoint) else None

    def _share_out(self, name: RunName, entry: Entry) -> dict[str, Any]:
        """Those of a run's values that are for its rule. The rest are for the Student."""
        options = options_of(entry) if name.values else []
        for key in name.values:
            if key not in (*options, *self.tunable):
                error = unknown(f"name to tune for {name.label}:", key, [*self.tunable, *options])
                raise InputError(f"{error} An option of one arm's rule goes under [tune.LABEL].")
            if key in options and key in self.tunable:
                raise InputError(
                    f"{key} is an option of both {name.label} and the Student, so it cannot be "
                    "tuned. Give the Student's another name."
                )
        return {key: value for key, value in name.values.items() if key in options}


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

    @property
    def tunable(self) -> Sequence[str]:
        return [*_OPTIMISER, *defaults(type(self.learner))]

    def tuned(self, values: Mapping[str, Any], budget: float | None) -> Self:
        shape = {k: v for k, v in values.items() if k not in _OPTIMISER}
        training = from_table(Training, {k: values[k] for k in values.keys() - shape}, "tune")
        learner = from_table(type(self.learner), vars(self.learner) | shape, "tune")
        return dataclasses.replace(self, learner=learner, **training.for_student())

    def describe(self, training: Training) -> dict[str, Any]:
        optimiser = {name: getattr(self, name) for name in _OPTIMISER}
        return {
            "training": as_table(training) | optimiser,
            "problem": _with_name(self.problem, PROBLEMS),
            "learner": _with_name(self.learner, LEARNERS),
            "held_out": as_table(self.held_out),
        }


def _fault_on(device: str, job: Job, probe: Probe) -> str | None:
    try:
        probe.ask(lambda seat: rehearse(job, 0, seat._replace(device=device)))
    except InputError as error:  # also if it killed the worker, or hung
        return str(error)
    finally:
        probe.renew()  # which also frees the device
    return None


def _chosen(table: Any, kind: str, choices: Mapping[str, type], default: str | None = None) -> Any:
    options = tidy_keys({"name": table} if isinstance(table, str) else table, kind)
    return from_table(choices[match(kind, options.pop("name", default), choices)], options, kind)


def _with_name(options: Any, choices: Mapping[str, type]) -> dict[str, Any]:
    name = next(name for name, kind in choices.items() if kind is type(options))
    return {"name": name, **as_table(options)}
