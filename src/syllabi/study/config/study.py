"""A study as its author wrote it, checked as far as is possible without building a Student."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from syllabi.benchmarks.held_out import HeldOut
from syllabi.benchmarks.problems import PROBLEMS
from syllabi.core.encoding import describe
from syllabi.core.errors import InputError, listing, unknown
from syllabi.core.options import Options, defaults, from_table, match, tidy_keys
from syllabi.core.selection import Selector
from syllabi.core.syllabus import Syllabus
from syllabi.runlog.records import MAX_SYLLABUSES
from syllabi.selectors.catalogue import SELECTORS
from syllabi.study.config.seeds import parse_seeds
from syllabi.study.config.tuning import Tuning
from syllabi.study.sources.command import Command
from syllabi.study.sources.loading import NamedClass
from syllabi.study.sources.source import Entry, Source
from syllabi.study.sources.students import BuiltIn
from syllabi.study.sources.user_student import UserStudent
from syllabi.study.tables import DEFAULT_STEPS, ReportTable, ScoringTable, Training, as_table
from syllabi.study.workers.tracebacks import explain_exception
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
_KEYS |= {"budgets", "tune", "trials"}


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
    tuning: Tuning
    home: Path  # the study file's folder
    budgets_in: str | None = None  # the key of [training] whose place the budgets take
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
            **self.tuning.describe(),
            **({"budgets_in": self.budgets_in} if self.budgets_in else {}),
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
    budgets_in = None
    if command:
        entries = _labelled([(label, Entry(label, {})) for label in command.arms])
    else:
        entries = _labelled(_entries(given.get("syllabuses", DEFAULT_SYLLABUSES), folder))
        training, budgets_in = _with_budget(training, "budgets" in given)
    report = from_table(ReportTable, given.get("report", {}), "report")
    if report.baseline is not None and report.baseline not in entries:
        report = ReportTable(match("report.baseline", report.baseline, entries))
    scoring = from_table(ScoringTable, given.get("scoring", {}), "scoring")
    seeds, max_seeds = parse_seeds(given, len(entries))
    tuning = Tuning.parse(given, entries, seeds)
    if max_seeds and tuning.budgets:
        raise InputError('seeds = "auto" needs one verdict to stop at. With budgets, give a count.')
    command = command and command.with_placeholders(tuning.grids, bool(tuning.budgets))
    return Study(
        name=name,
        entries=entries,
        seeds=seeds,
        source=command or _source(given, training, scoring, folder),
        training=training,
        scoring=scoring,
        report=report,
        tuning=tuning,
        home=folder,
        budgets_in=budgets_in,
        max_seeds=max_seeds,
    )


def _with_budget(training: Training, several: bool) -> tuple[Training, str | None]:
    if not several:
        unset = training.steps is None and training.compute is None
        return replace(training, steps=DEFAULT_STEPS) if unset else training, None
    if training.steps and training.compute:
        raise InputError(
            "budgets take the place of training.steps or of training.compute. Remove one."
        )
    return replace(training, steps=None, compute=None), "compute" if training.compute else "steps"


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
    used = {
        "training": {"threads"},
        "scoring": {"metric", "better", "solved", "tune_on", "tune_better"},
    }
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


def _entries(items: object, folder: Path) -> list[tuple[object, Entry]]:
    if not isinstance(items, list | tuple) or not items:
        raise InputError(f'syllabuses must be a list, such as ["none", "uniform"]; got {items!r}.')
    return [_entry(item, folder) for item in items]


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


def _entry(item: object, folder: Path) -> tuple[object, Entry]:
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
    elif isinstance(chosen, str) and ":" in chosen:
        entry = Entry(chosen.rpartition(":")[2], options, _own_rule(chosen, folder))
    else:
        entry = Entry(match("syllabus", chosen, _RULES), options)
    return entry.name if label is None else label, entry


def _own_rule(name: str, folder: Path) -> type:
    try:
        kind = NamedClass.find("rule", name, folder).load()
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{name} cannot be loaded.\n{explain_exception(error)}") from None
    if not (isinstance(kind, type) and issubclass(kind, Syllabus | Selector)):
        raise InputError(f"{name} must be a subclass of syllabi.Syllabus or syllabi.Selector.")
    return kind
