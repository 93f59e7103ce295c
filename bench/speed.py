"""Measures each figure in docs/evidence/performance.md, side by side with its reference.

    python bench/speed.py [SECTION ...]

Run it on a machine that is doing nothing else.
"""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import psutil
import torch

import syllabi as sy
from syllabi.runlog.records import read_runs
from syllabi.study.config.plan import Plan
from syllabi.study.config.study_file import load_study
from syllabi.study.running.execution import Execution, Resources
from syllabi.study.sources.student_run import Run
from syllabi.study.workers.machine import take_device

Row = tuple[str, str, str]  # what, target, measured


def new_run(preset: str, syllabus: str, *changes: str) -> Run:
    study = load_study(preset, [f"syllabuses={syllabus}", "seeds=1", *changes])
    return Run(Plan(study).jobs[0], "cpu")


def seconds(work: Callable[[], object], times: int = 1) -> float:
    began = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - began) / times


def side_by_side(
    work: Callable[[], object], reference: Callable[[], object], times: int, rounds: int
) -> tuple[float, float]:
    """The median ratio of their times, taken in turns, and the reference's median time."""
    pairs = [(seconds(work, times), seconds(reference, times)) for _ in range(rounds + 1)][1:]
    return statistics.median(a / b for a, b in pairs), statistics.median(b for _, b in pairs)


def bare_loop(run: Run) -> Callable[[], None]:
    """The same update with nothing of ours: nn.LSTM on ready-made batches of the target."""
    problem, learner = run.job.source.problem, run.job.source.learner
    size, rng = run.job.source.batch_size, np.random.default_rng(0)
    made = [problem.batch(size, rng, **run.student.tasks.target) for _ in range(50)]
    batches = itertools.cycle([tuple(map(torch.from_numpy, batch)) for batch in made])
    lstm = torch.nn.LSTM(problem.channels()[0], learner.units, learner.layers)
    read_out = torch.nn.Linear(learner.units, problem.channels()[1])
    weights = [*lstm.parameters(), *read_out.parameters()]
    optimiser = torch.optim.Adam(weights, fused=True)
    criterion = torch.nn.BCEWithLogitsLoss(reduction="sum")

    def step() -> None:
        inputs, answer = next(batches)
        optimiser.zero_grad()
        (criterion(read_out(lstm(inputs)[0][-len(answer) :]), answer) / size).backward()
        torch.nn.utils.clip_grad_norm_(weights, 50)
        optimiser.step()

    return step


def training() -> Iterator[Row]:
    for name, target, preset, changes, times in [
        ("3x256, Copy 32", 0.97, "paper-copy", [], 1),
        ("1x128, Repeat Copy 6 by 6", 0.90, "quickstart", [], 4),
        ("1x128, Copy 10", 0.90, "paper-copy", ["learner={layers=1, units=128}"], 10),
    ]:
        shorter = ["problem.max_length=10"] if "Copy 10" in name else []
        run = new_run(preset, "none", *changes, *shorter)
        ratio, bare = side_by_side(run.train_step, bare_loop(run), times, rounds=100)
        measured = f"{1 / ratio:.2f} (a bare step takes {bare * 1e3:.0f} ms)"
        yield f"Training rate over a bare loop's, {name}", f"at least {target:.2f}", measured


def validation() -> Iterator[Row]:
    for preset in ("paper-copy", "paper-repeat-copy", "paper-associative-recall"):
        shares = []
        for syllabus in ("none", "uniform"):
            run = new_run(preset, syllabus)
            run.train_step()
            run.draw_curves()
            # Per unit of compute, so that the luck of a few draws does not count.
            before = run.journal.compute
            taken = seconds(run.train_step, 30) * 30 / (run.journal.compute - before)
            lengths = [run.job.source.problem.time_steps(**task) for task in run.student.tasks]
            cost = run.chooser.probs() @ lengths * run.job.source.batch_size
            validating = seconds(run.validate)
            share = validating / (validating + taken * cost * run.job.training.eval_every)
            shares.append(f"{share:.1%} under {syllabus}")
        yield f"Validation's share of a run, `{preset}`", "at most 10%", ", ".join(shares)


