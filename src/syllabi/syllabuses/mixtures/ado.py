"""Adaptive Data Optimization (Jiang et al., 2024), on a clock that suits a run of any length."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from syllabi.core.rule import Needs, Traits
from syllabi.core.syllabus import Feedback, State, Syllabus
from syllabi.core.syllabus.supply import in_words
from syllabi.syllabuses import policies

_BINS = 64  # of each source's curve. When they are full, neighbours merge
_FIRST_FIT = 32  # batches
_REFIT = 1.1  # the run grows by this factor between fits
_IGNORED = 0.1  # the first part of the run so far, which follows no power law
_FEWEST_POINTS = 6
_ERRORS = 3.5  # standard errors within which a fit is good
_ROUNDING = 1e-6  # of a loss, relative to its size
_EXPONENTS = np.linspace(0.05, 0.8, 16)[:, None]
_FLOOR = 0.01
_RATE = 0.1  # of the credit's moving average, and the weight of the latest preference


@dataclass(frozen=True)
class ADO(Syllabus):
    """Favour the sources whose training loss is still falling fastest, by a fitted power law.

    It fits `loss = e + b * t ** -a` to each source's curve. A source's preference is its natural
    share, times `a * (loss - e)`, times the root of its recent share over its natural one. The mix
    is mostly the mean of all preferences so far, so it moves slowly. The natural shares follow the
    sizes, or are equal if a size is unknown. It needs no validation and no extra pass.

    The paper's constants suit runs of 60,000 steps. Here the first fit comes after 32 batches and
    the next whenever the run has grown by a tenth, each ignoring the first tenth of the run, and
    `e` need only be at least 0. A source counts as average unless its losses prove otherwise, so
    sources that learn alike keep their natural shares.
    """

    rule_version = 2
    traits = Traits(yields_to_silence=True)

    @property
    def needs(self) -> Needs:
        return Needs(training=("loss",))

    def start(self, state: State) -> None:
        natural, count = _natural(state), len(state.tasks)
        state.update(batches=0, width=1, next_fit=_FIRST_FIT, preferences=0, knows_repeats=False)
        state.update(sums=np.zeros((count, _BINS)), amounts=np.zeros((count, _BINS)))
        state.update(speeds=np.full(count, np.nan), credit=natural.copy(), mean=natural.copy())

    def distribution(self, state: State) -> np.ndarray:
        if not state["preferences"]:
            return _natural(state)
        return (1 - _RATE) * state["mean"] + _RATE * _preference(state)

    def observe(self, state: State, feedback: Feedback) -> None:
        self.observe_mixed(state, [feedback])

    def observe_mixed(self, state: State, parts: Sequence[Feedback]) -> None:
        if state["batches"] == _BINS * state["width"]:
            state["width"] *= 2
            for key in ("sums", "amounts"):
                halved = state[key][:, ::2] + state[key][:, 1::2]
                state[key] = np.hstack([halved, np.zeros_like(halved)])
        column = state["batches"] // state["width"]
        # The loss on repeated rows falls by memorising, which would earn a source more repeats.
        state["knows_repeats"] |= any("first_loss" in part.metrics for part in parts)
        which = "first_" if state["knows_repeats"] else ""
        for part in parts:
            if (loss := part.metrics.get(f"{which}loss")) is not None:
                amount = part.metrics.get(f"{which}amount", 1.0)
                state["sums"][part.task_index, column] += amount * loss
                state["amounts"][part.task_index, column] += amount
        state["batches"] += 1
        if state["batches"] >= state["next_fit"]:
            state["next_fit"] = math.ceil(state["batches"] * _REFIT)
            state["speeds"] = _speeds(state)
        if not np.isnan(state["speeds"]).all():
            # The mix stands in for the batch's shares, which in small batches are mostly noise.
            state["credit"] += _RATE * (self.distribution(state) - state["credit"])
            state["preferences"] += 1
            state["mean"] += (_preference(state) - state["mean"]) / (state["preferences"] + 1)

    def explain(self, state: State) -> str:
        fitted, count = np.count_nonzero(~np.isnan(state["speeds"])), len(state.tasks)
        return (
            f"The rule asks for {in_words(self.distribution(state), state.tasks)}. The loss curves "
            f"of {fitted:,} of {count:,} sources are fitted, and the next fit is at batch "
            f"{state['next_fit']:,}."
        )


def preference(natural: np.ndarray, credit: np.ndarray, speeds: np.ndarray) -> np.ndarray:
    """The preference for each source, where `speeds` is `a * (loss - e)`.

    `credit` is a source's recent share over its natural one. The paper takes the share itself,
    which counts size twice and hands the mix to the largest source even if all learn alike.
    """
    shares = policies.proportional(natural * np.sqrt(credit) * speeds)
    return policies.proportional(np.maximum(shares, np.minimum(_FLOOR, natural / 2)))


def speed_range(times: np.ndarray, losses: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The least and greatest `a * (loss - e)` at time 1 among good fits of `e + b * t ** -a`.

    For a given exponent the fit is linear, so a grid of exponents replaces an optimiser.
    """
    scale, weights = np.abs(losses).max() or 1.0, weights / weights.sum()
    x, y = times**-_EXPONENTS, losses / scale
    x_mean, y_mean = (x @ weights)[:, None], y @ weights
    spread = (x - x_mean) ** 2 @ weights
    b = (((x - x_mean) * (y - y_mean)) @ weights / spread)[:, None].clip(0)
    e = y_mean - b * x_mean
    if y.min() >= 0:  # then no loss can fall below 0
        b = np.where(e < 0, ((x * y) @ weights / (x**2 @ weights))[:, None], b)
        e = e.clip(0)
    misfits = (e + b * x - y) ** 2 @ weights + _ROUNDING**2
    spare = len(times) - 3
    errors = _ERRORS * (1 + 8 / spare)  # about Student's t: few points say little of their noise
    slack = misfits.min() * (1 + errors**2 / spare) - misfits
    good = slack >= 0
    slopes = b[good, 0] + np.outer([-1, 1], np.sqrt(slack[good] / spread[good]))
    speeds = _EXPONENTS[good, 0] * slopes.clip(0) * scale
    return float(speeds.min()), float(speeds.max())


