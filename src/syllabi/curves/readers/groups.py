"""Finds each run's environment or data set for `--by`, and notices where groups are needed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from syllabi.core.errors import InputError, listing
from syllabi.curves.readers.log import Log, counts_epochs
from syllabi.curves.readers.tables.sheet import key
from syllabi.curves.table import Run

CUT = "\0"  # stands where something was taken out of a name
USUAL = ("env", "env_id", "env_name", "environment", "game", "dataset", "dataset_name", "task")
_EPOCHS = ("epochs", "max_epochs", "num_epochs", "n_epochs", "num_train_epochs")
_STEPS = ("max_steps", "total_steps", "max_iters", "n_timesteps")
TUNED = (
    "lr|learning[-_ ]?rate|step[-_ ]?size|eta|weight[-_ ]?decay|wd|momentum|dropout|warm[-_ ]?up|"
    "batch[-_ ]?size|bs|ent[-_ ]?coef|tuned"
)


@lru_cache(100_000)
def is_key(name: str, *meant: str) -> bool:
    """Whether any of `meant` stands for the setting or column `name`."""
    return not {key(name), key(name.rpartition(".")[2])}.isdisjoint(map(key, meant))


def is_plan(name: str) -> bool:
    """Whether `name` is a usual word for how long a run is meant to be."""
    return is_key(name, *_EPOCHS, *_STEPS)


@lru_cache(10_000)
def is_tuned(name: str) -> bool:
    """Whether `name` is a usual word for a value that is tuned, so that only its best counts."""
    return is_key(name, "rate") or bool(re.search(rf"(?<![a-z])({TUNED})(?![a-z])", key(name)))


def parts_runs(name: str) -> bool:
    """Whether runs that differ in this setting are no repeats of each other."""
    return is_plan(name) or is_key(name, *USUAL)


def find(log: Log, name: str, by: str) -> tuple[str, str] | None:
    """The run's value of `by`, and `name` without it."""
    values = [value for setting, value in log.config.items() if is_key(setting, by)]
    word = re.escape(values[0]) if values else rf"[^_/,{CUT}]+"
    lead = rf"(?:{re.escape(by)}[-_=]){'?' if values else ''}"
    if found := re.search(rf"(?<![a-z0-9]){lead}({word})(?![a-z0-9])", name, re.IGNORECASE):
        rest = name[: found.start()] + CUT + name[found.end() :]
        return values[0] if values else found[1], rest
    if values:
        return values[0], name
    parts = name.split("/")
    if (level := re.fullmatch(r"(?:folder|file)([1-9]?)", by)) and int(level[1] or 1) <= len(parts):
        return parts.pop(int(level[1] or 1) - 1).replace(CUT, "").strip("-_,. "), "/".join(parts)
    return None


def take(log: Log, name: str, by: str) -> tuple[str, str]:
    """`find`, or an error that lists what `--by` could be."""
    found = find(log, name, by)
    if found is None or not found[0]:
        choices = [*(k for k in USUAL if find(log, name, k)), *log.config, "folder"]
        raise InputError(
            f"{log.path} has no {by!r} in its columns, its config or its name. --by can be: "
            f"{listing(dict.fromkeys(choices), most=20)}."
        )
    return found


def differ(setting: str, values: Sequence[str]) -> bool:
    """Whether the values differ. Plans within a tenth do not, as data may vary with the seed."""
    lengths = [_length(value) for value in values] if is_plan(setting) else [0]
    return max(lengths) > 1.1 * min(lengths) if min(lengths) else len(set(values)) > 1


def varying(logs: Sequence[Log], names: Sequence[str], keys: Iterable[str]) -> dict[str, list[str]]:
    """Each run's value for those of `keys` that all runs have, and do not agree on."""
    values = {}
    for by in keys:
        found = [find(log, name, by) for log, name in zip(logs, names, strict=True)]
        own = [pair[0] for pair in found if pair and pair[0]]
        if len(own) == len(logs) and differ(by, own):
            values[by] = own
    return values


def crosses(arms: Sequence[str], values: Sequence[str], by: str) -> bool:
    """Whether the arms are compared within several of these values, as within environments."""
    met = defaultdict(set)
    for arm, value in zip(arms, values, strict=True):
        met[value].add(arm)
    cells, shared = Counter(zip(arms, values, strict=True)), sum(len(m) > 1 for m in met.values())
    # A column that has one run of each arm for each value is only another name for the seed.
    repeated, spans = max(cells.values()) > 1, len(cells) > len(set(arms))
    if parts_runs(by):
        return (shared > 1 and is_key(by, *USUAL)) or (spans and (repeated or shared > 0))
    return repeated and shared > 1


def with_plans(logs: Sequence[Log], names: Sequence[str], runs: Sequence[Run]) -> list[Log]:
    """The logs, as finished where a run got as far as its config, or every name, says it should."""
    ends = [run.last("step") + np.diff(run.columns["step"][-3:]).max(initial=0) for run in runs]
    said = [_plan_in_name(name, end) for name, end in zip(names, ends, strict=True)]
    planned = []
    for log, end, plan in zip(logs, ends, said, strict=True):
        keys = _EPOCHS if counts_epochs(log.step) else _STEPS
        if all(said) and len(set(said)) > 1 and log.step:
            log = replace(log, config={keys[0]: plan, **log.config})
        reached = any(0 < _length(v) <= end for k, v in log.config.items() if is_key(k, *keys))
        finished = reached and log.state == "unknown"
        planned.append(replace(log, state="finished") if finished else log)
    return planned


def _plan_in_name(name: str, end: float) -> str:
    """The 150 of `vit_150` or the 50k of `log-50k`, if the run ends there or after a cool-down."""
    words = re.findall(r"(?<![\d.])\d{2,9}[kKM]?(?![\d.])", re.sub(r"(?i)seed\W?_?\d+", "", name))
    return next((word for word in words if _length(word) <= end <= 1.2 * _length(word)), "")


def _length(text: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d*)?(?:e\+?\d+)?)([kKM]?)", text)
    return float(found[1]) * {"": 1, "k": 1e3, "m": 1e6}[found[2].lower()] if found else 0
