"""Any table with a row for each evaluation or final score, of one run or of many.

This reads timm, Ultralytics, Ray Tune and Stable-Baselines3's `progress.csv`, and the sheets that
the readers of other formats make.
"""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from syllabi.core.errors import InputError, listing, unknown
from syllabi.curves.phrases import printable
from syllabi.curves.readers import configs, groups, metrics
from syllabi.curves.readers.log import Log, Request, Series, counts_epochs, in_order, no_points
from syllabi.curves.readers.spreadsheet import unguarded
from syllabi.curves.readers.tables import numerals
from syllabi.curves.readers.tables.labels import check_labels
from syllabi.curves.readers.tables.sheet import Sheet, key
from syllabi.curves.table import COLUMNS, Seed, State
from syllabi.runlog.records import MAX_SYLLABUSES

MAX_SEEDS = 1_000
MAX_RUNS = 200_000

# The usual headings of the columns that say which run a row is from.
KEYS = {
    "syllabus": ("syllabus", "arm", "method", "algorithm", "algo", "condition", "variant"),
    "seed": ("seed", "random_seed", "fold", "rep", "repeat", "replicate"),
    "name": ("run", "run_name", "run_id", "trial", "name"),
}
_PARTS_OF_A_RUN = ("split", "phase", "mode", "stage", "metric", "tag")
_STATES: dict[str, State] = {"running": "unfinished"}
_STATES |= dict.fromkeys(("crashed", "failed", "killed"), "failed")
_CALLS = (
    "Steps are W&B's own, which count calls to its log unless a step was passed. If the arms log "
    "at different rates, export the training step too"
)
# A file with such a name stands for its folder.
_PLAIN_NAME = re.compile(
    r"progress|results?|summary|metrics|log|history|scalars|trainer_(log|state)"
)


def read_table(sheet: Sheet, request: Request) -> list[Log]:
    """The table's runs. If it lacks the score, one log that only names its metrics."""
    keys = _key_columns(sheet, request)
    if keys and not len(sheet.rows):
        raise InputError(f"{sheet.path} has no scores. Give a row for each evaluation.")
    # A column that was asked for is a metric, even if it does not look like one.
    asked = map(sheet.find, (*request.metrics, *request.columns.values(), *COLUMNS))
    wanted = {*sheet.numeric, *asked, *metrics.among(metrics.CLOCKS, sheet.header)}
    names = [h for h in sheet.header if h and h in wanted and h not in keys.values()]
    step = next(iter(metrics.steps_among(names)), "")
    log = Log(sheet.path, home_of(sheet.path), dict.fromkeys(names, no_points), step=step)
    with suppress(InputError):  # it is raised again when all the logs are known
        request = metrics.settle([log], request, notes=[])
    scores = metrics.pick(log, request).scores
    logs = _Table(sheet, keys, scores, request).logs(log) if scores else [log]
    return [replace(log, **sheet.facts) for log in logs]


def home_of(path: Path) -> Path:
    """What stands for the run that a file logs."""
    plain = _PLAIN_NAME.fullmatch(path.stem)
    return path.absolute().parent if plain else path.with_suffix("")


def has_runs(sheet: Sheet, request: Request) -> bool:
    """Whether columns say which run a row is from, which no one tool's own format does."""
    return bool(_key_columns(sheet, Request(by=request.by)) or request.columns.keys() & KEYS.keys())


def _key_columns(sheet: Sheet, request: Request) -> dict[str, str]:
    """The headings of whatever plainly tells one run from another."""
    given = {ours: sheet.find(theirs) for ours, theirs in request.columns.items()}
    for ours in KEYS.keys() & given.keys():
        if not given[ours]:
            error = unknown("heading", request.columns[ours], sheet.header)
            raise InputError(f"{sheet.path}: {error}")
    if given.get("step") and given["step"] in (given.get("seed"), *map(sheet.find, KEYS["seed"])):
        raise InputError(
            f"{sheet.path}: {given['step']} tells runs apart, so it cannot be their step. A table "
            "of final scores needs no step, so leave out --column step=."
        )
    given["by"] = sheet.find(request.by or "")
    if {"Name", "State"} <= {*sheet.header}:  # W&B's table of runs, whose config may have a name
        given["name"] = "Name"
    taken = {*given.values(), *map(sheet.find, request.metrics)}
    keys = {"by": given["by"]} if given["by"] else {}
    for ours, usual in KEYS.items():
        found = (heading for heading in map(sheet.find, usual) if heading and heading not in taken)
        if chosen := given.get(ours) or next(found, None):
            keys[ours] = chosen
    if "syllabus" in keys and "name" in keys:
        keys.setdefault("seed", keys.pop("name"))
    return keys


