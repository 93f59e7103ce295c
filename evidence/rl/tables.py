"""The tables of docs/evidence/rl.md, as `syllabi report` makes them from the stored curves."""

from functools import partial

import syllabi as sy
from evidence.markdown import table
from evidence.rl import CURVES, RATES, TUNING_RATES
from syllabi.report import Analysis


def analysis(name: str, baseline: str | None = None) -> Analysis:
    return sy.analyse(CURVES / f"{name}.csv", solved_above=0.9, baseline=baseline)


def comparison(world: str) -> str:
    (found,) = analysis(world, "uniform").tables
    return table(found.header, found.rows)


def tuning_means(world: str) -> dict[float, float]:
    """Uniform's mean steps to solve, by learning rate."""
    rows = analysis(f"tuning-{world}").summary
    return {float(row.syllabus): row.restricted_mean for row in rows}


def tuning() -> str:
    rows = ([w, *(f"{tuning_means(w)[rate]:,.0f}" for rate in TUNING_RATES)] for w in RATES)
    return table(["Uniform's mean steps at the rate", *map(str, TUNING_RATES)], rows)


TABLES = {**{world: partial(comparison, world) for world in RATES}, "tuning": tuning}
