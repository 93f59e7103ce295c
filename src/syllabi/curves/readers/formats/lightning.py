"""Lightning's CSVLogger: `version_N/metrics.csv`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from syllabi.curves.readers.log import Log, Series, in_order
from syllabi.curves.readers.spreadsheet import Sheet

_VERSION = re.compile(r"version_\d+")


def read(sheet: Sheet) -> list[Log] | None:
    """Sparse rows, less the one that `validate` or `test` adds after `fit`."""
    step, epoch, folder = sheet.find("step"), sheet.find("epoch"), sheet.path.parent
    if not step or sheet.path.name != "metrics.csv":
        return None
    if not (epoch or _VERSION.fullmatch(folder.name) or (folder / "hparams.yaml").exists()):
        return None

    def load(names: Sequence[str]) -> dict[str, Series]:
        numbers = sheet.numbers(step, [*names, *filter(None, [epoch])])
        steps = numbers[step]
        after = _after_fit(steps, numbers[epoch]) if epoch else np.zeros(len(steps), bool)
        series = {}
        for name in names:
            whole = series[name] = in_order(steps, numbers[name])
            trained = in_order(steps[~after], numbers[name][~after])
            if 0 < len(trained.steps) < len(whole.steps) and name != epoch:
                note = (
                    "A last row, from validating or testing after training, is not on the curve: "
                    f"{name} {whole.values[-1]:.6g} at step {whole.steps[-1]:,.0f}"
                )
                series[name] = trained._replace(notes=(*trained.notes, note))
        return series

    first = _first_epoch(sheet, epoch) if epoch and _VERSION.fullmatch(folder.name) else None
    return [Log(sheet.path, folder, sheet.numeric, load, first_epoch=first)]


def failed_launch(hparams: Path) -> list[Log]:
    """A launch that logged nothing, so that the report can name it."""
    alone = [path.name for path in hparams.parent.iterdir()] == [hparams.name]
    return [Log(hparams, hparams.parent, [], lambda _: {})] * alone


def join_resumed(logs: Sequence[Log]) -> list[Log]:
    """A resumed run gets the next N. It has the same settings, and begins at a later epoch."""
    joined: list[Log] = []
    for log in logs:
        earlier = (i for i in reversed(range(len(joined))) if _same_settings(joined[i], log))
        place = next(earlier, None) if log.first_epoch else None
        if place is not None and (log.first_epoch or 0) > (joined[place].first_epoch or 0):
            joined[place] = _continued(joined[place], log)
        else:
            joined.append(log)
    return joined


def _after_fit(steps: np.ndarray, epochs: np.ndarray) -> np.ndarray:
    """The rows that are one step and one epoch on, where an epoch takes more steps than that."""
    known = np.isfinite(steps) & np.isfinite(epochs)
    end, last = steps[known].max(initial=0), epochs[known].max(initial=0)
    before = known & (steps < end)
    if not before.any() or steps[before].max() != end - 1 or epochs[before].max() >= last:
        return np.zeros(len(steps), bool)
    return (steps == end) & (end > last)


def _same_settings(a: Log, b: Log) -> bool:
    return a.first_epoch is not None and a.home.parent == b.home.parent and a.config == b.config


def _first_epoch(sheet: Sheet, epoch: str) -> float | None:
    _, (cells,) = next(sheet.blocks([sheet.header.index(epoch)]), ((), [[]]))
    return next((float(found[1]) for cell in cells if (found := re.match(r" *(\d+)", cell))), None)


def _continued(first: Log, second: Log) -> Log:
    def load(names: Sequence[str]) -> dict[str, Series]:
        parts = [log.load([n for n in names if n in log.metrics]) for log in (first, second)]
        series = {}
        for name in names:
            own = [part[name] for part in parts if name in part]
            steps, values = (np.concatenate([one[field] for one in own]) for field in (0, 1))
            last = np.diff(steps, append=np.inf) != 0
            steps, values = steps[last], values[last]
            note = f"A resumed run is joined to its earlier launch: {second.home.name}"
            notes = (*(note for one in own for note in one.notes), note)
            series[name] = in_order(steps, values, np.arange(len(steps)))._replace(notes=notes)
        return series

    return replace(first, metrics=list(dict.fromkeys([*first.metrics, *second.metrics])), load=load)
