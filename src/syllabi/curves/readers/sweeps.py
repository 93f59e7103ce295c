"""Notices logs that come from a sweep, where runs of one arm differ in a value that is tuned."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from syllabi.curves.readers import groups, naming
from syllabi.curves.readers.log import Log

_NUMBER = r"\d*[.,]?\d+(?:e[-+]?\d+)?"
_MENTION = re.compile(
    rf"[-_,]?(?<![a-z\d.])(?:({groups.TUNED}|rate)[-_=]?)?(\d+(?:\.\d+)?(?:e[-+]?\d+)?)", re.I
)


def readings(logs: Sequence[Log]) -> Iterator[list[Log]]:
    """The logs with their tuned values set apart: all that vary, and then fewer, down to a rate.

    What is left in their names and configs then tells the arms.
    """
    found = list(map(_values, logs, naming.names(logs)))
    names = dict.fromkeys(name for own in found for name in own)
    varied = [name for name in names if len({own.get(name) for own in found}) > 1]
    varied.sort(key=lambda name: not re.search("lr|rate", name, re.I))
    shared = _told(logs) or any(all(name in own for own in found) for name in varied)
    for count in range(len(varied) * shared, 0, -1):
        tuned = ({name: own[name] for name in varied[:count] if name in own} for own in found)
        yield list(map(_set_apart, logs, tuned))


def is_sweep(runs: Sequence[naming.Named]) -> bool:
    """Whether an arm was run with several values. With no other arms, the values are the arms."""
    settings = {(run.group, run.arm, *run.log.tuned.items()) for run in runs}
    arms = len({run.arm for run in runs}) > 1 or _told([run.log for run in runs])
    return arms and len(settings) > len({setting[:2] for setting in settings})


def _told(logs: Sequence[Log]) -> bool:
    return all(log.arm or log.label for log in logs)


def _values(log: Log, name: str) -> dict[str, float]:
    given = {
        setting: float(text.replace(",", "."))
        for setting, text in log.config.items()
        if groups.is_tuned(setting) and re.fullmatch(_NUMBER, text, re.I)
    }
    named = {word: float(text) for word, text in _MENTION.findall(name) if word}
    return {word: value for word, value in named.items() if value not in given.values()} | given


def _set_apart(log: Log, tuned: Mapping[str, float]) -> Log:
    values = tuned.values()
    config = {k: _without(text, values) for k, text in log.config.items() if k not in tuned}
    home, name = Path(_without(str(log.home), values)), _without(log.name, values)
    return replace(log, home=home, name=name, config=config, tuned=tuned)


def _without(text: str, values: Collection[float]) -> str:
    """`ours_lr0.1` or `ours_0.1` as `ours`. A bare whole number is more likely a seed."""

    def cut(found: re.Match[str]) -> str:
        mentions = float(found[2]) in values and (found[1] or not found[2].isdigit())
        return "" if mentions else found[0]

    return _MENTION.sub(cut, text)
