"""Every study behind the pages: a preset, and the changes to give `syllabi run --set`."""

from pathlib import Path
from typing import NamedTuple

from syllabi.study.config import study as config
from syllabi.study.config.study_file import load_study

CURVES = Path(__file__).with_name("curves")
FULL_SIZE = CURVES.with_name("full-size")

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
PAPER_STUDIES = "small-copy", "small-repeat-copy", "small-associative-recall"
GOALS = {"target": "target", "multi": "all"}  # Auto's goal for each setting


class Study(NamedTuple):
    preset: str
    changes: tuple[str, ...] = ()

    def load(self) -> config.Study:
        return load_study(self.preset, self.changes)


def _syllabuses(*tables: str) -> str:
    return f"syllabuses=[{', '.join(tables)}]"


def _bandit(eta: float) -> str:
    return f'{{name="prediction-gain", eta={eta}, label="prediction-gain {eta}"}}'


def _by_length(eta: float, label: str) -> str:
    return f"{{name='{CURVES.with_name('divisor.py')}:GainByLength', eta={eta}, label='{label}'}}"


def _tuning(problem: str, *tables: str) -> Study:
    seeds = [100] if problem in ("associative-recall", "addition") else [100, 101]
    changes = f"seeds={seeds}", "scoring.settings=target", _syllabuses(*tables)
    shorter = ("training.compute=7_000_000",) if problem == "addition" else ()
    return Study(f"small-{problem}", (*changes, *shorter))


def _complexity_gain(label: str, options: str) -> str:
    return f'{{name="exp3s", eta=0.01, label="{label}", {options}}}'


_VARIATIONAL = Study(
    "small-copy",
    (
        "problem={name='copy', max_length=4, bits=3}",
        "learner={layers=1, units=32, variational=true}",
        "training.compute=250_000",
        "training.eval_every=50",
        "scoring.settings=target",
        "seeds=8",
        _syllabuses(
            '"uniform"',
            _complexity_gain("gain", 'signal="variational-complexity-gain"'),
            _complexity_gain("gradient", 'signal="gradient-variational-complexity-gain"'),
            _complexity_gain("flipped", 'signal="gradient-variational-complexity-gain", flip=true'),
        ),
    ),
)

# Sizes that the six were not tuned on.
UNTUNED = {
    "untuned-copy": Study(
        "small-copy", ("problem.max_length=13", "training.compute=4_000_000", "seeds=5")
    ),
    "untuned-repeat-copy": Study(
        "small-repeat-copy",
        ("problem.max_length=8", "problem.max_repeats=8", "training.compute=3_000_000", "seeds=5"),
    ),
}
# Sizes that were chosen once Auto's rule was fixed, and are scored on the target alone.
_AFRESH = "seeds=5", "scoring.settings=target"
UNSEEN = {
    "unseen-copy": Study("small-copy", ("problem.max_length=14", "problem.bits=3", *_AFRESH)),
    "unseen-repeat-copy": Study(
        "small-repeat-copy",
        ("problem.max_length=8", "problem.max_repeats=5", "training.compute=2_500_000", *_AFRESH),
    ),
    "unseen-recall": Study(
        "small-associative-recall", ("problem.max_items=5", "training.compute=12_000_000", *_AFRESH)
    ),
}
SIX_WAY = {
    **{f"small-{problem}": Study(f"small-{problem}") for problem in SUITE},
    # Twice the presets' seeds, because ten left claims undecided.
    **{name: Study(name, ("seeds=20",)) for name in PAPER_STUDIES},
    **UNTUNED,
}


# Training on this target alone solves it before the preset's first evaluation.
FINELY_EVALUATED = "small-transformer", "target"
_FINELY = "training.eval_every=5"


def _auto(name: str, setting: str) -> Study:
    """A study for each setting, so that a run stops once its own goal is reached."""
    auto = _syllabuses(f'{{name="auto", goal="{GOALS[setting]}"}}')
    changes = "seeds=5", f"scoring.settings={setting}", auto
    finely = (_FINELY,) * ((name, setting) == FINELY_EVALUATED)
    preset, sizes = (SIX_WAY | UNSEEN)[name]
    return Study(preset, (*sizes, *changes, *finely))


_WORDS = str(CURVES.with_name("auto") / "pronunciation.toml")

STUDIES = {
    **SIX_WAY,
    **UNSEEN,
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
        (
            "seeds=[100, 101]",
            "scoring.settings=target",
            _syllabuses(*(_by_length(eta, f"prediction-gain {eta}") for eta in ETAS)),
        ),
    ),
    "divisor": Study(
        "small-repeat-copy",
        (
            _syllabuses(
                '{name="prediction-gain", eta=0.01, label="by time steps"}',
                _by_length(0.01, "by length"),
            ),
        ),
    ),
    "small-ntm": Study("small-ntm", ("seeds=5",)),
    "variational": _VARIATIONAL,
    # The runs and about the compute of the authors' own preliminary study with 6 items.
    "recall-6": Study(
        "small-associative-recall",
        (
            "problem.max_items=6",
            "training.compute=20_000_000",
            "training.eval_every=200",
            "scoring.settings=target",
            "seeds=3",
        ),
    ),
    **{f"auto-{setting}-{name}": _auto(name, setting) for setting in GOALS for name in SIX_WAY},
    **{f"auto-target-{name}": _auto(name, "target") for name in UNSEEN},
    "fine-transformer": Study(
        "small-transformer", ("scoring.settings=target", "training.compute=25_000", _FINELY)
    ),
    "pronunciation": Study(_WORDS),
    "pronunciation-shuffled": Study(
        _WORDS,
        (
            'student="shuffled_words.py:Shuffled"',
            _syllabuses('{name="uniform", label="shuffling"}'),
        ),
    ),
}
