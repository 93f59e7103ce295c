"""Debian's fortunes in ten languages, as rows of bytes, split the same way every time."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evidence.epochs.data import installed

LANGUAGES = "ru", "de", "en", "pl", "it", "cs", "es", "bg", "eo", "ga"  # from large to small
CONTEXT = 6  # bytes from which the next is predicted
TOKENS = 16  # bytes that are predicted in a row

_SCORED_ROWS = 1_024  # of a language, at most


class Corpus(NamedTuple):
    """Each language's rows to train on, to tune on, and to report on."""

    train: dict[str, np.ndarray]
    validation: dict[str, np.ndarray]
    test: dict[str, np.ndarray]


def load() -> Corpus:
    """65%, 15% and 20% of each language's sayings. No saying is in two parts."""
    corpus = Corpus({}, {}, {})
    for language in LANGUAGES:
        sayings, rng = _sayings(_folder(language)), np.random.default_rng(0)
        parts = np.split(
            rng.permutation(len(sayings)), [int(share * len(sayings)) for share in (0.65, 0.8)]
        )
        for part, chosen in zip(corpus, parts, strict=True):
            rows = _packed([sayings[index] for index in chosen])
            part[language] = rows if part is corpus.train else rng.permutation(rows)[:_SCORED_ROWS]
    return corpus


def _folder(language: str) -> Path:
    if language == "en":
        return installed("fortunes", "share/games/fortunes/people").parent
    return installed(f"fortunes-{language}", f"share/games/fortunes/{language}")


def _sayings(folder: Path) -> list[bytes]:
    """Without repeats. Links lead to text that is read anyway, and `.dat` files are indexes."""
    found = (
        saying.strip()
        for path in sorted(folder.iterdir())
        if path.is_file() and not path.is_symlink() and path.suffix not in (".dat", ".u8")
        for saying in re.split(rb"(?m)^%\r?$", path.read_bytes())
    )
    return list(dict.fromkeys(filter(None, found)))


def _packed(sayings: list[bytes]) -> np.ndarray:
    """Sayings end to end, cut into rows that each begin with their first token's context."""
    text = np.frombuffer(b"\0".join(sayings), np.uint8)
    return np.lib.stride_tricks.sliding_window_view(text, CONTEXT + TOKENS)[::TOKENS].copy()
