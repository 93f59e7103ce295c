"""A study as its author wrote it, checked as far as is possible without building a Student."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from syllabi.benchmarks.held_out import HeldOut
from syllabi.benchmarks.problems import PROBLEMS
from syllabi.core.encoding import describe
from syllabi.core.errors import InputError, canonical, listing, unknown
from syllabi.core.options import Options, defaults, from_table, match, tidy_keys
from syllabi.core.selection import Selector
from syllabi.core.syllabus import Syllabus
from syllabi.runlog.records import MAX_SYLLABUSES
from syllabi.selectors.catalogue import SELECTORS
from syllabi.study.config.seeds import parse_seeds
from syllabi.study.sources.command import Command
from syllabi.study.sources.source import Entry, Source
from syllabi.study.sources.students import BuiltIn
from syllabi.study.sources.user_student import UserStudent
from syllabi.study.tables import DEFAULT_STEPS, ReportTable, ScoringTable, Training, as_table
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


@dataclass(frozen=True)
class Study:
    """Which syllabuses to compare, on what, and for how long."""

    name: str
    entries: dict[str, Entry]  # by label
    seeds: tuple[int, ...]
    source: Source
    training: Training
    scoring: ScoringTable
    report: ReportTable
    max_seeds: int | None = None  # if it stops once the verdict is in, and may not use all `seeds`

    def describe(self) -> dict[str, Any]:
        """The study in the layout of its file, with defaults filled in."""
        return {
            "syllabuses": [
                {"label": label, "name": entry.name, **describe(entry.options)}
                for label, entry in self.entries.items()
            ],
            "seeds": "auto" if self.max_seeds else list(self.seeds),
            **({"max_seeds": self.max_seeds} if self.max_seeds else {}),
            "report": as_table(self.report),
            **self.source.describe(self.training),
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
    seeds, max_seeds = parse_seeds(given, len(entries))
    return Study(
        name=name,
        entries=entries,
        seeds=seeds,
        source=command or _source(given, training, scoring, folder),
        training=training,
        scoring=scoring,
        report=report,
        max_seeds=max_seeds,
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
) -> Source:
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
    return BuiltIn.parse(given, training, scoring.metric)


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
