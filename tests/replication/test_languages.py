"""The corpus of ten languages, and the script that mixes them."""

import pytest

import syllabi as sy
from evidence.epochs import data
from evidence.mixing import corpus, languages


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
def test_the_model_learns_what_the_syllabus_mixes(fortunes, monkeypatch):
    monkeypatch.setitem(languages.RULES, "irish", sy.Fixed({"ga": 1}))
    irish, equal = (languages.train(fortunes, arm, 0.02, 20) for arm in ("irish", "equal"))
    assert equal["test_worst"] < 3 < 6 < irish["test_loss"] < irish["test_by_size"]


def test_an_adaptive_syllabus_hears_the_loss_of_each_language(fortunes, monkeypatch):
    heard = set()

    class Listener(sy.Uniform):
        needs = sy.Needs(training=("loss",))

        def observe(self, state, feedback):
            heard.add((feedback.task_index, feedback.metrics["loss"]))

    monkeypatch.setitem(languages.RULES, "listener", Listener())
    languages.train(fortunes, "listener", 0.02, 1)
    assert [len(set(column)) for column in zip(*heard, strict=True)] == [10, 10]


def test_a_missing_package_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(data, "USR", tmp_path)
    with pytest.raises(sy.InputError, match="fortunes-ru"):
        corpus.load()
