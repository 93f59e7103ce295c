"""Counts the rollouts that GRPO needs to reach a held-out reward, with AutoSelect and Shuffle.

    python -m evidence.language_models.grpo [--seeds 8] [--out results/grpo.json]

Runs that are already in `--out` are not made again. The learning rate is constant, so the start of
a run is a whole shorter run. Each selector gets the best rate for each budget, on other seeds.
"""

import argparse
import functools
import json
from pathlib import Path

import numpy as np
import torch

import syllabi as sy
from evidence.language_models.tiny_grpo import GROUP, PROMPTS_A_STEP, Adder, grpo, sums, warm_start
from evidence.selection.results import budget_for

PROMPTS = 512
BUDGETS = {"Shuffle": (128, 256, 512), "AutoSelect": (128, 256)}  # in steps
RATES, TUNING_SEEDS = (5e-4, 1e-3, 2e-3), (100, 101)
VALIDATION, TEST = 0, 1

WARM_UP, POOL, HELD_OUT = sums()


@functools.cache
def start() -> Adder:
    model = warm_start(WARM_UP)
    print(f"The warm start has a test reward of {model.reward(HELD_OUT[500:]):.3f}.", flush=True)
    return model


def measure(out: Path, name: str, rate: float, seed: int, steps: int) -> list[float]:
    """Validation and test rewards, and the shares of groups so far all wrong and all right."""
    known = json.loads(out.read_text()) if out.exists() else {}
    run = f"{name} rate={rate} seed={seed} steps="
    if f"{run}{steps}" not in known:
        prompts = np.random.default_rng(seed).permutation(POOL)[:PROMPTS]
        training, groups = grpo(start(), prompts, getattr(sy, name)(), rate, seed), []
        for step, (model, success) in zip(range(1, steps + 1), training, strict=False):
            groups.append(success)
            if step in BUDGETS[name]:
                rewards = map(model.reward, np.split(HELD_OUT, 2))
                idle = (np.mean(np.equal(groups, outcome)) for outcome in (0, 1))
                known[f"{run}{step}"] = np.round([*rewards, *idle], 4).tolist()
        lines = (f"{json.dumps(key)}: {figures}" for key, figures in known.items())
        out.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return known[f"{run}{steps}"]


def speed_ups(shuffle: np.ndarray, auto: np.ndarray) -> np.ndarray:
    """For each of AutoSelect's budgets, then their geometric mean. Both are budgets by seeds."""
    needed = [budget_for(reward, BUDGETS["Shuffle"], shuffle.mean(1)) for reward in auto.mean(1)]
    ratios = np.divide(needed, BUDGETS["AutoSelect"])
    return np.append(ratios, np.exp(np.log(ratios).mean()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--out", type=Path, default="results/grpo.json")
    options = parser.parse_args()
    options.out.parent.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    figures, seeds = functools.partial(measure, options.out), range(options.seeds)

    def best_rate(name: str, steps: int) -> float:
        rewards = [[figures(name, r, s, steps)[VALIDATION] for s in TUNING_SEEDS] for r in RATES]
        return RATES[np.mean(rewards, axis=1).argmax()]

    # The longest first, since it holds the shorter ones.
    cells = [(name, steps) for name, budgets in BUDGETS.items() for steps in reversed(budgets)]
    rates = {cell: best_rate(*cell) for cell in cells}
    by_seed = [[figures(n, rates[n, steps], seed, steps) for n, steps in cells] for seed in seeds]
    found = dict(zip(cells, np.moveaxis(by_seed, 0, -1), strict=True))

    print("| Selector | Rollouts | Rate | Test reward | Groups all wrong | Groups all right |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, steps in sorted(cells, key=lambda cell: cell[1]):
        _, reward, wrong, right = found[name, steps]
        print(
            f"| `{name}` | {steps * PROMPTS_A_STEP * GROUP:,} | {rates[name, steps]} | "
            f"{reward.mean():.3f} ± {reward.std(ddof=1) / len(seeds) ** 0.5:.3f} | "
            f"{wrong.mean():.0%} | {right.mean():.0%} |"
        )
    shuffle, auto = (np.array([found[n, steps][TEST] for steps in BUDGETS[n]]) for n in BUDGETS)
    resamples = np.random.default_rng(0).choice(seeds, (2_000, len(seeds)))
    spread = [speed_ups(shuffle[:, drawn], auto[:, drawn]) for drawn in resamples]
    labels = [f"at {steps * PROMPTS_A_STEP * GROUP:,} rollouts" for steps in BUDGETS["AutoSelect"]]
    limits = np.quantile(spread, [0.025, 0.975], axis=0)
    for label, *ratio in zip([*labels, "overall"], speed_ups(shuffle, auto), *limits, strict=True):
        print("Speed-up {}: {:.2f} (95% interval {:.2f} to {:.2f})".format(label, *ratio))


if __name__ == "__main__":
    main()
