"""A study's study.json, and the checkpoints of its runs."""

import re

from syllabi.core.migrations.format import Format, Stored
from syllabi.core.migrations.rules import add_later_options

_DIGEST_OF_AN_OPTION = re.compile(r"(\S+ )(?:[\w.]+-)?([0-9a-f]{16})")


def _list_runs_and_code(stored: Stored) -> None:
    study, planned = stored["study"], stored.pop("planned", None)
    stored["runs"] = [
        {"label": label, "seed": seed}
        for seed in stored["seeds"]
        for label in stored["labels"]
        if not planned or seed < planned[label]
    ]
    stored["retired"] = []
    add_later_options(stored["syllabuses"])
    for label, sizes in stored.pop("sizes", {}).items():
        stored["syllabuses"][label]["$sizes"] = sizes
    tasks, stored["fixed"] = stored.pop("tasks"), {}
    if "command" not in study:
        stored["fixed"] = {"scoring": study["scoring"], "tasks": tasks}
        study["training"].setdefault("precision", "fp32")
    if "learner" in study:
        study["learner"].setdefault("variational", False)
    _gather_digests(stored)


def _gather_digests(stored: Stored) -> None:
    """Only those of whole files are still made in the same way."""
    study, code = stored["study"], stored.pop("command_files", {})
    for label, digest in stored.pop("syllabus_code").items():
        if stored["syllabuses"][label]["type"] != "Gated":  # ours, though it was taken for a user's
            code[f"syllabus {label!r}"] = f"old-{digest[-16:]}"
    if digest := stored.pop("student_code"):
        of_a_file = ".py:" in study["student"] and digest.startswith("source-")
        code[study["student"]] = digest if of_a_file else f"old-{digest[-16:]}"
    for name, value in study.get("student_options", {}).items():
        if found := _DIGEST_OF_AN_OPTION.fullmatch(str(value)):
            study["student_options"][name] = f"{found[1]}old-{found[2]}"
    stored["code"] = code


STUDY = Format(_list_runs_and_code)
RUN = Format()  # the state of the chooser within it has a format of its own
