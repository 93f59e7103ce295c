"""Markdown for the tables."""

from collections.abc import Iterable, Sequence


def bold(text: str, wanted: bool) -> str:
    return f"**{text}**" if wanted else text


def table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> str:
    rule = "".join("---|" if index < left else "--:|" for index in range(len(header)))
    first, *rest = (f"| {' | '.join(row)} |".replace("|  |", "| |") for row in (header, *rows))
    return "\n".join([first, f"|{rule}", *rest])
