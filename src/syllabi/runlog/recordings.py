"""What must be checked before recorded runs are compared, since nobody planned them together."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from syllabi.runlog.records import RunRecord, rule_version, versioned


def arm_labels(records: Sequence[RunRecord]) -> list[str]:
    """Each run's label. One that is only its syllabus's name gains the options that differ.

    Any other gains the version of its rule, if runs of a later one have the same label.
    """
    unlabelled: dict[str, dict[int, dict[str, str]]] = defaultdict(dict)
    latest: dict[str, int] = defaultdict(int)
    for index, record in enumerate(records):
        if record.syllabus == record.options.get("type"):
            unlabelled[record.syllabus][index] = dict(_flat(record.options))
        else:
            latest[record.syllabus] = max(latest[record.syllabus], rule_version(record.options))
    labels = [
        versioned(r.syllabus, r.options)
        if rule_version(r.options) < latest[r.syllabus]
        else r.syllabus
        for r in records
    ]
    for name, runs in unlabelled.items():
        keys = dict.fromkeys(key for options in runs.values() for key in options)
        differing = [key for key in keys if len({own.get(key) for own in runs.values()}) > 1]
        told = {
            index: ", ".join(f"{key}={own[key]}" for key in differing if key in own)
            for index, own in runs.items()
        }
        variants = sorted(set(told.values()))
        for index, options in told.items():
            if max(map(len, variants)) > 60:
                options = f"options {variants.index(options) + 1}"
            labels[index] = f"{name}({options})" if options else name
    return labels


def tokens_per_step(record: RunRecord) -> float | None:
    """The mean size of a step, in a run that has trained and counted tokens."""
    if record.use and record.use.unit == "tokens" and (steps := record.curves["step"][-1]):
        return float(sum(record.use.amounts) / steps)
    return None


def _flat(options: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in options.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value if isinstance(value, str) else json.dumps(value)
