"""Stable-Baselines3: `progress.csv`, `evaluations.npz` and monitor files."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from syllabi.core.errors import InputError
from syllabi.curves.readers.log import Log, Series, by_columns, held, logged
from syllabi.curves.readers.spreadsheet import Sheet

_EVALUATED = {
    "results": "eval/mean_reward",
    "ep_lengths": "eval/mean_ep_length",
    "successes": "eval/success_rate",
}
_ROLLING = {"rollout/ep_rew_mean": "r", "rollout/ep_len_mean": "l"}
_WINDOW = 100  # episodes, as in Stable-Baselines3's own rolling means
_SUBFOLDER = re.compile(r"eval|evals|evaluations?|eval_logs|monitors?|monitor_logs")


def read_progress(sheet: Sheet) -> list[Log] | None:
    """A sparse row for each call of the logger."""
    step, path = sheet.find("time/total_timesteps"), sheet.path
    home = path.parent if path.stem == "progress" else path.with_suffix("")
    return [by_columns(sheet, home, step)] if step else None


def is_evaluations(path: Path) -> bool:
    """Whether this is what `EvalCallback` saves."""
    return "evaluations" in path.name and path.suffix == ".npz"


def read_evaluations(paths: Sequence[Path]) -> list[Log]:
    """The mean over each evaluation's episodes, under the names that `progress.csv` uses."""
    logs = []
    for path in paths:
        try:
            with np.load(path, allow_pickle=False) as saved:
                series = {
                    name: logged(saved["timesteps"], saved[key].mean(axis=1))
                    for key, name in _EVALUATED.items()
                    if key in saved
                }
        except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile):
            raise InputError(
                f"{path} is damaged, or holds pickled objects, which are never loaded. "
                "Give the run's progress.csv instead."
            ) from None
        home = _run_folder(path) if path.stem == "evaluations" else path.with_suffix("")
        logs.append(held(path, home, series))
    return logs


def is_monitor(sheet: Sheet) -> bool:
    """Whether this has a row for each episode, with its return, length and time."""
    return all(sheet.find(name) for name in "rlt")


def read_monitors(sheets: Sequence[Sheet]) -> list[Log]:
    """`N.monitor.csv` are the parallel environments of one run."""
    runs = defaultdict(list)
    for sheet in sheets:
        own = re.sub(r"(^|\.)(\d+\.)?monitor$", "", sheet.path.stem)
        runs[sheet.path.parent / own if own else _run_folder(sheet.path)].append(sheet)
    logs = []
    for home, own_sheets in runs.items():
        # The monitor of an evaluation's environment counts its own steps, not those of training.
        own_sheets = [s for s in own_sheets if "eval" not in s.path.parent.name] or own_sheets
        first = own_sheets[0]
        extra = [
            h
            for h in first.numeric
            if h != first.find("t") and all(h in s.header for s in own_sheets)
        ]
        env = re.search(r'env_id"*\W+?"+([^"]+)"', first.title)
        config = {"env": env[1]} if env and env[1] != "None" else {}
        load = partial(_episodes, own_sheets)
        logs.append(Log(first.path, home, [*extra, *_ROLLING], load, config=config))
    return logs


def _run_folder(path: Path) -> Path:
    return path.parent.parent if _SUBFOLDER.fullmatch(path.parent.name) else path.parent


def _episodes(sheets: Sequence[Sheet], names: Sequence[str]) -> dict[str, Series]:
    wanted = list(dict.fromkeys(["l", "t", *(_ROLLING.get(name, name) for name in names)]))
    tables = []
    for sheet in sheets:
        headings = [sheet.find(name) or name for name in wanted]
        numbers = sheet.numbers(headings[0], headings)
        start = re.search(r"t_start\W+(\d+(\.\d+)?)", sheet.title)
        table = np.array([numbers[heading] for heading in headings])
        table[1] += float(start[1]) if start else 0
        tables.append(table[:, np.isfinite(table[:2]).all(axis=0)])
    table = np.concatenate(tables, axis=1)
    columns = dict(zip(wanted, table[:, np.argsort(table[1], kind="stable")], strict=True))
    steps, series = np.cumsum(columns["l"]), {}
    for name in names:
        values = columns[_ROLLING.get(name, name)]
        if name in _ROLLING and len(values):
            sums = np.convolve(values, np.ones(_WINDOW))[: len(values)]
            values = sums / np.minimum(np.arange(1, len(values) + 1), _WINDOW)
        series[name] = logged(steps, values)
    return series
