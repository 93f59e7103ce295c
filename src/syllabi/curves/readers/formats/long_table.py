"""Any table with a row for each evaluation: of one run, or of many that columns tell apart."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from syllabi.core.errors import InputError, listing, unknown
from syllabi.curves.phrases import quoted
from syllabi.curves.readers import groups, metrics
from syllabi.curves.readers.formats._labels import check_labels
from syllabi.curves.readers.log import Log, Request, Series
from syllabi.curves.readers.numerals import CellError, Cells, read_numbers
from syllabi.curves.readers.spreadsheet import Sheet, unguarded
from syllabi.curves.table import AXES, COLUMNS, Seed
from syllabi.runlog.records import MAX_SYLLABUSES

MAX_SEEDS = 1_000
MAX_RUNS = 200_000

ARMS = ("syllabus", "arm", "method", "algorithm", "algo", "condition", "variant", "system")
NAMES = ("run", "run_name", "run_id", "trial")
STEPS = (
    *("step", "steps", "global_step", "env_step", "env_steps", "timestep", "timesteps"),
    *("total_timesteps", "iteration", "iter", "update", "epoch", "episode"),
)
HEADINGS = (*ARMS, *NAMES, *STEPS)

_MOST_LABEL_COLUMNS = 12

Key = tuple[str | None, Seed | None, str, str | None]  # a run's arm, seed, name and group


def has_runs(sheet: Sheet, request: Request) -> bool:
    """Whether columns say which run a row is from, which no one tool's own format does."""
    asked = request.columns.keys() & {"syllabus", "seed"}
    return bool(asked or sheet.find(*ARMS, *NAMES, "seed", *filter(None, [request.by])))


def read(sheet: Sheet, request: Request, strict: bool) -> list[Log]:
    """The table's runs. One without steps is an error if `strict`, and otherwise has none."""
    try:
        keys = _key_columns(sheet, request)
    except InputError:
        if strict:
            raise
        return []
    # A column that was asked for is a metric, even if it does not look like one.
    asked = [sheet.find(name) for name in (*request.metrics, *request.columns.values(), *COLUMNS)]
    names = [h for h in sheet.header if h in (*sheet.numeric, *asked) and h not in keys.values()]
    with suppress(InputError):  # it is raised again when all the logs are known
        request = metrics.settle([names], request)[0]
    picked = metrics.pick(names, request)
    if not picked.scores:
        return [Log(sheet.path, sheet.path.with_suffix(""), names, lambda _: {})]
    with sheet.locating_errors():
        table = _Table(sheet, keys, picked)
    if not table.runs:
        if strict:
            raise InputError(
                f"{sheet.path} has no scores below its header. Give a row for each evaluation."
            )
        return []
    configs = table.configs()
    return [
        Log(
            sheet.path,
            sheet.path.with_suffix(""),
            names,
            partial(table.load, key),
            name=key[2],
            config=configs[key] | ({keys["by"]: key[3]} if key[3] else {}),
            arm=key[0],
            seed=key[1],
            tabular=True,
        )
        for key in table.runs
    ]


def _key_columns(sheet: Sheet, request: Request) -> dict[str, str]:
    """The headings of the step, and of whatever tells one run from another."""
    for heading in request.columns.values():
        if not sheet.find(heading):
            raise InputError(f"{sheet.place()}: {unknown('heading', heading, sheet.header)}")
    given = {ours: sheet.find(theirs) for ours, theirs in request.columns.items()}
    given["by"] = request.by and sheet.find(request.by)
    taken = {*given.values(), *(sheet.find(name) for name in request.metrics)}
    keys = {"by": given["by"]} if given["by"] else {}
    for ours, usual in ("syllabus", ARMS), ("seed", ["seed"]), ("name", NAMES), ("step", STEPS):
        if ours == "name" and {"syllabus", "seed"} <= keys.keys():
            continue
        found = (each for each in map(sheet.find, usual) if each not in taken)
        if chosen := given.get(ours) or next(filter(None, found), None):
            keys[ours] = chosen
    if "syllabus" in keys and "name" in keys:
        keys["seed"] = keys.pop("name")
    if "step" in keys and keys["step"] in (keys.get("seed"), sheet.find("seed")):
        raise InputError(
            f"{sheet.place()}: {keys['step']} tells runs apart, so it cannot be their step. A "
            "table of final scores needs no step, so leave out --column step=."
        )
    if "step" not in keys and not keys.keys() & {"syllabus", "seed", "name"}:
        raise InputError(
            f"{sheet.place()}: no column for step. The headings are {sheet.describe_header()}. "
            "Rename one, or give --column step=HEADING."
        )
    return keys


