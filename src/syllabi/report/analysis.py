"""The two ways in: `analyse` and `write_report` read a source and have it weighed."""

import os
from collections.abc import Mapping
from pathlib import Path

from syllabi.core.errors import InputError
from syllabi.core.scoring import Better, Scoring
from syllabi.curves.readers.curves_csv import read_csv
from syllabi.curves.readers.run_folder import RunKey, holds_runs, read_folder
from syllabi.report import criteria
from syllabi.report.text.warnings import Finding, diagnose
from syllabi.report.weighing import Analysis, Evidence, weigh
from syllabi.report.writing import Report, write_files
from syllabi.runlog.files import make_writable_folder

Source = str | os.PathLike[str]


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


def write_report(
    source: Source,
    out: Source | None = None,
    *,
    solved_below: float | None = None,
    solved_above: float | None = None,
    better: Better | None = None,
    baseline: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> Report:
    """Analyse `source` as `analyse` does, and write summary.csv, report.html and figures/.

    They go into `out`: by default a study's own folder, or `NAME-report` beside `NAME.csv`. The
    runs in a folder are also written out as curves.csv.
    """
    path = locate(source)
    evidence = gather(path, solved_below, solved_above, better, baseline, columns)
    return write_files(evidence, _output_folder(path, out))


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


def _output_folder(source: Path, out: Source | None) -> Path:
    default = source if source.is_dir() else source.with_name(f"{source.stem}-report")
    folder = default if out is None else Path(out).expanduser()
    for name in "summary.csv", "report.html":
        if (folder / name).exists() and (folder / name).samefile(source):
            raise InputError(f"The report would overwrite {source}. Choose another --out folder.")
    make_writable_folder(folder)
    return folder
