"""Settles what counts as better, what counts as solved, and which syllabus is the baseline."""

import math
from collections.abc import Sequence

import numpy as np

from syllabi.core.errors import InputError, check_number, listing, unknown
from syllabi.core.scoring import Better, Scoring, Setting
from syllabi.curves.phrases import quoted
from syllabi.curves.table import Curves
from syllabi.report.text.wording import SETTING_PHRASES

_BASELINE_KINDS = {"none": "TargetOnly", "uniform": "Uniform"}
_PREFERENCE: dict[Setting, tuple[str, str]] = {
    "target": ("none", "uniform"),
    "multi": ("uniform", "none"),
}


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


def choose_baselines(curves: Curves, chosen: str | None) -> tuple[dict[Setting, str], list[str]]:
    """Each setting's baseline, and a note wherever the usual one is absent."""
    if chosen is not None:
        matches = [label for label in curves.labels if label == chosen] or [
            label for label in curves.labels if label.casefold() == str(chosen).casefold()
        ]
        if len(matches) != 1:
            raise unknown("baseline", chosen, curves.labels)
        return dict.fromkeys(curves.settings, matches[0]), []
    baselines, notes = {}, []
    for setting in curves.settings:
        usual = _PREFERENCE[setting]
        label = min(curves.labels, key=lambda label: _rank(curves, label, usual))
        baselines[setting] = label
        if _rank(curves, label, usual) > 0 and len(curves.labels) > 1:
            notes.append(
                f"There is no {quoted(usual[0])} syllabus, so the baseline "
                f"{SETTING_PHRASES[setting]} is {quoted(label)}. Choose another with --baseline."
            )
    if len(notes) == 2 and len(set(baselines.values())) == 1:
        notes = [
            'There is no "none" or "uniform" syllabus, so the baseline is the first, '
            f"{quoted(curves.labels[0])}. Choose another with --baseline."
        ]
    return baselines, notes


def _rank(curves: Curves, label: str, names: Sequence[str]) -> float:
    kind = curves.kinds.get(label) or _BASELINE_KINDS.get(label.casefold())
    kinds = [_BASELINE_KINDS[name] for name in names]
    return kinds.index(kind) if kind in kinds else math.inf
