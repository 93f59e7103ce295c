"""The verdict and the tables of a study with several budgets."""

from collections.abc import Iterator, Sequence

from syllabi.core.scoring import Scoring
from syllabi.curves.phrases import count, printable, quoted, series
from syllabi.curves.stats.inference import FEWEST_RUNS
from syllabi.curves.tuning.rows import BudgetRow
from syllabi.curves.tuning.searches import Search
from syllabi.report.text.headline import VERBS
from syllabi.report.text.tables import Table
from syllabi.report.text.wording import number, ratio, signed

MOST_NAMED = 3

_SIGNS = {"at least": ">", "at most": "<", None: ""}


def verdict(
    rows: Sequence[BudgetRow], unit: str, scoring: Scoring, searches: Sequence[Search]
) -> Iterator[str]:
    """The decision, and then each arm's speed-ups."""
    baseline, arms = quoted(rows[0].baseline), dict[str, list[BudgetRow]]()
    for row in (row for row in rows if row.syllabus != row.baseline):
        arms.setdefault(quoted(row.syllabus), []).append(row)
    compared = [row for row in rows if row.result]
    wins = [row for row in compared if row.result == "better"]
    ranked = sorted(arms, key=lambda arm: -sum(row.result == "better" for row in arms[arm]))
    claims = [f"{arm} {claim}" for arm in ranked if (claim := _claim(arms[arm], baseline))]
    claims[MOST_NAMED:] = ["the table has the other arms"] * (len(claims) > MOST_NAMED)
    basis = f"{printable(scoring.metric)} at equal {unit}"
    if claims:
        decision = f"{'On' if wins else 'No winner on'} {basis}{',' if wins else ':'} "
        decision += "; ".join(claims)
    elif not compared:
        decision = "No verdict, as there are not scores for both a baseline and another arm"
    elif all(row.difference_low is None for row in compared):
        decision = f"Too few seeds to name a winner, as that takes {FEWEST_RUNS} runs that differ"
    else:
        decision = f"No winner on {basis}: no difference from the baseline {baseline} is shown"
    if wins and all(row.time_result != "better" for row in wins):
        decision += ", but no win holds at equal seconds"
    narrow = series(dict.fromkeys(printable(name) for x in searches for name in x.edges))
    yield decision + f"; note that the grid of {narrow} is too narrow" * bool(narrow) + "."
    for arm in ranked[:MOST_NAMED]:
        if effects := [f"{_effect(x)} at {x.budget:,}" for x in arms[arm] if x.result]:
            yield f"Against {baseline}, {arm} had {series(effects)}."
    if any(row.speedup is None for row in compared):
        yield (
            "Where the baseline's curve is flat or ends, no speed-up can be read, and the "
            "difference in score is given. To read one, add budgets or seeds."
        )


def tables(rows: Sequence[BudgetRow], unit: str, scoring: Scoring) -> list[Table]:
    """Score against budget with the speed-ups, and then the speed-ups in wall time."""

    def table(title: str, measure: str, prefix: str, note: str) -> Table:
        body = [
            [
                printable(row.syllabus),
                f"{row.budget:,}",
                number(getattr(row, measure), 3 if prefix else 4) if row.runs else "",
                *_figures(row, prefix),
                "baseline"
                if row.syllabus == row.baseline
                else getattr(row, f"{prefix}result") or "",
            ]
            for row in rows
        ]
        header = ["Method", "Budget", "Mean", "Speed-up", "Interval", "Result"]
        return Table(title, note, header, body)

    scores = (
        "The mean final score of whole runs. A speed-up is what the baseline needs for that score, "
        "over what this arm spent; > and < are bounds. Intervals are at 95%, allowing for every "
        "comparison."
    )
    return [
        table(f"{printable(scoring.metric)}: speed-up in {unit}", "final", "", scores),
        table("Seconds: speed-up in wall time", "seconds", "time_", "The mean seconds of a run."),
    ][: 1 if unit == "seconds" else 2]


def _claim(rows: Sequence[BudgetRow], baseline: str) -> str:
    parts: list[str] = []
    for result, verb in VERBS.items():
        if budgets := [f"{row.budget:,}" for row in rows if row.result == result]:
            where = f"budget{'s' * (len(budgets) > 1)} {series(budgets)}"
            where = f"all {count(len(rows), 'budget')}" if len(budgets) == len(rows) > 2 else where
            parts.append(f"{verb} {'it' if parts else f'the baseline {baseline}'} at {where}")
    speeds = sorted(x.speedup for x in rows if x.speedup and not x.bound and x.result in VERBS)
    span = " to ".join(dict.fromkeys(map(ratio, speeds[:1] + speeds[-1:])))
    some = ", where that can be read" * (len(speeds) < sum(row.result in VERBS for row in rows))
    return " but ".join(parts) + f" ({span} times as fast{some})" * bool(span)


def _effect(row: BudgetRow) -> str:
    figure, interval = _figures(row, "")
    what = "a difference in" if row.speedup is None else "a speed-up of"
    return f"{what} {figure.replace('score', 'score of')}" + f" ({interval})" * bool(interval)


def _figures(row: BudgetRow, prefix: str) -> tuple[str, str]:
    """The speed-up and its interval. Where there is none, those of the difference in score."""
    value, *ends = (getattr(row, f"{prefix}speedup{end}") for end in ("", "_low", "_high"))
    if value is not None:
        figure, write = f"{_SIGNS[getattr(row, f'{prefix}bound')]}{ratio(value)}x", ratio
    elif row.difference is not None and not prefix:
        figure, write = f"score {signed(row.difference)}", signed
        ends = [row.difference_low, row.difference_high]
    else:
        return "", ""
    return figure, " to ".join(write(end) for end in ends if end is not None)
