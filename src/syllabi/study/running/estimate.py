"""Foretells the time and disk that a study's remaining runs will take."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from syllabi.study.running.progress import RunProgress
from syllabi.study.running.run_store import RunStore
from syllabi.study.sources.source import Estimate, Source
from syllabi.study.workers.probe import Probe


class Forecast(NamedTuple):
    """For the runs still to make. A row is some like runs, and the estimate for one of them."""

    rows: list[tuple[list[RunProgress], Estimate]]
    workers: int
    total: Estimate
    previews: list[str]


def forecast(
    source: Source,
    stores: Sequence[RunStore],
    runs: Sequence[RunProgress],
    probe: Probe,
    workers: int,
) -> Forecast:
    """If the source cannot time its runs, finished ones tell, and with none, all is NaN."""
    pending: dict[object, list[RunProgress]] = {}
    done: dict[object, list[tuple[float, float]]] = {}
    examples: dict[object, RunStore] = {}
    for store, run in zip(stores, runs, strict=True):
        if run.settled:
            done.setdefault(run.kind, []).append((run.pace or 0, store.size()))
        elif not run.ended:
            pending.setdefault(run.kind, []).append(run)
            if run.kind not in examples or examples[run.kind].job.name.trial:
                examples[run.kind] = store  # a trial may have an extreme value
    each = source.estimate(probe, [store.job for store in examples.values()])
    each = each or [_as_before(done.get(kind)) for kind in pending]
    rows = list(zip(pending.values(), each, strict=True))
    left = np.array([np.multiply(one, max(0, 1 - run.spent)) for some, one in rows for run in some])
    least, most, _ = np.maximum(left.sum(0) / workers, left.max(0))
    previews = [source.preview(store.job, store.folder.absolute()) for store in examples.values()]
    return Forecast(rows, workers, Estimate(least, most, left.sum(0)[2]), [*filter(None, previews)])


def _as_before(finished: list[tuple[float, float]] | None) -> Estimate:
    seconds, sizes = np.transpose(finished or [(np.nan, np.nan)])
    return Estimate(seconds.min(), seconds.max(), sizes.mean())
