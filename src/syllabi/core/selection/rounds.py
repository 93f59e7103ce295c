"""Turns a selector's rates into shuffled rounds, and hands their rows out in order.

Planning a round takes time in proportion to the data set, but so does using it up. A pick is a
slice, and its average cost does not grow with the number of rows.
"""

from typing import Any

import numpy as np

from syllabi.core.errors import InputError
from syllabi.core.selection.selector import Rows, Selector

_TURN = 1 << 13  # the credit that buys a row one turn; a row's credit fits in 16 bits
_GROUPED_PICKS = 50  # more would pad less, and let the same rows meet in every round


class Rounds:
    """The present round: its `rows`, their `weights` unless all are 1, and how many are `used`.

    Each round, a row earns its rate in `credit`, and it is taken once that makes a whole turn. So
    a row with a rate of 0.1 comes every tenth round, where tossing coins could leave it out for 50.
    """

    def __init__(
        self,
        rows: np.ndarray,
        weights: np.ndarray | None = None,
        credit: np.ndarray | None = None,
        used: int = 0,
        grouped: int = 0,
    ) -> None:
        self.rows, self.weights, self.credit, self.used = rows, weights, credit, used
        self.grouped = grouped  # how many of the rows have been put beside those of like length

    def take(
        self, n: int, selector: Selector, state: Rows, lengths: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next n distinct rows and their weights, from a new round if this one runs out."""
        is_plain = len(self.rows) == state.size and self.weights is None
        if not is_plain and selector.interrupts(state):
            self.begin(n, selector, state)
        if lengths is not None and self.used >= self.grouped:
            self._group(n, lengths, state)
        rows, weights = self._next(n)
        if len(rows) == n:
            self.used += n
            return rows, weights
        self.begin(n, selector, state)
        # Rows that this pick already has wait for the next one, so that none loses its turn.
        self._reorder(0, np.argsort(np.isin(self.rows[:n], rows), kind="stable"))
        more, their_weights = self._next(n - len(rows))
        self.used = len(more)
        return np.concatenate([rows, more]), np.concatenate([weights, their_weights])

    def begin(self, least: int, selector: Selector, state: Rows) -> None:
        """Plan a round of at least `least` rows."""
        rates = _checked_rates(selector, state)
        if rates.min() == 1:
            rows = np.arange(state.size, dtype=self.rows.dtype)
        else:
            rates = _raised(np.broadcast_to(rates, state.size), least)
            rows = self._due(rates, least, state).astype(self.rows.dtype)
        state.rng.shuffle(rows)
        weights = selector.weights(state, rows, np.broadcast_to(rates, state.size))
        if weights is not None:
            weights = np.array(weights, np.float32)
            if weights.shape != rows.shape or not 0 <= weights.min() <= weights.max() < np.inf:
                raise InputError(
                    f"{type(selector).__name__}.weights() must return one finite weight for each "
                    f"of its {len(rows):,} rows, none negative; got {_shown(weights)}."
                )
        self.rows, self.weights, self.used, self.grouped = rows, weights, 0, 0
        state.round += 1

    def _group(self, n: int, lengths: np.ndarray, state: Rows) -> None:
        """Sort the next picks' rows by length, and shuffle those picks."""
        picks = min(_GROUPED_PICKS, (len(self.rows) - self.used) // n)
        self.grouped = self.used + picks * n
        order = np.argsort(lengths[self.rows[self.used : self.grouped]], kind="stable")
        self._reorder(self.used, state.rng.permutation(order.reshape(picks, n)).ravel())

    def _reorder(self, start: int, order: np.ndarray) -> None:
        for values in (self.rows, self.weights):
            if values is not None:
                values[start : start + len(order)] = values[start + order]

    def _next(self, n: int) -> tuple[np.ndarray, np.ndarray]:
        span = slice(self.used, self.used + n)
        rows = self.rows[span].astype(np.int64)
        if self.weights is None:
            return rows, np.ones(len(rows), np.float32)
        return rows, self.weights[span].copy()

    def _due(self, rates: np.ndarray, least: int, state: Rows) -> np.ndarray:
        if self.credit is None:
            self.credit = state.rng.integers(_TURN, size=state.size, dtype=np.int16)
        self.credit += np.ceil(rates * _TURN).astype(np.int16)
        due = np.flatnonzero((self.credit >= _TURN) | (rates == 1))
        if len(due) < least:  # those with the shortest wait borrow their turn
            wait = (_TURN - self.credit) / np.maximum(rates, 1e-9)
            wait[due] = -np.inf
            due = np.argsort(wait, kind="stable")[:least]
        self.credit[due] = np.maximum(self.credit[due] - _TURN, -2 * _TURN)
        return due


def _checked_rates(selector: Selector, state: Rows) -> np.ndarray:
    rates = np.asarray(selector.rates(state), np.float32)
    if rates.shape in ((), (state.size,)) and rates.min() >= 0 and 0 < rates.max() <= 1:
        return rates
    raise InputError(
        f"{type(selector).__name__}.rates() must return {state.size:,} numbers from 0 to 1, not "
        f"all zero; got {_shown(rates)}. A row's loss is NaN until it has been observed."
    )


def _raised(rates: np.ndarray, least: int) -> np.ndarray:
    """`rates`, scaled up if need be to fill a pick. Weights then follow the true chances."""
    if rates.sum() >= least:
        return rates
    # Rows with a rate of 0 come in only if the others cannot fill the pick.
    small = np.maximum(rates, 1e-30, dtype=np.float64)
    ranked = np.sort(small)
    rest = np.cumsum(ranked)[::-1][:least]  # what remains once the top 0, 1, 2... have reached 1
    scales = (least - np.arange(least)) / rest
    fits = scales * ranked[::-1][:least] <= 1 + 1e-9
    return np.minimum(small * scales[fits.argmax()], 1).astype(np.float32)


def _shown(values: Any) -> str:
    return np.array2string(values, threshold=10)
