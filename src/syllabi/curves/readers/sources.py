"""From paths, globs, `LABEL=GLOB` and DataFrames to the logs that they hold."""

import fnmatch
import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from syllabi.core.errors import InputError, listing
from syllabi.curves.phrases import count, quoted
from syllabi.curves.readers.configs import read_config
from syllabi.curves.readers.formats import (
    keras,
    lightning,
    long_table,
    mlflow,
    sb3,
    tensorboard,
    trainer_state,
    wandb,
)
from syllabi.curves.readers.frames import frame_sheet, is_frame
from syllabi.curves.readers.log import Log, Request, Series
from syllabi.curves.readers.run_folder import holds_runs, recorded_logs
from syllabi.curves.readers.spreadsheet import Sheet, open_sheet
from syllabi.curves.table import COLUMNS

MAX_FILES = 1_000_000

# These claim a file by its name, and get all the files that they claim at once.
_BY_NAME = (
    (mlflow.is_run, mlflow.read),
    (trainer_state.is_state, trainer_state.read),
    (sb3.is_evaluations, sb3.read_evaluations),
    (tensorboard.is_events, tensorboard.read_events),
    (tensorboard.is_json, tensorboard.read_json),
)
# These look at a CSV's header in turn, and give None unless it is theirs.
_BY_HEADER = (
    wandb.read_chart,
    wandb.read_history,
    tensorboard.read_csv,
    sb3.read_progress,
    lightning.read,
    keras.read,
)
_HEADINGS = (*long_table.HEADINGS, "wall time", "value", "r", "l", "t", "time/total_timesteps")


def find_logs(sources: Sequence[Any], request: Request) -> tuple[list[Log], list[str]]:
    """Every run in `sources`, and notes on what was passed over."""
    given = defaultdict(list)
    for number, (label, source) in enumerate(map(_labelled, sources), start=1):
        name = f"DataFrame {number}" if len(sources) > 1 else "DataFrame"
        given[label].append(frame_sheet(source, name) if is_frame(source) else source)
    notes: list[str] = []
    unlabelled = _read_sources(given.pop(None, []), request, notes)
    inner = {log: own for log in unlabelled if (own := log.name or log.arm)}
    labelled: dict[object, Log] = {}
    for label, some in given.items():
        picked, paths = [], []
        for source in some:  # a glob is tried on the names of runs within files, and then on paths
            picked += (matched := [log for log, name in inner.items() if _is_named(name, source)])
            if matched:
                continue
            if not (isinstance(source, Sheet) or _expand(source)):
                names = listing(map(quoted, dict.fromkeys(inner.values())), most=12)
                known = f" The runs are {names}." * bool(inner)
                raise InputError(f"{label}={source} matches no file and no run.{known}")
            paths.append(source)
        for log in picked + _read_sources(paths, request, notes):
            if (
                other := labelled.setdefault(_identity(log), replace(log, label=label))
            ).label != label:
                raise InputError(
                    f"{log.name or log.path} is matched by both {other.label}= and {label}=. "
                    "Narrow one glob."
                )
    rest = [log for log in unlabelled if _identity(log) not in labelled]
    split = {log.home for log in unlabelled if _identity(log) in labelled}
    if unmatched := [log for log in rest if log.home in split]:
        notes.append(f"Left out, as no label matches: {count(len(unmatched), 'run')}.")
    return [*labelled.values(), *(log for log in rest if log.home not in split)], notes


def given_paths(sources: Sequence[Any]) -> list[Path]:
    """The files and folders that `sources` name or match."""
    named = (source for _, source in map(_labelled, sources) if not is_frame(source))
    return [path for source in named for path in _expand(source)]


