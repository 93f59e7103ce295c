"""A user's Student class, in a form that can travel to a worker and be built there."""

import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from syllabi.core.draws import chance
from syllabi.core.errors import InputError
from syllabi.core.options import tidy_key
from syllabi.core.student import Student
from syllabi.runlog.records import RunName
from syllabi.study.sources.abilities import Abilities, declared_by, tried
from syllabi.study.sources.code_files import CodeFiles, gather, imported_by
from syllabi.study.sources.loading import NamedClass
from syllabi.study.sources.students import StudentSource
from syllabi.study.storage.fingerprint import fingerprint, fingerprint_file, modules_used, summarise
from syllabi.study.tables import Training, as_table
from syllabi.study.workers.machine import devices_for, seed_globals, take_device
from syllabi.study.workers.probe import Probe, Seat
from syllabi.study.workers.tracebacks import explain_exception


@dataclass(frozen=True)
class UserStudent(StudentSource):
    """`load` gives the class. `digest` changes when its code does, and `files` are its imports."""

    name: str
    load: Callable[[], Any]
    digest: str | None
    files: CodeFiles
    options: dict[str, Any]
    # What is learnt by examining it: its abilities, and the names that its constructor takes.
    found: Abilities | None = None
    parameters: tuple[str, ...] = ()

    @classmethod
    def find(cls, given: object, options: dict[str, Any], folder: Path) -> Self:
        """From a class, `file.py:Class` or `package.module:Class`. No user code is run."""
        if isinstance(given, type):
            files = gather(folder, modules=modules_used([given, options], given.__module__))
            digest = fingerprint(given, given.__module__)
            return cls(given.__name__, lambda: given, digest, files, options)
        named = NamedClass.find("student", given, folder)
        name = f"{named.module}:{named.name}"
        if not named.path:
            return cls(name, named.load, None, gather(folder, modules=[named.module]), options)
        files = gather(named.path.parent, modules=imported_by(named.text))
        return cls(name, named.load, fingerprint_file(".py", named.text.encode()), files, options)

    @property
    def code(self) -> Mapping[str, str]:
        return self.files.digests | ({self.name: self.digest} if self.digest else {})

    @property
    def abilities(self) -> Abilities:
        assert self.found, "it has not been examined"
        return self.found

    @property
    def tunable(self) -> Sequence[str]:
        return [tidy_key(name) for name in self.parameters if name not in ("device", "budget")]

    def tuned(self, values: Mapping[str, Any], budget: float | None) -> Self:
        spelled = {tidy_key(name): name for name in self.parameters}
        options = self.options | {spelled[name]: value for name, value in values.items()}
        if budget is not None and "budget" in self.parameters:
            options["budget"] = budget
        return replace(self, options=options)

    def describe(self, training: Training) -> dict[str, Any]:
        options = {name: summarise(value) for name, value in self.options.items()}
        return {"training": as_table(training), "student": self.name, "student_options": options}

    def examined(self, probe: Probe, examples: Sequence[RunName]) -> Self:
        found, parameters = probe.ask(self._discover, examples)
        if found.training_metrics is None:
            probe.renew()
        return replace(self, found=found, parameters=parameters)

    def build(self, seed: int, device: str = "cpu") -> Student:
        """A new Student. Mistakes in how it is called raise `InputError`."""
        kind, options = self._class(device), dict(self.options)
        signature = inspect.signature(kind)
        if "device" in signature.parameters:
            options.setdefault("device", device)
        try:
            signature.bind(seed, **options)
        except TypeError as error:
            raise InputError(
                f"{self.name} is built from a seed and the options {sorted(options)}, but its "
                f"constructor is {signature}: {error}. Change the one or the other."
            ) from None
        seed_globals(chance(seed, "build")[1], device)
        return kind(seed, **options)

    def _class(self, device: str) -> Any:
        self.files.check(may_be_missing=True)
        # A file runs once in each worker, so what it draws or seeds must not depend on the run.
        seed_globals(0, device)
        kind = self.load()
        if not (isinstance(kind, type) and issubclass(kind, Student)):
            raise InputError(f"{self.name} must be a subclass of syllabi.Student.")
        if inspect.isabstract(kind):
            missing = " and ".join(sorted(kind.__abstractmethods__))
            raise InputError(f"{self.name} must define {missing}.")
        return kind

    def _parameters(self, example: RunName, device: str) -> tuple[str, ...]:
        """Those after the seed. With `**options`, it may take any that all arms tune."""
        _, *others = inspect.signature(self._class(device)).parameters.values() or [None]
        named = [p.name for p in others if p and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        return (*example.values, *named) if len(named) < len(others) else tuple(named)

    def _discover(self, examples: Sequence[RunName], seat: Seat) -> tuple[Abilities, Any]:
        """The runs that meet an exception will show it, and the others need not suffer."""
        devices = dict.fromkeys([devices_for(seat.device)[0], "cpu"])
        for example, device in itertools.product(examples, devices):
            student = None
            try:
                take_device(device, seat.place, 1)
                source = replace(self, parameters=self._parameters(example, device))
                values = {k: v for k, v in example.values.items() if k in source.tunable}
                student = source.tuned(values, example.budget).build(example.seed, device)
                return tried(student), source.parameters
            except InputError:
                raise
            except (Exception, SystemExit) as error:
                if student is not None and device == "cpu":
                    return declared_by(student), source.parameters
                failure = explain_exception(error)
        raise InputError(f"{self.name} cannot be built.\n{failure}")
