"""What adapters save with a host's checkpoint, and the log of a run."""

from itertools import pairwise
from typing import Any

from syllabi.core.migrations.format import Format, Stored
from syllabi.core.migrations.rules import add_later_options
from syllabi.core.migrations.states import CURRICULUM, selection_to_spread


def _ledger_to_2(saved: Stored) -> None:
    """The first release skipped no feedback, put off no row, and counted only rows."""
    steps = saved.setdefault("steps_done", 0)
    unused = {"training": 0, "validation": 0}
    saved["feedback"] = {"used": unused | {"training": steps}, "skipped": unused}
    if taken := saved.get("taken"):
        saved.update(owed={}, amounts=taken, counts=None, keys=list(range(len(taken))), surplus=[])
        saved["curriculum"] = CURRICULUM.read("Its curriculum", saved["curriculum"])
        saved["curriculum"]["supply"].update(used=taken, total=sum(taken))


def _ledger_to_3(saved: Stored) -> None:
    """Each host had its own key for the choices in flight, which were lists."""
    (key,) = saved.keys() & {"in_flight", "groups", "episodes"}
    saved["in_flight"] = [_entry(saved, key, *each) for each in saved.pop(key)]
    saved["epochs"] = None
    if key != "episodes":
        saved.update(marks={}, ahead=saved.get("ahead", 0))
        saved.setdefault("data", {}).pop("$version", None)
    if key == "groups" and "taken" in saved:
        saved["data"].setdefault("mixed", False)
    if key == "groups" and "selector" in saved["curriculum"]:
        selection_to_spread(saved["curriculum"])


def _entry(saved: Stored, key: str, number: int, what: Any, how: Any, seed: int, *rest: Any) -> Any:
    choice: Stored = {"id": number, "seed": seed}
    notes: Stored = {}
    if "selector" in saved["curriculum"]:
        choice |= {"rows": what, "weights": how, "scored": rest[0]}
        prompts = what
    else:
        choice |= {"task": what, "prob": how, "shares": rest[0] if key == "in_flight" else None}
        prompts = list(rest[:1])
        if key == "in_flight":
            cap = saved["curriculum"]["supply"]["max_epochs"]
            repeats = saved["data"].get("when_exhausted", "repeat") == "repeat"
            notes["laps"] = cap or (None if repeats else 1)
    if key == "groups":
        notes = {"rows": prompts, "counted": rest[1]}
    return {"choice": choice, "notes": notes}


def read_start(what: str, event: Any) -> Stored:
    """The first event of a run's log, in today's format. Its number has never changed."""
    event = LOG.read(what, event)
    add_later_options(event.get("options"))
    return event


def add_costed(start: Stored, evaluations: list[Stored], tasks: int) -> None:
    """Where a log does not say, it had a cost unless a cost of 1 would have given its compute."""
    needs = start["needs"]
    # Such logs charged a third of a step for each of these, and for each task's validation.
    extra_losses = len({"loss_after", "probe_loss", "probe_loss_after"} & {*needs["training"]})
    checks = tasks * bool(needs["validation"])
    for before, point in pairwise([{"step": 0, "compute": 0}, *evaluations]):
        steps, compute = ((point[axis] or 0) - (before[axis] or 0) for axis in ("step", "compute"))
        passes = (compute - steps) * 3
        plain = 0 <= round(passes) <= steps * extra_losses + checks
        point.setdefault("costed", not plain or abs(passes - round(passes)) > 1e-3)


LEDGER = Format(_ledger_to_2, _ledger_to_3)
LIGHTNING = Format(lambda saved: saved.update(grow=None))
RECORDER = Format()
LOG = Format()
