"""A command line that trains a model, to be run for each arm and seed."""

import contextlib
import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from syllabi.core.curriculum import Curriculum
from syllabi.core.errors import InputError, listing, unknown
from syllabi.core.tasks import Tasks
from syllabi.runlog.journal import Journal
from syllabi.runlog.log import LOG_NAME, Event, read_events
from syllabi.runlog.records import RunName
from syllabi.study.sources.code_files import CodeFiles, gather
from syllabi.study.sources.source import Entry, Job, Runner, Source
from syllabi.study.storage.fingerprint import hashed
from syllabi.study.storage.slices import OUT_NAME, SUCCESS_NAME
from syllabi.study.tables import ScoringTable, Training
from syllabi.study.workers.machine import devices_for
from syllabi.study.workers.probe import Probe, Seat
from syllabi.syllabuses import Uniform

_EXAMPLE = '["python", "train.py", "--sampler", "{arm}", "--seed", "{seed}", "--out", "{out}"]'
_PURPOSES = {
    "arm": "so every arm would be the same. Put it where the script takes the choice to compare",
    "seed": "so every run of an arm would be the same. Put it where the script takes its seed",
    "out": "so its logs would not be found. Put it where the script takes its output folder",
    "budget": "so every budget would be the same. Put it where the script takes its length",
}
# Other braces, such as JSON's and those of ${NAME}, are left alone. {{name}} gives {name}.
_PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_]\w*\})\}|(?<!\$)\{([A-Za-z_]\w*)\}")
_SHELL_WORDS = ("|", "||", "&&", ">", ">>", "<", "2>&1")


@dataclass(frozen=True)
class Command(Source):
    """`arms` gives the words that each label puts for {arm}. It runs in the home of its `files`."""

    words: tuple[str, ...]
    arms: dict[str, tuple[str, ...]]
    files: CodeFiles

    preload = "syllabi.study.sources.command_run"
    trains_in_worker = False

    @classmethod
    def parse(cls, words: object, arms: object, home: Path) -> Self:
        """From a study file's `command` and `arms`. Nothing is run."""
        return cls(_command_words(words), _arms(arms), gather(home))

    def with_placeholders(
        self, grids: Mapping[str, Mapping[str, Sequence[Any]]], budgets: bool
    ) -> Self:
        """This command with its files, if it has just the placeholders that the study fills in."""
        lines = []
        for label, grid in grids.items():
            known = ["arm", "seed", "out", *["budget"] * budgets, *grid]
            own = self.arms[label] if budgets or any(grids.values()) else ()
            used = _placeholders([*self.words, *own])
            if "budget" in used and not budgets:
                raise InputError("command has {budget}. Add a list such as budgets = [500, 1000].")
            if strange := sorted(used - {*known}):
                error = unknown(f"placeholder in the command of {label}:", strange[0], known)
                raise InputError(
                    f"{error} List its values under [tune] or, to pass the braces on, double them."
                )
            for name in (n for n in known if n not in used and (n != "arm" or len(grids) > 1)):
                if name in _PURPOSES:
                    raise InputError(
                        f"command has no {{{name}}}, {_PURPOSES[name]}, as in {_EXAMPLE}."
                    )
                raise InputError(
                    f"{name} is tuned, but the command of {label} never uses it. Add a word like "
                    f'"--{name}={{{name}}}", remove it from [tune] or, if it is for one arm only, '
                    "move it to [tune.ARM]."
                )
            for values in [{}, *({name: v} for name in grid for v in grid[name])]:
                lines += self.line(RunName(label, 0, None, values), "{out}")
        return replace(self, files=gather(self.files.home, lines))

    def line(self, name: RunName, out: Path | str) -> list[str]:
        """The words of one run."""
        values = {**name.values, "seed": name.seed, "out": out}
        values |= {} if name.budget is None else {"budget": name.budget}

        def fill(found: re.Match[str]) -> str:
            value = found[1] or values.get(found[2].lower(), found[0])
            return str(value).lower() if isinstance(value, bool) else str(value)

        arm = [_PLACEHOLDER.sub(fill, word) for word in self.arms[name.label]]
        values["arm"], line = " ".join(arm), list[str]()
        for word in self.words:
            line += arm if word.lower() == "{arm}" else [_PLACEHOLDER.sub(fill, word)]
        return line

    def identity(self, name: RunName) -> str:
        """A digest of what the run executes."""
        return hashed(repr((self.line(name, ""), self.code)).encode())

    def describe(self, training: Training) -> dict[str, Any]:
        limits = {"steps": None, "compute": None, "threads": training.threads}
        return {"command": list(self.words), "training": limits}

    @property
    def code(self) -> dict[str, str]:
        return self.files.digests

    def examined(self, probe: Probe, examples: Sequence[RunName]) -> Self:
        probe.ask(self._find_program)
        return self

    def job(self, name: RunName, entry: Entry, training: Training, scoring: ScoringTable) -> Job:
        return Job(name, self, self.arms[name.label], training, scoring.over(None))

    def describe_arm(self, job: Job) -> dict[str, Any]:
        return {"arm": list(job.rule)}

    def try_devices(self, job: Job, probe: Probe, workers: int) -> int:
        """The script chooses its own device, and under "auto" may fill every GPU that there is."""
        if probe.device == "auto" and workers:
            return 0
        gpus = probe.ask(lambda seat: devices_for(seat.device))
        return 0 if gpus == ["cpu"] else 1 if probe.device == "auto" else len(gpus)

    def preview(self, job: Job, folder: Path) -> str:
        return f"$ {shlex.join(self.line(job.name, folder / OUT_NAME))}"

    def start_event(self, job: Job) -> Event:
        # What it trains on counts as one task, and our packages' versions say nothing about it.
        curriculum = Curriculum(Tasks.ordered([job.scoring.metric]), Uniform(), job.name.seed)
        event = Journal(curriculum, job.name.label, job.scoring).take()[0]
        return event | {"options": self.describe_arm(job), "versions": {}}

    def begin(self, job: Job, folder: Path, checkpoint: bytes | None, seat: Seat) -> Runner:
        from syllabi.study.sources.command_run import CommandRun

        try:
            return CommandRun(job, folder, seat)
        except OSError as error:
            raise InputError(f"The command did not start. {error}") from None

    def read_again(self, job: Job, folder: Path, settled: bool) -> list[Event]:
        from syllabi.study.sources.command_run import read_log

        if not (folder / SUCCESS_NAME).exists():
            return []
        identity, _, seconds = (folder / SUCCESS_NAME).read_text().partition(" ")
        if settled and not _has_scores(read_events(folder / LOG_NAME), job):
            return read_log(job, folder / OUT_NAME, float(seconds or 0))
        if not settled and identity == self.identity(job.name):
            with contextlib.suppress(InputError):
                return read_log(job, folder / OUT_NAME, float(seconds or 0))
        return []

    def working_folder(self, scratch: str | None) -> Path:
        """Where to run on this machine: at home, or else among copies of the files."""
        if scratch and (self.files.missing or not self.files.home.is_dir()):
            return self.files.copy_to(Path(scratch, "home"))
        self.files.check()
        return self.files.home

    def _find_program(self, seat: Seat) -> None:
        """Runs on a worker, and refuses a command that could not start there."""
        folder = self.working_folder(seat.scratch)
        for label in self.arms:
            program, *arguments = self.line(RunName(label, 0), "out") or [""]
            if not shutil.which(folder / program if os.path.dirname(program) else program):
                raise InputError(
                    f"The command's first word, {program!r}, is not a program that can be run in "
                    f"{folder}. There is no shell, so give each word apart, as in {_EXAMPLE}."
                )
            for script in arguments[:1]:
                if script.endswith(".py") and script[0] != "-" and not (folder / script).is_file():
                    raise unknown("script", str(folder / script), sorted(folder.glob("*.py")))