class _Table:
    """The rows of each run, and the step of each row."""

    def __init__(
        self, sheet: Sheet, keys: dict[str, str], scores: list[str], request: Request
    ) -> None:
        self.sheet, self.keys, self.scores, self.notes = sheet, keys, scores, [*sheet.notes]
        self.numbers, self.labels = cache(self._numbers), cache(self._labels)
        self.scored = np.any([~np.isnan(self.numbers(name)) for name in scores], axis=0)
        self.step = self._step_column(request)
        self.steps = self._steps()
        self.runs = self._split()
        self.notes += [_CALLS] * (self.step == "_step" and len(self.runs) < len(self.steps))
        for name in scores:
            self._tell_apart(name)
        self._check_keys()
        if not self.step and (blank := listing(map(sheet.place, np.flatnonzero(~self.scored)))):
            self.notes.append(f"Left out, as without a score, is {blank}")
        if "syllabus" in keys:
            named = [(self._own("syllabus", rows), self._seed(rows), rows) for rows in self.runs]
            self.runs, doubts = check_labels(sheet, keys["syllabus"], named, self.steps)
            self.notes += doubts

    def logs(self, whole: Log) -> list[Log]:
        """A log for each run, with the other columns that never change within one as its config."""
        final = not self.step or (len(self.runs) > 1 and all(len(rows) == 1 for rows in self.runs))
        own = [heading for ours, heading in self.keys.items() if ours in KEYS]
        fixed = [h for h in self._settings() if h not in own and self._is_fixed(h)]
        names = [name for name in whole.metrics if name not in (*self.keys.values(), self.step)]
        logs = [
            replace(
                whole,
                metrics={name: partial(self._series, name, rows) for name in names},
                name=self._own("name", rows),
                config={heading: self._text(heading, rows[0]) for heading in fixed},
                step=self.step,
                state=self._state(rows) if final else "unknown",
                arm=self._own("syllabus", rows) or None,
                seed=self._seed(rows),
            )
            for rows in self.runs
        ]
        self.numbers.cache_clear()  # many tables are held at once
        self.labels.cache_clear()
        return logs

    def _numbers(self, name: str) -> np.ndarray:
        if name in self.scores and "%" in "".join(map(str, self.sheet.column(name).iloc[:100])):
            self.notes.append("Percentages are read as fractions, so 90% is 0.9")
        read = numerals.clock_reading if metrics.among(metrics.CLOCKS, [name]) else numerals.number
        return self.sheet.numbers(name, steps=bool(metrics.steps_among([name])), read=read)

    def _labels(self, heading: str) -> tuple[np.ndarray, list[str]]:
        """`Sheet.labels`, where cells that mean the same are the same."""
        codes, texts = self.sheet.labels(heading)
        texts = [unicodedata.normalize("NFC", unguarded(text)) for text in texts]
        if heading == self.keys.get("seed"):
            texts = [re.sub(r"^0*(\d+?)([.,]0{1,2})?$", r"\1", text) for text in texts]
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        return np.array([places[text] for text in texts], np.int32)[codes], list(places)

    def _text(self, heading: str, row: int) -> str:
        codes, texts = self.labels(heading)
        return texts[codes[row]]

    def _own(self, ours: str, rows: np.ndarray) -> str:
        return self._text(self.keys[ours], rows[0]) if ours in self.keys else ""

    def _seed(self, rows: np.ndarray) -> Seed | None:
        seed = self._own("seed", rows)
        return int(seed) if re.fullmatch(r"[0-9]{1,30}", seed) else seed or None

    def _state(self, rows: np.ndarray) -> State:
        """How a run with one final score ended. W&B's table of runs says so."""
        said = self._text("State", rows[0]) if "State" in self.sheet.header else ""
        return _STATES.get(said, "finished")

    def _step_column(self, request: Request) -> str:
        """The best of the columns that count training, among those that the scores' rows have."""
        asked = self.sheet.find(request.columns.get("step", ""))
        usual = metrics.steps_among([h for h in self.sheet.header if h not in self.scores])
        share = {h: self.sheet.column(h)[self.scored].count() for h in (asked, *usual) if h}
        found = [heading for heading, rows in share.items() if rows == max(share.values())]
        if len(found) < 2 or found[0] == asked or not any(map(counts_epochs, found)):
            return next(iter(found), "")
        step, epoch = min(found, key=counts_epochs), max(found, key=counts_epochs)
        steps, epochs = (np.diff(self.numbers(h)[self.scored]) for h in (step, epoch))
        if found[0] == epoch:  # an epoch is too coarse for scores that were taken within it
            return step if (epochs == 0).sum() > 1 else epoch
        starts_over = (epochs > 0).any() and (steps[epochs > 0] <= 0).all()
        return epoch if starts_over else step

    def _steps(self) -> np.ndarray:
        if not self.step:
            return np.ones(len(self.scored))  # a final score is a curve of one point
        steps = self.sheet.numbers(self.step, steps=True)
        for row in np.flatnonzero((steps < 0) | np.isinf(steps)):
            raise self.sheet.error(self.step, row, "must be a finite number, 0 or more. Correct it")
        for row in np.flatnonzero(np.isnan(steps) & self.scored):
            raise self.sheet.error(self.step, row, "is missing. Fill it in, or delete the row")
        return steps

    def _split(self, *more: str) -> list[np.ndarray]:
        """The rows that agree in the keys and in `more`, in order, if any of them has a score."""
        if not (headings := [*self.keys.values(), *more]):
            return [np.arange(len(self.steps))]
        runs = self.sheet.rows.groupby([self.labels(heading)[0] for heading in headings])
        if runs.ngroups > MAX_RUNS:
            raise self.sheet.error(headings[-1], -1, _too_many(MAX_RUNS))
        return sorted((r for r in runs.indices.values() if self.scored[r].any()), key=np.min)

    def _clashes(self, name: str, runs: Sequence[np.ndarray]) -> np.ndarray:
        """The pairs of rows that give one step of a run two values."""
        values, pairs = self.numbers(name), [np.empty((0, 2), int)]
        for rows in runs:
            rows = rows[~np.isnan(values[rows])]
            rows = rows[np.argsort(self.steps[rows], kind="stable")]
            differ = np.diff(self.steps[rows]) == 0
            if self.step:  # two runs may well have one final score
                differ &= values[rows[1:]] != values[rows[:-1]]
            pairs.append(np.column_stack([rows[:-1][differ], rows[1:][differ]]))
        return np.concatenate(pairs)

    def _tell_apart(self, name: str) -> None:
        """Two values for one step are two runs that some column tells apart, or else a restart."""
        if not len(clashes := self._clashes(name, self.runs)):
            return
        self._check_keys()  # an empty label is the likelier cause
        for heading in self._settings():
            runs, codes = self._split(heading), self.labels(heading)[0]
            # A column such as the learning rate also parts rows, but not into whole runs.
            starts = [self.steps[rows[self.scored[rows]]].min() for rows in runs]
            whole = np.median(starts) <= np.quantile(self.steps[self.scored], 0.25)
            left = self._clashes(name, runs)
            if not (whole and len(set(starts)) < len(runs) and len(left) < len(clashes)):
                continue
            if not (ours := self._role(heading)):
                parted = clashes[codes[clashes[:, 0]] != codes[clashes[:, 1]]]
                raise self._second_value(name, parted[0], heading)
            self.keys[ours], self.runs, clashes = heading, runs, left
            if ours == "syllabus":
                self.notes.append(f"The arms are taken from the column {printable(heading)}")
        if not self.step and "syllabus" in self.keys and "seed" not in self.keys:
            self.runs = list(np.flatnonzero(self.scored)[:, None])  # each row is a run
        elif len(clashes) and not self._are_restarts(name):
            raise self._second_value(name, clashes[0])

    def _role(self, heading: str) -> str | None:
        """What a column that tells runs apart stands for, if that is plain."""
        if groups.parts_runs(heading) or self._is_tuned(heading):
            return f"setting {heading}"
        text = heading not in self.sheet.numeric and key(heading) not in _PARTS_OF_A_RUN
        unnamed = not self.keys.keys() & {"syllabus", "name"}
        return "syllabus" if text and unnamed and ("seed" in self.keys or not self.step) else None

    def _is_tuned(self, heading: str) -> bool:
        return groups.is_tuned(heading) and heading in self.sheet.numeric

    def _are_restarts(self, name: str) -> bool:
        """Whether repeated steps can be later attempts, rather than runs that lack a column."""
        if not self.step or self.keys.keys() & KEYS.keys() == {"syllabus"}:
            return False
        anew = 0  # runs that go back to their first step
        for rows in (rows for rows in self.runs if len(self._clashes(name, [rows]))):
            steps = self.steps[rows[~np.isnan(self.numbers(name)[rows])]]
            starts = np.flatnonzero(np.diff(steps, prepend=np.inf) <= 0)
            if len(self.runs) > 1 and np.diff(starts, append=len(steps)).min() == 1:
                return False
            anew += (steps[1:] <= steps[0]).any()
        named = self.keys.keys() & {"syllabus", "name"}
        return len(self.runs) == 1 or anew <= (len(self.runs) / 2 if named else 0)

    def _second_value(self, name: str, pair: np.ndarray, differing: str = "") -> InputError:
        first, row = pair
        run = [f"{heading} {self._text(heading, row)!r:.60}" for heading in self.keys.values()]
        run += [f"step {self.steps[row]:.15g}"] * bool(self.step)
        free = [ours for ours in ("syllabus", "seed") if ours not in self.keys]
        flags = [f"--column {ours}={differing or 'HEADING'}" for ours in free]
        flags += [f"--by {differing or 'HEADING'}"] * ("by" not in self.keys)
        flags += [f"--column step={differing or 'HEADING'}"] * (not self.step)
        cure = " or ".join(flags) or "a table of one of them"
        if differing:
            cure = f"The two rows differ in {differing}. Give {cure}"
        else:
            cure = f"Delete the rows that do not count, or add a column that parts them ({cure})"
        earlier = f"{self.sheet.cell(name, first)!r} on {self.sheet.place(first)}"
        why = f"is a second value for {', '.join(run) or 'one run'}, after {earlier}. {cure}"
        return self.sheet.error(name, row, why)

    def _settings(self) -> list[str]:
        """The columns that may hold a run's settings, likeliest to part runs first."""
        rows, found = self.sheet.rows, list[tuple[bool, bool, int, str]]()
        sample = rows.iloc[:: max(1, len(rows) // 1_000)]
        for heading, cells in sample.items():
            known = groups.parts_runs(heading) or heading == self.keys.get("by")
            known |= not self.step and self._is_tuned(heading) and heading not in self.scores
            if not known and (
                heading in (*self.scores, self.step) or configs.is_incidental(heading)
            ):
                continue
            numeric, filled = heading in self.sheet.numeric, cells.notna().mean()
            repetitive = 2 * cells.astype(str).nunique() <= len(cells)
            if known or (filled > 0.5 and (repetitive or not (numeric or self.step))):
                found.append((not known, numeric, len(found), heading))
        return [heading for *_, heading in sorted(found)]

    def _is_fixed(self, heading: str) -> bool:
        # In a file of one run, a number that never changes is as likely a metric as a setting.
        if not self.keys and heading in self.sheet.numeric and not groups.is_plan(heading):
            return False
        codes = self.labels(heading)[0]
        return all((codes[rows] == codes[rows[0]]).all() for rows in self.runs)

    def _check_keys(self) -> None:
        seeds: dict[str, set[str]] = {}
        for rows in self.runs:
            empty = (h for h in self.keys.values() if not self._text(h, rows[0]))
            for heading in (h for h in empty if not self._is_tuned(h)):
                why = "is empty. Fill it in on every row, or delete a row that is not an evaluation"
                raise self.sheet.error(heading, rows[0], why)
            own = seeds.setdefault(self._own("syllabus", rows), set())
            own.add(self._own("seed", rows))
            if len(seeds) > MAX_SYLLABUSES:
                raise self.sheet.error(self.keys["syllabus"], rows[0], _too_many(MAX_SYLLABUSES))
            if len(own) > MAX_SEEDS:
                raise self.sheet.error(self.keys["seed"], rows[0], _too_many(MAX_SEEDS))

    def _series(self, name: str, rows: np.ndarray) -> Series:
        rows = rows[~np.isnan(self.numbers(name)[rows])]
        if counts_epochs(self.step):  # of an epoch's rows, the last stands
            rows = rows[np.diff(self.steps[rows], append=np.inf) != 0]
        return in_order(self.steps[rows], self.numbers(name)[rows]).noting(*self.notes)


def _too_many(limit: int) -> str:
    return f"is over the limit of {limit:,} kinds. Is this the right column? If so, split the file"
