"""The two ways in: `analyse` and `write_report` read a source and have it weighed."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from syllabi.core.errors import InputError, listing
from syllabi.core.scoring import Better, Scoring
from syllabi.curves.readers.log import Request
from syllabi.curves.readers.metrics import direction
from syllabi.curves.readers.reading import Reading, make_request, read_logs
from syllabi.curves.readers.run_folder import Folder, RunKey, holds_runs, read_folder
from syllabi.curves.readers.sources import given_paths
from syllabi.curves.stats.decision import Requirement
from syllabi.curves.table import COLUMNS
from syllabi.curves.tuning.searches import searches_of
from syllabi.report import criteria, tuned
from syllabi.report.criteria import AxisName, Question
from syllabi.report.rescoring import rescored
from syllabi.report.text.warnings import Fault, diagnose, word_warnings
from syllabi.report.weighing import Analysis, Evidence, weigh
from syllabi.report.writing import FILES, Report, write_files
from syllabi.runlog.files import make_writable_folder
from syllabi.runlog.records import is_tuned, read_manifest, read_study

MOST_POINTS_COPIED = 1_000_000


class DataFrame(Protocol):
    """A DataFrame of pandas or Polars."""

    @property
    def columns(self) -> Any: ...
    def to_numpy(self) -> Any: ...


Source = str | os.PathLike[str] | DataFrame
Sources = Source | Sequence[Source] | Mapping[str, Source | Sequence[Source]]


def analyse(
    source: Sources,
    *,
    solved_below: float | None = None,
    solved_above: float | None = None,
    better: Better | None = None,
    baseline: str | None = None,
    columns: Mapping[str, str] | None = None,
    metric: str | Sequence[str] | None = None,
    by: str | None = None,
    pattern: str | Sequence[str] | None = None,
    solved_for: int = 1,
    axis: AxisName | None = None,
    require: Requirement | None = None,
    margin: float = 0.0,
) -> Analysis:
    """Compare the arms in a study's folder or in any logs, and write nothing.

    `source` is a path, a glob, `"LABEL=GLOB"` or a DataFrame, a list of those, or a dict from
    labels to them. `metric` names the score; several stand as the run's tasks. `by` names the
    column, setting or part of a name that gives each run's environment. `columns` maps our column
    names to the log's, as in `{"step": "tokens"}`. `pattern` reads free text: it is a regular
    expression whose named groups are the step and the metrics.

    A run is solved once its score is strictly below `solved_below` or above `solved_above`, and
    stays there for `solved_for` evaluations. Without a threshold, final scores are compared, and
    `better` is "lower" or "higher". A study knows its own scoring, which these override.
    `baseline` is the label to compare against.

    `axis` is "steps", "compute" or "seconds". With `require`, which is "better" or "no-worse", the
    result's `passed` says whether every interval clears the `margin`. That is in the metric's
    units, or with a threshold it is a share of the baseline's time.
    """
    options = solved_below, solved_above, better, baseline, columns, metric, by, pattern
    return gather(source, *options, question=Question(solved_for, axis, require, margin)).analysis


def write_report(
    source: Sources,
    out: str | os.PathLike[str] | None = None,
    *,
    solved_below: float | None = None,
    solved_above: float | None = None,
    better: Better | None = None,
    baseline: str | None = None,
    columns: Mapping[str, str] | None = None,
    metric: str | Sequence[str] | None = None,
    by: str | None = None,
    pattern: str | Sequence[str] | None = None,
    solved_for: int = 1,
    axis: AxisName | None = None,
    require: Requirement | None = None,
    margin: float = 0.0,
    on_verdict: Callable[[Analysis], object] | None = None,
) -> Report:
    """Analyse `source` as `analyse` does, and write summary.csv, report.html and figures/.

    They go into `out`: by default a study's own folder, `NAME-report` beside a lone `NAME.csv`, or
    else `syllabi-report`. The runs are also written out as curves.csv. `on_verdict` is called
    with the analysis before the figures are drawn, which takes some seconds.
    """
    options = solved_below, solved_above, better, baseline, columns, metric, by, pattern
    evidence = gather(source, *options, question=Question(solved_for, axis, require, margin))
    sources = _listed(source)
    folder = _output_folder(sources, out)
    if on_verdict:
        on_verdict(evidence.analysis)
    return write_files(evidence, folder, with_curves=_takes_curves(folder, sources, evidence))


def gather(
    source: Sources,
    solved_below: float | None = None,
    solved_above: float | None = None,
    better: Better | None = None,
    baseline: str | None = None,
    columns: Mapping[str, str] | None = None,
    metric: str | Sequence[str] | None = None,
    by: str | None = None,
    pattern: str | Sequence[str] | None = None,
    *,
    question: Question | None = None,
) -> Evidence:
    """Read `source` and weigh what it holds."""
    better, solved = criteria.requested_scoring(solved_below, solved_above, better)
    sources, request = _listed(source), make_request(metric, columns, by, pattern)
    path = _lone_path(sources)
    if not (path and holds_runs(path)):
        reading = read_logs(sources, request)
        scoring, notes = _scoring(reading, better, solved)
        return weigh(reading.curves, scoring, baseline, notes, question=question)
    study = read_study(path) if is_tuned(read_manifest(path)) else None
    budgets: list[Any] = (study and study.budgets) or [None]
    each = {budget: _read_folder(path, request, better, budget) for budget in budgets}
    begun = [pair for pair in each.values() if pair[0].curves.settings]
    # The page shows the runs of the largest budget that all arms share.
    shown = reversed(begun or list(each.values()))
    folder, warnings = max(shown, key=lambda pair: len(pair[0].curves.labels))
    scoring, notes = criteria.choose_scoring(folder.curves, folder.scorings, better, solved)
    if request not in (Request(), Request((scoring.metric,))):
        raise InputError(
            f"{path} holds runs that know their arms and columns. Give at most one --metric, and "
            "leave out --column, --by and --pattern."
        )
    baseline = folder.baseline if baseline is None else baseline
    searches, question = searches_of(study) if study else [], question or Question()
    if not (study and study.budgets and begun):
        evidence = weigh(
            folder.curves, scoring, baseline, notes, folder, warnings, question, searches
        )
        return tuned.at_one_budget(evidence) if study else evidence
    if solved is not None or question.solved_for > 1:
        raise InputError("A study with budgets compares the ends of whole runs. Give it no line.")
    scoring = replace(scoring, solved=None)
    evidence = weigh(folder.curves, scoring, baseline, notes, folder, warnings, searches=searches)
    return tuned.at_budgets(
        evidence, {x: own.curves for x, (own, _) in each.items()}, study, question
    )


def _read_folder(
    path: Path, request: Request, better: Better | None, budget: float | None
) -> tuple[Folder, list[str]]:
    """The runs at one budget, by the metric that was asked for, and the warnings about them."""
    found: dict[RunKey, list[Fault]] = defaultdict(list)
    folder = read_folder(path, lambda r: found[r.syllabus, r.seed].extend(diagnose(r)), budget)
    warnings = list(word_warnings({key: found[key] for key in folder.records}))
    other = set(request.metrics) - {scoring.metric for scoring in folder.scorings}
    if other and len(request.metrics) == 1 and (folder.records or not budget):
        folder = rescored(folder, other.pop(), better)
    return folder, warnings


def _listed(source: Sources) -> list[Any]:
    def several(some: Any) -> list[Any]:
        return list(some) if isinstance(some, list | tuple) else [some]

    if isinstance(source, Mapping):
        sources = [(str(label), one) for label, some in source.items() for one in several(some)]
    else:
        sources = several(source)
    if not sources:
        raise InputError("Give a study's folder, or the files or folders of some logs.")
    path = _lone_path(sources)
    if path and not holds_runs(path) and (path / "curves.csv").is_file():
        return [path / "curves.csv"]
    return sources


def _lone_path(sources: Sequence[Any]) -> Path | None:
    if len(sources) == 1 and isinstance(sources[0], str | os.PathLike):
        path = Path(os.path.expanduser(sources[0]))
        return path if os.path.exists(path) else None
    return None


def _scoring(
    reading: Reading, better: Better | None, solved: float | None
) -> tuple[Scoring, list[str]]:
    """The direction is the user's, else a recording's, else what the metric's name says."""
    curves, names, notes = reading.curves, reading.metrics, []
    if reading.scorings:
        return criteria.choose_scoring(curves, reading.scorings, better, solved)
    said = direction(names)
    if not better and len(said) == 1 and (better := said.pop()):
        notes = [criteria.guessed(better, "going by the metric's name")]
    elif not better and not reading.tabular and len(curves.runs) > 1:
        raise InputError(
            f"It is not plain which way {listing(names) or 'the score'} improves. Give --better "
            "lower or --better higher, or a line with --solved-below or --solved-above."
        )
    scoring, guessed = criteria.choose_scoring(curves, [], better, solved)
    # One name is shown: the metric's, or what those of several tasks or groups have in common.
    name = names[0] if len(names) == 1 else f"{os.path.commonprefix(names)}*"  # noqa: RUF071
    name = "scores" if name == "score" else name  # which would stand for the target task's
    mixed = len(curves.settings) > 1 and not any(run.tasks for run in curves.runs)
    return replace(scoring, metric="score" if name == "*" or mixed else name), notes + guessed


