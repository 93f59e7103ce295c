"""Foretells the time and disk that a study's remaining runs will take."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from syllabi.study.running.progress import RunProgress
from syllabi.study.running.run_store import RunStore
from syllabi.study.sources.source import Estimate
from syllabi.study.workers.probe import Probe


class Forecast(NamedTuple):
    """For the runs still to make. A row is some like runs, and the estimate for one of them."""

    rows: list[tuple[list[RunProgress], Estimate]]
    workers: int
    total: Estimate
    previews: list[str]


def forecast(stores: Sequence[RunStore], probe: Probe, workers: int) -> Forecast:
    """If the source cannot time its runs, finished ones tell, and with none, all is NaN."""
    cells: dict[str, list[RunStore]] = {}
    for store in stores:
        cells.setdefault(store.run.name.cell, []).append(store)
    rows, previews = [], []
    for alike in cells.values():
        if pending := [store for store in alike if not store.run.ended]:
            # A trial may have an extreme value, so any other run is a better example.
            example = min(pending, key=lambda store: store.job.name.trial)
            job = example.job
            done = [(store.run.pace or 0, store.size()) for store in alike if store.run.settled]
            each = job.source.estimate(job, probe) or _as_before(done)
            rows.append(([store.run for store in pending], each))
            previews.append(job.source.preview(job, example.folder.absolute()))
    left = np.array([np.multiply(one, max(0, 1 - run.spent)) for some, one in rows for run in some])
    least, most, _ = np.maximum(left.sum(0) / workers, left.max(0))
    return Forecast(rows, workers, Estimate(least, most, left.sum(0)[2]), [*filter(None, previews)])


def _as_before(finished: Sequence[tuple[float, float]]) -> Estimate:
    seconds, sizes = np.transpose(finished or [(np.nan, np.nan)])
    return Estimate(seconds.min(), seconds.max(), sizes.mean())
