"""Which syllabus the others are compared with: by the user's word, its rule's, or by name."""

import re
from collections.abc import Sequence

from syllabi.core.errors import unknown
from syllabi.core.options import defaults
from syllabi.core.scoring import Setting
from syllabi.curves.table import Curves
from syllabi.selectors.catalogue import SELECTORS
from syllabi.syllabuses.catalogue import ALL_SYLLABUSES

USUAL: dict[Setting, tuple[str, str]] = {
    "target": ("none", "uniform"),
    "multi": ("uniform", "none"),
}

_RULES = {rule.__name__: rule for rule in (*ALL_SYLLABUSES.values(), *SELECTORS.values())}
_CONTROLS = {"baseline", "control", "ctrl"}
_SHUFFLING = {"shuffle", "shuffled", "shuffling"}
_PLAIN = {"none", "uniform", "vanilla", *_SHUFFLING, "random", "iid"}
_PLAIN |= {"plain", "default", "standard", "proportional", "reference", "original"}
_NEGATIONS = {"no", "non", "not", "without", "wo", "off", "false", "disabled"}
_TREATMENTS = {"curriculum", "curr", "cl", "syllabus", "ours"}


def choose_baselines(curves: Curves, chosen: str | None) -> dict[Setting, str]:
    """Each setting's baseline. `chosen` is the user's, if they named one."""
    if chosen is None:
        return {setting: _likeliest(curves, setting) for setting in curves.settings}
    matches = [label for label in curves.labels if label == chosen] or [
        label for label in curves.labels if label.casefold() == str(chosen).casefold()
    ]
    if len(matches) != 1:
        raise unknown("baseline", chosen, curves.labels)
    return dict.fromkeys(curves.settings, matches[0])


def usual_name(curves: Curves, label: str) -> str:
    """Which of the `USUAL` baselines this is, if any. Its rule settles that, if it is known."""
    if not curves.rules.get(label, {}).get("type"):
        return label.casefold()
    return _declared(curves, label).replace("shuffle", "uniform")


def _declared(curves: Curves, label: str) -> str:
    options = curves.rules.get(label, {})
    rule = _RULES.get(options.get("type", ""))
    if rule is None or any(options.get(k, usual) != usual for k, usual in defaults(rule).items()):
        return ""
    return rule.traits.baseline


def _likeliest(curves: Curves, setting: Setting) -> str:
    # Where sources differ in size, equal shares are a treatment and shuffling is the control.
    shuffling_first = sorted(curves.labels, key=lambda label: _declared(curves, label) != "shuffle")
    by_name = [label for label in curves.labels if usual_name(curves, label) in _SHUFFLING]
    for name in USUAL[setting]:
        for label in shuffling_first:
            if usual_name(curves, label) == name:
                return by_name[0] if by_name and label.casefold() == "uniform" else label
    words = [_words(label) for label in curves.labels]
    ranks = [_rank(own, words) for own in words]
    return curves.labels[ranks.index(min(ranks))]


def _words(label: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).casefold().replace("w/o", "without")
    return set(re.findall(r"[^\W\d_]+|\d+", spaced))


def _rank(words: set[str], everyones: Sequence[set[str]]) -> int:
    """The lower, the more a name with these words sounds like a control."""
    shared, used = set.intersection(*everyones), set.union(*everyones)
    own = words - shared
    joined = {word[2:] for word in own if word.startswith("no")} & (used | _TREATMENTS)
    negated = bool(joined or own & _NEGATIONS)
    treated = bool((words | joined) & _TREATMENTS)
    # Beside plain `REINFORCE`, `REINFORCE_baseline` names a method and not the control.
    varies_another = shared in everyones and not shared & _TREATMENTS
    signs = [
        bool(own & _CONTROLS) and not varies_another,
        negated and treated and "ours" not in words,
        bool(own & _PLAIN) and not own & _TREATMENTS,
        negated,
        not own and not treated,
        "base" in own,
        not treated,
        True,
    ]
    return signs.index(True)
