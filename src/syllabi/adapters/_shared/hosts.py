"""What every adapter asks before training, and the figures that it gives the host's logger."""

import importlib.metadata
import warnings
from collections.abc import Iterable

import numpy as np
from packaging.version import Version

from syllabi.core.curriculum import Curriculum
from syllabi.core.errors import InputError, listing
from syllabi.core.tasks import MOST_TASKS_LOGGED, metric_names


def require_host(package: str, *, at_least: str, tested: str, extra: str) -> None:
    """Refuse a host that is missing or too old. Call it before importing the host.

    A release after the series `tested`, such as "2.6", only gets a warning.
    """
    cure = f"Run: pip install 'syllabi[{extra}]'"
    try:
        found = importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        raise ModuleNotFoundError(f"This adapter needs {package}. {cure}", name=package) from None
    version = Version(Version(found).base_version)
    if version < Version(at_least):
        raise InputError(
            f"This adapter needs {package} {at_least} or later, and {found} is installed. {cure}"
        )
    if version.release[:2] > Version(tested).release:
        warnings.warn(
            f"This adapter has been tested with {package} {at_least} to {tested}, and {found} is "
            f"installed. If it goes wrong, upgrade syllabi, or install '{package}=={tested}.*'.",
            stacklevel=2,
        )


def require_needs(
    curriculum: Curriculum,
    host: str,
    *,
    training: Iterable[str] | None,
    validation: Iterable[str] | None,
    cure: str,
) -> None:
    """Refuse a curriculum that needs a metric which `host` cannot supply.

    `training` and `validation` name the metrics on offer; None leaves that kind unchecked.
    `cure` is a sentence that says what to change.
    """
    for kind, on_offer in {"training": training, "validation": validation}.items():
        if on_offer is None:
            continue
        offered = sorted(on_offer)
        if missing := [name for name in getattr(curriculum.needs, kind) if name not in offered]:
            raise InputError(
                f"{type(curriculum.syllabus).__name__} needs {listing(map(repr, missing))} from "
                f"{kind}, and {host} supplies {listing(map(repr, offered), 12) or 'none'}. {cure}"
            )


def figures(curriculum: Curriculum) -> dict[str, float]:
    """Where the curriculum stands, as numbers named `curriculum/...` for a logger.

    Each task's own probability is included for up to 32 tasks.
    """
    probs, tasks, stage = curriculum.probs(), curriculum.tasks, curriculum.stage
    found = {
        "top_prob": probs.max(),
        "distance_from_uniform": np.abs(probs - 1 / len(probs)).sum() / 2,
    }
    if stage is not None:
        found["rung"] = stage.rung
    if tasks.kind != "named":
        found["target_prob"] = probs[-1]
    if len(tasks) <= MOST_TASKS_LOGGED:
        names = metric_names(tasks)
        found |= {f"prob/{name}": prob for name, prob in zip(names, probs, strict=True)}
    return {f"curriculum/{name}": float(value) for name, value in found.items()}
