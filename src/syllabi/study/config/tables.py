"""The tables of a study file that do not belong to a problem or a learner."""

import dataclasses
from typing import Any

from pydantic import Field, field_validator

from syllabi.core.errors import InputError, canonical
from syllabi.core.options import Options
from syllabi.core.scoring import SETTINGS, Better, Scoring, Setting
from syllabi.core.tasks import Tasks

DEFAULT_STEPS = 3_000


class Training(Options):
    """The budget of a run, and how it trains."""

    steps: int | None = Field(
        None, ge=1, le=10**12, description=f"budget in updates; {DEFAULT_STEPS} if there is none"
    )
    compute: float | None = Field(None, gt=0, description="budget in summed cost")
    eval_every: int = Field(200, ge=1, description="steps between evaluations")
    stop_when_solved: bool = Field(False, description="end a run once every setting is solved")
    learning_rate: float | None = Field(None, gt=0, description="Adam's; 0.001 built in")
    batch_size: int | None = Field(None, ge=1, description="sequences in a batch; 32 built in")
    clip_norm: float | None = Field(None, gt=0, description="gradient norm cap; 50 built in")
    threads: int = Field(1, ge=1, le=1_024, description="PyTorch threads in each run")

    def for_student(self) -> dict[str, Any]:
        """The options given here that the Student acts on, not the runner."""
        names = {"learning_rate", "batch_size", "clip_norm"}
        return self.model_dump(include=names, exclude_none=True)

    def spent(self, step: float, compute: float) -> float:
        """The share of the budget that is used. With two budgets, the first to run out counts."""
        return max(step / (self.steps or float("inf")), compute / (self.compute or float("inf")))


class ScoringTable(Options):
    """Changes to how the problem or the Student says that runs are judged."""

    metric: str | None = Field(None, description="the validation metric to follow")
    better: Better | None = Field(None, description="'lower' or 'higher'")
    solved: float | None = Field(None, description="a score better than this is solved")
    gate: float | None = Field(None, description="the score that promotes a gated syllabus")
    settings: list[Setting] | None = Field(
        None, min_length=1, description="'target', 'multi' or both"
    )

    @field_validator("better", "settings", mode="before")
    @classmethod
    def _in_any_case(cls, value: object) -> object:
        if isinstance(value, list):
            return [cls._in_any_case(item) for item in value]
        return canonical(value) if isinstance(value, str) else value

    def over(self, default: Scoring | None) -> Scoring:
        """These changes, applied to `default`."""
        given = self.model_dump(exclude={"settings"}, exclude_none=True)
        if default is not None and self.metric in (None, default.metric):
            return dataclasses.replace(default, **given)
        if self.metric is None or self.better is None:
            raise InputError(
                "Say which metric to follow and which way is better: give both metric and better "
                'in [scoring], or set scoring = Scoring("loss", "lower") on the Student.'
            )
        return Scoring(**given)

    def settings_for(self, tasks: Tasks) -> tuple[Setting, ...]:
        """The settings to score. Named tasks have no target."""
        if self.settings is None:
            return ("multi",) if tasks.kind == "named" else SETTINGS
        if "target" in self.settings:
            tasks.require_order("The target setting")
        return tuple(setting for setting in SETTINGS if setting in self.settings)


class ReportTable(Options):
    """What the report compares against."""

    baseline: str | None = Field(None, description="a label, in place of none and uniform")