class _Table:
    """The wanted columns as numbers, and the rows of each run."""

    def __init__(self, sheet: Sheet, keys: Mapping[str, str], picked: metrics.Picked) -> None:
        self.sheet, self.keys, self.step = sheet, keys, keys.get("step", "step")
        self.axes = [name for ours, name in picked.roles.items() if ours in AXES]
        numeric = list(dict.fromkeys([self.step, *self.axes, *picked.scores]))["step" not in keys :]
        others = [h for h in sheet.repetitive if h not in (*numeric, *keys.values())]
        others = sorted(others, key=sheet.numeric.__contains__)[:_MOST_LABEL_COLUMNS]
        cells, lines = sheet.read([*keys.values(), *numeric, *others])
        percent = any("%" in block for name in picked.scores for block in cells[name].blocks)
        self.notes = ["Percentages are read as fractions, so 90% is 0.9"] * percent
        self.numbers = read_numbers({h: cells[h] for h in numeric}, sheet.delimiter, self.step)
        self.numbers.setdefault(self.step, np.ones(len(lines)))  # final scores are one point each
        cells = {
            heading: cells[heading] for heading in (*keys.values(), *others) if heading != self.step
        }
        coded = {heading: cells.pop(heading).coded(MAX_SEEDS) for heading in others}
        self.labels = {h: pair for h, pair in coded.items() if len(pair[1]) <= MAX_SEEDS}
        for axis in self.step, *self.axes:
            values = self.numbers[axis]
            for row in np.flatnonzero((values < 0) | np.isinf(values) & (axis == self.step)):
                raise CellError(axis, int(row), "must be a finite number, 0 or more. Correct it")
        self.runs = self._group(cells, len(lines))
        if "syllabus" in keys and self.runs:
            by_seed: dict[tuple[str, Seed], np.ndarray]
            by_seed = {(str(k[0]), str(k[1:])): rows for k, rows in self.runs.items()}
            doubts = check_labels(by_seed, keys["syllabus"], self.numbers[self.step], lines)
            self.notes += [doubt.removesuffix(".") for doubt in doubts]

    def configs(self) -> dict[Key, dict[str, str]]:
        """Each run's value in the other columns that never change within a run."""
        fixed = {
            heading: (codes, texts)
            for heading, (codes, texts) in self.labels.items()
            if all((codes[rows] == codes[rows[0]]).all() for rows in self.runs.values())
        }
        return {
            key: {heading: texts[codes[rows[0]]] for heading, (codes, texts) in fixed.items()}
            for key, rows in self.runs.items()
        }

    def load(self, key: Key, names: Sequence[str]) -> dict[str, Series]:
        """One run's series."""
        if missing := [name for name in names if name not in self.numbers]:
            self.numbers |= self.sheet.numbers(self.step, missing)
        rows = self.runs[key]
        rows = rows[np.argsort(self.numbers[self.step][rows], kind="stable")]
        with self.sheet.locating_errors():
            return {name: self._series(key, name, rows) for name in names}

    def _group(self, cells: Mapping[str, Cells], size: int) -> dict[Key, np.ndarray]:
        coded = {o: cells[h].coded(MAX_RUNS) for o, h in self.keys.items() if o != "step"}
        for ours, (codes, texts) in coded.items():
            if len(texts) > MAX_RUNS:
                raise CellError(self.keys[ours], int(codes.argmax()), _too_many(MAX_RUNS))
        order = np.lexsort([np.zeros(size, bool), *(codes for codes, _ in coded.values())])
        order = order.astype(np.int32)
        changes = np.zeros(max(size - 1, 0), bool)
        for codes, _ in coded.values():
            changes |= np.diff(codes[order]) != 0
        spelt = np.split(order, np.flatnonzero(changes) + 1) if size else []
        runs, seeds = defaultdict(list), defaultdict(set)
        measured = [values for name, values in self.numbers.items() if name in self.sheet.header]
        for rows in sorted(spelt, key=lambda rows: rows[0]):
            own = {ours: texts[codes[rows[0]]] for ours, (codes, texts) in coded.items()}
            if not any(own.values()):  # blank rows
                rows = rows[np.any([~np.isnan(v[rows]) for v in measured], axis=0)]
                if not len(rows):
                    continue
            for ours in (
                ours for ours in ("syllabus", "seed", "name", "by") if own.get(ours) == ""
            ):
                why = "is empty. Fill it in on every row, or delete a row that is not an evaluation"
                raise CellError(self.keys[ours], rows[0], why)
            for row in rows[np.isnan(self.numbers[self.step][rows])]:
                raise CellError(self.step, row, "is missing. Fill it in, or delete the row")
            own = {o: unicodedata.normalize("NFC", unguarded(text)) for o, text in own.items()}
            whole = re.fullmatch(r"(\d{1,30})([.,]0{1,2})?", own.get("seed", ""))
            seed = int(whole[1]) if whole else own.get("seed")
            runs[own.get("syllabus"), seed, own.get("name", ""), own.get("by")].append(rows)
            seeds[own.get("syllabus")].add(seed)
            if len(seeds) > MAX_SYLLABUSES:
                raise CellError(self.keys["syllabus"], rows[0], _too_many(MAX_SYLLABUSES))
            if len(seeds[own.get("syllabus")]) > MAX_SEEDS:
                raise CellError(self.keys["seed"], rows[0], _too_many(MAX_SEEDS))
        return {key: np.sort(np.concatenate(parts)) for key, parts in runs.items()}

    def _series(self, key: Key, name: str, rows: np.ndarray) -> Series:
        # Rows for one step are merged, since loggers often write each metric on a row of its own.
        rows = rows[~np.isnan(self.numbers[name][rows])]
        steps, values = self.numbers[self.step][rows], self.numbers[name][rows]
        same_step = np.diff(steps) == 0
        clashes = same_step & (values[1:] != values[:-1])
        for index in np.flatnonzero(clashes | (values[1:] < values[:-1]) & (name in self.axes)):
            cell, line = self.sheet.cell(name, rows[index])
            earlier = f"{cell!r} on {self.sheet.unit} {line}"
            parts = [quoted(key[0] or key[2] or self.sheet.path.stem)]
            run = ", ".join(parts + [f"seed {key[1]}"] * (key[1] is not None))
            why = f"is less than {earlier}, an earlier step of {run}. Give the running total"
            if clashes[index]:
                why = f"is a second value for {run}, step {steps[index]:.15g}, after {earlier}. "
                why += self._cure(*rows[index : index + 2])
            raise CellError(name, rows[index + 1], why)
        first = np.append(True, ~same_step)[: len(steps)]
        return Series(steps[first], values[first], tuple(self.notes))

    def _cure(self, row: int, other: int) -> str:
        differ = [h for h, (codes, _) in self.labels.items() if codes[row] != codes[other]]
        differ.sort(key=lambda heading: not groups.is_usual(heading))
        flags = [f"--column {o}=HEADING" for o in ("syllabus", "seed") if o not in self.keys]
        if differ and "step" not in self.keys:
            return (
                f"There is no column for step. Give --column step={differ[0]} or --by {differ[0]}"
            )
        if not differ:
            return (
                f"Delete one row, or give each run its own seed{f' ({flags[-1]})' if flags else ''}"
            )
        flags = [flag.replace("HEADING", differ[0]) for flag in flags]
        flags += [f"--by {differ[0]}"] * ("by" not in self.keys)
        cure = " or ".join(flags) or "each run its own seed"
        return f"The two rows differ in {listing(differ)}. Give {cure}"


def _too_many(limit: int) -> str:
    return f"is over the limit of {limit:,} kinds. Is this the right column? If so, split the file"
