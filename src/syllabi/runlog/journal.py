"""Turns what happens in a run into the events of its log."""

import dataclasses
import platform
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from syllabi.core import encoding
from syllabi.core.chooser import Chooser
from syllabi.core.encoding import rounded
from syllabi.core.measuring import FORWARD_PASS_SHARE
from syllabi.core.migrations.checkpoints import LOG
from syllabi.core.scoring import Scoring
from syllabi.runlog.log import Event

Outcome = Literal["finished", "diverged", "failed"]

_HOSTS = ("transformers", "trl", "lightning", "gymnasium", "stable_baselines3")
_PACKAGES = ("syllabi", "numpy", "torch", *_HOSTS)
_TOTALS = ("written", "step", "compute", "seconds", "rung")


class Journal:
    """Counts a run's steps, compute and draws, and holds new events until `take` collects them.

    The caller adds to `seconds`, since only it knows which time is the run's own.
    """

    def __init__(self, chooser: Chooser, label: str, scoring: Scoring | None) -> None:
        self.chooser = chooser
        self.written = 0
        self.step = 0
        self.compute = 0.0
        self.seconds = 0.0
        self.rung = 0
        self._draws = np.zeros(len(chooser.tasks), dtype=np.int64)
        self._events: list[Event] = []
        self._add(
            "start",
            format=LOG.number,
            syllabus=label,
            seed=chooser.seed,
            tasks=chooser.tasks.describe(),
            options=encoding.describe(chooser.rule),
            needs=encoding.describe(chooser.needs._asdict()),
            scoring=scoring and dataclasses.asdict(scoring),
            versions=versions(),
        )

    def trained(self, task_indices: Sequence[int], cost: float) -> None:
        """Count one training step, on draws of these tasks."""
        self.step += 1
        self.compute += cost
        for index in task_indices:
            self._draws[index] += 1
        self._note_promotion()

    def charge_forward_pass(self, cost: float) -> None:
        """Charge a forward-only pass that the syllabus needs, given its cost as a training step."""
        self.compute += cost * FORWARD_PASS_SHARE

    def evaluated(
        self,
        target: float | None,
        multi: float | None,
        scores: Sequence[float | None] | None,
        others: Mapping[str, Any] | None = None,
    ) -> None:
        """Log a point on the curves, after any `report`. `scores` has one entry per task."""
        self._note_promotion()
        stage = self.chooser.stage
        self._add(
            "evaluation",
            **self._position(),
            target=rounded(target),
            multi=rounded(multi),
            scores=None if scores is None else [rounded(score, 4) for score in scores],
            **{"others": others} if others else {},
            draws=self._draws.tolist(),
            stage=stage and encoding.describe(stage._asdict()),
            **{"top_prob": 1.0, "distance_from_uniform": 0.0} | self.chooser.progress(),
        )
        self._draws[:] = 0

    def ended(self, outcome: Outcome, **details: Any) -> None:
        """Log the end of the run. The details are those of `runlog.records.Ending`."""
        if outcome != "failed":
            details |= self.chooser.findings()
        self._add("end", **self._position(), outcome=outcome, **encoding.describe(details))

    def take(self) -> list[Event]:
        """Hand over the events since the last call."""
        events, self._events = self._events, []
        return events

    def state_dict(self) -> dict[str, Any]:
        """The counts so far, as JSON types. Events not yet taken are not part of it."""
        return {name: getattr(self, name) for name in _TOTALS} | {"draws": self._draws.tolist()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Carry on from `state_dict()`; later events replace any that were logged since."""
        for name in _TOTALS:
            setattr(self, name, state[name])
        self._draws[:] = state["draws"]
        self._events = []

    def _note_promotion(self) -> None:
        stage = self.chooser.stage
        if stage is not None and stage.rung != self.rung:
            self.rung = int(stage.rung)
            self._add("promotion", **self._position(), **encoding.describe(stage._asdict()))

    def _position(self) -> dict[str, Any]:
        return {"step": self.step, "compute": self.compute, "seconds": round(self.seconds, 4)}

    def _add(self, kind: str, **fields: Any) -> None:
        self._events.append({"n": self.written, "event": kind, **fields})
        self.written += 1


def versions() -> dict[str, str]:
    """The versions of Python and of the loaded packages that can change a result."""
    loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in _PACKAGES}
    return {"python": platform.python_version()} | {k: str(v) for k, v in loaded.items() if v}
