"""A loader's state from an earlier release gives the rows that it would have. Never edit it."""

import json
from pathlib import Path

from adapters.loader_helpers import new_loader, train

STORED = Path(__file__).with_name("loader-format-1.json")


def test_a_state_in_format_1_with_draws_in_flight_carries_on_as_recorded():
    stored = json.loads(STORED.read_text())
    assert len(stored["state"]["in_flight"]) == 2
    loader = new_loader(num_workers=1)
    loader.load_state_dict(stored["state"])
    assert train(loader) == stored["next"]