def _output_folder(sources: Sequence[Any], out: str | os.PathLike[str] | None) -> Path:
    path, folder = _lone_path(sources), Path("syllabi-report")
    if out is not None:
        folder = Path(out).expanduser()
    elif path and not path.is_dir():
        folder = path.with_name(f"{path.stem}-report")
    elif path and holds_runs(path):
        folder = path
    for given in given_paths(sources):
        for name in FILES:
            if (folder / name).exists() and (folder / name).samefile(given):
                raise InputError(
                    f"The report would overwrite {given}. Choose another --out folder."
                )
    make_writable_folder(folder)
    return folder


def _takes_curves(folder: Path, sources: Sequence[Any], evidence: Evidence) -> bool:
    """Whether to copy logs to curves.csv. It must not replace a log, or be read as one later."""
    path, folder = folder / "curves.csv", folder.resolve()
    inputs = [given.resolve() for given in given_paths(sources)]
    if evidence.folder or any(folder in (given, given.parent) for given in inputs):
        return False
    if path.exists():
        with path.open("rb") as file:
            ours = file.readline(100).strip().endswith(",".join(COLUMNS).encode())
        if not (ours and path.with_name("summary-runs.csv").exists()):
            return False
        path.unlink()  # an earlier report's
    if evidence.searches:  # a sweep's best runs would pass for runs that were never chosen
        return False
    return sum(len(run.columns["step"]) for run in evidence.curves.runs) <= MOST_POINTS_COPIED
