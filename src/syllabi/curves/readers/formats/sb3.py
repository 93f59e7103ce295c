"""Stable-Baselines3: `evaluations.npz` and monitor files. Its `progress.csv` is a plain table."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from syllabi.core.errors import InputError
from syllabi.curves.readers.formats import reads
from syllabi.curves.readers.log import Log, Series, logged
from syllabi.curves.readers.tables.sheet import Sheet

_EVALUATED = {
    "results": "eval/mean_reward",
    "ep_lengths": "eval/mean_ep_length",
    "successes": "eval/success_rate",
}
_ROLLING = {"rollout/ep_rew_mean": "r", "rollout/ep_len_mean": "l"}
_WINDOW = 100  # episodes, as in Stable-Baselines3's own rolling means
_SUBFOLDER = re.compile(r"eval|evals|evaluations?|eval_logs|monitors?|monitor_logs")


@reads(Path, lambda path: "evaluations" in path.name and path.suffix == ".npz")
def read_evaluations(paths: Sequence[Path]) -> Iterator[Log]:
    """The mean over each evaluation's episodes, under the names that `progress.csv` uses."""
    for path in paths:
        try:
            with np.load(path, allow_pickle=False) as saved:
                points = {
                    name: np.array(
                        [saved["timesteps"], [np.mean(row) for row in saved[key]]], float
                    )
                    for key, name in _EVALUATED.items()
                    if key in saved
                }
        except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile):
            raise InputError(
                f"{path} is damaged, or holds pickled objects, which are never loaded. "
                "Give the run's progress.csv instead."
            ) from None
        home = _run_folder(path) if path.stem == "evaluations" else path.with_suffix("")
        yield Log(path, home, {name: partial(logged, *own) for name, own in points.items()})


@reads(Sheet, lambda sheet: all(sheet.find(name) for name in "rlt"))
def read_monitors(sheets: Sequence[Sheet]) -> Iterator[Log]:
    """Each episode's return, length and time. `N.monitor.csv` are one run's environments."""
    runs = defaultdict(list)
    for sheet in sheets:
        own = re.sub(r"(^|\.)(\d+\.)?monitor$", "", sheet.path.stem)
        runs[sheet.path.parent / own if own else _run_folder(sheet.path)].append(sheet)
    for home, own_sheets in runs.items():
        # The monitor of an evaluation's environment counts its own steps, not those of training.
        own_sheets = [s for s in own_sheets if "eval" not in s.path.parent.name] or own_sheets
        first = own_sheets[0]
        extra = [h for h in first.numeric if all(h in sheet.header for sheet in own_sheets)]
        env = re.search(r'env_id"*\W+?"+([^"]+)"', first.title)
        config = {"env": env[1]} if env and env[1] != "None" else {}
        names = [name for name in (*extra, *_ROLLING) if name != first.find("t")]
        series = {name: partial(_episodes, own_sheets, name) for name in names}
        yield Log(first.path, home, series, config=config)


def _run_folder(path: Path) -> Path:
    return path.parent.parent if _SUBFOLDER.fullmatch(path.parent.name) else path.parent


def _episodes(sheets: Sequence[Sheet], name: str) -> Series:
    tables = []
    for sheet in sheets:
        headings = map(sheet.find, ("l", "t", _ROLLING.get(name, name)))
        table = np.array([sheet.numbers(h, steps=not n) for n, h in enumerate(headings)])
        start = re.search(r"t_start\W+(\d+(\.\d+)?)", sheet.title)
        table[1] += float(start[1]) if start else 0
        tables.append(table[:, np.isfinite(table[:2]).all(axis=0)])
    table = np.concatenate(tables, axis=1)
    lengths, times, values = table[:, np.argsort(table[1], kind="stable")]
    if name in _ROLLING and len(values):
        sums = np.convolve(values, np.ones(_WINDOW))[: len(values)]
        values = sums / np.minimum(np.arange(1, len(values) + 1), _WINDOW)
    notes = (note for sheet in sheets for note in sheet.notes)
    return logged(np.cumsum(lengths), values, times).noting(*notes)
