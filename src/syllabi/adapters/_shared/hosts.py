"""What every adapter asks before training."""

import importlib.metadata
import warnings
from collections.abc import Iterable

from packaging.version import Version

from syllabi.core.chooser import Chooser
from syllabi.core.errors import InputError, listing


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
    chooser: Chooser,
    host: str,
    *,
    training: Iterable[str] | None,
    validation: Iterable[str] | None,
    cure: str,
) -> None:
    """Refuse a chooser that needs a metric which `host` cannot supply.

    `training` and `validation` name the metrics on offer; None leaves that kind unchecked.
    `cure` is a sentence that says what to change.
    """
    for kind, on_offer in {"training": training, "validation": validation}.items():
        if on_offer is None:
            continue
        offered = sorted(on_offer)
        unscored = listing(repr(x) for x in chooser.needs.validation if x not in offered)
        if missing := chooser.lacks(offered) if kind == "training" else unscored:
            raise InputError(
                f"{type(chooser.rule).__name__} needs {missing} from "
                f"{kind}, and {host} supplies {listing(map(repr, offered), 12) or 'none'}. {cure}"
            )
