"""States saved by earlier releases must load, and carry on with the draws they would have made.

Never edit a stored state. To record one for a new syllabus, run from `tests`:

    python -m core.test_stored_states
"""

import json
from pathlib import Path

import pytest

import syllabi as sy
from syllabuses.table import BY_NAME, TASKS, drive

FOLDER = Path(__file__).parent / "states"


def next_draws(curriculum):
    return [[TASKS.index(draw.task), draw.prob, draw.seed] for draw in drive(curriculum, 30)]


@pytest.mark.parametrize("name", BY_NAME)
def test_a_stored_state_carries_on_as_recorded(name):
    stored = json.loads((FOLDER / f"{name}.json").read_text())
    curriculum = sy.Curriculum(TASKS, BY_NAME[name])
    curriculum.load_state_dict(stored["state"])
    expected = [[task, pytest.approx(prob), seed] for task, prob, seed in stored["next"]]
    assert next_draws(curriculum) == expected


def record_missing_states():
    for name, syllabus in BY_NAME.items():
        if not (path := FOLDER / f"{name}.json").exists():
            curriculum = sy.Curriculum(TASKS, syllabus, seed=1)
            drive(curriculum, 27)
            curriculum.sample()  # left in flight
            stored = {"state": curriculum.state_dict(), "next": next_draws(curriculum)}
            path.write_text(json.dumps(stored) + "\n")


if __name__ == "__main__":
    record_missing_states()
