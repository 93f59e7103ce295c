"""What users stored with a release carries on exactly as it would have under it.

make_samples.py stored the samples. Select a kind with `-k`, as in `-k "states or loaders"`.
"""

import importlib
import json
import shutil

import pytest

from released.sample import STORED, load, within

pytestmark = pytest.mark.filterwarnings(
    "ignore:::lightning", "ignore:.*LeafSpec", "ignore:.* has repeated"
)


def samples(kind):
    return importlib.import_module(f"released.{kind}").SAMPLES


@pytest.mark.parametrize(
    ("kind", "name"),
    [(kind, path.name) for kind in STORED for path in sorted(STORED[kind].glob("*/"))],
)
def test_a_stored_sample_carries_on_as_it_would_have(kind, name, tmp_path, monkeypatch):
    sample = samples(kind)[name]
    monkeypatch.chdir(shutil.copytree(STORED[kind] / name, tmp_path / "copy"))
    happened = json.loads(json.dumps(sample.carry_on()))
    assert happened == within(sample.tolerance, load("expected.json"))


@pytest.mark.parametrize("kind", STORED)
def test_no_sample_has_gone_missing(kind):
    assert {path.name for path in STORED[kind].glob("*/")} == set(samples(kind))
