"""Speed-ups over tuned shuffling, read from whole runs, and the table that shows them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from evidence.selection.catalogue import WORKLOADS
from evidence.selection.protocol import BASELINE, Run
from evidence.selection.training import Outcome

CAP = 4.0

_RESAMPLES = 2_000


def budget_for(score: float, budgets: Sequence[float], curve: np.ndarray) -> float:
    """The first budget at which `curve` reaches `score`, interpolated linearly in log budget.

    Above the curve, the last budget is a bound. Below it, its first stretch is carried on.
    """
    if score > curve.max():
        return budgets[-1]
    after = max(1, int(np.argmax(curve >= score)))
    rise = curve[after] - curve[after - 1]
    along = (score - curve[after - 1]) / rise if rise > 0 else 0
    return budgets[after - 1] * (budgets[after] / budgets[after - 1]) ** max(along, -4)


def is_flat(scores: np.ndarray, rung: int) -> bool:
    """Whether no longer run beats this rung by two standard errors. `scores` is rungs by seeds."""
    gains = scores[rung + 1 :] - scores[rung]
    return not (gains.mean(1) > 2 * gains.std(1, ddof=1) / np.sqrt(gains.shape[1])).any()


def resamples(name: str, seeds: int) -> np.ndarray:
    """The seeds' places as they were, and then a row for each of the bootstrap's resamples."""
    rng = np.random.default_rng(list(name.encode()))
    return np.vstack([range(seeds), rng.integers(seeds, size=(_RESAMPLES, seeds))])


def with_interval(values: np.ndarray, digits: int = 2) -> str:
    """Entry 0, and the 95% interval of the resampled entries that follow it."""
    low, high = np.quantile(values[1:], [0.025, 0.975])
    return f"{values[0]:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def speed_up(runs: Mapping[Run, Outcome], name: str, selector: str) -> np.ndarray | None:
    """The mean log ratio over a workload's budgets, or None with fewer than two whole seeds.

    Entry 0 is from the seeds as they were, and the rest from resamples.
    """
    workload = WORKLOADS[name]
    cells = [(BASELINE, steps) for steps in workload.ladder]
    cells += [(selector, steps) for steps in workload.budgets]
    tested = _tested(runs, name)
    seeds = sorted(set.intersection(*(set(tested[cell]) for cell in cells)))
    if len(seeds) < 2:
        return None
    table = np.array([[tested[cell][seed] for seed in seeds] for cell in cells])
    scores, _, compute, _, _ = np.moveaxis(table, -1, 0)
    draws = resamples(name, len(seeds))
    means, rungs = scores[:, draws].mean(-1), len(workload.ladder)
    ratios = []
    for ours, steps in enumerate(workload.budgets, start=rungs):
        rung = workload.ladder.index(steps)
        needed = [budget_for(each[ours], workload.ladder, each[:rungs]) for each in means.T]
        matched = np.full(len(draws), steps) if is_flat(scores[:rungs], rung) else np.array(needed)
        in_steps = np.minimum(matched / steps, CAP)
        ratios.append(in_steps * steps / compute[ours].mean())
    return np.log(ratios).mean(0)


def overall(found: Mapping[str, np.ndarray]) -> np.ndarray:
    """The geometric mean over workloads, in which each family counts once."""
    families = defaultdict(list)
    for name, each in found.items():
        families[WORKLOADS[name].family].append(each)
    return np.mean([np.mean(family, 0) for family in families.values()], 0)


def speed_up_table(runs: Mapping[Run, Outcome]) -> str:
    """In Markdown: each selector's speed-up in compute with its 95% interval."""
    selectors = sorted({run.selector for run in runs} - {BASELINE})
    found = {
        selector: {
            name: one for name in WORKLOADS if (one := speed_up(runs, name, selector)) is not None
        }
        for selector in selectors
    }
    names = [name for name in WORKLOADS if any(name in each for each in found.values())]
    rows = {name + " (held out)" * WORKLOADS[name].held_out: [name] for name in names}
    if 0 < len(seen := [name for name in names if not WORKLOADS[name].held_out]) < len(names):
        rows["**Mean, without the held out**"] = seen
    if len(names) > 1:
        rows["**Mean**"] = names
    lines = [["Workload", *selectors]]
    for label, members in rows.items():
        lines.append([label])
        for each in found.values():
            whole = each.keys() >= set(members)
            lines[-1].append(
                with_interval(np.exp(overall({x: each[x] for x in members}))) if whole else ""
            )
    return markdown(lines)


def score_table(runs: Mapping[Run, Outcome]) -> str:
    """In Markdown: the mean test score and test loss behind each speed-up."""
    lines = [["Workload", "Steps", "Selector", "Seeds", "Score", "Loss", "CPU s", "Wall s"]]
    for name in WORKLOADS:
        for (selector, steps), seeds in sorted(
            _tested(runs, name).items(), key=lambda c: c[0][::-1]
        ):
            score, loss, _, cpu, wall = np.mean(list(seeds.values()), 0)
            figures = f"{len(seeds)} {abs(score):.4f} {loss:.3f} {cpu:.2f} {wall:.2f}".split()
            lines.append([name, f"{steps:,}", selector, *figures])
    return markdown(lines)


def _tested(runs: Mapping[Run, Outcome], name: str) -> dict[tuple[str, int], dict[int, Outcome]]:
    cells: dict[tuple[str, int], dict[int, Outcome]] = defaultdict(dict)
    for run, outcome in runs.items():
        if run.workload == name and run.rows == "test":
            cells[run.selector, run.steps][run.seed] = outcome
    return cells


def markdown(lines: list[list[str]]) -> str:
    """A table whose first line is its head."""
    head, *body = (f"| {' | '.join(line)} |\n" for line in lines)
    return head + "|---" * len(lines[0]) + "|\n" + "".join(body)
