"""A study as its author wrote it, checked as far as is possible without building a Student."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from syllabi.benchmarks.benchmark import Benchmark
from syllabi.benchmarks.held_out import HeldOut
from syllabi.benchmarks.learners import LEARNERS
from syllabi.benchmarks.problems import PROBLEMS
from syllabi.core.encoding import describe
from syllabi.core.errors import InputError, canonical, listing, unknown
from syllabi.core.options import Options, defaults, from_table, match, tidy_keys
from syllabi.core.selection import Selector
from syllabi.core.syllabus import Syllabus
from syllabi.runlog.records import MAX_SYLLABUSES
from syllabi.selectors.catalogue import SELECTORS
from syllabi.study.config.seeds import parse_seeds
from syllabi.study.config.tables import DEFAULT_STEPS, ReportTable, ScoringTable, Training
from syllabi.study.sources.command import Command
from syllabi.study.sources.user_student import UserStudent
from syllabi.syllabuses.catalogue import ALL_SYLLABUSES

DEFAULT_SYLLABUSES = (
    "none",
    "uniform",
    "naive",
    "look-back",
    "look-back-and-forward",
    "prediction-gain",
)

TABLES: dict[str, type[Options]] = {
    "training": Training,
    "scoring": ScoringTable,
    "held_out": HeldOut,
    "report": ReportTable,
}
_RULES = {**ALL_SYLLABUSES, **SELECTORS}
_BUILT_IN_ONLY = ("problem", "learner", "held_out")
_NOT_FOR_COMMANDS = ("syllabuses", "student", "student_options", *_BUILT_IN_ONLY)
_KEYS = {*_NOT_FOR_COMMANDS, "command", "arms", "seeds", "max_seeds", *TABLES}

_Chosen = TypeVar("_Chosen", bound=Options)


class Entry(NamedTuple):
    """A syllabus in a study: a name and options, or an object given from Python."""

    name: str
    options: dict[str, Any]
    ready: Syllabus | Selector | None = None


@dataclass(frozen=True)
class Study:
    """Which syllabuses to compare, on what, and for how long."""

    name: str
    entries: dict[str, Entry]  # by label
    seeds: tuple[int, ...]
    source: Benchmark | UserStudent | Command
    training: Training
    scoring: ScoringTable
    report: ReportTable
    raced: bool = False  # then `seeds` are those that it may come to use

    @property
    def max_seeds(self) -> int | None:
        """The most seeds of a study that stops once the verdict is in."""
        return len(self.seeds) if self.raced else None

    def describe(self) -> dict[str, Any]:
        """The study in the layout of its file, with defaults filled in."""
        described: dict[str, Any] = {
            "syllabuses": [
                {"label": label, "name": entry.name, **describe(entry.options)}
                for label, entry in self.entries.items()
            ],
            "seeds": list(self.seeds),
            "training": _table(self.training),
            "report": _table(self.report),
        }
        if self.raced:
            described |= {"seeds": "auto", "max_seeds": self.max_seeds}
        source = self.source
        if isinstance(source, Command):
            training = {"steps": None, "compute": None, "threads": self.training.threads}
            return described | {"command": list(source.words), "training": training}
        if isinstance(source, UserStudent):
            return described | {"student": source.name, "student_options": source.described}
        optimiser = ("learning_rate", "batch_size", "clip_norm")
        return described | {
            "training": _table(self.training) | {k: getattr(source, k) for k in optimiser},
            "problem": _with_name(source.problem, PROBLEMS),
            "learner": _with_name(source.learner, LEARNERS),
            "held_out": _table(source.held_out),
        }


def parse_study(document: Mapping[str, Any], name: str, folder: Path) -> Study:
    """Check a study file's contents. A student's file is looked for relative to `folder`."""
    given = tidy_keys(document, "The study")
    for key in given:
        _check_top_level_key(key)
    training = from_table(Training, given.get("training", {}), "training")
    command = _command(given, folder) if given.keys() & {"command", "arms"} else None
    if command:
        entries = _labelled([(label, Entry(label, {})) for label in command.arms])
    else:
        entries = _labelled(_entries(given.get("syllabuses", DEFAULT_SYLLABUSES)))
        if training.steps is None and training.compute is None:
            training = replace(training, steps=DEFAULT_STEPS)
    report = from_table(ReportTable, given.get("report", {}), "report")
    if report.baseline is not None and report.baseline not in entries:
        if canonical(report.baseline) not in entries:
            raise unknown("report.baseline", report.baseline, entries)
        report = ReportTable(baseline=canonical(report.baseline))
    scoring = from_table(ScoringTable, given.get("scoring", {}), "scoring")
    seeds, raced = parse_seeds(given, len(entries))
    return Study(
        name=name,
        entries=entries,
        seeds=seeds,
        source=command or _source(given, training, scoring, folder),
        training=training,
        scoring=scoring,
        report=report,
        raced=raced,
    )


def _check_top_level_key(key: str) -> None:
    if key in _KEYS:
        return
    for table, options in TABLES.items():
        if key in defaults(options):
            raise InputError(f"The key {key} belongs in [{table}], as {table}.{key}.")
    raise unknown("key", key, sorted(_KEYS))


def _command(given: dict[str, Any], folder: Path) -> Command:
    if "command" not in given:
        raise InputError("arms needs a command. For a Student, list syllabuses instead.")
    used = {"training": {"threads"}, "scoring": {"metric", "better", "solved"}}
    stated = {table: tidy_keys(given.get(table, {}), table) for table in used}
    idle = [key for key in _NOT_FOR_COMMANDS if key in given]
    idle += [f"{table}.{key}" for table in used for key in stated[table] if key not in used[table]]
    if idle:
        raise InputError(
            f"A command decides for itself how it trains, and its choices are listed in arms. "
            f"Remove {listing(idle)}."
        )
    command = Command.parse(given["command"], given.get("arms"), folder)
    if not stated["scoring"].keys() >= {"metric", "better"}:
        raise InputError(
            "Say which of the command's logged metrics to follow, and which way is better. Add "
            '[scoring] with, for example, metric = "eval_loss" and better = "lower".'
        )
    return command


def _source(
    given: dict[str, Any], training: Training, scoring: ScoringTable, folder: Path
) -> Benchmark | UserStudent:
    if "student" in given:
        if clashes := [f"[{table}]" for table in _BUILT_IN_ONLY if table in given]:
            raise InputError(f"student takes the place of {listing(clashes)}. Remove one or other.")
        options = given.get("student_options", {})
        if not isinstance(options, Mapping):
            raise InputError(f"student_options must be a table; got {options!r:.60}.")
        return UserStudent.find(given["student"], {**training.for_student(), **options}, folder)
    if "student_options" in given:
        raise InputError('[student_options] needs a student, as in student = "model.py:MyStudent".')
    if "problem" not in given:
        raise InputError(
            f"The study has nothing to train. Add [problem] with a name ({listing(PROBLEMS)}), "
            'student = "model.py:MyStudent", or a command.'
        )
    return Benchmark(
        _chosen(given["problem"], "problem", PROBLEMS),
        _chosen(given.get("learner", {}), "learner", LEARNERS, default="lstm"),
        from_table(HeldOut, given.get("held_out", {}), "held_out"),
        metric=scoring.metric,
        **training.for_student(),
    )


def _chosen(
    table: object, kind: str, choices: Mapping[str, type[_Chosen]], default: str | None = None
) -> _Chosen:
    options = tidy_keys({"name": table} if isinstance(table, str) else table, kind)
    return from_table(choices[match(kind, options.pop("name", default), choices)], options, kind)


def _table(options: Options) -> dict[str, Any]:
    return {key: value for key, value in describe(options).items() if key != "type"}


def _with_name(options: Options, choices: Mapping[str, type]) -> dict[str, Any]:
    name = next(name for name, kind in choices.items() if kind is type(options))
    return {"name": name, **_table(options)}


def _entries(items: object) -> list[tuple[object, Entry]]:
    if not isinstance(items, list | tuple) or not items:
        raise InputError(f'syllabuses must be a list, such as ["none", "uniform"]; got {items!r}.')
    return list(map(_entry, items))


def _labelled(items: Sequence[tuple[object, Entry]]) -> dict[str, Entry]:
    if len(items) > MAX_SYLLABUSES:
        raise InputError(f"A study has at most {MAX_SYLLABUSES} syllabuses. Split it into several.")
    entries: dict[str, Entry] = {}
    for label, entry in items:
        if not isinstance(label, str) or not label.strip() or not label.isprintable():
            raise InputError(f"A syllabus's label must be one line of text; got {label!r}.")
        if label in entries:
            raise InputError(
                f"Two syllabuses are called {label!r}. Give one a label, as in "
                f'{{name = "{entry.name}", label = "second"}}.'
            )
        entries[label] = entry
    return entries


def _entry(item: object) -> tuple[object, Entry]:
    if isinstance(item, str | Syllabus | Selector):
        item = {"name": item}
    if not isinstance(item, Mapping):
        raise InputError(f"A syllabus must be a name, or a table with a name; got {item!r:.60}.")
    options = tidy_keys(item, "A syllabus")
    chosen, label = options.pop("name", None), options.pop("label", None)
    if isinstance(chosen, Syllabus | Selector):
        if options:
            raise InputError(
                f"Give {listing(options)} to {type(chosen).__name__}(...) itself. Beside an "
                "object, a table takes only a label."
            )
        names = {kind: name for name, kind in _RULES.items()}
        entry = Entry(names.get(type(chosen), type(chosen).__name__), {}, chosen)
    else:
        entry = Entry(match("syllabus", chosen, _RULES), options)
    return entry.name if label is None else label, entry
