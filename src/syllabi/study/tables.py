"""The tables of a study file that do not belong to a problem or a learner."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from syllabi.core.encoding import describe
from syllabi.core.errors import InputError
from syllabi.core.options import Option, Options, defaults, from_table
from syllabi.core.scoring import SETTINGS, Better, Scoring, Setting
from syllabi.core.tasks import Tasks

DEFAULT_STEPS = 3_000


@dataclass(frozen=True)
class Training(Options):
    """The budget of a run, and how it trains."""

    steps: Annotated[
        int | None,
        Option(f"budget in updates; {DEFAULT_STEPS} if there is none", at_least=1, at_most=10**12),
    ] = None
    compute: Annotated[float | None, Option("budget in summed cost", above=0)] = None
    eval_every: Annotated[int, Option("steps between evaluations", at_least=1)] = 200
    stop_when_solved: Annotated[bool, Option("end a run once every setting is solved")] = False
    learning_rate: Annotated[float | None, Option("Adam's; 0.001 built in", above=0)] = None
    batch_size: Annotated[int | None, Option("examples a step; 32 built in", at_least=1)] = None
    clip_norm: Annotated[float | None, Option("gradient norm cap; 50 built in", above=0)] = None
    threads: Annotated[int, Option("PyTorch threads in each run", at_least=1, at_most=1_024)] = 1
    precision: Annotated[Literal["fp32", "bf16"], Option("of the network's arithmetic")] = "fp32"

    def for_student(self) -> dict[str, Any]:
        """The options given here that the Student acts on, not the runner."""
        names = ("learning_rate", "batch_size", "clip_norm", "precision")
        return {k: value for k in names if (value := getattr(self, k)) not in (None, "fp32")}

    def at(self, budget: float | None, unit: str | None) -> Self:
        """For one whole run at one of a study's `budgets`, which are "steps" or "compute"."""
        whole = vars(self) | {unit: budget, "stop_when_solved": False}
        return from_table(type(self), whole, "budgets") if unit else self

    def spent(self, step: float, compute: float) -> float:
        """The share of the budget that is used. With two budgets, the first to run out counts."""
        return max(step / (self.steps or float("inf")), compute / (self.compute or float("inf")))


@dataclass(frozen=True)
class ScoringTable(Options):
    """Changes to how the problem or the Student says that runs are judged."""

    metric: Annotated[str | None, Option("the validation metric to follow")] = None
    better: Annotated[Better | None, Option("which way is better")] = None
    solved: Annotated[float | None, Option("a score better than this is solved")] = None
    gate: Annotated[float | None, Option("the score that promotes a gated syllabus")] = None
    settings: Annotated[list[Setting] | None, Option("'target', 'multi' or both")] = None
    tune_on: Annotated[str | None, Option("the metric that chooses the tuned values")] = None
    tune_better: Annotated[Better | None, Option("which way tune_on is better")] = None

    def over(self, default: Scoring | None) -> Scoring:
        """These changes, applied to `default`."""
        given = {k: v for k in defaults(Scoring) if (v := getattr(self, k)) is not None}
        if default is not None and self.metric in (None, default.metric):
            return dataclasses.replace(default, **given)
        if self.metric is None or self.better is None:
            raise InputError(
                "Say which metric to follow and which way is better: give both metric and better "
                'in [scoring], or set scoring = Scoring("loss", "lower") on the Student.'
            )
        return Scoring(**given)

    def for_tuning(self, scoring: Scoring) -> Scoring:
        """How trials are judged. A validation loss may be chosen on for a test accuracy."""
        from syllabi.curves.readers.metrics import direction

        metric = self.tune_on or scoring.metric
        [said], [said_of_score] = direction([metric]), direction([scoring.metric])
        better = self.tune_better or (said if said != said_of_score else None) or scoring.better
        is_the_score = (metric, better) == (scoring.metric, scoring.better)
        return scoring if is_the_score else Scoring(metric, better)

    def settings_for(self, tasks: Tasks) -> tuple[Setting, ...]:
        """The settings to score. Named tasks have no target."""
        if self.settings is None:
            return ("multi",) if tasks.kind == "named" else SETTINGS
        if "target" in self.settings:
            tasks.require_order("The target setting")
        return tuple(setting for setting in SETTINGS if setting in self.settings)


@dataclass(frozen=True)
class ReportTable(Options):
    """What the report compares against."""

    baseline: Annotated[str | None, Option("a label, in place of none and uniform")] = None


def as_table(options: Options) -> dict[str, Any]:
    """`options` as a study file would give them, with their defaults."""
    return {key: value for key, value in describe(options).items() if key != "type"}
