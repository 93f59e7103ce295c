"""A sentence for each kind of run that did not go as planned, and how it was counted."""

from collections.abc import Iterator, Sequence

from syllabi.curves.phrases import count, quoted, run_list, series
from syllabi.curves.stats.measures import Panel
from syllabi.curves.table import Curves, Run
from syllabi.report.text.wording import SETTING_PHRASES

_UNSOLVED = "counts as unsolved, unless it was solved first"
_NO_FINAL = "has no final score if it ended before the horizon"
_FATES = {  # what happened, and what that means for times and for scores
    "diverged": (
        "diverged",
        f"{_UNSOLVED}, and even then adds nothing to a win",
        "takes the worst score seen, from then on",
    ),
    "failed": ("failed", _UNSOLVED, _NO_FINAL),
    "unfinished": ("did not reach the end", "counts only as far as it got", _NO_FINAL),
}


def account_for_runs(curves: Curves, panels: Sequence[Panel]) -> Iterator[str]:
    """Every run that ended badly, has not begun, lacks a score, is a copy, or fell back."""
    for state, (verb, on_time, on_score) in _FATES.items():
        if runs := [run for run in curves.runs if run.state == state]:
            if on_score == _NO_FINAL and not curves.budget:
                on_score = "counts, as scores are read at a point that every run reached"
            treatments = dict.fromkeys(on_time if p.judges_time else on_score for p in panels)
            subject = "It" if len(runs) == 1 else "Each"
            fact = f"{count(len(runs), 'run')} {verb} ({_listed(runs, curves)})."
            yield " ".join([fact, *(f"{subject} {treatment}." for treatment in treatments)])
    if _may_be_planned(curves):
        yield "If the shorter runs were planned so, say that in a column named epochs or max_steps."
    if waiting := curves.not_begun:
        yield f"Not yet begun: {count(len(waiting), 'run')} ({run_list(waiting)})."
    for setting in curves.settings:
        counted = {run for label in curves.labels for run in curves.runs_of(label, setting)}
        if runs := [run for run in curves.runs if run not in counted]:
            yield (
                f"Left out {SETTING_PHRASES[setting]}, having no score there: "
                f"{count(len(runs), 'run')} ({_listed(runs, curves)})."
            )
    if runs := list(dict.fromkeys(run for panel in panels for run in _copies(panel))):
        yield (
            f"Copies of another run, which the tests count only once: {count(len(runs), 'run')} "
            f"({_listed(runs, curves)}). Check that the seed reaches the model and the data."
        )
    if runs := list(dict.fromkeys(run for panel in panels for run in _lapses(panel))):
        yield (
            f"{count(len(runs), 'run')} passed the line and fell back ({_listed(runs, curves)}). "
            "The tables give the first crossing, but a winner must also lead on those that lasted. "
            "With --solved-for K, the tables too wait for K evaluations in a row."
        )


def _may_be_planned(curves: Curves) -> bool:
    """Short runs that end on one step may be whole, or may be training side by side."""
    ends = [run.last("step") for run in curves.runs if run.state == "unfinished"]
    return not (curves.budget or curves.rules) and len(set(ends)) < len(ends)


def _copies(panel: Panel) -> list[Run]:
    return [run for x, runs in panel.runs.items() for run in runs if run.seed in panel.copies[x]]


def _lapses(panel: Panel) -> Iterator[Run]:
    for times in panel.times.values() if not panel.solved_from_the_start else ():
        lapsed = zip(times.runs, times.lasting.crossings > times.crossings, strict=True)
        yield from (run for run, fell in lapsed if fell and run.state != "diverged")


def _listed(runs: Sequence[Run], curves: Curves) -> str:
    if len(curves.runs) == len(curves.labels) and not curves.not_begun:
        return series((quoted(run.syllabus) for run in runs), 3)
    groups = list(dict.fromkeys(run.group for run in runs))
    parts = [
        run_list((run.syllabus, run.seed) for run in runs if run.group == group)
        + f", in {quoted(group or '')}" * (group is not None)
        for group in groups[:3]
    ]
    return "; ".join(parts + ["and in other groups"] * (len(groups) > 3))
