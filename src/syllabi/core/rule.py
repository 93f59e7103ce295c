"""What every rule is: a frozen description, which declares what others need to know of it."""

from collections.abc import Collection
from typing import ClassVar, NamedTuple


class Needs(NamedTuple):
    """The names of the metrics that a rule must be given."""

    training: tuple[str, ...] = ()
    validation: tuple[str, ...] = ()


class Traits(NamedTuple):
    """What a chooser, a study or a report needs to know of a kind of rule, so as not to ask."""

    baseline: str = ""  # what it is in a report, by default: "none", "uniform" or "shuffle"
    constant: bool = False  # its distribution never changes
    yields_to_silence: bool = False  # the curriculum caps the share of a task that never reports
    # Options, each with the keys of the state that a change to it, or of the rung, outdates.
    outdated_by: tuple[tuple[str, tuple[str, ...]], ...] = ()
    # What to call a fault in a run, and its cure.
    stalled: tuple[str, str] = "the gate stalled", "Loosen the gate, or train for longer."
    still: tuple[str, str] = (
        "the distribution never left uniform",
        "Check that it is given feedback.",
    )
    replays: bool = False  # a selector's `choose` makes each pick, with no need of `score`
    metrics: tuple[str, ...] = ("loss", "success")  # a selector reads the first that is given
    prefers_spread: bool = False  # it reads the spread of rewards, if offered, in place of success

    def preferred(self, names: tuple[str, ...], offered: Collection[str]) -> tuple[str, ...]:
        """The metrics that such a rule reads in place of `names`, given those `offered`."""
        if self.prefers_spread and "spread" in offered:
            return tuple("spread" if name == "success" else name for name in names)
        return names


class Rule:
    """Something that decides what is trained on.

    Raise `rule_version` with each release that changes what a rule does. Runs record it, so that
    those of different versions are never pooled as one arm.
    """

    rule_version: ClassVar[int] = 1
    traits: ClassVar[Traits] = Traits()
