"""Checks that a task has reached its environment, since most ignore what they do not know."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import gymnasium as gym

from syllabi.adapters.gymnasium.switching import layers
from syllabi.core.errors import InputError, listing


class _Options(dict[str, Any]):
    """Notes which of its keys are read. To go through it, or to copy it, is to read them all."""

    read: set[str]

    def __getitem__(self, key: str) -> Any:
        self.read.add(key)
        return super().__getitem__(key)

    def __iter__(self) -> Iterator[str]:
        self.read.update(super().__iter__())
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)

    def get(self, key: str, default: Any = None, /) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def pop(self, key: str, *default: Any) -> Any:
        self.read.add(key)
        return super().pop(key, *default)

    def copy(self) -> dict[str, Any]:
        return {key: self[key] for key in self}

    def items(self) -> Any:
        return self.copy().items()

    def values(self) -> Any:
        return self.copy().values()


class OptionsCheck:
    """Refuses a task whose options the environment never reads: any of them, or else `all_of`."""

    def __init__(self, all_of: bool) -> None:
        self._all_of = all_of
        self._read: set[str] = set()
        self._wanted: list[str] = []

    def reset(
        self, env: gym.Env, seed: int | None, given: Mapping[str, Any], for_task: object
    ) -> tuple[Any, dict[str, Any]]:
        """Reset `env` with the caller's options and the task's."""
        if not isinstance(for_task, Mapping):
            raise InputError(f"options(task) must return a dict for reset(); got {for_task!r:.60}")
        if clashes := [repr(name) for name in given if name in for_task]:
            raise InputError(f"the task sets {listing(clashes)}. Remove it from reset(options=)")
        if self._read.issuperset(for_task):
            return env.reset(seed=seed, options={**given, **for_task})
        options = _Options({**given, **for_task})
        options.read, self._wanted, kept = self._read, list(for_task), weakref.ref(options)
        result = env.reset(seed=seed, options=options)
        del options
        if kept() is None:  # or else the environment may read them as the episode goes on
            self.settle()
        return result

    def settle(self) -> None:
        """Judge the last options, once an episode has had its chance to read them."""
        wanted, self._wanted = self._wanted, []
        unread = [repr(name) for name in wanted if name not in self._read]
        if unread and (len(unread) == len(wanted) or not self._all_of):
            raise InputError(
                f"the environment never reads {listing(unread)} from the options of reset(), so "
                "the task would change nothing. Set it on env.unwrapped yourself, with ApplyTask("
                "env, configure=...). If it is read only in other tasks, pass options=dict"
            )


def configured(env: gym.Env, configure: Callable[..., object], task: Any) -> object:
    """`configure(env, task)`, unless that only gives a wrapper its own copy of an attribute."""
    before = set(vars(env))
    result = configure(env, task)
    for name in vars(env).keys() - before:
        if any(name in vars(inner) for inner in layers(env)[1:]):
            raise InputError(
                f"configure has set {name!r} on a wrapper, where the environment does not see it. "
                f"Set env.unwrapped.{name}, or call env.set_wrapper_attr"
            )
    return result
