"""Tells each run's arm, seed and group from its name and its config, where that is plain."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from syllabi.curves.readers import configs, groups
from syllabi.curves.readers.log import Log
from syllabi.curves.table import Seed

_SEEDS = [
    re.compile(r"(?:(?<![a-z])seed|(?-i:(?<=[a-z])Seed))[-_= ]?(\d{1,30})(?!\d)", re.IGNORECASE),
    re.compile(r"__(\d{1,9})(?=__\d{10}(/|$))"),  # CleanRL's ENV__NAME__SEED__TIME
    re.compile(r"(?<![a-zA-Z0-9])s(\d{1,9})(?=/|$)"),
]
_SEED_KEY = re.compile(r"(.*\.)?(seed|random_seed|seed_everything|random_state)", re.IGNORECASE)
_TIME = (
    r"\d{4}-?\d\d-?\d\d[-_T/ ]\d\d[-_:.]?\d\d([-_:.]?\d\d)?|1\d{9}(\.\d+)?"
    r"|[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d[^/]*"
)
_LAUNCH_FOLDER = re.compile(rf"(?<![^/])(version_\d+|{_TIME})(?![^/])")
_LAUNCH = re.compile(rf"(?<![^/])version_\d+(?![^/])|(?<!\d)({_TIME})(?!\d)")
_NUMBERED = re.compile(r"(?:(?:^|[-_/ ])(?:run|rep|trial)[-_ ]?|^|[-_/ ])(\d{1,9})$", re.IGNORECASE)
_GAP = re.compile(rf"[-_,. ]*{groups.CUT}[-_,. ]*")
_RESUMED = re.compile(r"(^|[-_/. ])(resumed?|restart(ed)?|cont(inued?)?|part)[-_ ]?\d*", re.I)


@dataclass(eq=False)
class Named:
    """A log, and who it is taken to be."""

    log: Log
    name: str  # what tells it from the other logs
    stem: str  # that name, without its seed and group
    seed: Seed | None
    seed_from: str
    group: str | None
    arm: str = ""
    arm_from: str = "its name"


def identify(logs: Sequence[Log], by: str | None) -> list[Named]:
    """Give each log an arm and a seed. Runs that do not plainly repeat each other stay apart."""
    runs = [_parse(log, name, by) for log, name in zip(logs, names(logs), strict=True)]
    arms = defaultdict(set)
    for log in logs:
        arms[log.label].add(log.arm)
    for run in runs:
        label, arm = run.log.label, run.log.arm
        if label:
            run.arm = f"{label}/{arm}" if arm and len(arms[label]) > 1 else label
            run.arm_from = "LABEL=GLOB"
        elif arm:
            run.arm, run.arm_from = arm, "the log"
    if free := [run for run in runs if not run.arm]:
        _name_arms(free, by)
    # A run with no seed is paired with no other, so what stands for its seed is its own.
    for number, run in enumerate(runs, start=1):
        if run.seed is None:
            run.seed = f"#{number:0{len(str(len(runs)))}}"
    return runs


def names(logs: Sequence[Log]) -> list[str]:
    """Each log's path below the folder that all share, and then its own name."""
    homes = [Path(os.path.abspath(log.home)).parts for log in logs]
    shared = len(os.path.commonprefix(homes))  # noqa: RUF071
    if any(len(home) == shared and not log.name for home, log in zip(homes, logs, strict=True)):
        shared -= 1
    return [
        "/".join([*home[shared:], *filter(None, [log.name])])
        for home, log in zip(homes, logs, strict=True)
    ]


def lineage(log: Log) -> tuple[object, ...]:
    """What the launches of one run have in common, as far as their names and seeds go."""
    path = "/".join(filter(None, [os.path.abspath(log.home), log.name]))
    run = _parse(log, path, None)
    stem = _tidy(_LAUNCH.sub(groups.CUT, _RESUMED.sub("", run.stem)))
    return log.label, run.seed, log.arm or re.sub(r"[-_/ ]?\d+$", "", stem)


def is_launch(name: str) -> bool:
    """Whether `name` only says when a run was launched, or with which seed."""
    return bool(
        _LAUNCH.fullmatch(name) or _SEEDS[0].fullmatch(name) or re.fullmatch(r"[-\d_]{8,}", name)
    )


def _parse(log: Log, name: str, by: str | None) -> Named:
    seed, seed_from, stem = log.seed, "the log" if log.seed is not None else "", name
    if found := next(filter(None, (pattern.search(name) for pattern in _SEEDS)), None):
        stem = name[: found.start()] + groups.CUT + name[found.end() :]
        if seed is None:
            seed, seed_from = int(found[1]), "its name"
    for setting, value in sorted(log.config.items(), key=lambda item: len(item[0])):
        if seed is None and _SEED_KEY.fullmatch(setting) and re.fullmatch(r"\d{1,30}", value):
            seed, seed_from = int(value), "its config"
    group, stem = groups.take(log, stem, by) if by else (None, stem)
    stem = stem if seed is None else _LAUNCH.sub(groups.CUT, stem)
    return Named(log, name, _tidy(stem), seed, seed_from, group)


