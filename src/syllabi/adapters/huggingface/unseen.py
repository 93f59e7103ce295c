"""Lets a trainer make a pass or an evaluation of ours, unseen by its logs and callbacks."""

import copy
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from syllabi.data.undisturbed import replaced

# Where TRL's trainers gather figures and completions between two lines of the log.
_GATHERED = ("_metrics", "_stored_metrics", "_logs")


@contextmanager
def unseen(trainer: Any) -> Iterator[None]:
    """Silence the callbacks, and throw away whatever the trainer counts, gathers or logs."""
    own = vars(trainer)
    counters = {name: value for name, value in own.items() if type(value) in (int, float)}
    gathered = {name: _emptied(own[name]) for name in _GATHERED if name in own}
    state, control = copy.copy(trainer.state), copy.copy(trainer.control)
    state.log_history = []
    with (
        replaced(trainer, **counters, **gathered, state=state, control=control),
        replaced(trainer, log_completions=False),
        replaced(trainer.callback_handler, callbacks=[]),
    ):
        yield


def _emptied(gathered: Any) -> Any:
    if isinstance(gathered, defaultdict):
        return defaultdict(gathered.default_factory)
    if isinstance(gathered, dict):
        return {key: _emptied(value) for key, value in gathered.items()}
    if isinstance(gathered, deque):
        return deque(maxlen=gathered.maxlen)
    return [] if isinstance(gathered, list) else gathered
