"""Finds each run's environment or data set for `--by`, and notices where `--by` is needed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from syllabi.core.errors import InputError, listing
from syllabi.curves.readers.log import Log
from syllabi.curves.readers.spreadsheet import key

CUT = "\0"  # stands where something was taken out of a name
USUAL = ("env", "env_id", "env_name", "environment", "game", "dataset", "dataset_name", "task")


def is_key(name: str, by: str) -> bool:
    """Whether `by` means the setting or column `name`."""
    return key(by) in (key(name), key(name.rpartition(".")[2]))


def is_usual(name: str) -> bool:
    """Whether `name` is a usual word for an environment or a data set."""
    return any(is_key(name, usual) for usual in USUAL)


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


def varying(logs: Sequence[Log], names: Sequence[str], keys: Iterable[str]) -> dict[str, list[str]]:
    """Each run's value for those of `keys` that all runs have, and do not agree on."""
    values = {}
    for by in keys:
        found = [find(log, name, by) for log, name in zip(logs, names, strict=True)]
        own = [pair[0] for pair in found if pair and pair[0]]
        if len(own) == len(logs) and len(set(own)) > 1:
            values[by] = own
    return values


def crosses(arms: Sequence[str], values: Sequence[str], by: str) -> bool:
    """Whether the arms are compared within several of these values, as within environments."""
    met = defaultdict(set)
    for arm, value in zip(arms, values, strict=True):
        met[value].add(arm)
    # A column that has one run of each arm for each value is only another name for the seed.
    repeated = max(Counter(zip(arms, values, strict=True)).values()) > 1
    return (repeated or is_usual(by)) and sum(len(some) > 1 for some in met.values()) > 1
