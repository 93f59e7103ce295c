"""Finds and reads a study file or preset, and applies `--set` to it."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from syllabi.core.errors import InputError, canonical, unknown
from syllabi.core.options import tidy_key
from syllabi.runlog.files import as_text
from syllabi.study.config.study import Study, parse_study

MAX_BYTES = 10 * 2**20

PRESETS = {path.stem: path for path in sorted(Path(__file__).parent.glob("presets/*.toml"))}

_LISTS = ("syllabuses", "arms", "seeds", "settings")


def load_study(name_or_path: str, changes: Iterable[str] = ()) -> Study:
    """The study in a TOML file or a preset, after each `KEY=VALUE` in `changes`."""
    path = _locate(name_or_path)
    document = _read(path)
    for change in changes:
        _apply(document, change)
    return parse_study(document, path.stem, path.parent)


def _locate(name: str) -> Path:
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if Path(f"{path}.toml").is_file():  # before presets: it may be an edited copy of one
        return Path(f"{path}.toml")
    if canonical(name) in PRESETS:
        return PRESETS[canonical(name)]
    if path.is_dir():
        raise InputError(
            f"{path} is a folder. Give the study's file or preset, and --out {path} to carry on."
        )
    neighbours = sorted(path.parent.glob("*.toml"))
    raise unknown("study file or preset", name, [*PRESETS, *neighbours])


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB. Is it really a study file?")
        text = as_text(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, numbers a decimal "
            "point, and spaces must not be no-break ones, as pasted text often has. "
            "`syllabi init NAME` writes a file to start from."
        ) from None


def _apply(document: dict[str, Any], change: str) -> None:
    dotted, equals, text = change.partition("=")
    if not equals or not dotted.strip():
        raise InputError(f"--set takes KEY=VALUE, such as training.steps=500; got {change!r}.")
    *tables, key = (part.strip() for part in dotted.split("."))
    for name in tables:
        name = _as_spelled(document, name)
        if tidy_key(name) in ("problem", "learner") and isinstance(document.get(name), str):
            document[name] = {"name": document[name]}
        document = document.setdefault(name, {})
        if not isinstance(document, dict):
            raise InputError(f"--set {dotted}: {name} is not a table. Set it as a whole.")
    spelled = _as_spelled(document, key)
    if tidy_key(key) == "seeds" and canonical(text) == "auto":
        document[spelled] = "auto"
    elif text.strip():
        is_grid = tidy_key([*tables, key][0]) in ("tune", "budgets")
        value = _value(text, is_list=is_grid or tidy_key(key) in _LISTS)
        document[spelled] = [value] if is_grid and not isinstance(value, list | dict) else value
    elif document.pop(spelled, None) is None:
        raise unknown("key to remove:", key, document)


def _as_spelled(table: dict[str, Any], key: str) -> str:
    return next((name for name in table if tidy_key(name) == tidy_key(key)), key)


def _value(text: str, is_list: bool = False) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except ValueError:
        # The shell has usually eaten the quotes.
        items = text.strip().strip("[]").split(",")
        return [_value(item) for item in items] if is_list else text.strip()
