"""The tables of the replication's two pages, as Markdown."""

import statistics
from collections.abc import Callable, Iterable, Sequence

from evidence import claims, findings, results
from evidence.markdown import bold, table
from evidence.studies import ETAS, GATED, GATES, NAMES, SUITE, SYLLABUSES
from syllabi.curves.stats.inference import ALPHA
from syllabi.curves.stats.summary import SummaryRow
from syllabi.report.text.wording import number, time

TITLES = {
    "copy": "Copy",
    "repeat-copy": "Repeat Copy",
    "associative-recall": "Recall",
    "addition": "Addition",
    "transformer": "Transformer",
}

_MARKS = {"holds": "**yes**", "does not hold": "**no**", "undecided": "?"}


def verdicts() -> str:
    rows = [
        [
            f"[{n}](replication-claims.md#claim-{n})",
            claim.text,
            (judged := claim.judge("compute")).parts or f"**{judged.verdict}**",
            figure,
        ]
        for n, (claim, figure) in enumerate(zip(claims.CLAIMS, _key_figures(), strict=True), 1)
    ]
    return table(["", "The paper's claim", "Verdict", "What we measured"], rows, left=4)


def _key_figures() -> list[str]:
    def solved(studies: Sequence[str], setting: str, labels: Sequence[str]) -> str:
        rows = [results.row(study, setting, x) for study in studies for x in labels]
        return f"{sum(row.solved for row in rows)} of {sum(row.runs for row in rows)} runs"

    def speed(study: str, setting: str, one: str, other: str) -> str:
        figure = findings.effect(
            findings.at_level(results.contest(study, setting, one, other), ALPHA)
        )
        return f"{NAMES[one]} is {figure} times as fast as {NAMES[other]}"

    leads = claims.looking_forward_helps("compute").statements.values()
    judged = [finding.verdict for by_study in leads for finding in by_study.values()]
    longer, _ = results.generalisation(claims.REPEAT).values()
    reached = [x < claims.REACHED[claims.REPEAT] for runs in longer.values() for x in runs.values]
    others = [x for x in SYLLABUSES if x != claims.BANDIT]
    return [
        f"Naive solved {solved(claims.PROBLEMS, 'multi', ['naive'])}, and None "
        f"{solved(claims.PROBLEMS, 'multi', ['none'])}",
        f"{judged.count('holds')} of {len(judged)} leads are established",
        f"Repeat Copy: {speed(claims.REPEAT, 'multi', 'uniform', claims.LBF)}",
        f"Target: {speed(claims.COPY, 'target', claims.BANDIT, claims.LBF)}",
        speed(claims.REPEAT, "target", "look-back", "uniform"),
        f"The other five solved {solved([claims.RECALL], 'target', others)}",
        f"{sum(reached)} of {len(reached)} runs manage one more vector",
    ]


def on_both_axes() -> str:
    rows = [
        [title, *(claim.judge(axis).verdict for claim in claims.CLAIMS)]
        for title, axis in (("Compute", "compute"), ("Steps", "step"))
    ]
    return table(["Claim", *map(str, range(1, len(claims.CLAIMS) + 1))], rows, left=8)


def presets() -> str:
    rows = []
    for name in SUITE:
        study = results.definition(f"small-{name}")
        source, bits = study.source, getattr(study.source.problem, "bits", None)
        learner = source.learner
        rows.append(
            [
                f"`small-{name}`",
                str(source.problem.tasks().target) + (f", bits={bits}" if bits else ""),
                f"{study.describe()['learner']['name']}, {learner.layers}x{learner.units}",
                f"{source.learning_rate}, {source.batch_size}",
                in_thousands(study.training.compute),
                str(study.scoring.solved),
                str(len(study.seeds)),
            ]
        )
    header = ["Preset", "Target", "Learner", "Rate, batch", "Budget", "Solved below", "Seeds"]
    return table(header, rows, left=4)


def by_problem(claim: claims.Claim) -> str:
    """A column for each problem, on compute."""
    rows = [
        [text, *(_cell(by_study.get(study)) for study in claim.studies)]
        for text, by_study in claim.judge("compute").statements.items()
    ]
    return table(["", *(TITLES[s.removeprefix("small-")] for s in claim.studies)], rows)


