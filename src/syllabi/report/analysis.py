"""From a folder or a CSV to numbers and sentences. Nothing here draws or writes."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from syllabi.core.errors import InputError
from syllabi.core.scoring import Better, Scoring, Setting
from syllabi.curves.readers.curves_csv import read_csv
from syllabi.curves.readers.run_folder import Folder, RunKey, holds_runs, read_folder
from syllabi.curves.stats.comparisons import Contest, hold_contests
from syllabi.curves.stats.measures import Panel
from syllabi.curves.stats.summary import SummaryRow, summarise
from syllabi.curves.table import Axis, Curves, infer_endings
from syllabi.report import criteria
from syllabi.report.text.tables import as_text, tabulate
from syllabi.report.text.verdict import is_provisional, word_verdict
from syllabi.report.text.warnings import Finding, diagnose, word_warnings

Source = str | os.PathLike[str]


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


def analyse(
    source: Source,
    *,
    solved_below: float | None = None,
    solved_above: float | None = None,
    better: Better | None = None,
    baseline: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> Analysis:
    """Compare the syllabuses in a study's folder or a CSV of curves, and write nothing.

    A run is solved at its first score strictly below `solved_below` or above `solved_above`.
    Without a threshold, final scores are compared, and `better` is "lower" or "higher". A folder
    knows its own scoring, which these override. `baseline` is the label to compare against, and
    `columns` maps our column names to a CSV's, as in `{"target": "val_loss"}`.
    """
    return gather(locate(source), solved_below, solved_above, better, baseline, columns).analysis


def locate(source: Source) -> Path:
    """The folder of runs or the CSV file that `source` stands for."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Give the path of a study's folder or a CSV file; got {source!r:.60}.")
    path = Path(source).expanduser()
    if not os.path.exists(path):
        raise InputError(f"There is no {path}. Give a study's folder or a CSV file.")
    if not path.is_dir() or holds_runs(path):
        return path
    if (path / "curves.csv").is_file():
        return path / "curves.csv"
    inner = next((child for child in sorted(path.glob("*/")) if holds_runs(child)), None)
    cure = f"Did you mean {inner}?" if inner else "Give a study's folder or a CSV file."
    raise InputError(f"{path} holds no runs and no curves.csv. {cure}")


def gather(
    path: Path,
    solved_below: float | None,
    solved_above: float | None,
    better: Better | None,
    baseline: str | None,
    columns: Mapping[str, str] | None,
) -> Evidence:
    """Read `path` and weigh what it holds."""
    better, solved = criteria.requested_scoring(solved_below, solved_above, better)
    if path.is_dir():
        if columns:
            raise InputError(f"--column is for CSV files, and {path} is a folder. Leave it out.")
        found: dict[RunKey, list[Finding]] = {}
        folder = read_folder(
            path, lambda run: found.update({(run.syllabus, run.seed): diagnose(run)})
        )
        findings = [finding for key in folder.records for finding in found[key]]
        scoring, notes = criteria.choose_scoring(folder.curves, folder.scorings, better, solved)
        baseline = folder.baseline if baseline is None else baseline
        return weigh(folder.curves, scoring, baseline, notes, folder, findings)
    curves, metric = read_csv(path, columns)
    scoring, notes = criteria.choose_scoring(curves, [], better, solved)
    return weigh(curves, Scoring(metric or "score", scoring.better, solved), baseline, notes)


def weigh(
    curves: Curves,
    scoring: Scoring,
    baseline: str | None = None,
    notes: list[str] | None = None,
    folder: Folder | None = None,
    findings: Iterable[Finding] = (),
) -> Evidence:
    """All the statistics of `curves`."""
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
