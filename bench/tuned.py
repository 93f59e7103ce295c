"""How often tuned studies and sweeps are right, on a problem whose truth is known.

python bench/tuned.py [speedups] [alike] [sweeps] [STUDIES]
"""

import math
import sys
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from simulated import FINAL, make_run, print_table

from syllabi.curves.stats.judging import judge
from syllabi.curves.stats.measures import Panel
from syllabi.curves.table import Curves, Run
from syllabi.curves.tuning.rows import BudgetRow, judge_budgets
from syllabi.curves.tuning.searches import best_of_sweep, untuned
from syllabi.runlog.records import RunName, at_edge
from syllabi.study.config.tuning import Result, Tuning

ARMS, BUDGETS, RATES = ("baseline", "ours"), (250, 500, 1000, 2000), [0.001, 0.01, 0.1, 1, 10]

Speed = Callable[[str, float], float]


def touchy_baseline(speedup: float) -> Speed:
    """`ours` is the faster at every rate but the best, where it is `speedup` times as fast."""

    def speed(arm: str, rate: float) -> float:
        off = abs(math.log10(rate) + 1)
        return 1 / (1 + 4 * off) if arm == "baseline" else speedup / (1 + off)

    return speed


def alike(_: str, rate: float) -> float:
    """No arm differs, and the inner rates tie, so that luck makes the choice."""
    return 0.3 if rate in (RATES[0], RATES[-1]) else 1


def lopsided(arm: str, rate: float) -> float:
    """The arms are equal at their best, but only `ours` has several rates that are as good."""
    return (alike if arm == "ours" else touchy_baseline(1))(arm, rate)


@dataclass(frozen=True)
class Problem:
    """An error that falls as one over the root of the budget, times each run's own noise."""

    rng: np.random.Generator
    speed: Speed
    noise: float
    seeds: int

    def error(self, arm: str, rate: float, budget: float) -> float:
        return self.rng.normal(1, self.noise) / math.sqrt(self.speed(arm, rate) * budget)

    def runs(self, arm: str, rate: float, budget: float = 1) -> list[Run]:
        errors = (np.array([self.error(arm, rate, budget)]) for _ in range(self.seeds))
        runs = (make_run(arm, seed, np.ones(1), error) for seed, error in enumerate(errors))
        return [replace(run, state="finished") for run in runs]

    def study(self, rates: list[float] = RATES) -> list[BudgetRow]:
        """The rows of `ours`, after both arms were tuned by a study's own search."""
        grid, panels = {"rate": rates}, {}
        tuning = Tuning(dict.fromkeys(ARMS, BUDGETS), dict.fromkeys(ARMS, grid), len(rates))
        for budget in BUDGETS:
            chosen = {arm: tuning.search(arm, budget, self._trial)[1] for arm in ARMS}
            runs = [run for arm in ARMS for run in self.runs(arm, chosen[arm]["rate"], budget)]
            edges = [(None, arm) for arm in ARMS if rates[1:] and at_edge(grid, chosen[arm])]
            panels[budget] = Panel(Curves("", ARMS, runs, untuned=edges), FINAL, "target", "step")
        keys = [(arm, seed) for arm in ARMS for seed in range(self.seeds)]
        costs = {x: {key: {"step": x, "seconds": x} for key in keys} for x in BUDGETS}
        rows = judge_budgets(tuning.cells, panels, costs, "baseline", "step")
        return [row for row in rows if row.result]

    def sweep(self, allowance: bool = True) -> str:
        """The result of a sweep in which each of nine rates has every seed."""
        runs = [
            replace(run, tuned={"lr": rate})
            for arm in ARMS
            for rate in sorted([*RATES, 0.003, 0.03, 0.3, 3])
            for run in self.runs(arm, rate)
        ]
        best, searches = best_of_sweep(Curves("", ARMS, runs), FINAL, "step", 1)
        best = replace(best, untuned=untuned(searches))
        best = best if allowance else replace(best, chosen_among=1)
        return judge(best, FINAL, {"target": "baseline"}, "step").contests[0].result

    def _trial(self, name: RunName) -> Result:
        return Result(score=self.error(name.label, name.values["rate"], name.budget))


def problem(speed: Speed, noise: float, seeds: int, *key: object) -> Problem:
    rng = np.random.default_rng(zlib.crc32(repr((noise, seeds, key)).encode()))
    return Problem(rng, speed, noise, seeds)


def speedups(truth: float, noise: float, seeds: int, studies: int) -> dict[str, float]:
    """Shares of studies, and then of the intervals that were given."""
    made, tally = problem(touchy_baseline(truth), noise, seeds, truth), Counter[str]()
    right, wrong = ("better", "worse")[:: 1 if truth > 1 else -1]
    for _ in range(studies):
        rows = made.study()
        holds = [x.speedup_low <= truth <= x.speedup_high for x in rows if x.speedup]
        tally["Right winner"] += any(row.result == right for row in rows)
        tally["Wrong winner"] += any(row.result == wrong for row in rows)
        tally["All intervals hold"] += all(holds)
        tally.update(given=len(holds), held=sum(holds))
    given, held = tally.pop("given"), tally.pop("held")
    shares = {name: count / studies for name, count in tally.items()}
    return shares | {"Each holds": held / given, "Speed-up given": given / studies / len(BUDGETS)}


def false_winners(seeds: int, studies: int) -> dict[str, float]:
    """The share of studies that name a winner or a loser among arms that are alike."""
    made = problem(alike, 0.05, seeds)
    ways = {
        "Study, no tuning": lambda: {row.result for row in made.study([0.1])},
        "Study, tuned": lambda: {row.result for row in made.study()},
    }
    return {
        name: sum(results() != {"undecided"} for _ in range(studies)) / studies
        for name, results in ways.items()
    }


def false_sweeps(speed: Speed, seeds: int, sweeps: int) -> dict[str, float]:
    """The same for sweeps, with and without the allowance for having chosen on the same runs."""
    made = problem(speed, 0.05, seeds, speed.__name__)
    return {
        name: sum(made.sweep(allowance) != "undecided" for _ in range(sweeps)) / sweeps
        for name, allowance in {"Sweep": True, "Without the allowance": False}.items()
    }


def show(header: list[str], found: dict[tuple, dict[str, float]]) -> None:
    rows = ([*map(str, key), *(f"{x:.1%}" for x in own.values())] for key, own in found.items())
    print_table([*header, *next(iter(found.values()))], rows)


if __name__ == "__main__":
    studies = next((int(word) for word in sys.argv[1:] if word.isdigit()), 400)
    parts = [word for word in sys.argv[1:] if not word.isdigit()] or ["speedups", "alike", "sweeps"]
    if "speedups" in parts:
        cases = (0.6, 0.01, 5), (0.6, 0.05, 5), (1.5, 0.05, 5), (1.5, 0.05, 3)
        show(["True speed-up", "Noise", "Seeds"], {x: speedups(*x, studies) for x in cases})
    if "alike" in parts:
        show(["Seeds"], {(seeds,): false_winners(seeds, studies) for seeds in (3, 5)})
    if "sweeps" in parts:
        kinds = [(speed, seeds) for speed in (alike, lopsided) for seeds in (3, 10)]
        show(["Arms", "Seeds"], {(x.__name__, n): false_sweeps(x, n, studies) for x, n in kinds})
