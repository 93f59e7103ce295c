"""AutoSelect: spend turns on the rows that have something left to teach.

A row's *miss* is `1 - exp(base - loss)`, where the base is the loss of a perfect answer. For a
classifier that is the probability not given to the label, and about the size of the row's
gradient. docs/reference/selection.md has the reasons.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from syllabi.core.options import Options
from syllabi.core.rule import Traits
from syllabi.core.selection import Rows, Selector
from syllabi.selectors import wrong_labels
from syllabi.selectors.wrong_labels import MARGIN

_MEMORY = 0.35  # the share of a row's record that outlasts a visit
_LEAD = 5  # a row with this many times the mean miss is in every round
_FLOOR = 1 / 32  # the lowest rate
_OPENING = 64  # how many of the first losses show where the model began
_BATCH = 32  # the fewest losses among which to expect a perfect answer
_RAISED = 0.1  # a base above this comes from smoothing or mixup, or is no perfect answer
_MAX_LOSS = 60_000  # within float16

_MASTERED = 0.15  # easy rows are mastered if their miss is below this share of the mean miss
_MASTERED_FROM_ANY_START = 0.003  # the same, as a share of the hard rows' miss

_RARE = 0.02  # a smaller share of failing rows is taken for rare cases that can be learnt
_FEW_WRONG = 0.05  # without labels, a smaller share may well be several rare classes
_REACH = 0.3  # a row is out of reach if its label gets less probability than this
_SUSPECTS_SHARE = 0.03  # of a round, so that a row which was wrongly doubted can clear itself
_LONG_RUN = 10  # epochs, in which shuffling would fit the hard rows too
_FITTED = 1.5  # errors fall by this factor even in a model that cannot memorise

_CLOSING = 0.2  # the share of a run that is shuffled at its end, which restores calibration
_SHORTEST = 0.5  # of an epoch
_STEADY = 1.3  # while the mean miss falls faster than this an epoch, every step counts

# By a row's number of visits so far. Looking these up is faster than working them out.
_VISITS = np.arange(256)
_ONE_MORE = np.minimum(_VISITS + 1, 255).astype(np.uint8)
_KEPT_OF_OUTCOME = (_VISITS > 0) * np.float32(_MEMORY)
# A first loss may come from a model that had barely begun, so the second replaces it.
_KEPT_OF_LOSS = (_VISITS > 1) * np.float32(_MEMORY)
# Rare classes are learnt late and then memorised at once, so early misses count for long.
_KEPT_OF_MISS = (_VISITS > 0) * np.float32(0.6)

_MODES = {
    "opening": "It is shuffling until it has heard about the rows.",
    "shuffling": "It is shuffling, because too few rows are mastered for skipping them to help.",
    "memorising": "It is shuffling, because the model is memorising its hardest rows.",
    "signed": "It is shuffling, because losses below 0 do not show which rows are mastered.",
    "closing": "It has trained less on mastered rows, and ends with a shuffle to keep calibration.",
    "focusing": "It trains less on the rows that the model has mastered.",
    "doubting": "Some labels look wrong, so it trains less on those rows and on mastered ones.",
    "mixed": "It favours the rows on which some attempts do better than others.",
}


@dataclass(frozen=True)
class AutoSelect(Selector, Options):
    """Passes over rows that are mastered or look mislabelled. It has nothing to tune.

    Its first round is a plain shuffle, and so is any round in which it has nothing to offer.
    Given `spread` or `success`, it passes over rows whose attempts all come out the same.
    Every row returns.
    """

    rule_version = 2
    traits = Traits(prefers_spread=True)

    def start(self, state: Rows) -> None:
        state.update(
            loss=np.full(state.size, 0, np.float16),
            miss=np.full(state.size, 0, np.float16),
            base=np.full(state.size, 0, np.float16),
            latest=[],
            visits=np.full(state.size, 0, np.uint8),
            opening=[],
            early_errors=0.0,
            earlier_miss=0.0,
            mode="opening",
        )

    def observe(self, state: Rows, rows: np.ndarray, losses: np.ndarray) -> None:
        visits, bounded = state["visits"].take(rows), np.maximum(np.minimum(losses, _MAX_LOSS), -1)
        state["visits"][rows] = _ONE_MORE.take(visits)
        if state.metric == "loss":
            if (lacking := _OPENING - len(state["opening"])) > 0:
                state["opening"] += losses[:lacking].tolist()
            base, kept = _base(state, bounded), _KEPT_OF_LOSS.take(visits)
            _blend(state["loss"], rows, bounded, kept)
            _blend(state["base"], rows, base, kept)
            _blend(state["miss"], rows, -np.expm1(base - bounded), _KEPT_OF_MISS.take(visits))
        else:  # "miss" has the running outcome, and "loss" the latest
            state["loss"][rows] = bounded
            _blend(state["miss"], rows, bounded, _KEPT_OF_OUTCOME.take(visits))

    def rates(self, state: Rows) -> ArrayLike:
        state["mode"], rates = _course(state)
        if self.interrupts(state):
            state["mode"] = "closing"
            return 1.0
        return rates

    def interrupts(self, state: Rows) -> bool:
        closes_at = (1 - _CLOSING) * (state.steps or np.inf)
        return state["mode"] == "focusing" and state.step >= closes_at

    def needed(self, state: Rows) -> float:
        if state.metric != "loss":
            return 1.0
        rates = np.asarray(_course(state)[1], np.float32)
        miss, earlier = float(_recent(state).mean()), state["earlier_miss"]
        state["earlier_miss"] = miss
        # A batch that is drawn by these rates has the noise of one that is so many times as large.
        gain = float(np.mean(rates**2) / np.mean(rates) ** 2)
        haste = max(1, earlier / _STEADY / max(miss, 1e-9)) ** 2
        return min(max(haste / gain, _SHORTEST), 1)

    def explain(self, state: Rows) -> str:
        said = _MODES[state["mode"]]
        if state.metric == "loss" and (count := wrong_labels.undecided(state)):
            said += (
                f" {count:,} rows do worse than a guess. To tell wrong labels from a rare class "
                "among them, give the selection `labels`."
            )
        return said

    def reasons(self, state: Rows) -> dict[str, np.ndarray]:
        seen, miss = state["visits"] > 0, state["miss"]
        if state.metric == "loss":
            doubted = np.zeros(state.size, bool)
            doubted[self.suspects(state)] = state["mode"] == "doubting"
            return {"likely to be mislabelled": doubted, "mastered": seen & (_recent(state) < 0.1)}
        judged = seen & (state.metric == "success")
        return {
            "nearly always solved": judged & (miss < 0.25),
            "nearly never solved": judged & (miss > 0.75),
            "rewarded alike on most attempts": seen,
        }

    def suspects(self, state: Rows) -> np.ndarray:
        return wrong_labels.suspects(state) if state.metric == "loss" else super().suspects(state)


def _course(state: Rows) -> tuple[str, ArrayLike]:
    """The mode that the rows' records call for, and its rates."""
    seen = state["visits"] > 0
    if 2 * np.count_nonzero(seen) <= state.size:
        return state["mode"], 1.0
    if state.metric != "loss":
        # One group of equal outcomes is weak evidence, and each further one adds to it.
        floor = np.maximum(0.3 / np.maximum(state["visits"], 1, dtype=np.float32), 0.1)
        return "mixed", np.where(seen, np.clip(_mixedness(state), floor, 1), 1)
    recent, shares = _recent(state), wrong_labels.class_shares(state)
    heard = recent if seen.all() else recent[seen]
    if (mode := _mode(state, heard, shares)) not in ("focusing", "doubting"):
        return mode, 1.0
    miss = np.where(seen, state["miss"], heard.mean())
    trust = _trust(state, shares) if mode == "doubting" else _reach(recent)
    evenness = 0 if mode == "doubting" else _memorising(state, heard)
    miss /= min(_LEAD * (miss * trust).mean(), miss.max())
    rates = np.minimum(miss, 1, out=miss) * trust
    if (floor := max(_FLOOR, evenness * rates.mean())) >= 1:
        return "memorising", 1.0
    np.maximum(rates, floor, out=rates)
    if shares is not None:  # a rare class is soon memorised, and long before it is learnt
        rare = wrong_labels.in_rare_class(state, shares) & (trust >= 1 / _LEAD)
        np.maximum(rates, rates.mean(), out=rates, where=rare)
    return mode, rates


