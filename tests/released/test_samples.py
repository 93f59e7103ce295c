"""What users stored with a release opens whole, and goes on from its place.

make_samples.py stored the samples. Select a kind with `-k`, as in `-k "states or loaders"`.
"""

import fnmatch
import importlib
import json
import shutil

import pytest

from released.sample import STORED, load, within

pytestmark = pytest.mark.filterwarnings(
    "ignore:::lightning", "ignore:.*LeafSpec", "ignore:.* has repeated"
)

# These go on under a rule that has changed since. All others do just what their release did.
CHANGED = {
    "ADO keeps the natural shares": [
        "later_states/ado",
        "later_loaders/mixed",
        "later_trainers/lightning-mixture",
    ],
    "AutoSelect spares rare classes": ["later_*/auto-select*", "*/recording-of-a-selection"],
    "InfoBatch's last phase begins at its step": ["later_*/info-batch*"],
    "a fixed reward is not learnable": [
        "states/learnability",
        "later_states/learnable-levels",
        "*/grpo*",
    ],
    "Auto's later versions": ["states/auto-*", "later_states/auto-climbing", "*/auto-on-trial"],
    "no batch holds a row twice": ["loaders/*", "lightning_host/*", "huggingface_hosts/trainer"],
    "Balanced holds its limit": [
        "later_adapters/mixture",
        "later_loaders/balanced-in-flight",
        "later_loaders/recording-of-a-mixture",
    ],
    "adapters find the labels": [
        "later_trainers/trainer-selection",
        "later_trainers/lightning-selection",
    ],
}


def place(value):
    """How many steps were left, and the first number of the first: an id, a row or a share."""
    if isinstance(value, dict):
        return {key: place(item) for key, item in value.items()}
    if not (isinstance(value, list) and value and isinstance(value[0], list)):
        return None
    first = value[0]
    number = round(first[0], 1) if isinstance(first[0], float) else first[0]
    return len(value), number, first[-1][0] if isinstance(first[-1], list) else None


def samples(kind):
    return importlib.import_module(f"released.{kind}").SAMPLES


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (kind, path.name)
        for kind in STORED
        if "folders" not in kind
        for path in sorted(STORED[kind].glob("*/"))
    ],
)
def test_a_stored_sample_goes_on(kind, name, tmp_path, monkeypatch):
    sample = samples(kind)[name]
    monkeypatch.chdir(shutil.copytree(STORED[kind] / name, tmp_path / "copy"))
    happened = json.loads(json.dumps(sample.carry_on()))
    expected = load("expected.json")
    if any(fnmatch.fnmatch(f"{kind}/{name}", each) for named in CHANGED.values() for each in named):
        for record in (each for each in (happened, expected) if "next pass" in each):
            record["next pass"] = len(record["next pass"])
        assert place(happened) == place(expected) and "[" in json.dumps(place(expected))
    else:
        assert happened == within(sample.tolerance, expected)


@pytest.mark.parametrize("kind", STORED)
def test_no_sample_has_gone_missing(kind):
    assert {path.name for path in STORED[kind].glob("*/")} == set(samples(kind))
