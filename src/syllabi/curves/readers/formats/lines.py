"""Text with a record on some of its lines: a JSON object, or what `--pattern` matches."""

import ast
import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from syllabi.core.errors import InputError, listing
from syllabi.curves.readers import metrics
from syllabi.curves.readers.formats.table import KEYS
from syllabi.curves.readers.tables.numerals import CUT_SHORT, is_cut
from syllabi.curves.readers.tables.sheet import Sheet, records_sheet

EXAMPLE = r"--pattern 'step +(?P<step>\d+).*loss +(?P<loss>\S+)'"

_OBJECT = re.compile(r"""\{\s*["']""")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d")
_decode = json.JSONDecoder(parse_constant=lambda _: math.inf).raw_decode


def check_pattern(pattern: str) -> str:
    """`pattern`, with groups named as Python names them, if it can give a score."""
    pattern = re.sub(r"\(\?<(?=\w)", "(?P<", pattern)
    try:
        names = list(re.compile(pattern).groupindex)
    except re.error as error:
        raise InputError(f"--pattern is no regular expression: {error}. Correct it.") from None
    if not names:
        raise InputError(f"--pattern must name its groups, as in {EXAMPLE}.")
    return pattern


def objects(path: Path, text: str) -> Sheet:
    """JSON lines, after any prefix. Python's way to print a dict is read too."""
    with suppress(ValueError, TypeError, RecursionError):
        if re.match(r"\s*\[\s*\{", text):  # the same objects, saved as one list
            listed = dict(enumerate(map(dict, _decode(text.lstrip())[0]), start=1))
            return _stepped(records_sheet(path, listed, unit="entry"))
    records, broken = {}, []
    for number, line in enumerate(text.split("\n"), start=1):
        if not (start := _OBJECT.search(line)):
            continue
        if (record := _object(line[start.start() :])) is not None:
            moment = _MOMENT.search(line, 0, start.start())
            records[number] = {"timestamp": moment[0]} | record if moment else record
        elif metrics.steps_among(re.findall(r"[\w/]+", line)) or not start.start():
            broken.append(number)
    note = f"Lines that are cut short or damaged are left out: line {listing(broken)}"
    return _stepped(records_sheet(path, records, notes=(note,) if broken else ()))


def matches(path: Path, text: str, wanted: Sequence[str]) -> Sheet:
    """A row for each match of each pattern, with a column for each named group."""
    patterns, records, note = list(map(re.compile, wanted)), {}, ""
    for number, line in enumerate(text.split("\n"), start=1):
        matches = filter(None, (pattern.search(line) for pattern in patterns))
        if record := {name: cell for m in matches for name, cell in m.groupdict().items() if cell}:
            records[number] = record
    if not records:
        raise InputError(f"{path} has no line that --pattern matches.")
    for name, cell in record.items():  # of a last line that has no newline
        above = [[earlier[name]] for earlier in records.values() if name in earlier][:-1]
        if not note and line.endswith(cell) and is_cut([cell], above):
            note = f"{CUT_SHORT}: {line!r:.60}"
            del records[number]
    if not any(metrics.steps_among(list(pattern.groupindex)) for pattern in patterns):
        records = {number: record | {"step": 0} for number, record in records.items()}
    return _stepped(records_sheet(path, records, notes=(note,)))


def _stepped(sheet: Sheet) -> Sheet:
    """A record that lacks its step or its run belongs to the last that had one."""
    rows, steps = sheet.rows, metrics.steps_among(sheet.header)
    if not steps:
        return sheet
    stepless = rows[steps].isna().all(axis=1)
    held = {step: rows[step].mask(stepless, rows[step].ffill()) for step in steps}
    keys = filter(None, (sheet.find(*usual) for usual in KEYS.values()))
    rows = rows.assign(**held, **{key: rows[key].ffill().bfill() for key in keys})
    return sheet.holding(rows[~stepless.cummin()])  # settings may come first


def _object(text: str) -> dict[str, Any] | None:
    try:
        return _decode(text)[0]
    except (ValueError, RecursionError):
        literal = re.sub(r": -?(nan|inf)\b", ": 1e999", text[: text.rfind("}") + 1])
    try:
        record = ast.literal_eval(literal)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None
    return record if isinstance(record, dict) else None