def _blend(records: np.ndarray, rows: np.ndarray, new: np.ndarray, kept: np.ndarray) -> None:
    records[rows] = (new + kept * (records.take(rows).astype(np.float32) - new)).astype(np.float16)


def _recent(state: Rows) -> np.ndarray:
    """Each row's miss on its last few visits."""
    return np.maximum(-np.expm1(state["base"] - state["loss"], dtype=np.float32), 0)


def _base(state: Rows, losses: np.ndarray) -> np.ndarray:
    """The loss of a perfect answer, which smoothing and mixup raise: the least of a batch's."""
    if len(losses) < _BATCH:
        state["latest"] = latest = (state["latest"] + losses.tolist())[-_BATCH:]
        losses = np.array(latest if len(latest) == _BATCH else [min(0, *latest)], np.float32)
    return losses.min()


def _mixedness(state: Rows) -> np.ndarray:
    """How much each row's attempts differ, where 1 or more is as much as can be expected."""
    running = state["miss"].astype(np.float32)
    if state.metric == "spread":
        live = running[running > 0]
        return 1.25 * running / np.quantile(live, 0.75) if len(live) else running
    middling = (state["visits"] > 1) & (np.abs(running - 0.5) < 0.49)
    repeats = middling & (np.abs(state["loss"] - running) < 0.005)
    # Where some rows' results vary by chance, one that never does is a fixed partial credit.
    fixed = repeats & (middling & ~repeats).any()
    return np.where(fixed, (state["visits"] == 2) / 2, 6 * running * (1 - running))


