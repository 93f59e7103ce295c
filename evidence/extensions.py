"""The tables of the studies beyond the laptop suite: other sizes, learners and signals."""

from evidence import findings, results
from evidence.markdown import table
from evidence.studies import NAMES
from evidence.tables import solving
from syllabi.curves.stats.summary import SummaryRow
from syllabi.report.text.wording import number, time

_NAMES = NAMES | {"auto": "Auto"}
_SIGNALS = {
    "uniform": "Uniform",
    "gain": "Variational complexity gain",
    "gradient": "Gradient variational complexity gain",
    "flipped": "The same, with `flip = true`",
}


def full_size() -> str:
    evidence, rows = results.at_full_size(), []
    for label, name in _NAMES.items():
        for run in sorted(evidence.curves.runs_of(label, "target"), key=lambda run: run.seed):
            lowest = run.columns["target"].min()
            spent = number(run.last("step")), time(run.last("compute"), "compute")
            solved = "**yes**" if evidence.scoring.is_solved(lowest) else "no"
            rows.append([name, str(run.seed), *spent, number(lowest), solved])
    return table(["Syllabus", "Seed", "Steps", "Compute", "Lowest error", "Solved"], rows)


def on_the_ntm() -> str:
    rows = [
        [name, *_cells("small-ntm", "target", label), *_cells("small-ntm", "multi", label)]
        for label, name in _NAMES.items()
    ]
    return table(["", "Target", "Speed-up", "All tasks", "Speed-up"], rows)


def variational() -> str:
    rows = [[name, *_cells("variational", "target", label)] for label, name in _SIGNALS.items()]
    return table(["", "Target", "Speed-up"], rows)


def pronunciation() -> str:
    def cells(x: SummaryRow) -> list[str]:
        gap = (x.difference, x.difference_low, x.difference_high)
        if None in gap:
            return [f"{x.final:.1%}", ""]
        points = [f"{100 * value:+.1f}" for value in gap]
        return [f"{x.final:.1%}", "{} ({} to {}), {}".format(*points, x.result)]

    found = [x for x in results.on_words().analysis.summary if x.axis == "compute"]
    target, every = ([x for x in found if x.setting == name] for name in ("target", "multi"))
    rows = [[a.syllabus, *cells(a), *cells(b)] for a, b in zip(target, every, strict=True)]
    return table(["Syllabus", "14 letters", "Difference", "All lengths", "Difference"], rows)


def six_items() -> str:
    runs = results.weighed("recall-6").curves.runs

    def line(label: str) -> list[str]:
        lowest = [run.columns["target"].min() for run in runs if run.syllabus == label]
        row = results.row("recall-6", "target", label)
        return [NAMES[label], f"{row.solved}/{row.runs}", ", ".join(f"{x:.2f}" for x in lowest)]

    return table(["", "Solved", "Each run's lowest error"], map(line, NAMES))


def _cells(study: str, setting: str, label: str) -> list[str]:
    """The compute to solve, and the report's comparison with Uniform."""
    cell = solving(results.row(study, setting, label, baseline="uniform"))
    if label == "uniform":
        return [cell, ""]
    contest = results.contest(study, setting, label, "uniform")
    return [cell, f"{findings.effect(contest)}, {contest.result}"]
