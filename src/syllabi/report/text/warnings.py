"""Warnings about syllabuses that did not behave as their users would expect."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from syllabi.core.syllabus.supply import HEAVY_EPOCHS
from syllabi.curves.phrases import printable, quoted, seed_list, series
from syllabi.curves.table import Seed
from syllabi.runlog.records import RunRecord
from syllabi.syllabuses.catalogue import traits_of

MIN_EVALUATIONS = 4
STALLED_SHARE = 0.5  # of the run's steps, spent on its last rung
COLLAPSED_PROB = 0.9  # on one task, throughout the last quarter of the run
UNIFORM_DISTANCE = 0.1  # total variation from uniform, never exceeded
MANY_TASKS = 200  # from which each may be drawn too seldom for its feedback to tell
FEW_DRAWS = 100  # of a task, on average

Fault = tuple[str, str, str]  # its name, its details in one run, and its cure


def word_warnings(faults: Mapping[tuple[str, Seed], Iterable[Fault]]) -> Iterator[str]:
    """A warning for each syllabus and fault, with the details of the first run that has it."""
    groups: dict[tuple[str, str], dict[Seed, str]] = defaultdict(dict)
    for (label, seed), own in faults.items():
        for fault, detail, cure in own:
            groups[label, fault][seed] = f"{detail} {cure}"
    for (label, fault), details in groups.items():
        first, *others = seeds = list(details)
        said = f"{f'Seed {first}' if others else 'It'} {details[first]}"
        yield printable(f"{quoted(label)}, {seed_list(seeds)}: {fault}. {said}")


def diagnose(record: RunRecord) -> Iterator[Fault]:
    """What is amiss in one run."""
    if record.ending and record.ending.outcome == "failed":
        cause = (record.ending.error or "").strip().rpartition("\n")[2][:200] or "an error"
        detail = f"stopped at step {record.ending.step:,} with {cause.rstrip('.')}."
        yield "the run failed", detail, "Mend that, and run the study again."
    yield from _repeated(record)
    steps, tasks, draws = record.curves["step"], len(record.tasks), int(record.draws.sum())
    learns = record.stage is None and any(record.needs)
    if learns and tasks >= MANY_TASKS and 0 < draws < FEW_DRAWS * tasks:
        yield (
            "too many tasks to learn about",
            f"drew each of {tasks:,} tasks {draws / tasks:.2g} times on average.",
            "Bucket them into tens of tasks, or treat them as rows and use a Selection.",
        )
        return
    if len(steps) < MIN_EVALUATIONS or tasks < 2:
        return
    if record.stage is not None:
        yield from _stalled(record)
    elif any(record.needs):  # without feedback, the distribution is the user's own choice
        yield from _collapsed(record)
        yield from _stayed_uniform(record)


def _repeated(record: RunRecord) -> Iterator[Fault]:
    if (use := record.use) and use.heavy:
        most_first = sorted(use.heavy, key=lambda index: -(use.epochs[index] or 0))
        each = (f"{quoted(record.tasks[i])} {use.epochs[i]:,.1f} times" for i in most_first)
        yield (
            "heavy repetition",
            f"went through {series(each)}, so the model may have learnt that data by heart.",
            f"Cap the repeats with max_epochs={HEAVY_EPOCHS}, or add data.",
        )


def _stalled(record: RunRecord) -> Iterator[Fault]:
    stage, last = record.stage, record.curves["step"][-1]
    since = record.promotions[-1].step if record.promotions else 0
    if stage and stage.rung < stage.rungs - 1 and last - since >= STALLED_SHARE * last:
        detail = (
            f"stayed on rung {stage.rung + 1} of {stage.rungs} ({record.tasks[stage.task_index]}) "
            f"from step {since:,} to step {last:,.0f}."
        )
        fault, cure = traits_of(record.options).stalled
        yield fault, detail, cure


def _collapsed(record: RunRecord) -> Iterator[Fault]:
    late = slice(-max(2, len(record.draws) // 4), None)
    lowest = record.curves["top_prob"][late].min()
    draws = record.draws[late].sum(axis=0)
    task = int(draws.argmax())
    # The draws tell a collapse from a greedy syllabus whose favourite keeps changing.
    if lowest >= COLLAPSED_PROB and draws[task] >= 0.8 * draws.sum() > 0:
        detail = (
            f"gave {draws[task] / draws.sum():.0%} of its last quarter's draws to one task "
            f"({record.tasks[task]})."
        )
        yield "the distribution collapsed", detail, "Make it explore more, or adapt more slowly."


def _stayed_uniform(record: RunRecord) -> Iterator[Fault]:
    furthest = record.curves["distance_from_uniform"].max()
    if furthest < UNIFORM_DISTANCE:
        fault, cure = traits_of(record.options).still
        detail = (
            f"moved at most {furthest:.1%} of its probability, so it trained much as Uniform does."
        )
        yield fault, detail, cure
