"""Tables of a study file: strict types, forgiving spelling, and errors that name the cure."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from syllabi.core.errors import InputError, canonical, unknown


class Options(BaseModel):
    """A frozen table of options."""

    model_config: ClassVar[ConfigDict] = ConfigDict(
        frozen=True, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True
    )

    @classmethod
    def parse(cls, table: object, where: str) -> Self:
        """Build from the study file's table named `where`, or raise `InputError`."""
        given = tidy_keys(table, where)
        for key, value in given.items():
            if key not in cls.model_fields:
                raise unknown(f"key in [{where}]:", key, cls.model_fields)
            if isinstance(value, float) and value.is_integer():
                given[key] = int(value)  # so that 1e4 is a count of steps
        try:
            return cls(**given)
        except ValidationError as error:
            fault = error.errors()[0]
            key = ".".join([where, *map(str, fault["loc"][:1])])
            rule = fault["msg"].removeprefix("Input ").removeprefix("Value error, ")
            raise InputError(f"{key} {rule}; got {fault['input']!r:.60}.") from None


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