def by_axis(claim: claims.Claim) -> str:
    """For a claim about one problem. A count of runs is the same on both axes."""
    compute, steps = (claim.judge(axis).statements for axis in ("compute", "step"))
    rows = [[text, *(_cell(*on[text].values()) for on in (compute, steps))] for text in compute]
    return table(["", "Compute", "Steps"], rows)


def statements(claim: claims.Claim) -> str:
    """For a claim that is not about speed."""
    found = claim.judge("compute").statements
    return table(["", "Runs"], ([text, _cell(*by.values())] for text, by in found.items()))


def suite(setting: str) -> str:
    columns = [[results.row(f"small-{p}", setting, x) for x in SYLLABUSES] for p in SUITE]
    cells = [
        [bold(solving(row), row is min(rows, key=lambda r: r.restricted_mean)) for row in rows]
        for rows in columns
    ]
    return table(["", *TITLES.values()], zip(NAMES.values(), *cells, strict=True))


def generalisation() -> str:
    tests = {
        f"{TITLES[study.removeprefix('small-')]}, {test}": errors
        for study in claims.PROBLEMS
        for test, errors in results.generalisation(study).items()
    }
    rows = [[NAMES[x], *(findings.mean_error(by[x]) for by in tests.values())] for x in SYLLABUSES]
    return table(["", *tests], rows)


def divisor() -> str:
    def speedup(setting: str, axis: str) -> str:
        ours = results.contest("divisor", setting, "by length", "by time steps", axis)
        return f"{findings.effect(ours)}, {ours.result}"

    rows = [
        [
            title,
            *(solving(results.row("divisor", setting, x)) for x in ("by time steps", "by length")),
            *(speedup(setting, axis) for axis in ("compute", "step")),
        ]
        for setting, title in (("target", "Target"), ("multi", "All tasks"))
    ]
    header = ["", "By time steps", "By length", "Speed-up by length: compute", "The same: steps"]
    return table(header, rows)


def tuning_means(
    study: str, labels: Callable[[float], Iterable[str]], values: Sequence[float]
) -> dict[float, float]:
    """Mean compute to solve the target for each value, with the budget for an unsolved run."""
    times = results.weighed(study).panels["compute"][0].times
    budget = results.definition(study).training.compute
    return {
        value: statistics.mean(times[x].at(budget).mean() for x in labels(value))
        for value in values
    }


def gate_means(problem: str) -> dict[float, float]:
    return tuning_means(f"tuning-{problem}", lambda v: (f"{x} {v}" for x in GATED), GATES[problem])


def eta_means(problem: str) -> dict[float, float]:
    return tuning_means(f"tuning-{problem}", lambda v: [f"prediction-gain {v}"], ETAS)


def tuning() -> str:
    def trials(means: dict[float, float]) -> str:
        best = min(means.values())
        tie = len(set(means.values())) == 1
        cells = (
            bold(f"{v}: {time(x, 'compute')}", x == best and not tie) for v, x in means.items()
        )
        return "; ".join(cells)

    rows = [[TITLES[p], trials(gate_means(p)), trials(eta_means(p))] for p in SUITE]
    rows.append(["Repeat Copy, reward by length", "", trials(eta_means("divisor"))])
    return table(["", "Gate", "`eta`"], rows, left=3)


def in_thousands(compute: float) -> str:
    return number(float(f"{compute / 1e3:.3g}"))


def solving(row: SummaryRow) -> str:
    if not row.solved:
        return f"0/{row.runs}"
    mean, low, high = (in_thousands(x) for x in (row.restricted_mean, row.ci_low, row.ci_high))
    unsolved = f", {row.solved}/{row.runs}" if row.solved < row.runs else ""
    return mean + (f" ({low} to {high})" if low != high else "") + unsolved


def _cell(finding: findings.Finding | None) -> str:
    return f"{finding.figure} {_MARKS[finding.verdict]}".strip() if finding else ""
