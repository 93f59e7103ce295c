"""Reads the settings that were saved beside a run, as text, and finds those that matter."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from syllabi.core.errors import InputError
from syllabi.curves.readers import groups
from syllabi.curves.readers.log import Log
from syllabi.curves.readers.spreadsheet import read_text

NAMES = ("hparams", "args", "config", "params")
_MOST_BYTES, _MOST_KEYS, _DEEPEST = 1_000_000, 2_000, 4
_INCIDENTAL = re.compile(
    r"seed|random_state|(^|[._/ ])(dir|folder|time|timestamp|date|created|uuid|host|hostname|"
    r"devices?|gpus?|rank|port|pid|ip|out|output|run_name|(run|trial|experiment)_id|resume|"
    r"start_epoch|ckpt_path|wandb)($|[._/ ])|^(id|state|user|notes)$",
    re.IGNORECASE,
)
_OWN_SEED = re.compile(r"seed[-_= ]?\d+", re.IGNORECASE)


def read_config(folder: Path) -> dict[str, str]:
    """The settings in the folder's config files, with dots in nested keys. A bad file has none."""
    paths = [folder / f"{name}.{suffix}" for name in NAMES for suffix in ("yaml", "yml", "json")]
    config: dict[str, str] = {}
    for path in [*paths, *sorted(folder.glob("*/args.yml"))]:  # RL Zoo's is one folder down
        if path.is_file() and path.stat().st_size < _MOST_BYTES:
            for name, value in islice(_flat(_parse(path)), _MOST_KEYS):
                config.setdefault(name.removesuffix(".value"), value)  # as W&B wraps each setting
    return config


def is_incidental(setting: str) -> bool:
    """Whether a setting of this name may differ between repeats of one run."""
    return bool(_INCIDENTAL.search(setting))


def differing(logs: Sequence[Log]) -> list[str]:
    """The settings that all of these logs have, and do not agree on."""
    return [
        name
        for name in logs[0].config
        if not is_incidental(name)
        and all(name in log.config for log in logs)
        and groups.differ(name, [_OWN_SEED.sub("", log.config[name]) for log in logs])
        # A run's own name is a label, and no setting.
        and not all(Path(log.config[name]).name == log.home.name for log in logs)
    ]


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
            yield from _flat(value, (*keys, str(name)))
    elif isinstance(tree, list) and keys:
        yield ".".join(keys), " ".join(str(x) for x in tree[:20] if not isinstance(x, list | dict))
    elif keys:
        yield ".".join(keys), "" if isinstance(tree, dict) else str(tree)