def bandit() -> Iterator[Row]:
    def loop(size: int) -> tuple[sy.Curriculum, Callable[[], None], Callable[[], object]]:
        curriculum = sy.Curriculum(sy.Tasks.ordered(range(size)), sy.PredictionGain())
        rng, weights = np.random.default_rng(0), np.full(size, 1 / size)
        losses = itertools.cycle(rng.random(10_007).tolist())

        def step() -> None:
            curriculum.observe(curriculum.sample(), loss=1.0, loss_after=next(losses), cost=3)

        return curriculum, step, lambda: rng.choice(size, p=weights)

    curriculum, step, choice = loop(169)
    for at in (1_000, 1_000_000):
        seconds(step, at - curriculum.step)
        ratio, one = side_by_side(step, choice, times=100, rounds=30)
        what = f"Draw and feedback over `Generator.choice`, 169 tasks, step {at:,}"
        yield what, "at most 3", f"{ratio:.1f} ({ratio * one * 1e6:.0f} µs)"
    ratio, _ = side_by_side(loop(100_000)[1], loop(10_000)[1], times=50, rounds=20)
    yield "The same at 100,000 tasks over 10,000", "at most 10", f"{ratio:.1f}"
    ratio, _ = side_by_side(loop(100_000)[1], step, times=50, rounds=20)
    yield "The same at 100,000 tasks over 169", "at most 592", f"{ratio:.0f}"


def workers() -> Iterator[Row]:
    study = load_study("quickstart", ["syllabuses=none,uniform", "seeds=2"])

    def whole_study(count: int) -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as out, Execution(study, Resources(count)) as execution:
            taken = seconds(lambda: execution.run(Path(out), lambda runs: None))
            return taken, sum(run.curves["seconds"][-1] for run in read_runs(Path(out)))

    (one, training_alone), (two, training_together) = whole_study(1), whole_study(2)
    yield "Two workers over one", "at least 1.8", f"{one / two:.2f} ({one:.0f} s, {two:.0f} s)"
    ceiling = 2 * training_alone / training_together
    yield "The same for the training steps alone: this machine's ceiling", "", f"{ceiling:.2f}"


def memory() -> Iterator[Row]:
    tiny = ["learner.units=8", "problem.max_length=3", "problem.max_repeats=3"]
    run = new_run("quickstart", "prediction-gain", *tiny, "training.compute=1e12")
    sizes = []
    for step in (2_000, 20_000):
        while run.journal.step < step:
            run.advance(0.1, save=False)
        sizes.append(f"{psutil.Process().memory_info().rss / 2**20:.0f} MiB at step {step:,}")
    yield "Memory of a run", "flat", ", ".join(sizes)


def full_size() -> Iterator[Row]:
    """Each kind of step has a process of its own, because the allocator's settings are global."""
    run = "new_run('paper-repeat-copy', 'none', 'training.precision={}')"
    worker = "take_device('cpu', 0, 1)"
    plain = "torch.set_num_threads(1); torch.set_flush_denormal(True)"
    kinds = [
        (plain, f"bare_loop({run.format('fp32')})"),
        (worker, f"{run.format('fp32')}.train_step"),
        (worker, f"{run.format('bf16')}.train_step"),
    ]

    def timed(set_up: str, step: str) -> float:
        median = "statistics.median(seconds(step) for _ in range(7))"
        code = f"from speed import *; {set_up}; step = {step}; print({median})"
        return 1e3 * float(
            subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent)
        )

    bare, ours, rounded = np.median([[timed(*kind) for kind in kinds] for _ in range(3)], axis=0)
    what = "A step on `paper-repeat-copy`'s target: a plain loop; ours; ours in bf16"
    yield what, "ours no slower", f"{bare:.0f} ms; {ours:.0f} ms; {rounded:.0f} ms"


def memory_networks() -> Iterator[Row]:
    runs = (new_run("paper-copy", "none", f"learner={name}") for name in ("ntm", "dnc"))
    times = (statistics.median(seconds(run.train_step) for _ in range(7)) for run in runs)
    yield "A step on Copy 32: `ntm`; `dnc`", "", "; ".join(f"{t * 1e3:.0f} ms" for t in times)


def start_up() -> Iterator[Row]:
    command = str(Path(sys.executable).with_name("syllabi"))
    # An installed package has its bytecode, so the first call may write it.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    for what, arguments in {
        "`syllabi --help`": ["--help"],
        "Refusing a bad study file": ["run", "quickstart", "--set", "problem.bits=0"],
    }.items():

        def call(arguments: list[str] = arguments) -> None:
            subprocess.run([command, *arguments], capture_output=True, env=environment)

        yield what, "under 0.5 s", f"{statistics.median(seconds(call) for _ in range(9)):.2f} s"


SECTIONS = {
    f.__name__: f
    for f in (memory, training, full_size, memory_networks, workers, validation, bandit, start_up)
}

if __name__ == "__main__":
    take_device("cpu", place=0, threads=1)
    print("| What | Target | Measured |\n|---|---|---|")
    for section in sys.argv[1:] or SECTIONS:
        for row in SECTIONS[section]():
            print("|", " | ".join(row), "|", flush=True)
