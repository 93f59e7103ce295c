"""The syllabuses by their names in study files, and how to build one from a file's options."""

import dataclasses
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

from syllabi.core.curriculum import Curriculum
from syllabi.core.errors import InputError
from syllabi.core.options import declared, defaults, from_table, match, tidy_keys
from syllabi.core.rule import Traits
from syllabi.core.scoring import Scoring
from syllabi.core.syllabus import Syllabus
from syllabi.core.tasks import Tasks
from syllabi.syllabuses import gates
from syllabi.syllabuses.auto import Auto
from syllabi.syllabuses.bandit import Exp3S, PredictionGain
from syllabi.syllabuses.baselines import TargetOnly, Uniform
from syllabi.syllabuses.gated import BabySteps, LookBack, LookBackAndForward, Naive
from syllabi.syllabuses.gates import Gate
from syllabi.syllabuses.learnability import Learnability
from syllabi.syllabuses.mixtures import ADO, Balanced, Phases, Proportional, UniMax
from syllabi.syllabuses.mixtures.phases import Schedule
from syllabi.syllabuses.paced import Competence, Fixed
from syllabi.syllabuses.teachers import ErrorSoftmax, TeacherStudent

SYLLABUSES: dict[str, type[Syllabus]] = {
    "auto": Auto,
    "none": TargetOnly,
    "uniform": Uniform,
    "naive": Naive,
    "look-back": LookBack,
    "look-back-and-forward": LookBackAndForward,
    "prediction-gain": PredictionGain,
    "baby-steps": BabySteps,
    "exp3s": Exp3S,
    "teacher-student": TeacherStudent,
    "error-softmax": ErrorSoftmax,
    "competence": Competence,
    "learnability": Learnability,
    "fixed": Fixed,
}

MIXTURES: dict[str, type[Syllabus]] = {
    "balanced": Balanced,
    "proportional": Proportional,
    "unimax": UniMax,
    "ado": ADO,
    "phases": Phases,
}

ALL_SYLLABUSES = SYLLABUSES | MIXTURES

GATES: dict[str, type[Gate]] = {
    "at-most": gates.AtMost,
    "at-least": gates.AtLeast,
    "plateau": gates.Plateau,
    "after-steps": gates.AfterSteps,
    "running": gates.Running,
    "all": gates.AllOf,
    "any": gates.AnyOf,
}


def build(
    name: str,
    options: Mapping[str, Any],
    *,
    tasks: Tasks,
    scoring: Scoring,
    training_metrics: Collection[str] | None = None,
) -> Syllabus:
    """The syllabus that a study file describes, checked against `tasks`.

    `scoring` supplies the metric, its direction and the gate wherever `options` leave them out.
    One that would follow that metric in training follows the loss, if `training_metrics` lack it.
    """
    name = match("syllabus", name, ALL_SYLLABUSES)
    syllabus = _construct(ALL_SYLLABUSES[name], name, options, scoring)
    left_to_study = "metric" in defaults(type(syllabus)) and not options.keys() & {
        "metric",
        "better",
    }
    lacking = training_metrics is not None and scoring.metric not in training_metrics
    if left_to_study and lacking and scoring.metric in syllabus.needs.training:
        syllabus = dataclasses.replace(syllabus, metric="loss", better="lower")
    Curriculum(tasks, syllabus)
    return syllabus


def traits_of(description: Mapping[str, Any]) -> Traits:
    """The traits of the syllabus that a log describes."""
    kinds = {kind.__name__: kind for kind in ALL_SYLLABUSES.values()}
    return kinds.get(description.get("type", ""), Syllabus).traits


def _construct(cls: type, name: str, options: Mapping[str, Any], scoring: Scoring) -> Any:
    given, fallbacks = tidy_keys(options, name), {}
    # The study's direction and gate say nothing about another metric.
    if given.get("metric", scoring.metric) == scoring.metric:
        fallbacks = {"metric": scoring.metric, "better": scoring.better, "threshold": scoring.gate}
    for key, each in declared(cls).items():
        if each.kind is Gate and (gate := given.get(key, scoring.gate)) is not None:
            given[key] = _gate(gate, scoring)
        elif each.kind == tuple[Gate, ...] and isinstance(given.get(key), list | tuple):
            given[key] = [_gate(gate, scoring) for gate in given[key]]
        elif each.kind is Schedule and isinstance(given.get(key), Mapping):
            given[key] = {start: _phase(rule, scoring) for start, rule in given[key].items()}
    built: Any = from_table(
        cls, given, name, **{k: v for k, v in fallbacks.items() if v is not None}
    )
    if getattr(built, "metric", None) == scoring.metric and built.better != scoring.better:
        raise InputError(
            f"{name} has {scoring.metric} the wrong way round: in this study, "
            f"{scoring.better} {scoring.metric} is better."
        )
    return built


def _phase(described: Any, scoring: Scoring) -> Any:
    """A syllabus, from its name or from a table with a `name`. Anything else is weights."""
    keys = {"name": described} if isinstance(described, str) else described
    if not (isinstance(keys, Mapping) and isinstance(keys.get("name"), str)):
        return described
    name = match("syllabus", keys["name"], ALL_SYLLABUSES)
    return _construct(
        ALL_SYLLABUSES[name], name, {k: keys[k] for k in keys if k != "name"}, scoring
    )


def _gate(described: Any, scoring: Scoring) -> Gate:
    if isinstance(described, Gate):
        return described
    if isinstance(described, Real) and not isinstance(described, bool):
        described = {"threshold": described}
    if not isinstance(described, Mapping):
        raise InputError(
            f"A gate is a threshold on {scoring.metric}, or a table such as "
            f'{{name = "plateau", patience = 5}}; got {described!r}.'
        )
    keys = {str(key).lower(): value for key, value in described.items()}
    if "name" not in keys and keys.get("metric", scoring.metric) != scoring.metric:
        raise InputError(
            f'A gate on {keys["metric"]!r} needs its direction: name = "at-most" or "at-least".'
        )
    threshold = "at-most" if scoring.better == "lower" else "at-least"
    name = match("gate", keys.pop("name", threshold), GATES)
    return _construct(GATES[name], name, keys, scoring)
