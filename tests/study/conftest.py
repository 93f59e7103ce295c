import pytest

from studies import syllabi, write_study


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="session")
def undisturbed(study):
    """The folder of the small study, run by one worker without mishap. Copy it to change it."""
    result = syllabi("run", study, "--out", study.parent / "out", "--workers", 1)
    assert result.returncode == 0, result.stderr
    return study.parent / "out"
