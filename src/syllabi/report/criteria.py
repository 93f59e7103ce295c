"""Settles what counts as better, what counts as solved, and what the verdict is asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from syllabi.core.errors import InputError, check_number, listing, unknown
from syllabi.core.scoring import Better, Scoring, Setting
from syllabi.curves.baselines import USUAL, usual_name
from syllabi.curves.phrases import count, quoted, series
from syllabi.curves.stats.decision import Requirement
from syllabi.curves.stats.judging import Judgement
from syllabi.curves.table import AXES, Axis, Curves
from syllabi.report.text.wording import SETTING_PHRASES, UNITS, subject, where

AxisName = Literal["steps", "compute", "seconds"]

_AXES: dict[str, Axis] = {"steps": "step", "tokens": "compute", **{axis: axis for axis in AXES}}


@dataclass(frozen=True)
class Question:
    """The options that shape the verdict, and not the reading of logs."""

    solved_for: int = 1
    axis: AxisName | None = None
    require: Requirement | None = None
    margin: float = 0.0

    def __post_init__(self) -> None:
        check_number("Report", "--solved-for", self.solved_for, whole=True, at_least=1)
        check_number("Report", "--margin", self.margin, at_least=0)
        if self.axis not in (None, *_AXES):
            raise unknown("axis", self.axis, get_args(AxisName))
        if self.require not in (None, *get_args(Requirement)):
            raise unknown("requirement", self.require, get_args(Requirement))
        if self.margin and not self.require:
            raise InputError("--margin needs --require no-worse or --require better.")

    def axes_for(self, curves: Curves, scoring: Scoring) -> list[Axis]:
        """The axes to judge, with the verdict's first, once the question is known to fit."""
        if self.solved_for > 1 and scoring.solved is None:
            raise InputError(
                "--solved-for needs a line. Give --solved-below or --solved-above too."
            )
        if self.margin >= 1 and _asks_for_times(curves, scoring):
            raise InputError(
                f"With a line, --margin is a share of the baseline's time to solve, as 0.1 is a "
                f"tenth; got {self.margin:g}."
            )
        return self.in_order(["step"] if curves.only_final_scores else curves.axes)

    def in_order(self, axes: Sequence[Axis]) -> list[Axis]:
        """These axes with the verdict's first. That is compute, if nothing else is asked."""
        usual: Axis = "compute" if "compute" in axes else "step"
        if (axis := _AXES[self.axis] if self.axis else usual) not in axes:
            raise InputError(
                f"There can be no verdict on {self.axis}, as not every evaluation on a curve "
                f"records it. Name its column with --column {axis}=HEADING, or choose from "
                f"{listing([UNITS[x] for x in axes])}."
            )
        return sorted(axes, key=axis.__ne__)

    def ruling(self, judgement: Judgement) -> tuple[bool | None, list[str]]:
        """Whether every comparison meets the requirement, and a sentence that says so."""
        if not self.require:
            return None, []
        lined = any(_asks_for_times(panel.curves, panel.scoring) for panel in judgement.panels)
        # A share of the time says nothing of scores, so those of unsolved runs get no margin.
        short = [
            f"{quoted(contest.syllabus)} {where(contest.panel)}"
            for contest in judgement.contests
            if not contest.decision.meets(self.require, self.margin * (contest.timed or not lined))
        ]
        planned = sum(x.syllabus != x.baseline for rows in judgement.rows.values() for x in rows)
        if missing := max(1, planned) - len(judgement.contests):
            short.append(f"{count(missing, 'comparison')} that cannot be made")
        return self.rule_on(short, lined)

    def rule_on(self, short: Sequence[str], lined: bool = False) -> tuple[bool, list[str]]:
        """The ruling, given the comparisons that fall `short`."""
        size = f"{self.margin * 100:g}% in time" if lined else f"{self.margin:g}"
        aim = "better than the baseline" + f" by more than {size}" * bool(self.margin)
        if self.require == "no-worse":
            aim = f"no worse than the baseline, within a margin of {size}"
        if short:
            return False, [f"Required: {aim}. That is not shown for {series(short, 3)}."]
        return True, [f"Required: {aim}. Every comparison shows that."]


def _asks_for_times(curves: Curves, scoring: Scoring) -> bool:
    return scoring.solved is not None and not curves.only_final_scores


def requested_scoring(
    solved_below: float | None, solved_above: float | None, better: Better | None
) -> tuple[Better | None, float | None]:
    """The direction and threshold that the user's options ask for."""
    if solved_below is not None and solved_above is not None:
        raise InputError("Give --solved-below or --solved-above, not both.")
    if better not in (None, "lower", "higher"):
        raise InputError(f"--better must be 'lower' or 'higher'; got {better!r}.")
    line, side = (solved_below, "below") if solved_above is None else (solved_above, "above")
    if line is None:
        return better, None
    check_number("Report", f"--solved-{side}", line)
    implied: Better = "lower" if side == "below" else "higher"
    if better not in (None, implied):
        raise InputError(f"--solved-{side} means that {implied} is better. Leave out --better.")
    return implied, float(line)


def choose_scoring(
    curves: Curves, recorded: Sequence[Scoring], better: Better | None, solved: float | None
) -> tuple[Scoring, list[str]]:
    """The user's wishes, else what the runs recorded, else a guess with a note that says so."""
    metrics = list(dict.fromkeys(scoring.metric for scoring in recorded))
    if len(metrics) > 1:
        raise InputError(
            f"These runs measure different things ({listing(map(repr, metrics))}), so they cannot "
            "be compared. Keep each metric's runs in a folder of their own."
        )
    metric = metrics[0] if metrics else "score"
    if better and solved is not None:
        return Scoring(metric, better, solved), []
    stated = list(
        {(s.better, s.solved): s for s in recorded if better in (None, s.better)}.values()
    )
    if len(stated) > 1:
        raise InputError(
            f"These runs disagree on when {metric!r} counts as solved. "
            "Settle it with --solved-below or --solved-above."
        )
    if stated or better:
        return stated[0] if stated else Scoring(metric, better or "lower"), []
    trend = sum(
        np.sign(scores[-1] - scores[0])
        for run in curves.runs
        for setting in curves.settings
        if len(scores := run.curve(setting, "step")[1])
    )
    reason = f"most curves {'rise' if trend > 0 else 'fall'}" if trend else "nothing says otherwise"
    better = "higher" if trend > 0 else "lower"
    return Scoring(metric, better), [guessed(better, f"as {reason}")] * bool(curves.settings)


def guessed(better: Better, reason: str) -> str:
    """A note that the direction was not given."""
    cure = f"If not, give --better {'lower' if better == 'higher' else 'higher'}."
    return f"{better.capitalize()} scores are taken to be better, {reason}. {cure}"


def baseline_notes(curves: Curves, scoring: Scoring, baselines: Mapping[Setting, str]) -> list[str]:
    """A note wherever a baseline was chosen for want of the usual one."""
    unusual = {s: x for s, x in baselines.items() if usual_name(curves, x) != USUAL[s][0]}
    if len(curves.labels) < 2 or {*map(str.casefold, unusual.values())} <= {"baseline"}:
        return []
    cure = "Choose another with --baseline."
    if subject(curves, scoring) or (len(unusual) == 2 and len(set(unusual.values())) == 1):
        return [f"The baseline is taken to be {quoted(unusual['target'])}. {cure}"]
    return [
        f"The baseline {SETTING_PHRASES[setting]} is taken to be {quoted(label)}. {cure}"
        for setting, label in unusual.items()
    ]
