"""`compare`: a study from a script or a notebook."""

import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from syllabi.core.selection import Selector
from syllabi.core.student import Student
from syllabi.core.syllabus import Syllabus
from syllabi.report import Report, write_report
from syllabi.study.config.resources import Resources
from syllabi.study.config.seeds import DEFAULT_SEEDS
from syllabi.study.config.study import parse_study
from syllabi.study.running import display
from syllabi.study.running.execution import Execution
from syllabi.study.running.progress import troubles

SyllabusChoice = str | Syllabus | Selector | Mapping[str, Any]


def compare(
    student: type[Student] | str,
    syllabuses: Sequence[SyllabusChoice] | Mapping[str, SyllabusChoice],
    *,
    seeds: int | Sequence[int] | Literal["auto"] = DEFAULT_SEEDS,
    max_seeds: int | None = None,
    budgets: Sequence[float] | Mapping[str, Sequence[float]] | None = None,
    tune: Mapping[str, Any] | None = None,
    tune_on: str | None = None,
    trials: int | None = None,
    student_options: Mapping[str, Any] | None = None,
    scoring: Mapping[str, Any] | None = None,
    baseline: str | None = None,
    out: str | PathLike[str] | None = None,
    workers: int | None = None,
    device: str = "auto",
    scheduler: Any = None,
    checkpoint_every: float = 60,
    max_silence: float | None = None,
    allow_student_change: bool = False,
    **training: Any,
) -> Report:
    """Train `student` under each syllabus and seed, and report which was fastest.

    A syllabus is an object, a name, or a table as in a study file; give a dict of them to choose
    their labels. `training` takes the keys of a study file's [training], such as `steps`,
    `compute` and `eval_every`. With `seeds="auto"`, seeds are added until the verdict is in, up to
    `max_seeds` (24). `tune` lists values to try by name, as in `{"learning_rate": [0.01, 0.1, 1]}`.
    Each arm is tuned alike at each of `budgets`, by the validation metric `tune_on`.
    `scheduler` is a Dask address or Client. A run that gives no sign of life for
    `max_silence` seconds fails. Results go to `out` (results/CLASS by default), and the same call
    again resumes.
    """
    entries: Any = syllabuses
    if isinstance(syllabuses, Mapping):
        entries = [
            {**(choice if isinstance(choice, Mapping) else {"name": choice}), "label": label}
            for label, choice in syllabuses.items()
        ]
    optional = {"max_seeds": max_seeds, "budgets": budgets, "tune": tune, "trials": trials}
    document = {
        "student": student,
        "student_options": student_options or {},
        "syllabuses": entries,
        "seeds": seeds,
        **{key: value for key, value in optional.items() if value is not None},
        "training": training,
        "scoring": {**(scoring or {}), **({"tune_on": tune_on} if tune_on else {})},
        "report": {"baseline": baseline},
    }
    name = getattr(student, "__name__", str(student).rpartition(":")[2])
    study = parse_study(document, name, Path.cwd())
    folder = Path("results", name) if out is None else Path(out).expanduser()
    resources = Resources(workers, device, scheduler, checkpoint_every, max_silence)
    with Execution(study, resources) as execution:
        with display.live_progress(name) as watch:
            runs = execution.run(folder, watch, allow_student_change)
        if not any(run.counts for run in runs):
            raise RuntimeError("Every run failed.\n" + "\n".join(troubles(runs)))
        for trouble in troubles(runs):
            warnings.warn(trouble, stacklevel=2)
        return write_report(folder)