def _name_arms(runs: list[Named], by: str | None) -> None:
    stems = _trim([run.stem for run in runs])
    short = _without_launches(runs, stems)
    seeded = all(run.seed is not None for run in runs)
    configured = _describe(runs, by)
    uninformative = len(set(short)) == 1 or (seeded and len(set(short)) == len(runs))
    sizes = Counter(configured).values()
    if uninformative and len(sizes) > 1 and min(sizes) > 1 and not _clash(runs, configured):
        stems = [""] * len(runs)
    elif len(set(short)) > 1 or seeded:
        stems = short if len(set(short)) < len(set(stems)) and not _clash(runs, short) else stems
    elif len(set(stems)) == 1 and not any(run.seed is not None or run.group for run in runs):
        stems = _distinct(runs)
    for stem in dict.fromkeys(stems):
        alike = [run for run, own in zip(runs, stems, strict=True) if own == stem]
        for run, settings in zip(alike, _describe(alike, by), strict=True):
            run.arm = ", ".join(filter(None, [stem, settings])) or _shared_name(runs)
            if settings:
                run.arm_from = "its name and config" if stem else "its config"


def _without_launches(runs: list[Named], stems: list[str]) -> list[str]:
    """The names without what counts launches: `version_3`, a time, or the 3 of `ppo_3`."""
    stems = _trim([_tidy(_LAUNCH_FOLDER.sub(groups.CUT, stem)) for stem in stems])
    found = [
        None if run.seed_from in ("its name", "the log") else _NUMBERED.search(stem)
        for run, stem in zip(runs, stems, strict=True)
    ]
    numbers = defaultdict(set)
    for match in filter(None, found):
        numbers[match.string[: match.start()]].add(int(match[1]))
    # The numbers of `width_128` and `width_256` are settings.
    if not all(max(n) <= 2 * len(n) or n & {0, 42} for n in numbers.values()):
        return stems
    return _trim([s[: m.start()] if m else s for s, m in zip(stems, found, strict=True)])


def _describe(runs: Sequence[Named], by: str | None) -> list[str]:
    """The settings in which each run differs from the others."""
    keys = [k for k in configs.differing([r.log for r in runs]) if not groups.is_key(k, by or "")]
    if len(runs) > 2 and len({run.seed for run in runs}) > 1:
        # A setting that changes with every run, such as a path, is no arm.
        keys = [k for k in keys if len({run.log.config[k] for run in runs}) < len(runs)]
    told: list[tuple[str, ...]] = [()] * len(runs)
    for name in keys:  # only as many as it takes to tell them apart
        more = [(*t, f"{name}={r.log.config[name]:.40}") for t, r in zip(told, runs, strict=True)]
        told = more if len(set(more)) > len(set(told)) else told
    return [", ".join(settings) for settings in told]


def _clash(runs: Sequence[Named], arms: Sequence[str]) -> bool:
    pairs = zip(runs, arms, strict=True)
    keys = [(a, r.group, r.seed, *r.log.tuned.items()) for r, a in pairs if r.seed is not None]
    return len(set(keys)) < len(keys)


def _distinct(runs: Sequence[Named]) -> list[str]:
    """Each run's name, with its folder or its number where two have the same."""
    own = [stem or run.name for run, stem in zip(runs, _trim([r.name for r in runs]), strict=True)]
    for tags in [run.log.path.name[:8] for run in runs], range(1, len(runs) + 1):
        counts = Counter(own)
        tagged = [f"{n} ({t})" if counts[n] > 1 else n for n, t in zip(own, tags, strict=True)]
        if len(set(tagged)) == len(tagged):
            break
    return tagged


def _trim(names: list[str]) -> list[str]:
    """The names without the folders that all have, or a shared start or end such as `_lr_3`."""
    if len(set(names)) < 2:
        return names
    paths = [name.split("/") for name in names]
    common = set.intersection(*map(set, paths))
    shorter = ["/".join(part for part in parts if part not in common) for parts in paths]
    names = shorter if all(shorter) and len(set(shorter)) == len(set(names)) else names
    for way in 1, -1:
        words = [name.split("_")[::way] for name in names]
        shared = os.path.commonprefix(words)  # noqa: RUF071
        shorter = ["_".join(own[len(shared) :][::way]) for own in words]
        if re.search(r"\d", "".join(shared)) and all(name[:1].isalpha() for name in shorter):
            names = shorter
    return names


def _shared_name(runs: Iterable[Named]) -> str:
    return Path(os.path.commonpath([os.path.abspath(run.log.home) for run in runs])).name or "run"


def _tidy(name: str) -> str:
    """Close the gaps where a seed, a group or a launch was cut out."""
    parts = (_GAP.split(part) for part in name.split("/"))
    return "/".join(filter(None, ("_".join(filter(None, pieces)) for pieces in parts)))