def _mode(state: Rows, misses: np.ndarray, shares: np.ndarray | None) -> str:
    easy, hard = _easy_and_hard(misses)
    if state["loss"].min() < -1e-3:
        return "signed"
    if shares is None and hard > 1 - _REACH and state["base"].mean(dtype=float) > _RAISED:
        easy = -np.expm1(-state["base"].mean(dtype=float))  # it may be an easy kind of text's loss
    if wrong_labels.chance(state) is None:
        # Some residuals of a regression are small by luck, so the gap must be far wider.
        return "focusing" if easy < _MASTERED_FROM_ANY_START * hard else "shuffling"
    if _labels_look_wrong(state, shares):
        return "doubting"
    return "focusing" if easy < _MASTERED * misses.mean() else "shuffling"


def _easy_and_hard(misses: np.ndarray) -> np.ndarray:
    ranks = [int(share * len(misses)) for share in (0.15, 0.85)]
    return np.sort(misses)[ranks]  # several times faster than np.quantile


def _labels_look_wrong(state: Rows, shares: np.ndarray | None) -> bool:
    misses = -np.expm1(-state["loss"][state["visits"] > 0], dtype=np.float32)
    even = wrong_labels.chance(state) or 0.0
    excess = wrong_labels.excess(state, even, shares)
    worse = state["loss"][excess > MARGIN]
    if (share := len(worse) / len(misses)) < (_FEW_WRONG if shares is None else _RARE):
        return False
    # Once those rows are passed over the model grows sure, and the signs below are gone.
    return state["mode"] == "doubting" or bool(
        0.4 * share
        < _easy_and_hard(misses)[0]
        < 2.5 * share  # no model is surer than its labels are right
        and share > 0.15 * misses.mean()  # they explain a fair part of all that it misses
        and np.median(worse) > np.quantile(state["opening"], 0.9)  # training made them worse
        and wrong_labels.beyond_rarity(state, even, excess)
    )


def _memorising(state: Rows, misses: np.ndarray) -> float:
    """The lowest rate to allow, over the mean. It grows as a long run fits its hardest rows.

    More turns for those rows then only overfit, and the classes with few rows lose the most.
    """
    errors, epochs = float(np.mean(misses > 0.5)) + _RARE / 2, float(state["visits"].mean())
    if epochs < 1.5 or not state["early_errors"]:
        state["early_errors"] = errors
    done = min(state.step / state.steps, 1) if state.steps else 0.5
    return (epochs / done / _LONG_RUN) ** 3 * (state["early_errors"] / errors - _FITTED)


def _reach(miss: np.ndarray) -> np.ndarray:
    """A factor for each row's rate, so that rows which the model cannot fit get a plain share."""
    if np.mean(miss > 1 - _REACH) < _RARE:
        return np.ones((), np.float32)
    return np.clip((1 - miss) / _REACH, 1 / _LEAD, 1)


def _trust(state: Rows, shares: np.ndarray | None) -> np.ndarray:
    """A factor for each row's rate, which falls quickly once its loss passes that of a guess."""
    even = wrong_labels.chance(state) or 0.0
    excess = wrong_labels.excess(state, even, shares)
    least = _SUSPECTS_SHARE / _LEAD / np.mean(excess > MARGIN - 0.1)
    trust = np.maximum(np.exp(-3 * np.maximum(state["loss"] - np.float32(even - 0.1), 0)), least)
    # A rare class's row that beats a guess by the class's share keeps a plain rate.
    return np.maximum(trust, (excess < MARGIN) / np.float32(_LEAD), dtype=np.float32)
