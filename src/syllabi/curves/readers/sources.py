"""From paths, globs, `LABEL=GLOB` and DataFrames to the logs that they hold."""

import fnmatch
import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from syllabi.core.errors import InputError, listing
from syllabi.curves.phrases import count, quoted
from syllabi.curves.readers import configs, metrics
from syllabi.curves.readers.formats import Reader, lines, reader_of
from syllabi.curves.readers.formats.table import KEYS, has_runs, read_table
from syllabi.curves.readers.joining import merge
from syllabi.curves.readers.log import Log, Request
from syllabi.curves.readers.run_folder import holds_runs, recorded_logs
from syllabi.curves.readers.spreadsheet import open_sheet, read_text
from syllabi.curves.readers.tables.numerals import looks_numeric
from syllabi.curves.readers.tables.sheet import Sheet, frame_sheet, is_frame
from syllabi.curves.table import COLUMNS

MAX_FILES = 1_000_000

_TABLES = (".csv", ".tsv")
_LOGS = (*_TABLES, ".jsonl")
_TEXTS = (".jsonl", ".ndjson", ".json", ".log", ".txt")
_PRINTED = re.compile(r".*\.(out|err|o\d+)|(std)?out(put)?(\.log|\.txt)?|log")
_PAGE = "report.html"
_KEYS = [heading for usual in KEYS.values() for heading in usual]
_HEADINGS = (*COLUMNS, *_KEYS, *metrics.STEPS, "time/total_timesteps", "value", "r", "l", "t")


def find_logs(sources: Sequence[Any], request: Request, notes: list[str]) -> list[Log]:
    """Every run in `sources`. What was passed over is added to `notes`."""
    given = defaultdict(list)
    for number, (label, source) in enumerate(map(_labelled, sources), start=1):
        name = f"DataFrame {number}" if len(sources) > 1 else "DataFrame"
        given[label].append(frame_sheet(source, name) if is_frame(source) else source)
    unlabelled = _read_sources(given.pop(None, []), request, notes)
    inner = {log: own for log in unlabelled if (own := log.name or log.arm)}
    labelled: dict[object, Log] = {}
    for label, some in given.items():
        picked, paths = [], []
        for source in some:  # a glob is tried on the names of runs within files, and then on paths
            picked += (matched := [log for log, name in inner.items() if _is_named(name, source)])
            paths += [] if matched else [source]
        known = listing(map(quoted, dict.fromkeys(inner.values())), most=12)
        for log in picked + _read_sources(paths, request, notes, known):
            other = labelled.setdefault(_identity(log), replace(log, label=label))
            if other.label != label:
                raise InputError(
                    f"{log.name or log.path} is matched by both {other.label}= and {label}=. "
                    "Narrow one glob."
                )
    rest = [log for log in unlabelled if _identity(log) not in labelled]
    split = {log.home for log in unlabelled if _identity(log) in labelled}
    if unmatched := [log for log in rest if log.home in split]:
        notes.append(f"Left out, as no label matches: {count(len(unmatched), 'run')}.")
    return [*labelled.values(), *(log for log in rest if log.home not in split)]


def given_paths(sources: Sequence[Any]) -> list[Path]:
    """The files and folders that `sources` name or match."""
    named = (source for _, source in map(_labelled, sources) if not is_frame(source))
    return [path for source in named for path in _expand(source)]


def _read_sources(
    sources: list[Any], request: Request, notes: list[str], runs: str = ""
) -> list[Log]:
    paths = list[Path]()
    for source in (source for source in sources if not isinstance(source, Sheet)):
        if not (found := _expand(source)):
            cure = "Give log files, or folders that hold them" + f", or one of {runs}" * bool(runs)
            raise InputError(f"There is no {source}: it matches no file. {cure}.")
        paths += found
    files = {os.path.abspath(file): file for path in paths for file in _walk(path)}
    logs, passed = _read_files([*files.values()], {*paths}, request)
    if paths and not any(log.metrics or log.damage for log in logs):
        why = _reasons(passed) or "Give logs with at least one evaluation."
        raise InputError(f"{listing(paths, most=3)} holds no runs. {why}")
    # Other files beside logs are nothing odd, unless they look like logs themselves.
    if odd := {p: why for p, why in passed.items() if p.is_dir() or p.suffix in _LOGS}:
        notes.append(f"Not read: {_reasons(odd)}")
    for sheet in (source for source in sources if isinstance(source, Sheet)):
        logs += _read(_reader(sheet, request) or list, [sheet], request)
    return logs


def _reasons(passed: Mapping[Path, str]) -> str:
    """Why files were passed over, once for all that have one reason."""
    alike = defaultdict(list)
    for path, why in passed.items():
        alike[why.replace(str(path), "", 1)].append(path)
    return " ".join(
        f"{listing(paths)}{': each' * (len(paths) > 1 and why[0] == ' ')}{why}"
        for why, paths in list(alike.items())[:5]
    )


