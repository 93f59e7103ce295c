"""One way to declare, check, print and parse an option, for rules, problems and study tables.

@dataclass(frozen=True)
class Decay(Options):
    rate: Annotated[float, Option("the share lost at each step", above=0, at_most=1)] = 0.1
"""

import dataclasses
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, MISSING, dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union

import numpy as np

from syllabi.core.errors import InputError, canonical, check_number, listing, unknown

T = TypeVar("T")


@dataclass(frozen=True)
class Option:
    """Makes a dataclass's field an option, to be checked by its type and these bounds.

    The type is `int`, `float`, `bool`, `str`, a `Literal` or a list of one, perhaps `| None`. For
    any other, `check(owner, name, value)` returns the value to keep.
    """

    about: str = ""
    _: KW_ONLY
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    choices: tuple[str, ...] = ()
    check: Callable[[str, str, Any], Any] | None = None
    unset: str = "required"  # what stands in for an option with no default

    def __repr__(self) -> str:
        return repr(self.about)  # as it stands in a signature


class Declared(NamedTuple):
    """An option of one class. `kind` is its type without the `| None`."""

    option: Option
    kind: Any
    may_be_none: bool

    def checked(self, owner: str, name: str, value: Any) -> Any:
        """`value` as it is to be kept, or `InputError`."""
        option, kind = self.option, self.kind
        if value is None and self.may_be_none:
            return None
        if option.check:
            return option.check(owner, name, value)
        if kind in (int, float):
            bounds = {key: getattr(option, key) for key in ("at_least", "above", "at_most")}
            check_number(owner, name, value, whole=kind is int, **bounds)
            # A NumPy float32 would otherwise lower the precision of the state that it touches.
            return value.item() if isinstance(value, np.generic) else value
        if typing.get_origin(kind) is list:
            if isinstance(value, list) and value:
                each = self._replace(kind=typing.get_args(kind)[0], may_be_none=False)
                return [each.checked(owner, name, item) for item in value]
        elif choices := option.choices or typing.get_args(kind):
            return match(f"value for {name} in {owner}:", value, choices)
        elif isinstance(value, kind) and value != "":
            return value
        allowed = {bool: "true or false", str: "a name"}.get(kind, "a list of one or more")
        raise InputError(f"{owner}: {name} must be {allowed}; got {value!r:.60}.")


class Options:
    """The base of a frozen dataclass whose options are checked when it is built."""

    def __post_init__(self) -> None:
        for name, each in declared(type(self)).items():
            value = each.checked(type(self).__name__, name, getattr(self, name))
            object.__setattr__(self, name, value)


def from_table(cls: type[T], table: object, where: str, **fallbacks: Any) -> T:
    """Build from a study file's table, with `fallbacks` for options that it leaves out."""
    settable, given = defaults(cls), tidy_keys(table, where)
    for key, value in given.items():
        if not settable:
            raise InputError(f"{where} takes no options; got {key!r}.")
        if key not in settable:
            raise unknown(f"{where} option", key, settable)
        if (each := declared(cls).get(key)) and not each.option.check:
            whole = type(value) in (int, float) and value % 1 == 0 and abs(value) < 1e300
            if whole and each.kind in (int, float):
                value = each.kind(value)  # so that 1e4 is a count of steps
            given[key] = each.checked(where, key, value)  # so that an error names the table
    given = {key: value for key, value in fallbacks.items() if key in settable} | given
    for key, default in settable.items():
        if default is MISSING and key not in given:
            about = declared(cls)[key].option.about
            raise InputError(f"{where} needs the option {key!r}: {about}.")
    return cls(**given)


def declared(cls: type) -> dict[str, Declared]:
    """A class's options. One that a subclass gives another default keeps its checks."""
    found = {}
    for base in filter(dataclasses.is_dataclass, reversed(cls.__mro__)):
        for field in dataclasses.fields(base):
            kind, *notes = typing.get_args(field.type) or [None]
            if typing.get_origin(field.type) is Annotated and isinstance(notes[-1], Option):
                either = typing.get_origin(kind) in (Union, UnionType)
                kinds = typing.get_args(kind) if either else (kind,)
                found[field.name] = Declared(notes[-1], kinds[0], NoneType in kinds)
    return found


def defaults(cls: type) -> dict[str, Any]:
    """The default of each option that can be set, or `MISSING` if it has none."""
    return {field.name: field.default for field in dataclasses.fields(cls) if field.init}


def option_lines(cls: type) -> dict[str, str]:
    """Each option's default and meaning, as `syllabi list` prints them."""
    lines = {}
    for name, default in defaults(cls).items():
        each = declared(cls)[name]
        shown = {None: "unset", MISSING: each.option.unset}.get(default, str(default).lower())
        is_literal = typing.get_origin(each.kind) is Literal
        choices = each.option.choices or (typing.get_args(each.kind) if is_literal else ())
        about = ": ".join(filter(None, [each.option.about, listing(choices, 20)]))
        lines[name] = f"{shown}  ({about})"
    return lines


def match(kind: str, name: object, choices: Iterable[str]) -> str:
    """The one of `choices` that `name` means, whatever its case and separators."""
    spellings = {canonical(choice).replace("-", ""): choice for choice in choices}
    if name is None:
        raise InputError(f"The {kind} needs a name. Choose from: {listing(choices, 20)}.")
    if isinstance(name, str) and (found := spellings.get(canonical(name).replace("-", ""))):
        return found
    raise unknown(kind, canonical(name) if isinstance(name, str) else name, spellings.values())


def tidy_key(key: str) -> str:
    """Spell a key as the options do: `Max-Length` becomes `max_length`."""
    return canonical(key).replace("-", "_")


def tidy_keys(table: object, where: str) -> dict[str, Any]:
    """A copy of `table` with tidy keys."""
    if not isinstance(table, Mapping):
        raise InputError(f"{where} must be a table, written [{where}]; got {table!r:.60}.")
    tidy: dict[str, Any] = {}
    for key, value in table.items():
        if tidy_key(key) in tidy:
            raise InputError(f"{where} gives {tidy_key(key)} twice, in two spellings. Remove one.")
        tidy[tidy_key(key)] = value
    return tidy
