"""How a study's progress looks in a terminal."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich import box, filesize
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table

from syllabi.core.errors import listing
from syllabi.study.running.progress import SILENT_AFTER_SECONDS, RunProgress, seconds_left, troubles

if TYPE_CHECKING:
    from syllabi.study.running.driver import Watcher
    from syllabi.study.running.estimate import Forecast

_LIVE_ROWS = 16
_LOG_EVERY_SECONDS = 60


def console(stderr: bool = False) -> Console:
    """A console that prints labels as they are, never as markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


@contextlib.contextmanager
def live_progress(name: str) -> Iterator["Watcher"]:
    """A line for each run that ends, over a live table (in a log, a line a minute)."""
    out = console(stderr=True)
    states: dict[int, str] = {}
    chosen: set[str] = set()
    logged = 0.0

    def watch(runs: Sequence[RunProgress]) -> None:
        nonlocal logged
        for index, run in enumerate(runs):
            if states.setdefault(index, run.state) != run.state and run.ended:
                out.print(_closing_line(run), soft_wrap=True)
            states[index] = run.state
            if run.name.values and not run.name.trial and run.name.cell not in chosen:
                chosen.add(run.name.cell)
                out.print(f"Chosen for {run.name.cell}: {run.name.tuned}", soft_wrap=True)
        if out.is_terminal:
            running = [run for run in runs if run.state == "running"][:_LIVE_ROWS]
            live.start()
            live.update(
                Group(_table(running, bars=True), f"{name}: {_overview(runs)}"), refresh=True
            )
        elif time.monotonic() - logged > _LOG_EVERY_SECONDS:
            out.print(f"{name}: {_overview(runs)}", soft_wrap=True)
            logged = time.monotonic()

    live = Live(console=out, auto_refresh=False, transient=True)
    try:
        yield watch
    finally:
        live.stop()


def print_troubles(runs: Sequence[RunProgress]) -> None:
    """Each distinct traceback once, with the runs that it stopped."""
    for text in troubles(runs):
        console(stderr=True).print(f"\n{text}", soft_wrap=True)


def print_status(runs: Sequence[RunProgress], running: bool) -> None:
    """Every run, and a line for the whole study."""
    out = console()
    out.print(_table(runs, bars=False))
    if running or all(run.counts or (run.name.trial and run.ended) for run in runs):
        out.print(_overview(runs), soft_wrap=True)
    elif any(run.heard for run in runs):  # a recording, which we cannot carry on
        out.print(_tally(runs))
    else:
        out.print(f"{_tally(runs)}. Not running now; the same `syllabi run` carries on.")


def print_forecast(forecast: "Forecast | None", max_seeds: int | None) -> None:
    """The runs that a study has still to make, and what they will take."""
    out = console()
    if not forecast:
        out.print("Every run is finished; there is nothing to do.")
        return
    pending = [run for some, _ in forecast.rows for run in some]
    trials = sum(run.name.trial for run in pending)
    table = _plain_table(
        "syllabus", *["trials"] * bool(trials), "seeds to run", "time a run", "disk a run"
    )
    for some, each in forecast.rows:
        spread = _range(each.least_seconds, each.most_seconds)
        cost = (spread, _size(each.disk_bytes)) if math.isfinite(each.disk_bytes) else "??"
        seeds = [run.name.seed for run in some if not run.name.trial]
        tried = [str(len(some) - len(seeds))] * bool(trials)
        table.add_row(some[0].name.cell, *tried, _seeds(seeds), *cost)
    out.print(table)
    for line in forecast.previews:
        out.print(line, soft_wrap=True)
    total, runs = forecast.total, _runs(len(pending))
    if trials:
        runs += f" ({trials:,} to tune, then {len(pending) - trials:,} with the chosen values)"
    runs += f", {forecast.workers} at a time"
    if math.isfinite(total.disk_bytes):
        runs += f": about {_range(total.least_seconds, total.most_seconds)} and "
        runs += _size(total.disk_bytes)
    if forecast.previews:
        runs += ". A command is timed only by its finished runs."
    else:
        runs += (
            ", if each uses its whole budget. A range runs from the pace of the first draws to "
            "that of the target."
        )
    if max_seeds:
        runs += f" Seeds are then added until the verdict is in, up to {max_seeds}."
    out.print(f"{runs} Nothing was written.")


def _table(runs: Sequence[RunProgress], bars: bool) -> Table:
    numbers = ("seed", "step", "rung", "target", "multi", "left")
    seed, *others = (Column(name, justify="right", no_wrap=True) for name in numbers)
    table = _plain_table("syllabus", seed, "progress", *others)
    for run in runs:
        table.add_row(
            f"{run.name.label} {run.name.settings}".strip(),
            "trial" if run.name.trial else str(run.name.seed),
            _progress(run, bars),
            f"{run.step:,}",
            run.rung,
            *map(_score, _scores(run).values()),
            "" if run.seconds_left is None else _duration(run.seconds_left),
        )
    return table


def _progress(run: RunProgress, bar: bool) -> ProgressBar | str:
    if run.silence > SILENT_AFTER_SECONDS:
        return f"silent for {_duration(run.silence)}"
    if run.ended or not run.spent:
        return run.state
    return ProgressBar(1, run.spent, width=12) if bar else f"{run.state} {min(run.spent, 1):.0%}"


def _plain_table(*columns: str | Column) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)


def _closing_line(run: RunProgress) -> str:
    scores = _scores(run)
    known = "".join(f", {name} {_score(x)}" for name, x in scores.items() if x is not None)
    cause = (run.error or "").strip().rpartition("\n")[2]
    line = f"{run.name}: {run.state} at step {run.step:,}{known}"
    return f"{line}. {cause}" if run.state == "failed" else line


def _overview(runs: Sequence[RunProgress]) -> str:
    quietest = max(runs, key=lambda run: run.silence)
    if (silence := quietest.silence) > SILENT_AFTER_SECONDS:
        return f"{_tally(runs)}; {quietest.name} has been silent for {_duration(silence)}"
    left = seconds_left(runs)
    stage = " of tuning" * runs[-1].name.trial
    return _tally(runs) + (f"; about {_duration(left)}{stage} left" if left else "")


def _tally(runs: Sequence[RunProgress]) -> str:
    tallies = []
    for noun, trial in ("trial", True), ("run", False):
        if counts := Counter(run.state for run in runs if run.name.trial == trial):
            states = ", ".join(f"{n:,} {state}" for state, n in counts.items())
            tallies.append(f"{_runs(counts.total(), noun)}: {states}")
    return "; ".join(tallies)


def _runs(count: int, noun: str = "run") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _seeds(seeds: Sequence[int]) -> str:
    unbroken = len(seeds) > 3 and list(seeds) == list(range(seeds[0], seeds[0] + len(seeds)))
    return f"{seeds[0]} to {seeds[-1]}" if unbroken else listing(seeds, 10)


def _scores(run: RunProgress) -> dict[str, float | None]:
    """A trial's are left out, as they may be test scores and are not what it is judged by."""
    scores = {"target": run.target, "multi": run.multi}
    return dict.fromkeys(scores) if run.name.trial else scores


def _score(score: float | None) -> str:
    return "" if score is None else f"{score:.3g}"


def _size(size: float) -> str:
    return filesize.decimal(int(size))


def _range(least: float, most: float) -> str:
    return " to ".join(dict.fromkeys([_duration(least), _duration(most)]))


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6_000 else f"{seconds / 3_600:,.1f} h"