def _read_sources(sources: Sequence[Any], request: Request, notes: list[str]) -> list[Log]:
    logs, paths = list[Log](), list[Path]()
    for source in sources:
        if isinstance(source, Sheet):
            logs += _read_sheet(source, request)
        elif found := _expand(source):
            paths += found
        else:
            raise InputError(f"There is no {source}. Give log files, or folders that hold them.")
    files = {os.path.abspath(file): (file, file == path) for path in paths for file in _walk(path)}
    logs += _read_files(dict(files.values()), request, notes)
    if paths and not logs:
        raise _no_logs(paths)
    return logs


def _is_named(name: str, source: Any) -> bool:
    return isinstance(source, str) and (name == source or fnmatch.fnmatchcase(name, source))


def _identity(log: Log) -> object:
    """What is the same when two sources give one run."""
    within = log.name or log.arm or log.seed is not None or not log.path.exists()
    return log.load if within else os.path.abspath(log.home)


def _labelled(source: Any) -> tuple[str | None, Any]:
    if isinstance(source, tuple):
        return source
    if isinstance(source, str) and not _expand(source):  # a path may have = in it, as Hydra's do
        label, _, pattern = source.partition("=")
        if label.strip() and pattern:
            return label.strip(), pattern
    return None, source


def _expand(source: Any) -> list[Path]:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Give the paths of logs, or a DataFrame; got {source!r:.60}.")
    text = os.path.expanduser(source)
    found = [text] if os.path.exists(text) else glob.glob(text, recursive=True)
    return [Path(name) for name in sorted(found, key=_natural)]


def _natural(name: str) -> list[Any]:
    return [int(p) if i % 2 else p for i, p in enumerate(re.split(r"([0-9]{1,30})", name))]


def _walk(top: Path) -> Iterator[Path]:
    """The files under `top`. A recording or an MLflow run is given whole, as its folder."""
    if not top.is_dir() or holds_runs(top):
        yield top
        return
    seen, total = set(), 0
    for name, inner, files in os.walk(top, followlinks=True):
        folder, real = Path(name), os.path.realpath(name)
        ours = holds_runs(folder) or (folder != top and {"report.html", "summary.csv"} <= {*files})
        if real in seen or ours or mlflow.is_run(folder):
            inner.clear()
            yield from [folder] * mlflow.is_run(folder)
            continue
        seen.add(real)
        if (total := total + len(files)) > MAX_FILES:
            raise InputError(f"{top} has over {MAX_FILES:,} files. Give the folders of the logs.")
        inner[:] = sorted((n for n in inner if not n.startswith(".")), key=_natural)
        yield from (folder / n for n in sorted(files, key=_natural) if not n.startswith("."))


def _read_files(files: Mapping[Path, bool], request: Request, notes: list[str]) -> list[Log]:
    """The logs among `files`, each of which was either named outright or found in a folder."""
    claimed = defaultdict(list)
    logs, monitors, unread = list[Log](), list[Sheet](), list[Path]()
    for path, named in files.items():
        if reader := next((read for claims, read in _BY_NAME if claims(path)), None):
            claimed[reader].append(path)
        elif path.is_dir():
            logs += recorded_logs(path)
        elif path.name == "hparams.yaml":
            logs += lightning.failed_launch(path)
        elif path.name == "mlflow.db":
            notes.append(mlflow.DATABASE.format(path))
        elif (
            path.suffix.lower() in (".csv", ".tsv", ".log")
            or (named and len(files) == 1)
            or (named and path.suffix == ".txt")
        ):
            strict = named and (len(files) == 1 or path.suffix.lower() == ".csv")
            sheet = _open(path, request, strict)
            if sheet and not sheet.find("syllabus") and sb3.is_monitor(sheet):
                monitors.append(sheet)
            elif sheet and (found := _read_sheet(sheet, request, strict)):
                logs += found
            elif path.suffix != ".log" and not path.with_name("report.html").exists():
                unread.append(path)
    if unread:
        notes.append(f"Not read, as empty or with no column of steps: {listing(unread, most=3)}.")
    for reader, paths in claimed.items():
        logs += reader(paths)
    return lightning.join_resumed(_merge(logs + sb3.read_monitors(monitors)))


