"""Collier & Beel's seven claims, each broken into statements that runs can settle."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from evidence import results
from evidence.findings import (
    TOLERANCE,
    Finding,
    Verdict,
    at_least,
    every,
    fails,
    faster,
    lower,
    mostly,
    solves,
    times_as_fast,
)
from evidence.studies import GATED, NAMES, PAPER_STUDIES, SYLLABUSES

COPY, REPEAT, RECALL = PROBLEMS = PAPER_STUDIES
LBF, BANDIT = "look-back-and-forward", "prediction-gain"

# The paper's gates, in bit errors: a run under one has all but mastered the test.
REACHED = {COPY: 2, REPEAT: 1, RECALL: 1}

Statements = dict[str, dict[str, Finding]]  # by their wording, and then by study


class Judgement(NamedTuple):
    verdict: Verdict
    statements: Statements
    parts: str = ""  # the verdict on each half, if the claim has two


class Claim(NamedTuple):
    text: str
    studies: Sequence[str]
    judge: Callable[[str], Judgement]  # given the axis on which speed is measured


def naive_forgets(axis: str) -> Judgement:
    beaten = _each_faster([(x, "naive") for x in SYLLABUSES if x != "naive"], "multi", axis)
    none = {"None mostly fails": {p: fails(p, "multi", "none") for p in PROBLEMS}}
    on_naive = every(at_least(4, _verdicts(beaten, p)) for p in PROBLEMS)
    on_none = every(_verdicts(none))
    parts = f"Naive: **{on_naive}**. None: **{on_none}**"
    return Judgement(every([on_naive, on_none]), beaten | none, parts)


def looking_forward_helps(axis: str) -> Judgement:
    pairs = [(LBF, "look-back"), (LBF, "naive")]
    return _all_of(_each_faster(pairs, "target", axis) | _each_faster(pairs, "multi", axis))


def uniform_is_strong(axis: str) -> Judgement:
    leads = _each_faster([("uniform", x) for x in SYLLABUSES if x != "uniform"], "multi", axis)
    rest = {
        f"All tasks: Uniform is 1.35 times as fast as {NAMES[LBF]}": {
            REPEAT: times_as_fast(1.35, REPEAT, "multi", "uniform", LBF, axis)
        },
        "Uniform mostly solves the target": {p: solves(p, "target", "uniform") for p in PROBLEMS},
    }
    fastest_on_two = at_least(2, (every(_verdicts(leads, p)) for p in PROBLEMS))
    return Judgement(every([fastest_on_two, *_verdicts(rest)]), leads | rest)


def on_copy(axis: str) -> Judgement:
    alike = {
        f"All tasks: {NAMES[one]} is about as fast as {NAMES[other]}": {
            COPY: times_as_fast(1, COPY, "multi", one, other, axis)
        }
        for one, other in itertools.combinations((BANDIT, LBF, "uniform"), 2)
    }
    return _all_of(alike | _each_faster([(BANDIT, x) for x in GATED], "target", axis, [COPY]))


def on_repeat_copy(axis: str) -> Judgement:
    factors = [*((x, 3.5, "uniform") for x in GATED), ("uniform", 2, BANDIT)]
    findings = {
        "None mostly fails": fails(REPEAT, "target", "none"),
        **{
            f"{NAMES[one]} is {factor} times as fast as {NAMES[other]}": times_as_fast(
                factor, REPEAT, "target", one, other, axis
            )
            for one, factor, other in factors
        },
        "Prediction Gain fails in 4 runs of 10": fails(
            REPEAT, "target", BANDIT, (0.4 / TOLERANCE, 0.4 * TOLERANCE)
        ),
    }
    return _all_of({text: {REPEAT: finding} for text, finding in findings.items()})


def on_recall(axis: str) -> Judgement:
    others = {
        f"{NAMES[x]} mostly fails": {RECALL: fails(RECALL, "target", x)}
        for x in SYLLABUSES
        if x != BANDIT
    }
    bandit = {"Prediction Gain mostly solves it": {RECALL: solves(RECALL, "target", BANDIT)}}
    return _all_of(bandit | others)


def generalisation(axis: str) -> Judgement:
    longer_copy, longer, more_repeats, more_items = (
        test for p in PROBLEMS for test in results.generalisation(p)
    )
    findings = {
        "No syllabus is the best on every test": Finding("", _no_consistent_leader()),
        f"Copy, {longer_copy}: all six miss it": _reaching(COPY, longer_copy, SYLLABUSES, False),
        f"Recall, {more_items}: all six miss it": _reaching(RECALL, more_items, SYLLABUSES, False),
        f"Repeat Copy, {more_repeats}: all six miss it": _reaching(
            REPEAT, more_repeats, SYLLABUSES, False
        ),
        f"Repeat Copy, {longer}: None and Prediction Gain miss it": _reaching(
            REPEAT, longer, ["none", BANDIT], False
        ),
        f"Repeat Copy, {longer}: the other four reach it": _reaching(
            REPEAT, longer, ["uniform", *GATED], True
        ),
    }
    return _all_of({text: {"": finding} for text, finding in findings.items()})


def _no_consistent_leader() -> Verdict:
    tests = [errors for p in PROBLEMS for errors in results.generalisation(p).values()]
    leads = (
        every(lower(by[one], by[x]) for by in tests for x in SYLLABUSES if x != one)
        for one in SYLLABUSES
    )
    opposite: dict[Verdict, Verdict] = {"holds": "does not hold", "does not hold": "holds"}
    return opposite.get(at_least(1, leads), "undecided")


def _reaching(study: str, test: str, labels: Sequence[str], reached: bool) -> Finding:
    """Whether most runs of each syllabus reach the test, or miss it. The worst fit decides."""
    errors = [results.generalisation(study)[test][label].values for label in labels]
    return mostly(min(sum((x < REACHED[study]) == reached) for x in errors), len(errors[0]))


def _each_faster(
    pairs: Sequence[tuple[str, str]], setting: str, axis: str, studies: Sequence[str] = PROBLEMS
) -> Statements:
    where = "Target" if setting == "target" else "All tasks"
    return {
        f"{where}: {NAMES[one]} beats {NAMES[other]}": {
            study: faster(study, setting, one, other, axis) for study in studies
        }
        for one, other in pairs
    }


def _verdicts(statements: Statements, study: str | None = None) -> list[Verdict]:
    return [f.verdict for by in statements.values() for s, f in by.items() if study in (None, s)]


def _all_of(statements: Statements) -> Judgement:
    return Judgement(every(_verdicts(statements)), statements)


CLAIMS = [
    Claim("Over all tasks, Naive forgets and None fails", PROBLEMS, naive_forgets),
    Claim("Look Back and Forward beats Look Back and Naive", PROBLEMS, looking_forward_helps),
    Claim("Over all tasks, Uniform is the fastest on two problems", PROBLEMS, uniform_is_strong),
    Claim("Copy: Prediction Gain is among the fastest", [COPY], on_copy),
    Claim(
        "Repeat Copy: gates lead Uniform 3.5-fold; Prediction Gain trails", [REPEAT], on_repeat_copy
    ),
    Claim("Recall: only Prediction Gain solves it", [RECALL], on_recall),
    Claim(
        "No syllabus generalises best; Repeat Copy extends in length alone",
        PROBLEMS,
        generalisation,
    ),
]
