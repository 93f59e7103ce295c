"""From a table of curves to numbers and sentences. Nothing here draws or writes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from syllabi.core.errors import InputError, check_number
from syllabi.core.scoring import Scoring, Setting
from syllabi.curves.baselines import choose_baselines
from syllabi.curves.readers.run_folder import Folder
from syllabi.curves.stats.comparisons import Contest
from syllabi.curves.stats.judging import judge
from syllabi.curves.stats.measures import Panel
from syllabi.curves.stats.overall import OverallRow
from syllabi.curves.stats.racing import runs_wanted
from syllabi.curves.stats.summary import SummaryRow, summarise
from syllabi.curves.table import Axis, Curves, infer_endings
from syllabi.report import criteria
from syllabi.report.text.tables import Table, as_text, tabulate
from syllabi.report.text.verdict import is_provisional, word_verdict
from syllabi.report.text.warnings import Finding, word_warnings
from syllabi.report.text.wording import subject


@dataclass(frozen=True)
class Analysis:
    """The outcome of a comparison. It prints as the verdict and the table.

    `verdict` is a list of sentences, the first of which gives the decision. It is judged on `axis`,
    and is `provisional` while any run is missing, unfinished or failed. `summary` has the rows of
    summary.csv, and `overall` the comparisons over all groups, if there are groups.
    """

    verdict: list[str]
    summary: list[SummaryRow] = field(repr=False)
    warnings: list[str]
    axis: Axis
    provisional: bool
    overall: list[OverallRow] = field(default_factory=list, repr=False, kw_only=True)
    _subject: str | None = field(default=None, repr=False, kw_only=True)

    def __str__(self) -> str:
        tables = map(as_text, tables_of(self))
        warnings = "\n".join(f"Warning: {warning}" for warning in self.warnings)
        return "\n\n".join(filter(None, ["\n".join(self.verdict), *tables, warnings]))


@dataclass(frozen=True)
class Evidence:
    """An analysis with all that lies behind it, for the page to draw on."""

    analysis: Analysis
    curves: Curves
    scoring: Scoring
    baselines: Mapping[Setting, str]
    panels: Mapping[Axis, list[Panel]]
    contests: Mapping[Axis, list[Contest]]
    folder: Folder | None
    solved_for: int


def tables_of(analysis: Analysis, axis: Axis | None = None) -> list[Table]:
    """The tables of an analysis, by default on the axis of its verdict."""
    return tabulate(analysis.summary, axis or analysis.axis, analysis.overall, analysis._subject)


def weigh(
    curves: Curves,
    scoring: Scoring,
    baseline: str | None = None,
    notes: list[str] | None = None,
    folder: Folder | None = None,
    findings: Iterable[Finding] = (),
    solved_for: int = 1,
) -> Evidence:
    """All the statistics of `curves`. A score must stay past the line `solved_for` evaluations."""
    check_number("Report", "--solved-for", solved_for, whole=True, at_least=1)
    if solved_for > 1 and scoring.solved is None:
        raise InputError("--solved-for needs a line. Give --solved-below or --solved-above too.")
    curves = infer_endings(curves, scoring)
    baselines = choose_baselines(curves, baseline)
    if curves.max_seeds:  # seeds that the race does not need are not missing
        begun = {(run.syllabus, run.seed) for run in curves.runs}
        wanted = runs_wanted(curves, scoring, baseline, solved_for)
        curves = replace(curves, not_begun=[key for key in wanted if key not in begun])
    judged = {axis: judge(curves, scoring, baselines, axis, solved_for) for axis in curves.axes}
    summary = [
        row
        for panels in zip(*(judgement.panels for judgement in judged.values()), strict=True)
        for panel in panels
        for row in summarise(panel, baselines[panel.setting], judged[panel.axis].contests)
    ]
    axis = curves.headline_axis
    guesses = criteria.baseline_notes(curves, scoring, baselines) if baseline is None else []
    analysis = Analysis(
        verdict=[*word_verdict(curves, judged[axis]), *(notes or []), *guesses, *curves.notes],
        summary=summary,
        warnings=word_warnings(findings),
        axis=axis,
        provisional=is_provisional(curves),
        overall=[row for judgement in judged.values() for row in judgement.overall],
        _subject=subject(curves, scoring),
    )
    panels = {axis: judgement.panels for axis, judgement in judged.items()}
    contests = {axis: judgement.contests for axis, judgement in judged.items()}
    return Evidence(analysis, curves, scoring, baselines, panels, contests, folder, solved_for)
