"""From a table of curves to numbers and sentences. Nothing here draws or writes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from syllabi.core.scoring import Scoring, Setting
from syllabi.curves.baselines import choose_baselines
from syllabi.curves.readers.run_folder import Folder
from syllabi.curves.stats.inference import FEWEST_RUNS
from syllabi.curves.stats.judging import Judgement, judge
from syllabi.curves.stats.measures import Panel
from syllabi.curves.stats.overall import OverallRow
from syllabi.curves.stats.racing import runs_wanted
from syllabi.curves.stats.summary import SummaryRow
from syllabi.curves.table import Axis, Curves, infer_endings
from syllabi.curves.tuning.rows import BudgetRow
from syllabi.curves.tuning.searches import Search, best_of_sweep, untuned
from syllabi.report import criteria
from syllabi.report.criteria import Question
from syllabi.report.text import tuning
from syllabi.report.text.tables import Table, tabulate
from syllabi.report.text.verdict import is_provisional, word_verdict


@dataclass(frozen=True)
class Analysis:
    """The outcome of a comparison. It prints as the verdict and the tables.

    `verdict` is a list of sentences, the first of which gives the decision. It is judged on `axis`,
    and is `provisional` while any run is missing, unfinished or failed. `summary` has the rows of
    summary.csv, and `overall` the comparisons over all groups, if there are groups. `passed` says
    whether every comparison met `require`, and is None if nothing was required. `budgets` has
    the rows of budgets.csv, for a study with budgets or tuning.
    """

    verdict: list[str]
    summary: list[SummaryRow] = field(repr=False)
    warnings: list[str]
    axis: Axis
    provisional: bool
    overall: list[OverallRow] = field(default_factory=list, repr=False, kw_only=True)
    budgets: list[BudgetRow] = field(default_factory=list, repr=False, kw_only=True)
    passed: bool | None = field(default=None, kw_only=True)
    tables: list[Table] = field(default_factory=list, repr=False, kw_only=True)

    def __str__(self) -> str:
        warnings = "\n".join(f"Warning: {warning}" for warning in self.warnings)
        parts = ["\n".join(self.verdict), *map(str, self.tables), warnings]
        return "\n\n".join(filter(None, parts))


@dataclass(frozen=True)
class Evidence:
    """An analysis with all that lies behind it, for the page to draw on."""

    analysis: Analysis
    curves: Curves
    scoring: Scoring
    baselines: Mapping[Setting, str]
    judged: Mapping[Axis, Judgement]
    folder: Folder | None
    solved_for: int
    searches: Sequence[Search]
    notes: Sequence[str]  # the verdict's last sentences, on how the source was read
    budget_unit: str | None = None  # if the verdict is of several budgets, and not of `judged`

    @property
    def axis(self) -> Axis:
        """The verdict's axis, if the curves have it."""
        return self.analysis.axis if self.analysis.axis in self.judged else "step"

    @property
    def panels(self) -> dict[Axis, list[Panel]]:
        """Each axis's panels."""
        return {axis: judgement.panels for axis, judgement in self.judged.items()}


def weigh(
    curves: Curves,
    scoring: Scoring,
    baseline: str | None = None,
    notes: list[str] | None = None,
    folder: Folder | None = None,
    warnings: Sequence[str] = (),
    question: Question | None = None,
    searches: Sequence[Search] = (),
) -> Evidence:
    """All the statistics of `curves`, and the answer to the `question`."""
    question = question or Question()
    curves = _at_their_ends(infer_endings(_by_length(curves), scoring))
    axes, solved_for = question.axes_for(curves, scoring), question.solved_for
    if any(run.tuned for run in curves.runs):
        curves, searches = best_of_sweep(curves, scoring, axes[0], solved_for)
    curves = replace(curves, untuned=untuned(searches))
    baselines = choose_baselines(curves, baseline)
    if curves.max_seeds:  # seeds that the race does not need are not missing
        begun = {(run.syllabus, run.seed) for run in curves.runs}
        wanted = runs_wanted(curves, scoring, baseline, solved_for)
        curves = replace(curves, not_begun=[key for key in wanted if key not in begun])
    judged = {x: judge(curves, scoring, baselines, x, solved_for) for x in curves.axes if x in axes}
    side_by_side = zip(*(each.rows.values() for each in judged.values()), strict=True)
    judgement, *others = (judged[axis] for axis in axes)
    first, *findings = word_verdict(curves, judgement, others)
    findings += tuning.findings(searches, curves.chosen_among)
    passed, ruling = question.ruling(judgement)
    guesses = criteria.baseline_notes(curves, scoring, baselines) if baseline is None else []
    notes = [*(notes or []), *guesses, *curves.notes]
    tables = [table.brief() for table in tabulate(judgement) if not table.detail]
    analysis = Analysis(
        verdict=[first, *ruling, *findings, *notes],
        summary=[row for panel in side_by_side for rows in panel for row in rows],
        warnings=list(warnings),
        axis=axes[0],
        provisional=is_provisional(curves),
        overall=[row for each in judged.values() for row in each.overall],
        passed=passed,
        tables=tables + tuning.table(searches),
    )
    return Evidence(
        analysis, curves, scoring, baselines, judged, folder, solved_for, searches, notes
    )


def _by_length(curves: Curves) -> Curves:
    """A group for each length, if every arm has equally many runs of each. That is a plan."""
    ends = Counter((run.last("step"), run.syllabus) for run in curves.runs)
    sizes = [{ends[end, label] for label in curves.labels} for end in {end for end, _ in ends}]
    planned = len(sizes) > 1 and all(len(n) == 1 and min(n) >= FEWEST_RUNS for n in sizes)
    unsaid = all(run.state == "unknown" and run.group is None for run in curves.runs)
    if not (planned and unsaid) or curves.only_final_scores or curves.max_seeds:
        return curves
    runs = [replace(run, group=f"{run.last('step'):,.0f} steps") for run in curves.runs]
    note = "Runs of different lengths are kept apart, as every arm has equally many of each."
    return replace(curves, runs=runs, grouped_by="length", notes=[*curves.notes, note])


def _at_their_ends(curves: Curves) -> Curves:
    """Final scores on one step, unless one arm's runs all went further than another's."""
    if not (curves.runs and curves.only_final_scores):
        return curves
    ends = [[run.last("step") for run in curves.runs if run.syllabus == x] for x in curves.labels]
    if not all(ends) or max(map(min, ends)) > min(map(max, ends)):
        return curves
    last = max(map(max, ends))
    steps = ({**run.columns, "step": run.columns["step"] * 0 + last} for run in curves.runs)
    return replace(
        curves, runs=[replace(r, columns=x) for r, x in zip(curves.runs, steps, strict=True)]
    )
