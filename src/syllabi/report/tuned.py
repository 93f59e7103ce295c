"""Weighs a study that has budgets or tuning. Only its confirming runs enter the verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from syllabi.curves.phrases import quoted
from syllabi.curves.readers.run_folder import RunKey
from syllabi.curves.stats.measures import Panel
from syllabi.curves.table import AXES, Axis, Curves, Run
from syllabi.curves.tuning.budgets import Costs
from syllabi.curves.tuning.rows import BudgetRow, judge_budgets
from syllabi.curves.tuning.searches import untuned
from syllabi.report.criteria import Question
from syllabi.report.text import budgets as words
from syllabi.report.text import tuning
from syllabi.report.text.accounting import account_for_runs
from syllabi.report.text.verdict import is_provisional
from syllabi.report.text.wording import UNITS
from syllabi.report.weighing import Evidence
from syllabi.runlog.records import StudyRecord

_SPEED = ("speedup", "speedup_low", "speedup_high", "result")
_COMPARISON = (*_SPEED, "difference", "difference_low", "difference_high")
_TESTED = (*_COMPARISON, "prob_improvement", "p_adjusted")


def at_budgets(
    evidence: Evidence, each: Mapping[float, Curves], study: StudyRecord, question: Question
) -> Evidence:
    """`evidence` of the largest budget, with the verdict of all budgets in place of its own."""
    scoring, searches, setting = evidence.scoring, evidence.searches, evidence.curves.settings[0]
    baseline, panels, every = evidence.baselines[setting], {}, []
    for budget, curves in each.items():
        runs = [replace(run, group=f"budget {budget:,}") for run in curves.runs]
        every += runs
        edges = untuned(search for search in searches if search.budget == budget)
        if setting in curves.settings:
            own = replace(curves, runs=runs, budget={"step": budget}, untuned=edges)
            panels[budget] = Panel(own, scoring, setting, "step")
    whole = replace(
        next(iter(panels.values())).curves,
        labels=evidence.curves.labels,
        runs=every,
        not_begun=[(f"{x} at {at:,}", n) for at, some in each.items() for x, n in some.not_begun],
    )
    logged = replace(whole, runs=[run for run in every if run.state == "finished"]).axes
    axis = question.in_order([x for x in AXES if x in (*logged, "seconds")])[0]
    costs = {at: _costs(curves, at, study, logged) for at, curves in each.items()}
    planned = [(x, at) for x in whole.labels for at, some in each.items() if x in some.labels]
    judged = judge_budgets(planned, panels, costs, baseline, axis)
    rows, provisional = _with_choices(list(judged), evidence), is_provisional(whole)
    short = [
        f"{quoted(row.syllabus)} at {row.budget:,}"
        for row, decision in judged.items()
        if question.require and row.syllabus != baseline
        if not (decision and decision.meets(question.require, question.margin))
    ] or ["a study of one arm"] * (len(whole.labels) == 1)
    passed, ruling = question.rule_on(short) if question.require else (None, [])
    unit = UNITS[axis] if axis != "step" or study.budgets_in else "budget"
    first, *findings = words.verdict(rows, unit, scoring, searches)
    shown = max(at for at in panels if each[at].labels == whole.labels)
    last = {(setting, axis, row.syllabus): row for row in rows if row.budget == shown}
    analysis = replace(
        evidence.analysis,
        verdict=[
            "Provisional. " * provisional + first,
            *ruling,
            *findings,
            *tuning.findings(searches),
            *account_for_runs(whole, list(panels.values())),
            *evidence.notes,
        ],
        summary=[
            replace(row, **_copied(last.get((row.setting, row.axis, row.syllabus)), _TESTED))
            for row in evidence.analysis.summary
        ],
        budgets=rows,
        axis=axis,
        provisional=provisional,
        passed=passed,
        tables=[*words.tables(rows, unit, scoring), *tuning.table(searches)],
    )
    return replace(evidence, analysis=analysis, budget_unit=unit)


def at_one_budget(evidence: Evidence) -> Evidence:
    """`evidence` with the rows of budgets.csv, which repeat its summary's in the first setting."""
    analysis, settings = evidence.analysis, evidence.curves.settings
    summary = {(x.syllabus, x.axis): x for x in analysis.summary if x.setting == settings[0]}
    names = ("syllabus", "baseline", "axis", "runs", "final", "final_low", "final_high")
    rows = [
        BudgetRow(
            budget=None,
            **_copied(row, (*names, *_COMPARISON)),
            **_copied(summary.get((label, "seconds")), _SPEED, "time_"),
        )
        for (label, axis), row in summary.items()
        if axis == analysis.axis
    ]
    return replace(evidence, analysis=replace(analysis, budgets=_with_choices(rows, evidence)))


def _copied(row: object, names: Sequence[str], prefix: str = "") -> dict[str, Any]:
    return {prefix + name: getattr(row, name, None) for name in names}


def _costs(curves: Curves, budget: float, study: StudyRecord, logged: list[Axis]) -> Costs:
    """What each run spent. One that logs no clock is timed from its start to its end."""
    took: dict[RunKey, float] = {
        (name.label, name.seed): record.ending.seconds
        for name, record in study.runs.items()
        if name.budget == budget and not name.trial and record and record.ending
    }

    def cost(run: Run, axis: Axis) -> float:
        if axis == "step" and study.budgets_in != "compute":
            return budget
        return run.last(axis) if axis in logged else took.get((run.syllabus, run.seed), 0)

    return {
        (r.syllabus, r.seed): {x: cost(r, x) for x in (*logged, "seconds")} for r in curves.runs
    }


def _with_choices(rows: list[BudgetRow], evidence: Evidence) -> list[BudgetRow]:
    choices: dict[Any, Any] = {
        (x.label, x.budget): {"chosen": tuning.written(x.chosen), "at_edge": ", ".join(x.edges)}
        for x in evidence.searches
    }
    return [replace(row, **choices.get((row.syllabus, row.budget), {})) for row in rows]
