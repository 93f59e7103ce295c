"""Tells wrong labels from rare classes. Both have losses that are worse than an even guess."""

import numpy as np

from syllabi.core.selection import Rows

MARGIN = 0.2  # nats above a guess, from which a row does worse than one

_RARE_CLASS = 0.5  # of the mean class's size
_FEWEST = 8  # rows that do worse than a guess, from which to judge them
# For the worst quarter and tenth of those rows. Wrong labels give about -1, and rare classes -2.5.
_BARS = {4: -1.5, 10: -0.8}


def chance(state: Rows) -> float | None:
    """The loss of an even guess, if training began with a classifier that knew nothing.

    Such a model gives every row about the same loss. A regression or a trained model does not.
    """
    opening = np.array(state["opening"] or [0])
    is_guess = opening.std() < 0.5 * opening.mean() and 0.5 < opening.mean() < 15
    return float(opening.mean()) if is_guess else None


def class_shares(state: Rows) -> np.ndarray | None:
    """Each class's share of the rows, if there are labels and they could be the model's classes."""
    if state.labels is None:
        return None
    sizes, even = np.bincount(state.labels), chance(state)
    most = min(state.size / 5, 2 * np.exp(even) if even else np.inf)  # beyond it, ids or amounts
    return (sizes / state.size).astype(np.float32) if 1 < np.count_nonzero(sizes) <= most else None


def in_rare_class(state: Rows, shares: np.ndarray | None) -> np.ndarray:
    """A mask of the rows whose class is known to be far smaller than the mean."""
    if shares is None or state.labels is None:
        return np.zeros(state.size, bool)
    return (shares < _RARE_CLASS / np.count_nonzero(shares))[state.labels]


def excess(state: Rows, even: float, shares: np.ndarray | None) -> np.ndarray:
    """How far each row's loss is above an `even` guess, or above a guess by its class's share.

    A class in which most rows do worse than an even guess is not yet learnt, and is not judged.
    """
    loss = state["loss"].astype(np.float32)
    if shares is None or state.labels is None:
        return loss - np.float32(even)
    guesses = np.maximum(-np.log(shares.clip(1e-9)), np.float32(even))
    guesses[np.bincount(state.labels, loss > even + MARGIN) > 0.6 * state.size * shares] = np.inf
    return loss - guesses[state.labels]


def beyond_rarity(state: Rows, even: float, excess: np.ndarray) -> bool:
    """Whether the rows that do worse than a guess do too badly to be just a rare class.

    A model gives a class that has a share `s` of its training a probability of `s` or more, but
    wrong labels with that share are spread over all the classes. With two, these are the same.
    """
    worse = np.flatnonzero(excess > MARGIN)
    if even < 1 or len(worse) < _FEWEST:
        return False
    worse = worse[np.argsort(-excess[worse])]
    turns = np.cumsum(state["visits"][worse], dtype=float) / state["visits"].sum()
    unexplained = excess[worse] + np.log(turns)
    return any(unexplained[len(worse) // part] > bar for part, bar in _BARS.items())


def suspects(state: Rows) -> np.ndarray:
    """The rows that do worse than a guess and cannot be of a rare class, the worst first."""
    shares = class_shares(state)
    above, are_wrong = _judged(state, shares)
    accusable = are_wrong or (shares is not None) & ~in_rare_class(state, shares)
    rows = np.flatnonzero((above > MARGIN) & accusable)
    return rows[np.argsort(-above[rows], kind="stable")]


def undecided(state: Rows) -> int:
    """How many rows could be either, for want of labels. A few are not worth a word."""
    if state.labels is not None:
        return 0
    above, are_wrong = _judged(state, None)
    count = np.count_nonzero(above > MARGIN)
    return 0 if are_wrong or count < _FEWEST else int(count)


def _judged(state: Rows, shares: np.ndarray | None) -> tuple[np.ndarray, bool]:
    """Each row's `excess` once most rows are learnt, and whether wrong labels explain it."""
    # A model that was trained before has no level of chance; one in ten stands in for it.
    even = chance(state) or np.log(10)
    if state.round < 2 or np.count_nonzero(state["loss"] < 0.6 * even) < state.size / 2:
        return np.zeros(state.size, np.float32), False
    above = excess(state, even, shares)
    return above, state["mode"] == "doubting" or beyond_rarity(state, even, above)