def _speeds(state: State) -> np.ndarray:
    """Each source's speed over the usual one, or NaN if it has too few losses for a fit."""
    starts = np.arange(_BINS) * state["width"]
    times = (starts + np.minimum(starts + state["width"], state["batches"])) / 2 / state["batches"]
    kept = (state["amounts"] > 0) & (times > _IGNORED)
    fitted = np.flatnonzero(kept.sum(1) >= _FEWEST_POINTS)
    speeds, (low, high) = np.full(len(kept), np.nan), np.empty((2, len(fitted)))
    for place, task in enumerate(fitted):
        sums, amounts = state["sums"][task, kept[task]], state["amounts"][task, kept[task]]
        low[place], high[place] = speed_range(times[kept[task]], sums / amounts, amounts)
    speeds[fitted] = 1
    # A source differs from the rest only as far as its losses prove, so that noise never steers.
    if len(fitted) and low.max() > high.min():
        usual = np.average((low + high) / 2, weights=_natural(state)[fitted])
        usual = np.clip(usual, high.min(), low.max())
        speeds[fitted] = np.clip(usual, low, high) / usual
    return speeds


def _preference(state: State) -> np.ndarray:
    speeds = np.where(np.isnan(state["speeds"]), 1, state["speeds"])
    natural = _natural(state)
    return preference(natural, state["credit"] / natural, speeds)


def _natural(state: State) -> np.ndarray:
    def shares() -> np.ndarray:
        sizes = state.supply.rely_on("sizes")
        return policies.proportional(np.ones(len(sizes)) if np.isnan(sizes).any() else sizes)

    return state.derived("natural", shares)
