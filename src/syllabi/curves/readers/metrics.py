"""Settles which of a log's metrics are its scores, and what their names say of their direction."""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from syllabi.core.errors import InputError, listing, unknown
from syllabi.core.scoring import SETTINGS, Better
from syllabi.curves.readers.log import Request
from syllabi.curves.readers.spreadsheet import key
from syllabi.curves.table import COLUMNS

_BOOKKEEPING = re.compile(
    r"\b(epochs?|steps?|timesteps|iter|iterations?|lr|learning rate|grad norm|runtime|timestamp|"
    r"time|timers|seconds|compute|per second|fps|flos|length|len|unnamed|index|tokens|hp metric|"
    r"seed|episode$)\b"
)
_HELD_OUT = re.compile(r"\b(val|valid|validation|eval|evaluation|dev|test)\b")
_LOWER = re.compile(
    r"\b(loss|errors?|err|perplexity|ppl|nll|bpc|bpb|mse|rmse|mae|mape|wer|cer|fid|regret|"
    r"cross ?entropy)\b"
)
_HIGHER = re.compile(
    r"\b(acc|accuracy|rewards?|rew|returns?|success|f1\w*|auc|auroc|precision|recall|bleu|rouge\w*|"
    r"iou|miou|dice|exact match|psnr|ssim|win rate)\b|^r$"
)


class Picked(NamedTuple):
    """The metrics of one log that are wanted."""

    roles: dict[str, str]  # by our name for it: a setting or an axis
    tasks: list[str]

    @property
    def scores(self) -> list[str]:
        """Those that are not axes."""
        return [*self.tasks, *(self.roles[s] for s in SETTINGS if s in self.roles)]


def pick(names: Sequence[str], request: Request) -> Picked:
    """What `request` asks for among `names`. A metric with one of our names needs no asking."""
    tasks = list(dict.fromkeys(name for asked in request.metrics for name in _match(asked, names)))
    roles = {
        ours: found[0]
        for ours, theirs in request.columns.items()
        if (found := _match(theirs, names))
    }
    if len(tasks) == 1:
        roles["target"] = tasks.pop()
    taken = {*roles.values(), *tasks}
    for ours in COLUMNS[3:]:
        for name in names if ours not in request.columns else ():
            if key(name) == ours and name not in taken:
                roles.setdefault(ours, name)
    if "compute" not in roles and (tokens := next(filter(counts_tokens, names), None)):
        roles["compute"] = tokens
    return Picked(roles, tasks)


def counts_tokens(name: str) -> bool:
    """Whether `name` is a usual one for the tokens trained on so far."""
    return _words(name).removeprefix("train ") in ("tokens", "num input tokens seen", "num tokens")


def settle(offered: Sequence[Sequence[str]], request: Request) -> tuple[Request, list[str]]:
    """Check `request` against each log's metrics. If it names none, choose one, with a note."""
    names = list(dict.fromkeys(name for metrics in offered for name in metrics))
    scores = [name for name in names if not _BOOKKEEPING.search(_words(name))] or names
    for asked in (
        *request.metrics,
        *(request.columns[s] for s in SETTINGS if s in request.columns),
    ):
        if not _match(asked, names):
            raise unknown("metric", asked, _held_out_first(scores))
    if pick(names, request).scores:
        return request, []
    held_out = [name for name in scores if _HELD_OUT.search(_words(name))]
    if len(scores) > 1 and len(held_out) == 1:
        note = f"The score is {held_out[0]}, the only validation metric. --metric chooses another."
        return replace(request, metrics=held_out), [note]
    if scores and all(len(set(metrics) & set(scores)) <= 1 for metrics in offered):
        return replace(request, metrics=scores), []
    if not scores:
        raise InputError("These logs have no scores. Give logs with at least one evaluation.")
    scores = _held_out_first(scores)
    raise InputError(
        f"These logs have several metrics: {listing(map(repr, scores), most=100)}. Choose one, as "
        f"in --metric {scores[0]!r}."
    )


def direction(names: Iterable[str]) -> set[Better | None]:
    """Which way each name says is better, with None for one that does not say."""
    said: set[Better | None] = set()
    for words in map(_words, names):
        lower, higher = _LOWER.search(words), _HIGHER.search(words)
        # A reward model's loss is a loss. The spread or the negative of anything says nothing.
        if re.search(r"\b(std|var|variance|neg|negative|gini|len|length|scale)\b", words):
            said.add(None)
        else:
            said.add("lower" if lower else "higher" if higher else None)
    return said


def _match(asked: str, names: Sequence[str]) -> list[str]:
    return (
        [name for name in names if name == asked]
        or [name for name in names if key(name) == key(asked)][:1]
        # TensorBoard's downloads have `_` for a tag's `/`.
        or [name for name in names if name == asked.replace("/", "_")]
        or [name for name in names if fnmatch.fnmatchcase(name, asked)]
    )


def _held_out_first(names: Sequence[str]) -> list[str]:
    return sorted(names, key=lambda name: not _HELD_OUT.search(_words(name)))


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    words = " ".join(re.findall(r"[a-z0-9]+", spaced.lower()))
    # Lightning's loss_epoch, Keras's epoch_loss and the like are scores all the same.
    scored = _LOWER.search(words) or _HIGHER.search(words)
    return re.sub(r"\b(epoch|step)\b", "", words) if scored else words
