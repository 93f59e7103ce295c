"""Settles what counts as better, what counts as solved, and which syllabus is the baseline."""

from collections.abc import Mapping, Sequence

import numpy as np

from syllabi.core.errors import InputError, check_number, listing
from syllabi.core.scoring import Better, Scoring, Setting
from syllabi.curves.baselines import USUAL, usual_name
from syllabi.curves.phrases import quoted
from syllabi.curves.table import Curves
from syllabi.report.text.wording import SETTING_PHRASES, subject


def requested_scoring(
    solved_below: float | None, solved_above: float | None, better: Better | None
) -> tuple[Better | None, float | None]:
    """The direction and threshold that the user's options ask for."""
    if solved_below is not None and solved_above is not None:
        raise InputError("Give --solved-below or --solved-above, not both.")
    if better not in (None, "lower", "higher"):
        raise InputError(f"--better must be 'lower' or 'higher'; got {better!r}.")
    options: list[tuple[str, float | None, Better]] = [
        ("--solved-below", solved_below, "lower"),
        ("--solved-above", solved_above, "higher"),
    ]
    for name, threshold, direction in options:
        if threshold is not None:
            check_number("Report", name, threshold)
            if better not in (None, direction):
                raise InputError(f"{name} means that {direction} is better. Leave out --better.")
            return direction, float(threshold)
    return better, None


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
    taken, other = ("Higher", "lower") if trend > 0 else ("Lower", "higher")
    note = f"{taken} scores are taken to be better, as {reason}. If not, give --better {other}."
    return Scoring(metric, "higher" if trend > 0 else "lower"), [note] * bool(curves.settings)


def baseline_notes(curves: Curves, scoring: Scoring, baselines: Mapping[Setting, str]) -> list[str]:
    """A note wherever a baseline was chosen for want of the usual one."""
    unusual = {s: x for s, x in baselines.items() if usual_name(curves, x) != USUAL[s][0]}
    if len(curves.labels) < 2 or not unusual:
        return []
    cure = "Choose another with --baseline."
    if subject(curves, scoring) or (len(unusual) == 2 and len(set(unusual.values())) == 1):
        return [f"The baseline is taken to be {quoted(unusual['target'])}. {cure}"]
    return [
        f"There is no {quoted(USUAL[setting][0])} syllabus, so the baseline "
        f"{SETTING_PHRASES[setting]} is {quoted(label)}. {cure}"
        for setting, label in unusual.items()
    ]
