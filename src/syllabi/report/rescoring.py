"""Judges a study's runs by another of the metrics that they logged."""

from dataclasses import replace

import numpy as np

from syllabi.core.errors import InputError, unknown
from syllabi.core.scoring import SETTINGS, Better, Scoring
from syllabi.curves.readers.metrics import direction
from syllabi.curves.readers.reading import read_one_run
from syllabi.curves.readers.run_folder import Folder
from syllabi.curves.table import Run
from syllabi.study.storage.slices import OUT_NAME


def rescored(folder: Folder, metric: str, better: Better | None) -> Folder:
    """`folder` by `metric`: from a command's own logs, or from a Student's further metrics."""
    known = dict.fromkeys(name for record in folder.records.values() for name in record.others)
    runs = [_rescored(run, folder, metric) for run in folder.curves.runs]
    curves = replace(folder.curves, runs=runs)
    if not curves.settings:
        raise unknown("metric", metric, [*{s.metric for s in folder.scorings}, *known])
    if not (better := better or direction([metric]).pop()):
        raise InputError(
            f"Say which way {metric} improves, with --better lower or --better higher."
        )
    # The records' scores by task are in the study's own metric.
    return replace(folder, curves=curves, scorings=[Scoring(metric, better)], records={})


def _rescored(run: Run, folder: Folder, metric: str) -> Run:
    key = run.syllabus, run.seed
    out = folder.logs[key].with_name(OUT_NAME)
    if run.state in ("finished", "diverged") and out.is_dir():
        read = read_one_run(out, metric, *key)
        return replace(read, state="diverged" if read.state == "diverged" else run.state)
    unscored = {str(s): np.full(len(run.columns["step"]), np.nan) for s in SETTINGS}
    scores = folder.records[key].others.get(metric, unscored)
    # A run that stopped when it was solved by the study's metric is not whole by this one.
    state = "unfinished" if run.state == "stopped" else run.state
    return replace(run, state=state, columns={**run.columns, **scores})
