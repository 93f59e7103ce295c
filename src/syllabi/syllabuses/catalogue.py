"""The syllabuses by their names in study files, and how to build one from a file's options."""

import dataclasses
from collections.abc import Mapping
from numbers import Real
from typing import Any

from syllabi.core.curriculum import Curriculum
from syllabi.core.errors import InputError
from syllabi.core.scoring import Scoring
from syllabi.core.syllabus import Syllabus
from syllabi.core.tasks import Tasks
from syllabi.syllabuses.auto import Auto
from syllabi.syllabuses.bandit import Exp3S, PredictionGain
from syllabi.syllabuses.baselines import TargetOnly, Uniform
from syllabi.syllabuses.gated import BabySteps, LookBack, LookBackAndForward, Naive
from syllabi.syllabuses.gates import (
    AfterSteps,
    AllOf,
    AnyOf,
    AtLeast,
    AtMost,
    Gate,
    Plateau,
    Running,
)
from syllabi.syllabuses.learnability import Learnability
from syllabi.syllabuses.options import match
from syllabi.syllabuses.paced import Competence, Fixed
from syllabi.syllabuses.teachers import ErrorSoftmax, TeacherStudent

SYLLABUSES: dict[str, type] = {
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

GATES: dict[str, type] = {
    "at-most": AtMost,
    "at-least": AtLeast,
    "plateau": Plateau,
    "after-steps": AfterSteps,
    "running": Running,
    "all": AllOf,
    "any": AnyOf,
}

_FROM_STUDY = {
    "until": "the study's gate",
    "metric": "the study's metric",
    "better": "the study's direction",
}


def build(name: str, options: Mapping[str, Any], *, tasks: Tasks, scoring: Scoring) -> Syllabus:
    """The syllabus that a study file describes, checked against `tasks`.

    `scoring` supplies the metric, its direction and the gate wherever `options` leave them out.
    """
    name = match("syllabus", name, SYLLABUSES)
    syllabus = _construct(SYLLABUSES[name], name, options, scoring)
    Curriculum(tasks, syllabus)
    return syllabus


def options_of(name: str) -> dict[str, str]:
    """Each option of a syllabus, with its default as text."""
    defaults = _defaults(SYLLABUSES[match("syllabus", name, SYLLABUSES)])
    return {option: _as_text(option, default) for option, default in defaults.items()}


def _construct(cls: type, name: str, options: Mapping[str, Any], scoring: Scoring) -> Any:
    defaults = _defaults(cls)
    given: dict[str, Any] = {}
    for key, value in options.items():
        if not defaults:
            raise InputError(f"{name} takes no options; got {key!r}.")
        option = match(f"{name} option", key, defaults)
        if option in given:
            raise InputError(f"{name} got the option {option!r} twice. Keep one.")
        # TOML reads 1e4 as a float, and it is a fine count of steps.
        given[option] = int(value) if isinstance(value, float) and value.is_integer() else value
    given = {k: v for k, v in _from_study(given, scoring).items() if k in defaults} | given
    for option, default in defaults.items():
        if default is dataclasses.MISSING and option not in given:
            raise InputError(f"{name} needs the option {option!r}{_hint(option, scoring)}.")
    for option in given.keys() & {"until", "gate"}:
        given[option] = _gate(given[option], scoring)
    if "gates" in given:
        if not isinstance(given["gates"], list | tuple) or not given["gates"]:
            raise InputError(f"{name}: gates must be a list of gates; got {given['gates']!r}.")
        given["gates"] = tuple(_gate(gate, scoring) for gate in given["gates"])
    built = cls(**given)
    if given.get("metric") == scoring.metric and built.better != scoring.better:
        raise InputError(
            f"{name} has {scoring.metric} the wrong way round: in this study, "
            f"{scoring.better} {scoring.metric} is better."
        )
    return built


def _from_study(given: Mapping[str, Any], scoring: Scoring) -> dict[str, Any]:
    if given.get("metric", scoring.metric) != scoring.metric:
        return {}  # The study's direction and gate say nothing about another metric.
    gates = {} if scoring.gate is None else ["until", "gate", "threshold"]
    return {"metric": scoring.metric, "better": scoring.better} | dict.fromkeys(gates, scoring.gate)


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


def _defaults(cls: type) -> dict[str, Any]:
    return {field.name: field.default for field in dataclasses.fields(cls) if field.init}


def _hint(option: str, scoring: Scoring) -> str:
    if option in ("until", "gate"):
        return f": the {scoring.metric} at which to move on, as the study sets no gate"
    hints = {"better": ': "lower" or "higher"', "weights": ": a list with a number for each task"}
    return hints.get(option, "")


def _as_text(option: str, default: Any) -> str:
    if default is dataclasses.MISSING:
        return _FROM_STUDY.get(option, "required")
    if default is None:
        return "unset"
    return str(default).lower() if isinstance(default, bool) else str(default)
