"""What names say: which of a log's metrics are scores, steps or clocks, and which way is better."""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from syllabi.core.errors import InputError, listing, unknown
from syllabi.core.scoring import SETTINGS, Better
from syllabi.curves.readers.log import Log, Request
from syllabi.curves.readers.tables.sheet import key

_BOOKKEEPING = re.compile(
    r"\b(epochs?|steps?|timesteps|iter|iterations?|lr|learning rate|grad norm|runtime|timestamp|"
    r"time|timers|seconds|compute|per second|fps|flos|length|len|unnamed|index|tokens|hp metric|"
    r"seed|episode$|elapsed|wall|updates|percentage|parameters|pid|ip|done)\b"
)
# Each in order of preference, and without a prefix such as `train/`.
STEPS = (
    *("step", "steps", "global_step", "env_step", "env_steps", "timestep", "timesteps"),
    *("total_timesteps", "timesteps_total", "num_timesteps", "num_env_steps_sampled_lifetime"),
    *("current_steps", "num_updates", "iteration", "iter", "update", "training_iteration"),
    *("epoch", "episode", "round"),
)
CLOCKS = (
    *("seconds", "runtime", "time_total_s", "time_elapsed", "elapsed_time", "elapsed"),
    *("time_seconds", "total_time", "wall_time", "wall", "timestamp", "time"),
)
TOKENS = (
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


def pick(log: Log, request: Request) -> Log:
    """The log with the metrics that `request` asks for. One with a name of ours needs no asking."""
    names, request = list(log.metrics), Request() if log.scoring else request
    tasks = list(dict.fromkeys(name for asked in request.metrics for name in _match(asked, names)))
    roles = {
        ours: found[0]
        for ours, theirs in request.columns.items()
        if (found := _match(theirs, names))
    }
    if len(tasks) == 1:
        roles["target"] = tasks.pop()
    free = [name for name in names if name not in (*roles.values(), *tasks)]
    usual: dict[str, list[str]] = {s: [n for n in free if key(n) == s] for s in SETTINGS}
    usual |= {"compute": among(["compute", *TOKENS], free), "seconds": among(CLOCKS, free)}
    for ours, own in usual.items():
        if own and ours not in request.columns:
            roles.setdefault(ours, own[0])
    return replace(log, roles=roles, tasks=tasks)


def among(usual: Sequence[str], names: Sequence[str]) -> list[str]:
    """Those of `names` that are `usual`, whatever their case or prefix, best first."""
    ranks = {key(name): rank for rank, name in enumerate(usual)}
    bare = {name: key(name) if key(name) in ranks else _PREFIX.sub("", key(name)) for name in names}
    return sorted((name for name in names if bare[name] in ranks), key=lambda n: ranks[bare[n]])


def steps_among(names: Sequence[str]) -> list[str]:
    """Those of `names` that count training, best first. W&B's `_step` counts calls to its log."""
    return sorted(among(STEPS, names), key=lambda name: name.startswith("_"))


def settle(logs: Sequence[Log], request: Request, notes: list[str]) -> Request:
    """Check `request` against the logs' metrics. If it names none, choose one."""
    names = list(dict.fromkeys(name for log in logs for name in log.metrics))
    scores = [name for name in names if not _BOOKKEEPING.search(_words(name))] or names
    held_out = [name for name in scores if _HELD_OUT.search(_words(name))]
    scores = list(dict.fromkeys([*held_out, *scores]))
    for asked in (*request.metrics, *filter(None, map(request.columns.get, SETTINGS))):
        if not _match(asked, names):
            raise unknown("metric", asked, scores)
    if any(pick(log, request).scores for log in logs):
        return request
    if len(scores) > 1 and len(held_out) == 1:
        notes.append(
            f"The score is {held_out[0]}, the only validation metric. --metric chooses another."
        )
        return replace(request, metrics=held_out)
    if all(len(log.metrics.keys() & scores) <= 1 for log in logs):
        return replace(request, metrics=scores)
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


def _match(asked: str, names: Sequence[str]) -> list[str]:
    return (
        [name for name in names if name == asked]
        or [name for name in names if key(name) == key(asked)][:1]
        # TensorBoard's downloads have `_` for a tag's `/`.
        or [name for name in names if name == asked.replace("/", "_")]
        or [name for name in names if fnmatch.fnmatchcase(name, asked)]
    )


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    words = " ".join(re.findall(r"[a-z0-9]+", spaced.lower()))
    # Lightning's loss_epoch, Keras's epoch_loss and the like are scores all the same.
    scored = _LOWER.search(words) or _HIGHER.search(words)
    return re.sub(r"\b(epoch|step)\b", "", words) if scored else words
