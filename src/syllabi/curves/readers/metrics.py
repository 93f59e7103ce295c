"""What names say: which of a log's metrics are scores, steps or clocks, and which way is better."""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from syllabi.core.errors import InputError, listing, unknown
from syllabi.core.scoring import SETTINGS, Better
from syllabi.curves.readers.log import Log, Request
from syllabi.curves.readers.tables.sheet import key
from syllabi.curves.table import COLUMNS

_BOOKKEEPING = re.compile(
    r"\b(epochs?|steps?|timesteps|iter|iterations?|lr|learning rate|grad norm|runtime|timestamp|"
    r"time|timers|seconds|compute|per second|fps|flos|length|len|unnamed|index|tokens|hp metric|"
    r"seed|episode$|elapsed|wall|updates|percentage|parameters|pid|done)\b"
)
# Each in order of preference, and without a prefix such as `train/`.
STEPS = (
    *("step", "steps", "global_step", "env_step", "env_steps", "timestep", "timesteps"),
    *("total_timesteps", "timesteps_total", "num_timesteps", "num_env_steps_sampled_lifetime"),
    *("current_steps", "num_updates", "iteration", "iter", "update", "training_iteration"),
    *("epoch", "episode", "round"),
)
_CLOCKS = (
    *("seconds", "runtime", "time_total_s", "time_elapsed", "elapsed_time", "elapsed"),
    *("time_seconds", "total_time", "wall_time", "wall", "timestamp", "time"),
)
_TOKENS = (
    *("tokens", "num_input_tokens_seen", "num_tokens", "total_tokens", "tokens_seen"),
    *("consumed_tokens", "n_tokens_seen"),
)
_PREFIX = re.compile(r"^(train|trainer|time|timers?|counters?|throughput|valid)[/ ]")
_HELD_OUT = re.compile(r"\b(val|valid|validation|eval|evaluation|dev|test)\b")
_LOWER = re.compile(
    r"\b(loss|errors?|err|perplexity|ppl|nll|bpc|bpb|mse|rmse|mae|mape|wer|cer|fid|regret|"
    r"cross ?entropy)\b"
)
_HIGHER = re.compile(
    r"\b(acc|accuracy|rewards?|rew|returns?|success|f1\w*|auc|auroc|precision|recall|bleu|rouge\w*|"
    r"acc\d|top\d|chrf\w*|m ap\w*|iou|miou|dice|exact match|psnr|ssim|win rate)\b|^r$"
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
    for ours, usual in ("compute", _TOKENS), ("seconds", _CLOCKS):
        if found := [name for name in _among(usual, names) if name not in taken]:
            roles.setdefault(ours, found[0])
    return Picked(roles, tasks)


def of(log: Log, request: Request) -> Picked:
    """`pick` for a log. A recording has no choice of scores."""
    return pick(list(log.metrics), Request() if log.scoring else request)


def steps_among(names: Sequence[str]) -> list[str]:
    """Those of `names` that count training, best first. W&B's `_step` counts calls to its log."""
    return sorted(_among(STEPS, names), key=lambda name: name.startswith("_"))


def counted_by(step: str | None) -> Literal["steps", "epochs", "nothing"]:
    """What a step of this name counts."""
    return "nothing" if not step else "epochs" if _among(["epoch"], [step]) else "steps"


def is_clock(name: str) -> bool:
    """Whether `name` is a usual one for the time so far, or for the time of day."""
    return bool(_among(_CLOCKS, [name]))


def counts_tokens(name: str) -> bool:
    """Whether `name` is a usual one for the tokens trained on so far."""
    return bool(_among(_TOKENS, [name]))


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


def may_be_same(a: str, b: str) -> bool:
    """False if the names plainly stand for different measures, such as a loss and an accuracy."""
    found = [_LOWER.search(words) or _HIGHER.search(words) for words in map(_words, (a, b))]
    return not all(found) or len({match[0][:3] for match in found if match}) == 1


def _among(usual: Sequence[str], names: Sequence[str]) -> list[str]:
    ranks = {key(name): rank for rank, name in enumerate(usual)}
    bare = {name: key(name) if key(name) in ranks else _PREFIX.sub("", key(name)) for name in names}
    return sorted((name for name in names if bare[name] in ranks), key=lambda n: ranks[bare[n]])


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
