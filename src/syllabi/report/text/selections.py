"""What the runs that chose rows passed over, and which rows they took to be mislabelled."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from syllabi.curves.phrases import count, printable, series
from syllabi.curves.readers.run_folder import Folder

_SUSPECTS_SHOWN = 20


@dataclass(frozen=True)
class SuspectRow:
    """A row of suspects.csv: `runs` of an arm's `of_runs` took this `row` to be mislabelled."""

    syllabus: str
    row: int
    runs: int
    of_runs: int


class Account(NamedTuple):
    """One arm's selections at the end of training, in sentences and as a list."""

    label: str
    sentences: list[str]
    suspects: list[SuspectRow]


def accounts(folder: Folder | None) -> list[Account]:
    """An account of each arm that chose rows."""
    endings: dict[str, list[Mapping[str, Any]]] = {}
    for (label, _), record in (folder.records if folder else {}).items():
        if record.ending and record.ending.selection:
            endings.setdefault(label, []).append(record.ending.selection)
    return [_account(label, runs) for label, runs in endings.items()]


def _account(label: str, runs: list[Mapping[str, Any]]) -> Account:
    shares: Counter[str] = Counter()
    votes: Counter[int] = Counter()
    places: Counter[int] = Counter()  # each run lists its likeliest first
    for run in runs:
        shares.update({why: n / run["rows"] / len(runs) for why, n in run["passed_over"].items()})
        votes.update(run["suspects"])
        places.update({row: place for place, row in enumerate(run["suspects"])})
    ranked = sorted(votes, key=lambda row: (-votes[row], places[row]))
    sentences = ["Its last round held every row."]
    if shares:
        reasons = series(f"{share:.1%} that were {why}" for why, share in shares.most_common())
        over = f", on average over {count(len(runs), 'run')}" * (len(runs) > 1)
        sentences = [
            f"Its last round passed over {sum(shares.values()):.1%} of the rows{over}: {reasons}."
        ]
    if ranked:
        agreed = sum(2 * votes[row] > len(runs) for row in ranked)
        sentences.append(
            f"{count(agreed, 'row')} looked mislabelled{' in most runs' * (len(runs) > 1)}. The "
            f"likeliest, counted from 0, are {', '.join(map(str, ranked[:_SUSPECTS_SHOWN]))}."
        )
    if any(run["suspect_count"] > len(run["suspects"]) for run in runs):
        sentences.append("A log keeps only the likeliest rows; selection.suspects() has them all.")
    suspects = [SuspectRow(label, row, votes[row], len(runs)) for row in ranked]
    return Account(printable(label), sentences, suspects)
