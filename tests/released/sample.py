"""What a stored sample is, and how its continuation is compared with the release's own."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pytest

# A kind of sample is set up in the module of its name, and stored under the release that made it.
RELEASES = {
    "1c4aa91": "states loaders gymnasium_host lightning_host huggingface_hosts folders",
    "f951da1": "later_states later_adapters later_loaders later_gymnasium later_trainers "
    "later_folders",
}
STORED = {
    kind: Path(__file__).with_name(release) / kind
    for release, kinds in RELEASES.items()
    for kind in kinds.split()
}
LOGGED = ("event", "step", "compute", "target", "multi", "scores", "draws", "rung", "outcome")


class Sample(NamedTuple):
    """Both functions run in the sample's folder: `begin` in an empty one, `carry_on` in a copy.

    `carry_on` returns what happened, as JSON types. `tolerance` applies to its floats alone, and
    is wide only where a network is trained, since processors differ in the last bits.
    """

    begin: Callable[[], None]
    carry_on: Callable[[], Any]
    tolerance: float = 1e-7


def save(name, value):
    Path(name).write_text(json.dumps(value, separators=(",", ":")) + "\n")


def load(name):
    return json.loads(Path(name).read_text())


def within(tolerance, value):
    """`value`, with each float in it made approximate."""
    if isinstance(value, dict):
        return {key: within(tolerance, item) for key, item in value.items()}
    if isinstance(value, list):
        return [within(tolerance, item) for item in value]
    return pytest.approx(value, rel=tolerance, abs=1e-12) if isinstance(value, float) else value


def drawn(curriculum, draw):
    return [draw.id, curriculum.tasks.index(draw.task), draw.prob, draw.seed]


def logs(folder):
    """Each run's curves, draws, promotions and ending, read as docs/studies.md lays them out."""
    runs = {}
    for path in sorted(Path(folder).glob("runs/*/*/log.jsonl")):
        events = []
        for event in map(json.loads, path.read_text().splitlines()):
            events[event["n"] :] = [{key: event[key] for key in LOGGED if key in event}]
        runs[f"{path.parent.parent.name}/{path.parent.name}"] = events
    assert runs
    return runs
