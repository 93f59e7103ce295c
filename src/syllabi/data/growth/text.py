"""Tells what each part of a batch of text is, and refuses one that folding would spoil."""

from typing import Any

import torch
from torch import Tensor

from syllabi.core.errors import InputError
from syllabi.data.growth.parts import name_of, refusal, shown

POSITIONS = "position_ids"

_ATTENDED = "attention_mask"
_NOT_LABELS = (POSITIONS, "seq_idx", "token_type_ids")
_OF_A_WHOLE_TEXT = ("label", "target", "_positions")
_FILLERS = 2  # the kinds of token that may go without a label: padding, and the end of a text
_SELECT = "choose rows with AutoSelect"


class Text:
    """The `tokens` of a batch, and the paths of its other parts by what they are.

    `by_token` are cut with the tokens, and `by_row` are repeated for each piece. `labels` are the
    targets, of which the `unshifted` stand at the place of the token that is to be predicted.
    """

    def __init__(self, parts: dict[Any, Any]) -> None:
        self._parts = parts
        named = {name_of(path): path for path in parts}
        tensors = [path for path, part in parts.items() if isinstance(part, Tensor)]
        own = named.get("input_ids", next((p for p in tensors if parts[p].ndim > 1), None))
        if own not in tensors or parts[own].ndim != 2 or parts[own].is_floating_point():
            raise _refusal("it has no tensor of tokens, of shape (rows, length)")
        self.tokens: Tensor = parts[own]
        self.by_token = [path for path in tensors if parts[path].shape[:2] == self.tokens.shape]
        self.positions = parts[named[POSITIONS]] if named.get(POSITIONS) in self.by_token else None
        self._attended = named.get(_ATTENDED)
        self.is_bare = len(self.by_token) == 1
        self.is_flat = len(self.tokens) == 1 and self._attended is None
        self.labels: list[Any] = []
        self.unshifted: list[Any] = []
        self._unlabelled: list[Any] = []  # the labels that leave some tokens out
        for path in self.by_token:
            if path not in (own, self._attended) and name_of(path) not in _NOT_LABELS:
                self._place(path, parts[path])
        self.by_row = [p for p in parts if p not in self.by_token and self._is_by_row(p, parts[p])]

    def worth_training_on(self, cut: dict[Any, Tensor]) -> Tensor | None:
        """The pieces that have something to predict, unless that is all of them, or none."""
        wanted = [cut[path][:, path in self.unshifted :].ge(0).any(1) for path in self._unlabelled]
        if self._attended is not None:
            wanted.append(cut[self._attended].count_nonzero(1) > 1)
        if not wanted:
            return None
        kept = torch.stack(wanted).all(0).nonzero().flatten()
        return kept if 0 < len(kept) < len(wanted[0]) else None

    def _place(self, path: Any, part: Tensor) -> None:
        tokens = self.tokens
        if part.ndim > 2 or part.is_floating_point():  # a teacher's outputs, or tokens' weights
            if part.ndim == 2:
                self._refuse_prompts(path, part == 0)
            return
        least, most = torch.stack(part.aminmax()).tolist()
        if least >= 0 and most <= 1 < tokens.max():  # a mask, which may mark either side
            marked = part.bool()
            if tokens[marked].unique().numel() > _FILLERS:
                self._refuse_prompts(path, ~marked)
            return
        self.labels.append(path)
        bare = part < 0
        if least < 0:
            self._unlabelled.append(path)
        if ((part == tokens) | bare).all():
            self.unshifted.append(path)
        elif not self._is_next(part, bare):
            if (
                least < 0
                and (hidden := tokens[~bare]).eq(hidden.mode().values).float().mean() > 0.5
            ):
                return  # a masked language model's: most of them stand under one token
            raise _refusal(
                f"{shown(path, part)} is not the text itself or its next tokens, so a piece of it "
                "may depend on the whole row",
                _SELECT,
            )
        if least < 0:
            self._refuse_prompts(path, bare)

    def _is_next(self, part: Tensor, bare: Tensor) -> bool:
        # The last target of each text in a row may be any token.
        wrong = (part[:, :-1] != self.tokens[:, 1:]) & ~bare[:, :-1]
        return bool(wrong.sum() <= 0.05 * (~bare).sum())

    def _refuse_prompts(self, path: Any, bare: Tensor) -> None:
        """Tokens that are read and not trained on matter to a label after them, however far."""
        if self.positions is not None:
            bare = bare & (self.positions > 0)
        in_a_run = bare[:, :-1] & bare[:, 1:] & (self.tokens[:, :-1] != self.tokens[:, 1:])
        if (
            self.tokens[:, :-1][in_a_run].unique().numel() > _FILLERS
            or (in_a_run[:, :-1] & in_a_run[:, 1:]).any()
        ):
            raise _refusal(
                f"{shown(path, self._parts[path])} leaves prompts out of the loss, and a cut would "
                "part them from their answers",
                _SELECT,
            )

    def _is_by_row(self, path: Any, part: Any) -> bool:
        name, is_tensor = name_of(path), isinstance(part, Tensor)
        if name.startswith("cu_seq") or not (
            part.ndim if is_tensor else type(part) in (list, tuple)
        ):
            return False
        is_label = any(word in name for word in _OF_A_WHOLE_TEXT)
        if is_tensor and (is_label or part.ndim > 1 or not self.labels):
            raise _refusal(
                f"{shown(path, part)} belongs to a whole text, and not to each of its tokens",
                f"take it out first if it is not trained on, {_SELECT} if it is",
            )
        return len(part) == len(self.tokens)


def _refusal(why: str, instead: str = "") -> InputError:
    return refusal("length", why, instead)
