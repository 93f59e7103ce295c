"""Numbers, units and settings as the report writes them."""

import math

from syllabi.core.scoring import Scoring, Setting
from syllabi.curves.phrases import printable, quoted
from syllabi.curves.stats.measures import Panel
from syllabi.curves.table import Curves

UNITS = {"step": "steps", "compute": "compute", "tokens": "tokens", "seconds": "seconds"}
SETTING_TITLES: dict[Setting, str] = {"target": "Target task", "multi": "All tasks"}
SETTING_PHRASES: dict[Setting, str] = {"target": "on the target task", "multi": "over all tasks"}


def subject(curves: Curves, scoring: Scoring) -> str | None:
    """The metric of logs that know nothing of tasks, to stand where "the target task" would."""
    taskless = not any(rule.get("type") for rule in curves.rules.values())
    plain = curves.settings == ["target"] and taskless and scoring.metric != "score"
    return printable(scoring.metric) if plain else None


def place(panel: Panel) -> str:
    """`on the target task`, or `on val_loss`."""
    metric = subject(panel.curves, panel.scoring)
    return f"on {metric}" if metric else SETTING_PHRASES[panel.setting]


def where(panel: Panel) -> str:
    """The same, or `in "maze"` if there are groups."""
    if panel.group is None:
        return place(panel)
    return f"in {quoted(panel.group)}" + f", {place(panel)}" * (len(panel.curves.settings) > 1)


def over_all(groups: int) -> str:
    """`over both groups`, `over all 5 groups`."""
    return "over both groups" if groups == 2 else f"over all {groups} groups"


def title(setting: Setting, group: str | None, metric: str | None) -> str:
    """The heading of a table or chart."""
    if group is None:
        return metric or SETTING_TITLES[setting]
    return printable(group) + f", {SETTING_TITLES[setting].lower()}" * (metric is None)


def panel_title(panel: Panel) -> str:
    """The same for a panel."""
    return title(panel.setting, panel.group, subject(panel.curves, panel.scoring))


def goal(scoring: Scoring, solved_for: int = 1) -> str:
    """`val_loss below 0.1`."""
    side = "below" if scoring.better == "lower" else "above"
    streak = f" for {solved_for} evaluations" * (solved_for > 1)
    return f"{printable(scoring.metric)} {side} {scoring.solved:g}{streak}"


def number(value: float, digits: int = 3) -> str:
    """A number to read: whole with commas from 1,000, and in millions from a million."""
    size = abs(value)
    if not 1e-4 <= size < 1e15:
        return f"{value + 0.0:.{digits}g}"
    for unit, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M")):
        if size >= unit * 0.9995:
            return f"{value / unit:.{digits}g}{suffix}"
    if value == round(value):
        return f"{value:,.0f}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(size)))}f}"


def signed(value: float) -> str:
    """A difference."""
    return "+" * (value > 0) + number(value)


def ratio(value: float) -> str:
    """A speed-up. One that is not 1 is never rounded to it, as that side of 1 decides."""
    if not 0.01 <= value < 10:
        return number(value, 3 if value > 1 else 1)
    texts = (f"{value:.{decimals}f}" for decimals in range(2, 7))
    return next((text for text in texts if float(text) != 1), "1.00")


def time(value: float, unit: str) -> str:
    """A time. Compute runs from thousands to millions in one column, so all of it is shortened."""
    shortened = unit in ("compute", "tokens") and 1e4 <= value < 999_500
    return f"{value / 1e3:.3g}k" if shortened else number(value)


def amount(value: float, unit: str) -> str:
    """A time with its unit."""
    return f"{time(value, unit)} {'units of compute' if unit == 'compute' else UNITS[unit]}"


def capitalised(text: str) -> str:
    """Raise the first letter, and leave the labels in `text` as they are."""
    return text[:1].upper() + text[1:]
