"""What each single run reached, and where it came from."""

from collections.abc import Sequence
from dataclasses import dataclass

from syllabi.core.scoring import Setting
from syllabi.curves.stats.measures import Panel
from syllabi.curves.table import Seed, State


@dataclass(frozen=True)
class RunRow:
    """One run in one setting. None stands for an empty cell."""

    group: str | None
    setting: Setting
    syllabus: str
    seed: Seed
    state: State
    evaluations: int
    last_step: float | None
    last: float | None
    best: float | None
    solved_at_step: float | None
    origin: str


def list_runs(panels: Sequence[Panel]) -> list[RunRow]:
    """A row for each run in these panels, which are on the axis of steps."""
    rows = []
    for panel in panels:
        for times in panel.times.values():
            for run, solved, time in zip(times.runs, times.solved, times.times, strict=True):
                steps, scores = run.curve(panel.setting, "step")
                best = scores.min if panel.scoring.better == "lower" else scores.max
                seen = len(scores) > 0
                row = RunRow(
                    run.group,
                    panel.setting,
                    run.syllabus,
                    run.seed,
                    run.state,
                    evaluations=len(scores),
                    last_step=float(steps[-1]) if seen else None,
                    last=float(scores[-1]) if seen else None,
                    best=float(best()) if seen else None,
                    solved_at_step=float(time) if solved else None,
                    origin=run.origin,
                )
                rows.append(row)
    return rows