def _has_scores(events: list[Event], job: Job) -> bool:
    metric = events[0]["scoring"]["metric"]
    logged = {metric}.union(*(event.get("others", ()) for event in events))
    return metric == job.scoring.metric and (job.tune_on or job.scoring).metric in logged


def _placeholders(words: Sequence[str]) -> set[str]:
    return {name.lower() for word in words for _, name in _PLACEHOLDER.findall(word) if name}


def _command_words(given: object) -> tuple[str, ...]:
    if isinstance(given, str):
        example = _EXAMPLE
        with contextlib.suppress(ValueError):
            example = json.dumps(shlex.split(given), ensure_ascii=False)
        raise InputError(f"command must be a list, since no shell reads it. Write {example}.")
    words = _words(given, "command")
    if operators := [word for word in words if word in _SHELL_WORDS]:
        raise InputError(
            f"command has {listing(map(repr, operators))}, and no shell reads it. Put those steps "
            "in a script. What a run prints is kept in its output.txt."
        )
    return words


def _arms(given: object) -> dict[str, tuple[str, ...]]:
    if isinstance(given, Mapping) and given:
        listed = {k: v if isinstance(v, list) else [v] for k, v in given.items()}
        return {label: _words(words, f"arms.{label}") for label, words in listed.items()}
    if not isinstance(given, list) or not given:
        raise InputError('A command needs arms to compare, as in arms = ["shuffle", "curriculum"].')
    labels = _words(given, "arms")
    if repeated := {label for label in labels if labels.count(label) > 1}:
        raise InputError(f"arms repeats {listing(sorted(repeated))}. List each once.")
    return {label: (label,) for label in labels}


def _words(given: object, key: str) -> tuple[str, ...]:
    if not isinstance(given, list) or any(
        type(word) not in (str, int, float) or "\0" in str(word) for word in given
    ):
        raise InputError(f"{key} must be a list of words in quotes; got {given!r:.60}.")
    return tuple(map(str, given))
