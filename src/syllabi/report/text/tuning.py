"""What was tuned and chosen, what that cost, and which grids are too narrow."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from syllabi.curves.phrases import count, printable, quoted, series
from syllabi.curves.tuning.searches import Search, Values
from syllabi.report.text.tables import Table
from syllabi.report.text.wording import number


def written(values: Values | None) -> str:
    """`rate 0.1, warm 2`."""
    return printable(", ".join(f"{name} {value}" for name, value in (values or {}).items()))


def findings(searches: Sequence[Search], chosen_among: int = 1) -> Iterator[str]:
    """Which grids to widen, and how the choices were made."""
    narrow: dict[str, list[str]] = defaultdict(list)
    for search in searches:
        for name in search.edges:
            grid, value = search.grid[name], (search.chosen or {})[name]
            side = "around" if len(grid) == 1 else "above" if value == max(grid) else "below"
            narrow[f"{printable(name)} {side} {value}"].append(_whose(search))
    for edge, whose in narrow.items():
        yield (
            f"Widen the grid of {edge}, for every arm. That edge was best for {series(whose, 4)}, "
            "and no win is given over an arm that may not be tuned."
        )
    if unchosen := [_whose(search) for search in searches if search.chosen is None]:
        yield f"No values have been chosen for {series(unchosen, 4)}."
    sizes = [len(search.trials) for search in searches]
    if chosen_among > 1:
        uneven = f" The arms had from {min(sizes)} to {max(sizes)} runs, so were not tuned alike."
        yield (
            f"Each arm's best of up to {chosen_among} settings was chosen on the runs that are "
            "compared. The intervals allow for that, but the means are a little too good."
        ) + uneven * (min(sizes) < max(sizes))
    elif searches:
        yield (
            f"Tuning took {count(sum(sizes), 'trial')} and "
            f"{number(sum(search.seconds for search in searches))} seconds, and chose on "
            f"{printable(searches[0].scoring.metric)}. Only runs with fresh seeds are compared."
        )


def table(searches: Sequence[Search]) -> list[Table]:
    """A table with a row for each search, if there are any."""
    columns = {
        "Method": [printable(x.label) for x in searches],
        "Group": [printable(x.group or "") for x in searches],
        "Budget": [f"{x.budget:,}" if x.budget else "" for x in searches],
        "Chosen": [written(x.chosen) + " (at an edge)" * bool(x.edges) for x in searches],
        "Trials": [str(len(x.trials)) for x in searches],
        "Lost": [str(sum(math.isnan(score) for _, score in x.trials) or "") for x in searches],
        "Seconds": [number(x.seconds) if x.seconds > 0 else "" for x in searches],
    }
    shown = {heading: cells for heading, cells in columns.items() if any(cells)}
    note = "Each arm's best values, and the trials that it took to find them."
    note += " A trial that failed or diverged is lost." * ("Lost" in shown)
    rows = [list(row) for row in zip(*shown.values(), strict=True)]
    return [Table("Tuning", note, list(shown), rows)] * bool(rows)


def _whose(search: Search) -> str:
    where = f" in {quoted(search.group)}" if search.group else ""
    return quoted(search.label) + (f" at {search.budget:,}" if search.budget else where)