def _open(path: Path, request: Request, strict: bool) -> Sheet | None:
    asked = [*COLUMNS, *request.columns.values()]
    try:
        return open_sheet(path, asked, [*_HEADINGS, *request.metrics])
    except InputError:
        if strict:
            raise
        return None


def _read_sheet(sheet: Sheet, request: Request, strict: bool = True) -> list[Log]:
    if wandb.is_runs_table(sheet) and not sheet.find("syllabus") and not request.columns:
        if strict:
            raise InputError(wandb.RUNS_TABLE.format(sheet.path))
        return []
    for read in () if long_table.has_runs(sheet, request) else _BY_HEADER:
        if logs := read(sheet):
            return logs
    return long_table.read(sheet, request, strict)


def _merge(logs: list[Log]) -> list[Log]:
    """Make one log of a run that was logged in several ways, and give each log its config."""
    homes = defaultdict(list)
    for log in logs:
        alone = log.name or log.arm or log.seed is not None
        homes[log if alone else log.home].append(log)
    below = defaultdict(list)
    for home in homes:
        if isinstance(home, Path) and (
            outer := next((p for p in home.parents if p in homes), None)
        ):
            below[outer].append(home)
    for outer, inner in sorted(below.items(), reverse=True):
        # What lies within a run's folder is the same run, unless it is more logs of one kind.
        kinds = [_kind(log) for home in (outer, *inner) for log in homes[home]]
        if len(set(kinds)) == len(kinds):
            homes[outer] += [log for home in inner for log in homes.pop(home)]
    runs = [_joined(some) for some in homes.values()]
    # A folder's config files say nothing of one run, if it holds several.
    folders = [log.home if log.home.is_dir() else log.path.parent for log in runs]
    sizes = Counter(folders)
    return [
        replace(log, config=read_config(folder) | dict(log.config))
        if sizes[folder] == 1 and not (log.arm or log.name)
        else log
        for log, folder in zip(runs, folders, strict=True)
    ]


def _kind(log: Log) -> object:
    return "events" if tensorboard.is_events(log.path) else tuple(log.metrics)


def _joined(logs: list[Log]) -> Log:
    """One log with the metrics of all. Where two have a metric, the first gives it."""
    first = logs[0]
    if len(logs) == 1:
        return first
    owner = {name: log for log in reversed(logs) for name in log.metrics}

    def load(names: Sequence[str]) -> dict[str, Series]:
        shares = [(log, [name for name in names if owner[name] is log]) for log in logs]
        return {k: v for log, own in shares if own for k, v in log.load(own).items()}

    folder = first.home if first.home.is_dir() else first.path.parent
    config = {k: v for log in logs for k, v in log.config.items()}
    metrics = list(dict.fromkeys(name for log in logs for name in log.metrics))
    epoch = next((log.first_epoch for log in logs if log.first_epoch is not None), None)
    first = replace(first, first_epoch=epoch)
    return replace(first, path=folder, metrics=metrics, load=load, config=config, tabular=False)


def _no_logs(paths: Sequence[Path]) -> InputError:
    inner = [child for path in paths for child in sorted(path.glob("*/")) if holds_runs(child)]
    if inner:
        return InputError(f"{paths[0]} holds no runs of its own. Did you mean {inner[0]}?")
    if any((path / "mlflow.db").exists() or path.name == "mlflow.db" for path in paths):
        return InputError(mlflow.DATABASE.format("mlflow.db"))
    return InputError(
        f"{listing(paths, most=3)} holds no runs. Give a study's folder, CSV files with a column "
        "of steps, or the logs of W&B, TensorBoard, Lightning, Hugging Face's Trainer, "
        "Stable-Baselines3, Keras or MLflow. For a layout of your own, "
        "give syllabi.write_report a DataFrame."
    )
