"""Checks the rows' losses that were found against the loss that is trained on."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from syllabi.adapters._watching.owners import Layout, Owners, owners_of_tokens
from syllabi.adapters._watching.terms import Terms
from syllabi.core.errors import InputError
from syllabi.data.growth.parts import Cut

TOLERANCE = 0.05  # the share of a loss that may belong to no row, as a small penalty does


class Reader:
    """Reads a run's losses by row. Each new form of loss is checked once, which waits on a GPU.

    `cure` says what to change if a loss cannot be followed, and `one_row` is as in `Layout`.
    """

    def __init__(self, rule: object, cure: str, one_row: Callable[[], Any]) -> None:
        self._name, self._cure = type(rule).__name__, cure
        self._layout = Layout(one_row)
        self._checked: set[Any] = set()
        self._stop_following: Callable[[], None] | None = None

    def terms(self, weights: np.ndarray, batch: Any, lengths: Any = None) -> Terms:
        """A watch for one pass over `batch`, as collated or `Cut`. Packed rows need `lengths`."""
        if self._stop_following:
            self._stop_following()
            self._stop_following = None
        cut = batch if isinstance(batch, Cut) else Cut(batch)
        whole = cut.batch if cut.whole is None else cut.whole
        tokens = owners_of_tokens(whole, len(weights), lengths)
        pieces = cut.rows
        if tokens is not None and cut.places is not None:
            pieces = tokens[cut.places]
            tokens, pieces = (pieces[0], None) if len(pieces) == 1 else (None, pieces)
        return Terms(weights, Owners(len(weights), cut.batch, self._layout, tokens, pieces))

    def read(self, terms: Terms, losses: Sequence[Tensor]) -> Tensor:
        """Each row's loss in the sum of `losses`, on their device. It is NaN if it has no label."""
        reading = terms.by_row(losses)
        if reading is None:
            if terms.lost or not self._checked:
                raise self._refusal(terms, "none could be found")
            return torch.full([terms.rows], math.nan, device=losses[0].device if losses else None)
        if (form := (reading.operations, terms.lost > 0)) not in self._checked:
            loss, rest = float(reading.loss), abs(float(reading.rest))
            # With accumulation the loss is a share of a row's, and an auxiliary loss may not be.
            size = max(abs(loss), float(reading.rows.abs().nanmean().nan_to_num()))
            if rest > TOLERANCE * size + float(terms.auxiliary):
                raise self._refusal(terms, f"{rest:.3g} of a loss of {loss:.3g} belongs to no row")
            if math.isfinite(loss) and loss:
                self._checked.add(form)
        return reading.rows

    def read_block(self, terms: Terms) -> Tensor:
        """As `read`, for a block of code that does not say which of its results is the loss.

        Unless it called `backward`, the last is taken, and the first `backward` must bear that out.
        """
        checked, held = len(self._checked), terms.followed()
        trainable = [each for each in held if each.requires_grad]
        rows = self.read(terms, terms.trained or (trainable or held)[-1:])
        if len(self._checked) > checked and not terms.trained:
            self._stop_following = _follow(terms, lambda loss: self._compare(terms, rows, loss))
        return rows

    def _compare(self, terms: Terms, told: Tensor, loss: Tensor) -> None:
        if reading := terms.by_row([loss]):
            before, now = (rows / rows.abs().nanmean() for rows in (told, reading.rows))
            is_whole = reading.rest.abs() <= TOLERANCE * reading.loss.abs()
            if is_whole and torch.allclose(before, now, TOLERANCE, atol=1e-3, equal_nan=True):
                return
        raise InputError(
            f"{self._name} was told each row's part of the last loss in the observing() block, and "
            "backward() is called on another. Finish the loss inside the block, and take whatever "
            f"is only logged outside it. If it is no weighted sum of such losses: {self._cure}"
        )

    def _refusal(self, terms: Terms, finding: str) -> InputError:
        lost = (
            " The labels of a loss function could not be traced to the rows: give them the shape "
            "of the predictions, and cut, flatten or reorder them where the loss is taken."
        )
        return InputError(
            f"{self._name} needs each row's loss, and in a batch of {terms.rows:,} rows "
            f"{finding}.{lost * (terms.lost > 0)} {self._cure}"
        )


def _follow(terms: Terms, check: Callable[[Tensor], None]) -> Callable[[], None]:
    """Show `terms` what becomes of its results, until `backward` or a call of what is returned.

    A mode cannot outlive its block, so the results are given a subclass for that while.
    """

    class Followed(Tensor):
        @classmethod
        def __torch_function__(cls, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            change(Followed, Tensor)
            if getattr(func, "__name__", "") == "backward":
                check(args[0][0] if isinstance(args[0], Sequence) else args[0])
                return func(*args, **kwargs or {})
            result = terms.see(func, args, kwargs or {})
            change(Tensor, Followed)
            return result

    def change(old: type, new: type) -> None:
        for tensor in terms.derived():
            if type(tensor) is old:
                tensor.__class__ = new

    change(Tensor, Followed)
    return lambda: change(Followed, Tensor)
