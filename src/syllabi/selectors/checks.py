"""`check_selector`: the rules that every selector must keep, as small named checks."""

import copy
import json
from collections.abc import Callable

import numpy as np

from syllabi.core import encoding
from syllabi.core.errors import InputError, check_number, listing
from syllabi.core.selection import Pick, Selection, Selector
from syllabi.syllabuses.checks import global_generators

_STEPS = 40

Losses = Callable[[np.ndarray, int], np.ndarray]


def check_selector(selector: Selector, size: int = 100) -> None:
    """Run `selector` on `size` rows of made-up losses. Raise `InputError` if it breaks a rule."""
    if not isinstance(selector, Selector):
        raise InputError(f"check_selector takes a Selector object; got {selector!r:.60}.")
    check_number("check_selector", "size", size, whole=True, at_least=1)
    for check in CHECKS:
        try:
            check(copy.deepcopy(selector), size)
        except Exception as error:
            raise InputError(
                f"{type(selector).__name__} failed the check {check.__name__}. "
                + (str(error) if isinstance(error, InputError) else f"It raised {error!r}.")
            ) from error


def gives_valid_picks(selector: Selector, size: int) -> None:
    """The selection itself refuses bad rates and weights, for picks of any size."""
    for n in (1, size, None):
        _run(_new(selector, size), _STEPS, n=n)


def never_changes_itself(selector: Selector, size: int) -> None:
    """Whatever is kept on the selector is missing from checkpoints."""
    before = encoding.describe(selector)
    _run(_new(selector, size), _STEPS)
    if changes := encoding.differences(before, encoding.describe(selector)):
        raise InputError(
            f"Its {listing(changes, 3)}. Keep what changes in the state, not on the selector."
        )


def leaves_global_generators_alone(selector: Selector, size: int) -> None:
    """Using one would change the user's training, and would not resume."""
    before = global_generators()
    _run(_new(selector, size), _STEPS)
    if used := [name for name, state in global_generators().items() if state != before.get(name)]:
        raise InputError(f"It used the global generator of {listing(used)}. Use state.rng.")


def same_seed_gives_same_picks(selector: Selector, size: int) -> None:
    """Runs must repeat, and the ranks of a distributed job must agree."""
    if _run(_new(selector, size), _STEPS) != _run(_new(selector, size), _STEPS):
        raise InputError(
            "Two runs with one seed and the same feedback differed. Depend only on the state, "
            "and take chance from state.rng."
        )


def reading_changes_nothing(selector: Selector, size: int) -> None:
    """Logging a selection must not alter the run."""
    selection = _new(selector, size)
    while selection.step < _STEPS:
        before = selection.state_dict()
        selection.explain()
        if selection.state_dict() != before:
            raise InputError("explain(), reasons() or suspects() changed the state. Only read it.")
        _run(selection, 7)


def resumes_exactly(selector: Selector, size: int) -> None:
    """Saving to JSON and loading into a new selection, at every step, changes no pick."""
    unused = copy.deepcopy(selector)
    resumed = _new(copy.deepcopy(unused), size)
    for expected in _run(_new(selector, size), _STEPS):
        saved = json.loads(json.dumps(resumed.state_dict(), sort_keys=True))
        resumed = _new(copy.deepcopy(unused), size)
        resumed.load_state_dict(saved)
        if _run(resumed, 1) != [expected]:
            raise InputError(
                f"After a resume, pick {expected.id} differed. Keep all that changes in the state."
            )


def accepts_late_feedback(selector: Selector, size: int) -> None:
    """Loaders pick ahead, even past the end of a round, and may answer in any order."""
    selection = _new(selector, size)
    while selection.step < _STEPS:
        waiting = [_sample(selection, None, _falling) for _ in range(_STEPS // 3)]
        for pick in sorted(waiting, key=lambda pick: pick.seed):
            _observe(selection, pick, _falling)


def accepts_constant_feedback(selector: Selector, size: int) -> None:
    """Every row may be solved, or none, for a long time."""
    _run(_new(selector, size), _STEPS, lambda rows, step: np.zeros(len(rows)))
    _run(_new(selector, size), _STEPS, lambda rows, step: np.ones(len(rows)))


# Causes come before their symptoms, so that the first failure names the real fault.
CHECKS = (
    gives_valid_picks,
    never_changes_itself,
    leaves_global_generators_alone,
    same_seed_gives_same_picks,
    reading_changes_nothing,
    resumes_exactly,
    accepts_late_feedback,
    accepts_constant_feedback,
)


def _new(selector: Selector, size: int) -> Selection:
    return Selection(size, selector, steps=_STEPS)


def _falling(rows: np.ndarray, step: int) -> np.ndarray:
    """Losses that begin alike and fall, each row's at its own pace."""
    return 2.3 * np.exp(-step * (rows * 0.618 % 1))


def _sample(selection: Selection, n: int | None, losses: Losses) -> Pick:
    return selection.sample(n or selection.size // 8 + 1, lambda rows: losses(rows, selection.step))


def _observe(selection: Selection, pick: Pick, losses: Losses) -> None:
    name, values = selection.selector.traits.metrics[0], losses(pick.rows, pick.id)
    selection.observe(pick, **{name: np.exp(-values) if name == "success" else values})


def _run(
    selection: Selection, steps: int, losses: Losses = _falling, n: int | None = None
) -> list[Pick]:
    picks = []
    for _ in range(steps):
        picks.append(pick := _sample(selection, n, losses))
        _observe(selection, pick, losses)
    return picks
