"""Reads the settings that were saved beside a run, as text."""

import json
from collections.abc import Iterator
from pathlib import Path

from syllabi.core.errors import InputError
from syllabi.curves.readers.spreadsheet import read_text

_NAMES = ("hparams", "args", "config", "params")
_MOST_BYTES, _MOST_KEYS, _DEEPEST = 1_000_000, 2_000, 4


def read_config(folder: Path) -> dict[str, str]:
    """The settings in the folder's config files, with dots in nested keys. A bad file has none."""
    paths = [folder / f"{name}.{suffix}" for name in _NAMES for suffix in ("yaml", "yml", "json")]
    config: dict[str, str] = {}
    for path in [*paths, *sorted(folder.glob("*/args.yml"))]:  # RL Zoo's is one folder down
        if path.is_file() and path.stat().st_size < _MOST_BYTES:
            for _, (name, value) in zip(range(_MOST_KEYS), _flat(_parse(path)), strict=False):
                config.setdefault(name, value)
    return config


def _parse(path: Path) -> object:
    import yaml

    try:
        text = read_text(path)
        # BaseLoader builds only text, lists and dicts, whatever Python tags the file has.
        tree = json.loads(text) if path.suffix == ".json" else yaml.load(text, yaml.BaseLoader)
        return dict(tree[0]) if isinstance(tree, list) else tree  # an OrderedDict, as PyYAML dumps
    except (InputError, yaml.YAMLError, ValueError, TypeError, LookupError, RecursionError):
        return None


def _flat(tree: object, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    if isinstance(tree, dict) and len(keys) < _DEEPEST:
        for name, value in tree.items():
            wrapped = name == "value" and keys  # W&B saves each setting as {value: ...}
            yield from _flat(
                value,
                keys
                if wrapped and len(keys) == 1 and not isinstance(value, dict)
                else (*keys, str(name)),
            )
    elif isinstance(tree, list) and keys:
        yield ".".join(keys), " ".join(str(x) for x in tree[:20] if not isinstance(x, list | dict))
    elif keys:
        yield ".".join(keys), "" if isinstance(tree, dict) else str(tree)
