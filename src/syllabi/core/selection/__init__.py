"""Choosing among rows: the running object, the base of its rules, and the rounds between them."""

from syllabi.core.selection.pick import Pick
from syllabi.core.selection.selection import Selection
from syllabi.core.selection.selector import Rows, Selector

__all__ = ["Pick", "Rows", "Selection", "Selector"]
