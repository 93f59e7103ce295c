"""Every study behind the page: a preset, and the changes to give `syllabi run --set`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import syllabi as sy
from evidence.divisor import GainByLength
from syllabi.study import spec
from syllabi.study.study_file import load_study

CURVES = Path(__file__).with_name("curves")

NAMES = {
    "none": "None",
    "uniform": "Uniform",
    "naive": "Naive",
    "look-back": "Look Back",
    "look-back-and-forward": "Look Back and Forward",
    "prediction-gain": "Prediction Gain",
}
SYLLABUSES = tuple(NAMES)
GATED = ("naive", "look-back", "look-back-and-forward")
ETAS = (0.003, 0.01, 0.03)
GATES = {
    "copy": (0.5, 2, 5),
    "repeat-copy": (0.3, 1, 3),
    "associative-recall": (0.5, 1, 2),
    "addition": (0.05, 0.2, 0.6),
    "transformer": (0.5, 2, 5),
}
SUITE = tuple(GATES)

# What Look Back and Forward got through on Repeat Copy in one hour of one core.
FULL_SIZE_COMPUTE = 21_500_000


class Study(NamedTuple):
    preset: str
    changes: tuple[str, ...] = ()
    objects: Mapping[str, sy.Syllabus] | None = None  # for syllabuses that a file cannot name

    def load(self) -> spec.Study:
        study = load_study(self.preset, self.changes)
        entries = {k: spec.Entry(type(s).__name__, {}, s) for k, s in (self.objects or {}).items()}
        return replace(study, entries=entries or study.entries)


def _syllabuses(*tables: str) -> str:
    return f"syllabuses=[{', '.join(tables)}]"


def _bandit(eta: float) -> str:
    return f'{{name="prediction-gain", eta={eta}, label="prediction-gain {eta}"}}'


def _tuning(problem: str, *tables: str) -> Study:
    seeds = [100] if problem in ("associative-recall", "addition") else [100, 101]
    changes = f"seeds={seeds}", "scoring.settings=target", _syllabuses(*tables)
    shorter = ("training.compute=7_000_000",) if problem == "addition" else ()
    return Study(f"small-{problem}", (*changes, *shorter))


def _full_size(problem: str, syllabuses: str, *budget: str) -> Study:
    target = "scoring.settings=target", "training.stop_when_solved=true"
    return Study(f"paper-{problem}", ("seeds=1", f"syllabuses={syllabuses}", *budget, *target))


STUDIES = {
    **{f"small-{problem}": Study(f"small-{problem}") for problem in SUITE},
    **{
        f"tuning-{problem}": _tuning(
            problem,
            *(f'{{name="{s}", until={gate}, label="{s} {gate}"}}' for s in GATED for gate in gates),
            *map(_bandit, ETAS),
        )
        for problem, gates in GATES.items()
    },
    "tuning-divisor": Study(
        "small-repeat-copy",
        ("seeds=[100, 101]", "scoring.settings=target"),
        {f"prediction-gain {eta}": GainByLength(eta) for eta in ETAS},
    ),
    "divisor": Study(
        "small-repeat-copy",
        objects={"by time steps": sy.PredictionGain(0.01), "by length": GainByLength(0.01)},
    ),
    "full-repeat-copy": _full_size(
        "repeat-copy",
        "none,uniform,look-back-and-forward",
        "training.steps=",
        f"training.compute={FULL_SIZE_COMPUTE}",
    ),
    "full-copy": _full_size("copy", "none", "training.steps=5000"),
}
