"""From a table of curves to numbers and sentences. Nothing here draws or writes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from syllabi.core.scoring import Scoring, Setting
from syllabi.curves.readers.run_folder import Folder
from syllabi.curves.stats.comparisons import Contest, hold_contests
from syllabi.curves.stats.measures import Panel
from syllabi.curves.stats.summary import SummaryRow, summarise
from syllabi.curves.table import Axis, Curves, infer_endings
from syllabi.report import criteria
from syllabi.report.text.tables import as_text, tabulate
from syllabi.report.text.verdict import is_provisional, word_verdict
from syllabi.report.text.warnings import Finding, word_warnings


@dataclass(frozen=True)
class Analysis:
    """The outcome of a comparison. It prints as the verdict and the table.

    `verdict` is a list of sentences, the first of which gives the decision. It is judged on `axis`,
    and is `provisional` while any run is missing, unfinished or failed. `summary` has the rows of
    summary.csv.
    """

    verdict: list[str]
    summary: list[SummaryRow] = field(repr=False)
    warnings: list[str]
    axis: Axis
    provisional: bool

    def __str__(self) -> str:
        tables = map(as_text, tabulate(self.summary, self.axis))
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
    curves = infer_endings(curves, scoring)
    baselines, baseline_notes = criteria.choose_baselines(curves, baseline)
    panels = {a: [Panel(curves, scoring, s, a) for s in curves.settings] for a in curves.axes}
    contests = {axis: hold_contests(panels[axis], baselines) for axis in curves.axes}
    summary = [
        row
        for index, setting in enumerate(curves.settings)
        for axis in curves.axes
        for row in summarise(curves, panels[axis][index], baselines[setting], contests[axis])
    ]
    axis = curves.headline_axis
    verdict = word_verdict(curves, panels[axis], contests[axis])
    analysis = Analysis(
        verdict=[*verdict, *(notes or []), *baseline_notes, *curves.notes],
        summary=summary,
        warnings=word_warnings(findings),
        axis=axis,
        provisional=is_provisional(curves),
    )
    return Evidence(analysis, curves, scoring, baselines, panels, contests, folder)
