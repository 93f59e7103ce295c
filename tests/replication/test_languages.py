"""The benchmark of mixtures: its corpus, its arithmetic, and the results that the docs quote."""

from pathlib import Path

import numpy as np
import pytest

import syllabi as sy
from evidence.mixing import __main__ as command
from evidence.mixing import corpus, protocol, results
from evidence.mixing.training import OUTCOME, train
from evidence.selection import data
from evidence.selection.protocol import Run

ROOT = Path(__file__).parents[2]


@pytest.fixture
def fortunes(tmp_path, monkeypatch):
    """Debian's layout. Each language has a letter of its own, and each saying a number."""
    monkeypatch.setattr(data, "USR", tmp_path)
    top = tmp_path / "share/games/fortunes"
    for letter, language in zip("abcdefghij", corpus.LANGUAGES, strict=True):
        folder = top if language == "en" else top / language
        (folder / "off").mkdir(parents=True)
        sayings = [f"<{number}>{letter * 30}" for number in range(200 if letter < "j" else 20)]
        (folder / "people").write_text("\n%\n".join(sayings))
        (folder / "again").write_bytes("\r\n%\r\n".join(sayings).encode())
        for other in ("people.dat", "people.u8", "off/rude"):
            (folder / other).write_text("X" * 100)
    (top / "link").symlink_to(top / "it/people")
    return corpus.load()


def test_each_saying_is_in_one_part_of_its_own_language(fortunes):
    texts = [part["en"][:, corpus.CONTEXT :].tobytes() for part in fortunes]
    assert set(b"".join(texts)) == set(b"c<>0123456789\0")
    assert [len(text) / 7_100 for text in texts] == pytest.approx([0.65, 0.15, 0.2], abs=0.01)
    for number in range(200):
        name = f"<{number}>".encode()
        assert sum(any(name in row.tobytes() for row in part["en"]) for part in fortunes) <= 1


@pytest.mark.filterwarnings("ignore:.* repeat")
def test_the_model_learns_what_the_syllabus_mixes(fortunes):
    found = train(fortunes.train, fortunes.test, sy.Fixed({"ga": 1}), 20, 0.02, seed=0)
    assert tuple(found) == OUTCOME
    assert found["ga"] < 2 < 6 < found["ru"] <= found["worst"]
    assert found["mean"] < found["by_size"]


def test_an_adaptive_syllabus_hears_the_loss_of_each_language(fortunes):
    heard = set()

    class Listener(sy.Uniform):
        needs = sy.Needs(training=("loss",))

        def observe(self, state, feedback):
            heard.add((feedback.task_index, feedback.metrics["loss"]))

    train(fortunes.train, fortunes.test, Listener(), 1, 0.02, seed=0)
    assert [len(set(column)) for column in zip(*heard, strict=True)] == [10, 10]


def made_up(arm, losses):
    return {
        Run("languages", arm, "test", steps, 0.01, seed): dict.fromkeys(OUTCOME, loss + seed / 100)
        for steps, loss in losses.items()
        for seed in range(3)
    }


def test_a_speed_up_is_read_from_whole_runs_or_is_a_bound():
    runs = made_up("shuffle", dict(zip(protocol.LADDER, [5, 4, 3, 2], strict=True)))
    runs |= made_up("equal", {500: 2.5, 1_000: 0.5})
    rows = results.table(runs, ["shuffle", "equal", "auto"]).splitlines()[2:]
    assert len(rows) == 4
    assert rows[1].startswith("| 256,000 | equal | 2.510 (2.500 to 2.520) |")
    assert rows[1].endswith("| 2.83 (2.83 to 2.83) |") and rows[3].endswith("| over 2 |")
    assert results.speed_up(runs, "shuffle", 2_000, over="equal")[0] == pytest.approx(2**0.25 / 4)


def test_the_command_tunes_shuffling_alone_and_makes_no_run_twice(fortunes, tmp_path, monkeypatch):
    calls = []

    def quickly(sources, scored, syllabus, steps, rate, seed):
        calls.append(np.array_equal(scored["en"], fortunes.test["en"]))
        return dict.fromkeys(OUTCOME, abs(np.log2(rate / 0.004)) + 1 / steps)

    monkeypatch.setattr(protocol, "train", quickly)
    for _ in range(2):
        assert command.main(["Equal", "--seeds", "2", "--out", str(tmp_path / "out")]) == 0
    runs = protocol.read_runs(tmp_path / "out")
    tested = [run for run in runs if run.rows == "test"]
    assert len(calls) == len(runs) and sum(calls) == len(tested)
    assert {(run.rate, run.seed) for run in tested} == {(0.004, 100), (0.004, 101)}
    assert {run.selector for run in runs if run.rows == "validation"} == {"shuffle"}


def test_the_command_names_a_missing_package(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(data, "USR", tmp_path)
    assert command.main(["--out", str(tmp_path / "out")]) == 2
    assert "fortunes-ru" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_the_arm_called_default_is_the_default():
    assert sy.Mixture({"only": [[1]]}, length=1).curriculum.syllabus == command.ARMS["default"]


def test_the_published_tables_follow_from_the_stored_runs():
    runs = protocol.read_runs(ROOT / "evidence/mixing")
    table = results.table(runs, command.ARMS)
    assert table in (ROOT / "docs/evidence/mixing.md").read_text("utf-8")
    stored = (ROOT / "evidence/mixing/results.md").read_text("utf-8")
    assert stored == f"{table}\n{results.language_table(runs, command.ARMS)}"
