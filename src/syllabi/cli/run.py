"""`syllabi run` and `syllabi status`."""

import contextlib
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter


def run(
    study: str,
    /,
    *,
    out: Path | None = None,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    changes: Annotated[list[str] | None, Parameter(name="--set", consume_multiple=True)] = None,
    dry_run: bool = False,
    no_report: bool = False,
    checkpoint_every: float = 60,
    max_silence: float | None = None,
    allow_student_change: bool = False,
) -> int:
    """Run a study: train under each rule, and give a verdict. The same command resumes.

    Parameters
    ----------
    study
        A TOML file, or a preset from `syllabi list`.
    out
        The study's folder; results/NAME if left out.
    workers
        Runs side by side; one per usable core if left out.
    device
        auto, cpu, cuda (every GPU), cuda:N or mps.
    scheduler
        The address of a Dask scheduler to run on.
    changes
        KEY=VALUE, such as training.steps=500. KEY= removes a key.
    dry_run
        List the runs and measure how much time and disk they will take.
    no_report
        Make the runs only, and leave the rest to `syllabi report`.
    checkpoint_every
        Seconds between a run's checkpoints.
    max_silence
        Seconds after which a run that gives no sign of life fails; no limit if left out.
    allow_student_change
        Keep the runs made so far, although the student's or command's code has changed.
    """
    from syllabi.study.config.study_file import load_study

    loaded = load_study(study, changes or ())

    from syllabi.cli.report import print_report
    from syllabi.study.config.resources import Resources
    from syllabi.study.running import display
    from syllabi.study.running.execution import Execution
    from syllabi.study.running.progress import unchosen

    resources = Resources(workers, device, scheduler, checkpoint_every, max_silence)
    folder = (out or Path("results", loaded.name)).expanduser()
    with Execution(loaded, resources) as execution:
        if dry_run:
            forecast = execution.forecast(folder, allow_student_change)
            display.print_forecast(forecast, loaded.max_seeds)
            return 0
        with display.live_progress(loaded.name) as show, _saving_on_a_signal(show) as watch:
            runs = execution.run(folder, watch, allow_student_change)
        display.print_troubles(runs)
        if not no_report and any(run.counts for run in runs):
            from syllabi.report import write_report

            print_report(write_report(folder), display.console())
    return int(bool(unchosen(runs)) or not all(run.settled or run.name.trial for run in runs))


@contextlib.contextmanager
def _saving_on_a_signal(show: Callable[[Any], None]) -> Iterator[Callable[[Any], None]]:
    """Once runs are under way, a signal raises `KeyboardInterrupt`, so that they are saved."""
    names = ("SIGINT", "SIGTERM", "SIGBREAK")  # the last is Windows' Ctrl-Break
    before = {s: signal.getsignal(s) for s in signal.Signals if s.name in names}

    def watch(runs: Any) -> None:
        for stop in before:
            signal.signal(stop, signal.default_int_handler)
        show(runs)

    try:
        yield watch
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)


def status(folder: Path, /) -> None:
    """Show each run's progress, rung and time left.

    Parameters
    ----------
    folder
        The folder of a study, or of runs that a Recorder logs.
    """
    from syllabi.study.running import display
    from syllabi.study.running.progress import read_status

    display.print_status(*read_status(folder.expanduser()))