def _is_named(name: str, source: Any) -> bool:
    return isinstance(source, str) and (name == source or fnmatch.fnmatchcase(name, source))


def _identity(log: Log) -> object:
    """What is the same when two sources give one run."""
    within = log.shares_home or not log.path.exists()
    return id(log.metrics) if within else os.path.abspath(log.home)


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
        report = folder != top and {_PAGE, "summary.csv"} <= {*files}
        whole = holds_runs(folder) or reader_of(folder)
        if real in seen or report or whole:
            inner.clear()
            yield from [folder] if whole and real not in seen else []
            continue
        seen.add(real)
        if (total := total + len(files)) > MAX_FILES:
            raise InputError(f"{top} has over {MAX_FILES:,} files. Give the folders of the logs.")
        inner[:] = sorted((n for n in inner if not n.startswith(".")), key=_natural)
        yield from (folder / n for n in sorted(files, key=_natural) if not n.startswith("."))


def _read_files(
    files: Sequence[Path], named: set[Path], request: Request
) -> tuple[list[Log], dict[Path, str]]:
    """The logs among `files`, and why each of the others was passed over."""
    claimed: dict[Reader, list[Path | Sheet]] = defaultdict(list)
    logs, passed = list[Log](), dict[Path, str]()
    for path in files:
        if reader := reader_of(path):
            claimed[reader].append(path)
        elif path.is_dir() and path in named:
            logs += recorded_logs(path)
        elif path.is_dir():
            passed[path] = f"{path} holds a study or recorded runs. Did you mean {path}?"
        elif path in named or not (path.match("summary*") and (path.parent / _PAGE).exists()):
            # A fault is an error in what is surely a log. Any other file is passed over.
            sure = path in named and (len(files) == 1 or path.suffix.lower() in _TABLES)
            try:
                sheet = _open(path, path in named, request)
                if reader := _reader(sheet, request):
                    claimed[reader].append(sheet)
                    continue
                curve = metrics.steps_among(sheet.header) and not _is_printed(path)
                sure = sure or bool(curve)
                sure = sure and (path in named or len(sheet.rows) > 0)
                logs += read_table(sheet, request)
            except InputError as error:
                if sure:
                    raise
                passed[path] = str(error)
    for reader, some in claimed.items():
        logs += _read(reader, some, request)
    # What a run printed only repeats its logs, if it has any.
    proper = [log for log in logs if log.path in named or not _is_printed(log.path)]
    return merge(
        proper if any(log.metrics for log in proper) and not request.patterns else logs
    ), passed


def _read(reader: Reader, sources: Sequence[Path | Sheet], request: Request) -> Iterator[Log]:
    for found in reader(sources):
        yield from read_table(found, request) if isinstance(found, Sheet) else [found]


def _is_printed(path: Path) -> bool:
    return bool(_PRINTED.fullmatch(path.name))


def _open(path: Path, named: bool, request: Request) -> Sheet:
    """The table in a file of text, if it has a step or says which run each row is from."""
    suffix = path.suffix.lower()
    usual = suffix in _TABLES or (suffix in _TEXTS and path.stem not in configs.NAMES)
    if not (named or usual or _is_printed(path)):
        raise InputError(f"{path} is not named like a log. Give such a file by its own path.")
    text = read_text(path)
    if request.patterns:
        return lines.matches(path, text, request.patterns)
    labels = [*_KEYS, *filter(None, [request.by, *map(request.columns.get, KEYS)])]
    known = [*_HEADINGS, *labels, *request.columns.values(), *request.metrics]
    sheet = open_sheet(path, text, known, labels)
    if suffix in _TABLES:
        if named or _is_log(sheet, request):
            return sheet
    elif _is_log(sheet, request) and not any(looks_numeric([h]) for h in sheet.header if h):
        return sheet
    else:
        sheet = lines.objects(path, text)
        # One object in a folder's JSON file is a summary or a config.
        if _is_log(sheet, request) and (named or suffix != ".json" or len(sheet.rows) > 1):
            return sheet
    raise InputError(
        f"{path} has no table or JSON lines with a step, an arm or a seed. Name the step with "
        f"--column step=NAME, or read free text with {lines.EXAMPLE}."
    )


def _is_log(sheet: Sheet, request: Request) -> bool:
    asked = map(sheet.find, request.columns.values())
    found = metrics.steps_among(sheet.header) or any(asked) or has_runs(sheet, request)
    return len(sheet.header) > 1 and bool(found or reader_of(sheet))


def _reader(sheet: Sheet, request: Request) -> Reader | None:
    """The reader for one tool's CSV file, if this is one."""
    return reader_of(sheet) if sheet.delimiter and not has_runs(sheet, request) else None
